"""A whole run: the cases of several devices, shared out among hosts."""

from __future__ import annotations

import contextlib
import itertools
import queue
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import trivet as tv
from trivet_conformance.blame import blamed, broken_primitives
from trivet_conformance.hosts import TIMEOUT, Host, IsolatedHost, Losses
from trivet_conformance.processes import WorkerError, usable_cores
from trivet_conformance.results import DeviceReport, Outcome, Report, primitive_of
from trivet_conformance.selection import Shard, briefly, matching, unmatched
from trivet_conformance.spec import Spec
from trivet_conformance.suite import Suite

T = TypeVar("T")

# Neighbouring cases share kernels, and short batches keep every worker busy to the end.
_BATCH = 40
# The cases of other primitives make and read their arrays with these.
_FOUNDATIONS = (
    "from_host", "to_host", "full", "iota", "slice", "permute", "broadcast", "write_slice",
)  # fmt: skip


def run_suite(
    *devices: tv.Device | str,
    patterns: Sequence[str] = (),
    full: bool = False,
    seed: int = 0,
    specs: Mapping[str, Sequence[Spec]] | None = None,
    jobs: int = 0,
    timeout: float = TIMEOUT,
    watch: Callable[[DeviceReport], object] = lambda device: None,
    brief: bool = False,
    shard: str | None = None,
    only: Mapping[str, Collection[str]] | None = None,
    exit_first: bool = False,
    list_only: bool = False,
) -> Report:
    """Test these devices, or else every usable one, on the cases that have a pattern in their id.

    With `jobs=0` it all happens in this process; workers know only installed backends. Ctrl-C
    gives a report of what has run. `watch` is called with a device's report whenever that changes.

    `brief` only samples the functions that trivet composes. `shard` is a part such as "2/4". `only`
    has the ids to choose from, by the full name of each device. `exit_first` stops at a failure.
    `list_only` fills in each device's `planned` and runs nothing.
    """
    if jobs and (specs is not None or not all(isinstance(device, str) for device in devices)):
        raise ValueError("run_suite: a Device object or specs cannot go to a worker; pass jobs=0")
    patterns = [patterns] if isinstance(patterns, str) else list(patterns)
    report = Report(seed, full, patterns, datetime.now(UTC).isoformat(timespec="seconds"))
    report.brief = brief
    report.shard = None if shard is None else str(Shard.parse(shard))
    started = time.monotonic()
    plans: list[_Plan] = []
    try:
        with _Campaign(report, jobs, timeout, watch, exit_first) as campaign:
            plans = campaign.plan(Suite(d, full, seed, specs) for d in devices or campaign.usable())
            _select(report, only)
            if not list_only:
                campaign.run(plans)
    except KeyboardInterrupt:
        report.interrupted = True
    for suite, device, _ in plans:
        for place, result in enumerate(device.results):
            if result.outcome is Outcome.FAILED and not result.is_stale_gap:
                device.results[place] = result._replace(script=suite.script(result.id))
    if not list_only:
        conclude(report)
    report.seconds = time.monotonic() - started
    return report


class _Plan(NamedTuple):
    suite: Suite
    device: DeviceReport
    losses: Losses


def _select(report: Report, only: Mapping[str, Collection[str]] | None) -> None:
    """Narrow what each device has planned, which is at first all of its cases."""
    if known := [case_id for device in report.devices for case_id in device.planned]:
        report.left_out += unmatched(known, report.patterns)
    for device in report.devices:
        ids = matching(device.planned, report.patterns) if report.patterns else device.planned
        if report.brief:
            sample = set(briefly(device.planned, device.dtypes))
            ids = [case_id for case_id in ids if case_id in sample]
        if only is not None:
            allowed = set(only.get(device.name, ()))
            ids = [case_id for case_id in ids if case_id in allowed]
        device.selected = ids
        device.planned = Shard.parse(report.shard).share(ids) if report.shard else ids


