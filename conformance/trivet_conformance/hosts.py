"""Where a device's cases run: in this process, or in a worker that may crash or hang."""

from __future__ import annotations

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

import trivet as tv
from trivet.backend import BackendStatus, backend_statuses, installed_names
from trivet_conformance.allowance import Allowance
from trivet_conformance.blame import primitives_called
from trivet_conformance.generator import open_device
from trivet_conformance.processes import Worker, WorkerError
from trivet_conformance.results import DeviceReport, Outcome, Result, function_of
from trivet_conformance.runner import excused, on_device, run_case
from trivet_conformance.suite import Suite

TIMEOUT = 120.0
"""Seconds for one case by default, and at least as many for importing a backend."""

_TRANSFERS = ("from_host", "to_host")
_MOST_LOSSES_OF_A_FUNCTION = 3


class Source(Hashable, Protocol):
    """A recipe for a suite, which can be sent to a worker."""

    def load(self) -> Suite: ...


class Losses:
    """What has cost a device its process. Each time takes a restart, and perhaps a timeout."""

    def __init__(self) -> None:
        self.primitives: dict[str, str] = {}
        """Those to call no more, each with the function whose case was lost."""
        self._functions: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        self._functions[result.function] += 1
        # No case can tell the two transfers apart.
        for name in _TRANSFERS if result.primitive in _TRANSFERS else [result.primitive]:
            if name:
                self.primitives.setdefault(name, result.function)

    def is_hopeless(self, case_id: str) -> bool:
        return self._functions[function_of(case_id)] >= _MOST_LOSSES_OF_A_FUNCTION


class Host:
    """Runs cases in this process, where a debugger and a run-time registration reach them."""

    def statuses(self) -> list[BackendStatus]:
        return backend_statuses()

    def describe(self, source: Source) -> DeviceReport:
        return source.load().describe()

    def run(self, source: Source, ids: Sequence[str], losses: Losses) -> Iterator[Result]:
        return (_examined(source.load(), case_id, {}) for case_id in ids)

    def stop(self) -> None:
        """Make a `run` in another thread end soon."""

    def close(self) -> None:
        pass


class IsolatedHost(Host):
    """Runs cases in a worker. A crash or a hang fails one case, and a new worker goes on."""

    def __init__(self, timeout: float = TIMEOUT, threads: int = 1) -> None:
        self._worker, self._timeout = Worker(threads), timeout
        self._patience = max(timeout, TIMEOUT)
        self._known_gaps: dict[Source, dict[str, str]] = {}

    def statuses(self) -> list[BackendStatus]:
        return list(map(self._status, installed_names()))

    def _status(self, name: str) -> BackendStatus:
        try:
            (status,) = self._worker.stream(self._patience, backend_statuses, name)
        except WorkerError as error:
            return BackendStatus(name, (), f"backend {name!r} cannot be used: {error}")
        return status

    def describe(self, source: Source) -> DeviceReport:
        (device,) = self._worker.stream(self._patience, _describe, source)
        if not device.problem:
            self._known_gaps[source] = device.known_gaps
            self._worker.loaded.add(source)
        return device

    def run(self, source: Source, ids: Sequence[str], losses: Losses) -> Iterator[Result]:
        """It raises `WorkerError` if a worker cannot open the device."""
        waiting = dict.fromkeys(ids)
        results: Iterator[Result]
        while waiting:
            if hopeless := list(filter(losses.is_hopeless, waiting)):
                results = (Result(i, Outcome.BLOCKED, blocked_by=function_of(i)) for i in hopeless)
            else:
                results = self._until_lost(source, list(waiting), losses)
            for result in results:
                del waiting[result.id]
                yield result

    def _until_lost(self, source: Source, ids: list[str], losses: Losses) -> Iterator[Result]:
        self._load(source)
        since, done, is_spoiled = time.monotonic(), 0, False
        try:
            for result in self._worker.stream(
                self._timeout, _run, source, ids, {**losses.primitives}
            ):
                is_spoiled = result is None
                if result is not None:
                    yield result
                    since, done = time.monotonic(), done + 1
        except WorkerError as error:
            if done < len(ids):
                lost = Result(ids[done], Outcome.FAILED, str(error), time.monotonic() - since)
                yield self._explained(source, lost, losses)
        if is_spoiled:
            self._worker.close()

    def _explained(self, source: Source, lost: Result, losses: Losses) -> Result:
        lost = lost.given(self._known_gaps[source])
        if lost.outcome is Outcome.FAILED:
            with contextlib.suppress(WorkerError):
                self._load(source)
                (lost,) = self._worker.stream(self._patience, _explain, source, lost)
        if lost.outcome is Outcome.FAILED:
            losses.add(lost)
        return lost

    def _load(self, source: Source) -> None:
        if source not in self._worker.loaded and (problem := self.describe(source).problem):
            raise WorkerError(problem)

    def stop(self) -> None:
        self._worker.kill()

    def close(self) -> None:
        self._worker.close()


def _examined(suite: Suite, case_id: str, deadly: Mapping[str, str]) -> Result:
    case, device = suite.cases[case_id], open_device(suite.device)
    for name in primitives_called(case, device, deadly) if deadly else ():
        if name in deadly:
            return Result(case_id, Outcome.BLOCKED, blocked_by=deadly[name])
    result = run_case(case, device)
    if result.outcome is Outcome.FAILED and not result.is_stale_gap:
        return result._replace(calls=tuple(primitives_called(case, device)))
    return result


# What follows runs in the worker.


@functools.cache
def _loaded(source: Source) -> Suite:
    return source.load()


@functools.cache
def _worked_at_first(source: Source) -> bool:
    return _works(_loaded(source).device)


def _describe(source: Source) -> Iterator[DeviceReport]:
    yield _loaded(source).describe()


def _explain(source: Source, lost: Result) -> Iterator[Result]:
    """Show the call of a case that has cost a worker, without making it on the device."""
    suite = _loaded(source)
    with on_device(case := suite.cases[lost.id], suite.device) as device:
        trial = case.trial()
        allowance = Allowance(lost.function, trial, device, device.backend.known_gaps)
        result = excused(lost._replace(detail=f"{lost.detail}\n{trial.call}".rstrip()), allowance)
    yield result


def _run(source: Source, ids: Sequence[str], deadly: Mapping[str, str]) -> Iterator[Result | None]:
    """None asks for a new worker: after a bad memory access, CUDA refuses all further work."""
    suite = _loaded(source)
    worked = "from_host" not in deadly and _worked_at_first(source)
    for case_id in ids:
        result = _examined(suite, case_id, deadly)
        has_failed = result.outcome in (Outcome.FAILED, Outcome.KNOWN_GAP)
        is_spoiled = has_failed and worked and not _works(suite.device)
        yield result
        if is_spoiled:
            yield None
            return


def _works(device: tv.Device | str) -> bool:
    backend, values = open_device(device).backend, np.arange(2, dtype=np.float32)
    with contextlib.suppress(Exception):
        return np.array_equal(backend.to_host(backend.from_host(values, False)), values)
    return False
