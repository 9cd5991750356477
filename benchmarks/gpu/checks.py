"""The parts that look for wrong answers: the conformance suite, the tests and the fuzzer."""

from __future__ import annotations

import functools
import os
import re
import threading
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trivet_conformance import Outcome, Result, run_suite
from trivet_conformance.fuzz import KINDS, Fuzzer
from trivet_conformance.results import DeviceReport

from .journal import Record
from .parts import InWorkers, Settings

ROOT = Path(__file__).parents[2]
_FUZZED_SEEDS = 100
_SECONDS_FOR_A_CASE = 300  # since one of them compiles over a hundred kernels


class Conformance:
    """The quick suite. A job is one family of cases on one backend."""

    def __init__(self) -> None:
        self._ids: dict[str, list[str]] = {}

    def jobs(self, settings: Settings) -> Sequence[str]:
        self._ids = defaultdict(list)
        report = run_suite(*settings.backends, seed=settings.seed, list_only=True)
        if report.interrupted:
            raise KeyboardInterrupt
        for device in report.devices:
            for case_id in device.planned:
                self._ids[_job(device.name, case_id)].append(case_id)
        return list(self._ids)

    def run(
        self, jobs: Sequence[str], settings: Settings, workers: int, note: Callable[[Record], None]
    ) -> None:
        chosen: dict[str, list[str]] = defaultdict(list)
        for job in jobs:
            chosen[job.split()[0]] += self._ids[job]
        results: dict[str, list[Result]] = defaultdict(list)
        seen, lock = Counter[str](), threading.Lock()

        def note_job(job: str, own: list[Result]) -> None:
            wrong = [r for r in own if r.outcome in (Outcome.FAILED, Outcome.BLOCKED)]
            note({
                "job": job,
                "passed": sum(result.outcome is Outcome.PASSED for result in own),
                "failures": [f"{result.id}\n{result.explanation}" for result in wrong],
                "is_partial": len(own) < len(self._ids[job]),
            })  # fmt: skip

        def watch(device: DeviceReport) -> None:
            with lock:
                for result in device.results[seen[device.name] :]:
                    seen[device.name] += 1
                    results[job := _job(device.name, result.id)].append(result)
                    if len(results[job]) == len(self._ids[job]):
                        note_job(job, results.pop(job))

        report = run_suite(
            *chosen,
            seed=settings.seed,
            only=chosen,
            jobs=workers,
            timeout=_SECONDS_FOR_A_CASE,
            watch=watch,
        )
        for job, own in results.items():
            note_job(job, own)
        for device in report.devices:
            if device.problem:
                note({"job": device.name, "failures": [device.problem]})
        if report.interrupted:
            raise KeyboardInterrupt


def _job(device: str, case_id: str) -> str:
    return f"{device} {case_id.partition('/')[0]}"


def _test_files(_: Settings) -> dict[str, tuple[Any, ...]]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    folders = project["tool"]["pytest"]["ini_options"]["testpaths"]
    paths = [path for folder in folders for path in sorted((ROOT / folder).rglob("test_*.py"))]
    # The suite has a part of its own, and an example plugin is a project of its own.
    names = [path.relative_to(ROOT).as_posix() for path in paths]
    return {name: (name,) for name in names if not re.search("every_device|/trivet-", name)}


class _Outcomes:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.record: Record = {"passed": 0, "failures": [], "left_out": []}

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._note_failure(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.record["passed"] += report.passed and report.when == "call"
        if report.failed:
            self._note_failure(report)

    def _note_failure(self, report: Any) -> None:
        text = report.longreprtext
        if missing := re.search(r"No module named '(?!trivet|benchmarks)(\w+)'", text):
            need = f"it needs {missing[1]}"
        elif "LocalEntryNotFoundError" in text:  # as huggingface_hub reports a failed download
            need = "it needs the network, for a published model"
        else:
            self.record["failures"].append(f"{report.nodeid}\n{text}")
            return
        self.record["left_out"] = list(dict.fromkeys([*self.record["left_out"], need]))


def _run_tests(settings: Settings, file: str) -> Record:
    """The tests that have the device in their name, as those of each usable device do."""
    import pytest

    os.chdir(ROOT)
    outcomes, keyword = _Outcomes(), settings.triton if settings.device == "cpu" else "cuda"
    options = ["-k", keyword, "--tb=short", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    status = pytest.main([file, *options], [outcomes])
    is_explained = outcomes.record["failures"] or outcomes.record["left_out"]
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and not is_explained:
        outcomes.record["failures"].append(f"pytest ended with {status!r}")
    return outcomes.record


def _fuzzed_seeds(settings: Settings) -> dict[str, tuple[Any, ...]]:
    seeds = range(settings.seed, settings.seed + _FUZZED_SEEDS)
    return {f"{name} seed {seed}": (name, seed) for seed in seeds for name in settings.backends}


_fuzzer = functools.cache(Fuzzer)


def _fuzz(_: Settings, backend: str, seed: int) -> Record:
    failures = [str(failure) for kind in KINDS if (failure := _fuzzer(backend).run(seed, kind))]
    return {"passed": len(KINDS) - len(failures), "failures": failures}


TESTS = InWorkers(_test_files, _run_tests, needs_new_process=True)
FUZZER = InWorkers(_fuzzed_seeds, _fuzz)
