"""A whole run: the cases of several devices, shared out among hosts."""

from __future__ import annotations

import contextlib
import itertools
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import trivet as tv
from trivet_conformance.hosts import TIMEOUT, Host, IsolatedHost, Suite
from trivet_conformance.processes import WorkerError, usable_cores
from trivet_conformance.results import DeviceReport, Outcome, Report

T = TypeVar("T")

# Neighbouring cases share kernels, and short batches keep every worker busy to the end.
_BATCH = 40


def run_suite(
    devices: Sequence[tv.Device | str] = (),
    *,
    patterns: Sequence[str] = (),
    full: bool = False,
    seed: int = 0,
    jobs: int = 0,
    timeout: float = TIMEOUT,
    watch: Callable[[DeviceReport], object] = lambda device: None,
) -> Report:
    """Test these devices, or else every usable one, on the cases that have a pattern in their id.

    With `jobs=0` it all happens in this process. Ctrl-C gives a report of what has run.
    `watch` is called with a device's report whenever that changes.
    """
    report, started = Report(seed, full, list(patterns)), time.monotonic()
    try:
        with _Campaign(report, jobs, timeout, watch) as campaign:
            campaign.run(devices)
    except KeyboardInterrupt:
        report.interrupted = True
    for device in report.devices:
        places = {case_id: place for place, case_id in enumerate(device.planned)}
        device.results.sort(key=lambda result: places[result.id])
        is_tested = any(r.outcome in (Outcome.PASSED, Outcome.FAILED) for r in device.results)
        if not (is_tested or device.problem or report.interrupted):
            device.problem = f"nothing was tested on {device.name}"
    report.seconds = time.monotonic() - started
    return report


class _Campaign(contextlib.ExitStack):
    def __init__(
        self, report: Report, jobs: int, timeout: float, watch: Callable[[DeviceReport], object]
    ) -> None:
        super().__init__()
        self._report, self._watch, self._is_over = report, watch, False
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

    def run(self, devices: Sequence[tv.Device | str]) -> None:
        report = self._report
        suites = [Suite(device, report.full, report.seed) for device in devices or self._usable()]
        plans: dict[str, tuple[Suite, DeviceReport]] = {}
        for suite, device in zip(suites, self._share(self._describe, suites)):
            plans.setdefault(device.name, (suite, device))
        report.devices = [device for _, device in plans.values()]
        for device in report.devices:
            self._watch(device)
        batches = [(*plan, ids) for plan in plans.values() for ids in _batches(plan[1].planned)]
        self._share(self._run_batch, batches)

    def _share(self, task: Callable[[Host, Any], T], items: Iterable[Any]) -> list[T]:
        def on_an_idle_host(item: Any) -> T:
            host = self._idle.get()
            try:
                return task(host, item)
            finally:
                self._idle.put(host)

        return list(self._map(on_an_idle_host, items))

    def _usable(self) -> list[str]:
        statuses = self._hosts[-1].statuses()
        self._report.left_out = [status.problem for status in statuses if status.problem]
        return [device for status in statuses for device in status.devices]

    def _describe(self, host: Host, suite: Suite) -> DeviceReport:
        try:
            device = host.describe(suite)
        except WorkerError as error:
            return DeviceReport(str(suite.device), problem=f"opening {suite.device}: {error}")
        globs = [f"*{pattern}*" for pattern in self._report.patterns]
        if globs:
            device.planned = [i for i in device.planned if any(fnmatchcase(i, g) for g in globs)]
        return device

    def _run_batch(self, host: Host, batch: tuple[Suite, DeviceReport, list[str]]) -> None:
        suite, device, ids = batch
        try:
            for result in () if device.problem else host.run(suite, ids):
                if self._is_over:
                    return
                device.results.append(result)
                self._watch(device)
        except WorkerError as error:
            if not self._is_over:
                device.problem = f"opening {device.name} again: {error}"

    def _stop(self) -> None:
        self._is_over = True
        for host in self._hosts:
            host.stop()


def _batches(ids: Iterable[str]) -> Iterator[list[str]]:
    supply = iter(ids)
    while batch := list(itertools.islice(supply, _BATCH)):
        yield batch
