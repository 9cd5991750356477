"""Where a device's cases run: in this process, or in a worker that may crash or hang."""

from __future__ import annotations

import contextlib
import functools
import time
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

import trivet as tv
from trivet.backend import BackendStatus, backend_statuses
from trivet_conformance.generator import Case, generate, open_device
from trivet_conformance.processes import Worker, WorkerError
from trivet_conformance.results import DeviceReport, Outcome, Result
from trivet_conformance.runner import run_case
from trivet_conformance.spec import Spec

TIMEOUT = 120.0
"""Seconds for one case by default, and at least as many for importing a backend."""


class Source(Hashable, Protocol):
    """A recipe for a suite, which can be sent to a worker."""

    def load(self) -> Suite: ...


@dataclass(frozen=True)
class Suite:
    """The cases of one device."""

    device: tv.Device | str
    full: bool = False
    seed: int = 0
    specs: Mapping[str, Sequence[Spec]] | None = None

    def load(self) -> Suite:
        return self

    @functools.cached_property
    def cases(self) -> dict[str, Case]:
        cases = generate(self.device, full=self.full, seed=self.seed, specs=self.specs)
        return {case.id: case for case in cases}

    def describe(self) -> DeviceReport:
        try:
            device = open_device(self.device)
        except tv.TrivetError as error:
            return DeviceReport(str(self.device), problem=str(error))
        return DeviceReport(str(device), list(self.cases), dict(device.backend.known_gaps))


class Host:
    """Runs cases in this process, where a debugger and a run-time registration reach them."""

    def statuses(self) -> list[BackendStatus]:
        return backend_statuses()

    def describe(self, source: Source) -> DeviceReport:
        return source.load().describe()

    def run(self, source: Source, ids: Sequence[str]) -> Iterator[Result]:
        suite = source.load()
        return (run_case(suite.cases[case_id], suite.device) for case_id in ids)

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
        return list(self._worker.stream(self._patience, backend_statuses))

    def describe(self, source: Source) -> DeviceReport:
        (device,) = self._worker.stream(self._patience, _describe, source)
        self._known_gaps[source] = device.known_gaps
        self._worker.loaded.add(source)
        return device

    def run(self, source: Source, ids: Sequence[str]) -> Iterator[Result]:
        """It raises `WorkerError` if a worker cannot open the device."""
        waiting = deque(ids)
        while waiting:
            if source not in self._worker.loaded and (problem := self.describe(source).problem):
                raise WorkerError(problem)
            since, is_spoiled = time.monotonic(), False
            try:
                for result in self._worker.stream(self._timeout, _run, source, list(waiting)):
                    if result is None:
                        is_spoiled = True
                    else:
                        waiting.popleft()
                        yield result
                    since = time.monotonic()
            except WorkerError as error:
                if waiting:
                    seconds = time.monotonic() - since
                    lost = Result(waiting.popleft(), Outcome.FAILED, str(error), seconds)
                    yield lost.given(self._known_gaps[source])
            if is_spoiled:
                self._worker.close()

    def stop(self) -> None:
        self._worker.kill()

    def close(self) -> None:
        self._worker.close()


# What follows runs in the worker.


@functools.cache
def _loaded(source: Source) -> Suite:
    return source.load()


@functools.cache
def _worked_at_first(source: Source) -> bool:
    return _works(_loaded(source).device)


def _describe(source: Source) -> Iterator[DeviceReport]:
    yield _loaded(source).describe()


def _run(source: Source, ids: Sequence[str]) -> Iterator[Result | None]:
    """None asks for a new worker: after a bad memory access, CUDA refuses all further work."""
    suite, worked = _loaded(source), _worked_at_first(source)
    for result in Host().run(suite, ids):
        has_failed = result.outcome in (Outcome.FAILED, Outcome.KNOWN_GAP)
        is_spoiled = has_failed and worked and not _works(suite.device)
        yield result
        if is_spoiled:
            yield None
            return


def _works(device: tv.Device | str) -> bool:
    with contextlib.suppress(Exception):
        return bool(tv.asarray(np.arange(2, dtype="f4"), device=device).tolist() == [0, 1])
    return False
