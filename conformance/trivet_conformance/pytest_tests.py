"""The suite as pytest tests."""

# ruff: noqa: PT028  (`testgen` is no test)

from __future__ import annotations

import contextlib
import functools
import runpy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import trivet as tv
from trivet_conformance.blame import blamed, broken_primitives
from trivet_conformance.hosts import TIMEOUT, Host, IsolatedHost, Losses, Source
from trivet_conformance.processes import WorkerError
from trivet_conformance.reports.text import printable
from trivet_conformance.results import Outcome, Result, primitive_of
from trivet_conformance.spec import Spec
from trivet_conformance.suite import Suite

_WORKER_ADVICE = (
    "A worker process runs the test file anew, without conftest.py. "
    "Set the backend up in the test file, or pass isolated=False to testgen."
)


def testgen(
    device: tv.Device | str,
    *,
    full: bool = False,
    seed: int = 0,
    specs: Mapping[str, Sequence[Spec]] | None = None,
    isolated: bool = True,
    timeout: float = TIMEOUT,
    per_function: bool = False,
) -> type:
    """A test class for `backend[:device]`: write `TestMine = testgen("mine")` in a test file.

    Unsupported and blocked cases are skipped, and the backend's known gaps are expected failures.
    If `isolated`, cases run in a worker process, where a crash, or a hang of `timeout` seconds,
    fails just one. A debugger and `monkeypatch` do not reach there.

    With `per_function`, one test runs all cases of a function, since pytest takes longer over a
    test than most cases do. It is skipped, or expected to fail, only if none of them passes.
    """
    import pytest

    class Conformance:
        __test__ = True
        suite = Suite(device, full, seed, specs)

        @classmethod
        @functools.cache
        def cases_by_test(cls) -> dict[str, list[str]]:
            groups = defaultdict(list)
            for case_id in cls.suite.cases:
                groups["/".join(case_id.split("/")[:2]) if per_function else case_id].append(
                    case_id
                )
            return groups

        def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
            if "case_id" in metafunc.fixturenames:
                metafunc.parametrize("case_id", list(self.cases_by_test()))

        @pytest.fixture(scope="class")
        @classmethod
        def conformance(cls, request: pytest.FixtureRequest) -> Iterator[_Session]:
            origin = _Origin(str(request.path), request.module.__name__, request.node.name)
            own = [item for item in request.session.items if item.parent is request.node]
            tests = [item.callspec.params["case_id"] for item in own if hasattr(item, "callspec")]
            chosen = [case_id for test in tests for case_id in cls.cases_by_test()[test]]
            with contextlib.closing(IsolatedHost(timeout) if isolated else Host()) as host:
                if isolated and (problem := _problem(host, origin)):
                    pytest.fail(printable(f"{problem}\n{_WORKER_ADVICE}"), pytrace=False)
                yield _Session(host, origin if isolated else cls.suite, origin, chosen)

        def test_case(self, case_id: str, conformance: _Session) -> None:
            results = list(map(conformance.judge, self.cases_by_test()[case_id]))
            if failures := [result for result in results if result.outcome is Outcome.FAILED]:
                texts = [f"{r.id}\n" * per_function + r.explanation for r in failures]
                pytest.fail(printable("\n\n".join(texts)), pytrace=False)
            result = max(results, key=lambda result: result.outcome is Outcome.PASSED)
            if result.outcome is Outcome.BLOCKED:
                pytest.skip(f"blocked by the failure of {result.blocked_by}")
            if result.outcome is Outcome.UNSUPPORTED:
                pytest.skip(printable(result.detail))
            if result.outcome is Outcome.KNOWN_GAP:
                pytest.xfail(printable(result.detail))

        def test_something_is_tested(self, conformance: _Session) -> None:
            if not any(conformance.run(case_id).is_tested for case_id in self.suite.cases):
                pytest.fail(f"nothing was tested on {device}", pytrace=False)

    return Conformance


testgen.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it where it is imported


class _Origin(NamedTuple):
    """A test class in its file. Running the file again makes the same backend and specs."""

    path: str
    module: str
    name: str

    def load(self) -> Suite:
        suite: Suite = runpy.run_path(self.path, run_name=self.module)[self.name].suite
        return suite

    def script(self, case_id: str) -> str:
        return (
            "import runpy\n"
            f"tests = runpy.run_path({self.path!r}, run_name={self.module!r})\n"
            f"tests[{self.name!r}].suite.check({case_id!r})"
        )


def _problem(host: Host, source: Source) -> str | None:
    try:
        return host.describe(source).problem
    except WorkerError as error:
        return str(error)


class _Session:
    """The results of one test class in one pytest process."""

    def __init__(self, host: Host, source: Source, origin: _Origin, chosen: list[str]) -> None:
        self._host, self._source, self._origin = host, source, origin
        # Only a test that was chosen may take the blame, or a failing run could end with success.
        self._primitive_cases = list(filter(primitive_of, chosen))
        self._broken: list[str] | None = None
        self._losses = Losses()
        self._results: dict[str, Result] = {}

    def run(self, case_id: str) -> Result:
        if case_id not in self._results:
            (self._results[case_id],) = self._host.run(self._source, [case_id], self._losses)
        return self._results[case_id]

    def judge(self, case_id: str) -> Result:
        result = self.run(case_id)
        if result.outcome is not Outcome.FAILED or result.is_stale_gap:
            return result
        if self._broken is None:  # under xdist, other processes have had some of these cases
            self._broken = broken_primitives(list(map(self.run, self._primitive_cases)))
        return blamed(result._replace(script=self._origin.script(case_id)), self._broken)
