"""A part of the run is a list of jobs. Each runs in a worker, where a crash costs only that job."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

from trivet_conformance.processes import Worker, WorkerError, usable_cores

from .journal import Record

_NO_TIMEOUT = 1e6  # since the part as a whole has one


class Settings(NamedTuple):
    device: str
    """Such as "cuda", "cuda:1" or "cpu"."""
    size: str | None
    """One size for the inputs of all timings, in place of their own."""
    seed: int
    patterns: list[str]

    @property
    def triton(self) -> str:
        return f"triton:{self.device}"

    @property
    def backends(self) -> list[str]:
        return [f"torch:{self.device}", self.triton]

    def chooses(self, job: str) -> bool:
        return not self.patterns or any(pattern in job for pattern in self.patterns)


class Part(Protocol):
    def jobs(self, settings: Settings) -> Sequence[str]: ...

    def run(
        self, jobs: Sequence[str], settings: Settings, workers: int, note: Callable[[Record], None]
    ) -> None:
        """Do these jobs, until a `KeyboardInterrupt` says that the time is up."""


class InWorkers(NamedTuple):
    plan: Callable[[Settings], dict[str, tuple[Any, ...]]]
    """The arguments of each job, by its name."""
    work: Callable[..., Record]
    """Takes the settings and a job's arguments."""
    is_timed: bool = False
    """Whether a job needs the machine to itself."""
    needs_new_process: bool = False

    def jobs(self, settings: Settings) -> Sequence[str]:
        return list(self.plan(settings))

    def run(
        self, jobs: Sequence[str], settings: Settings, workers: int, note: Callable[[Record], None]
    ) -> None:
        arguments, count = self.plan(settings), 1 if self.is_timed else workers
        team = [Worker(max(usable_cores() // count, 1)) for _ in range(count)]
        idle, is_over = queue.LifoQueue[Worker](), False

        def run_job(job: str) -> None:
            worker = idle.get()
            try:
                (record,) = worker.stream(_NO_TIMEOUT, _work, self.work, settings, *arguments[job])
            except WorkerError as error:
                record = {"failures": [str(error)]}
            if is_over:
                return
            note({"job": job, **record})
            # After a bad memory access, CUDA refuses all further work of the process.
            if self.needs_new_process or record.get("failures") or record.get("left_out"):
                worker.close()
            idle.put(worker)

        with contextlib.ExitStack() as ending:
            for worker in team:
                idle.put(worker)
                ending.callback(worker.close)
            pool = ThreadPoolExecutor(count)
            ending.callback(pool.shutdown, cancel_futures=True)
            try:
                list(pool.map(run_job, jobs))
            finally:
                is_over = True
                for worker in team:
                    worker.kill()
                    idle.put(worker)


def _work(work: Callable[..., Record], *arguments: Any) -> Iterator[Record]:
    yield work(*arguments)