def conclude(report: Report) -> None:
    """Put the results in order, lay the blame, and note where nothing was tested."""
    for device in report.devices:
        places = {case_id: place for place, case_id in enumerate(device.planned)}
        device.results.sort(key=lambda result: places[result.id])
        broken = broken_primitives(device.results)
        device.results = [r if r.is_stale_gap else blamed(r, broken) for r in device.results]
        # One shard may well have nothing to test. The merged report judges them together.
        is_excused = report.problem or (report.shard and device.selected)
        if not (any(r.is_tested for r in device.results) or device.problem or is_excused):
            device.problem = f"nothing was tested on {device.name}"


class _Campaign(contextlib.ExitStack):
    def __init__(
        self,
        report: Report,
        jobs: int,
        timeout: float,
        watch: Callable[[DeviceReport], object],
        exit_first: bool,
    ) -> None:
        super().__init__()
        self._report, self._watch, self._is_over = report, watch, False
        self._exit_first = exit_first
        threads = max(usable_cores() // max(jobs, 1), 1)
        workers: list[Host] = [IsolatedHost(timeout, threads) for _ in range(jobs)]
        self._hosts = workers or [Host()]
        # The host last used comes first, so that a short run starts few workers.
        self._idle: queue.LifoQueue[Host] = queue.LifoQueue()
        for host in self._hosts:
            self._idle.put(host)
            self.callback(host.close)
        self._map: Callable[..., Iterator[Any]] = map
        if jobs:
            pool = ThreadPoolExecutor(jobs)
            self.callback(pool.shutdown, cancel_futures=True)
            self._map = pool.map
        self.callback(self._stop)

    def plan(self, suites: Iterable[Suite]) -> list[_Plan]:
        plans = {plan.device.name: plan for plan in self._share(self._plan, suites)}
        self._report.devices = [plan.device for plan in plans.values()]
        return list(plans.values())

    def run(self, plans: Sequence[_Plan]) -> None:
        for plan in plans:
            self._watch(plan.device)
        # Each stage waits for the one before, to know which primitives would end its workers.
        for stage in (_foundations, _other_primitives, _functions):
            batches = [(plan, ids) for plan in plans for ids in stage(plan.device.planned)]
            self._share(self._run_batch, batches)

    def _share(self, task: Callable[[Host, Any], T], items: Iterable[Any]) -> list[T]:
        def on_an_idle_host(item: Any) -> T:
            host = self._idle.get()
            try:
                return task(host, item)
            finally:
                self._idle.put(host)

        return list(self._map(on_an_idle_host, items))

    def usable(self) -> list[str]:
        statuses = self._hosts[-1].statuses()
        self._report.left_out = [status.problem for status in statuses if status.problem]
        return [device for status in statuses for device in status.devices]

    def _plan(self, host: Host, suite: Suite) -> _Plan:
        try:
            device = host.describe(suite)
        except WorkerError as error:
            device = DeviceReport(str(suite.device), problem=f"opening {suite.device}: {error}")
        return _Plan(suite, device, Losses())

    def _run_batch(self, host: Host, batch: tuple[_Plan, list[str]]) -> None:
        (suite, device, losses), ids = batch
        try:
            for result in () if device.problem or self._is_over else host.run(suite, ids, losses):
                if self._is_over:
                    return
                device.results.append(result)
                self._watch(device)
                if self._exit_first and result.outcome is Outcome.FAILED:
                    self._report.stopped = True
                    self._stop()
                    return
        except WorkerError as error:
            if not self._is_over:
                device.problem = f"opening {device.name} again: {error}"

    def _stop(self) -> None:
        self._is_over = True
        for host in self._hosts:
            host.stop()


def _foundations(ids: list[str]) -> list[list[str]]:
    return [[case_id for case_id in ids if primitive_of(case_id) in _FOUNDATIONS]]


def _other_primitives(ids: list[str]) -> list[list[str]]:
    groups = itertools.groupby(ids, primitive_of)
    return [list(own) for name, own in groups if name and name not in _FOUNDATIONS]


def _functions(ids: list[str]) -> list[list[str]]:
    own = [case_id for case_id in ids if not primitive_of(case_id)]
    return [own[start : start + _BATCH] for start in range(0, len(own), _BATCH)]
