"""What became of a case, of a device and of a run."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

_STALE_GAP = "it passes, so narrow or remove the known gap"


class Outcome(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    KNOWN_GAP = "known gap"
    BLOCKED = "blocked"


def function_of(case_id: str) -> str:
    return case_id.split("/")[1]


def primitive_of(case_id: str) -> str:
    """The primitive that a case calls directly, or else ""."""
    owner, _, name = function_of(case_id).partition(".")
    return name if owner == "Backend" else ""


class Suggestion(NamedTuple):
    """A declaration that would explain a failure. The last three fields are for `ulps`."""

    name: str
    primitive: str = ""
    dtype: str = ""
    ulps: int = 0


def declaring(suggestions: Iterable[Suggestion]) -> list[str]:
    """The lines of a backend's class that follow these suggestions."""
    flags, ulps = {}, defaultdict[str, dict[str, int]](dict)
    for name, primitive, dtype, error in suggestions:
        if primitive:
            ulps[primitive][dtype] = max(error, ulps[primitive].get(dtype, 0))
        else:
            flags[name] = f"{name} = True"
    entries = [f"{primitive!r}: {_as_declared(own)}" for primitive, own in ulps.items()]
    return [*flags.values(), *[f"ulps = {{{', '.join(entries)}}}"] * bool(entries)]


def _as_declared(ulps: Mapping[str, int]) -> str:
    return f"{{{', '.join(f'tv.{dtype}: {error}' for dtype, error in sorted(ulps.items()))}}}"


class Result(NamedTuple):
    id: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0.0
    ulps: float | None = None
    """The worst error, where there is one to measure."""
    calls: tuple[str, ...] = ()
    """The primitives that a failure went through."""
    blocked_by: str = ""
    script: str = ""
    """Python lines that fail in the same way."""
    suggestions: tuple[Suggestion, ...] = ()

    @property
    def family(self) -> str:
        return self.id.partition("/")[0]

    @property
    def function(self) -> str:
        return function_of(self.id)

    @property
    def primitive(self) -> str:
        return primitive_of(self.id)

    @property
    def is_tested(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.FAILED)

    @property
    def is_stale_gap(self) -> bool:
        return self.detail.startswith(_STALE_GAP)

    @property
    def explanation(self) -> str:
        """All that there is to say about it."""
        cause = self.blocked_by and f"blocked by the failure of {self.blocked_by}"
        script = self.script and f"To reproduce it:\n{self.script}"
        return "\n".join(filter(None, [cause, self.detail, self.advice, script]))

    @property
    def advice(self) -> str:
        lines = " and ".join(f"`{line}`" for line in declaring(self.suggestions))
        return lines and f"Declaring {lines} would explain these elements."

    def given(self, known_gaps: Mapping[Any, str]) -> Result:
        """The result for a backend with these gaps, of which only the globs count here."""
        globs = [glob for glob in known_gaps if isinstance(glob, str)]
        pattern = next((glob for glob in globs if fnmatchcase(self.id, glob)), None)
        if pattern is not None and self.outcome is Outcome.FAILED:
            return self._replace(outcome=Outcome.KNOWN_GAP, detail=known_gaps[pattern])
        if pattern is not None and self.outcome is Outcome.PASSED:
            return self._replace(outcome=Outcome.FAILED, detail=f"{_STALE_GAP} {pattern!r}")
        return self


def count(results: Iterable[Result]) -> dict[Outcome, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in Outcome if counts[outcome]}


class Fault(NamedTuple):
    """The failures of one function, with the easiest to read first."""

    function: str
    failures: list[Result]
    blocked: int
    """How many other cases are blocked by it."""


@dataclass(repr=False)
class DeviceReport:
    name: str
    planned: list[str] = field(default_factory=list)
    """The ids of the cases to run."""
    selected: list[str] = field(default_factory=list)
    """The ids of the cases of all shards together."""
    known_gaps: dict[str, str] = field(default_factory=dict)
    deviations: dict[str, str] = field(default_factory=dict)
    """The value of each declaration that the backend makes, as text."""
    native: set[str] = field(default_factory=set)
    """The functions for which the backend has its own call."""
    dtypes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    problem: str | None = None
    """Why the device could not be tested."""

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome is Outcome.FAILED]

    @property
    def suggestions(self) -> list[str]:
        """The declarations that would explain some of the failures, as lines of Python."""
        return declaring(own for result in self.results for own in result.suggestions)

    @property
    def faults(self) -> list[Fault]:
        by_function = defaultdict(list)
        for failure in self.failures:
            by_function[failure.function].append(failure)
        blocked = Counter(result.blocked_by for result in self.results)
        return [
            Fault(name, sorted(failures, key=lambda result: len(result.detail)), blocked[name])
            for name, failures in by_function.items()
        ]

    def __repr__(self) -> str:
        counts = [f"{number} {outcome.value}" for outcome, number in count(self.results).items()]
        faulty = ", ".join(fault.function for fault in self.faults)
        parts = [", ".join(counts), faulty and f"the failures are in {faulty}", self.problem]
        return f"{self.name}: {'; '.join(filter(None, parts))}"


@dataclass(repr=False)
class Report:
    seed: int
    full: bool
    patterns: list[str]
    started: str
    """The date and time, as in ISO 8601."""
    devices: list[DeviceReport] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Why each installed backend that nobody asked for cannot be used, and each pattern that
    found nothing."""
    interrupted: bool = False
    seconds: float = 0.0
    brief: bool = False
    """Whether it has just a sample of the functions that trivet composes."""
    stopped: bool = False
    """Whether a failure ended it early."""
    shard: str | None = None
    """Such as "2/4", if it is a part of a run."""

    @property
    def problem(self) -> str | None:
        if self.interrupted:
            return "interrupted, so these results are partial"
        if self.stopped:
            return "stopped at the first failure, so these results are partial"
        return None if self.devices else "no backend can be used"

    @property
    def passed(self) -> bool:
        return not (self.problem or any(d.problem or d.failures for d in self.devices))

    @property
    def versions(self) -> dict[str, str]:
        return {name: number for d in self.devices for name, number in d.versions.items()}

    def __repr__(self) -> str:
        return "\n".join(filter(None, [*map(repr, self.devices), self.problem]))
