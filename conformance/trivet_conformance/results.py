"""What became of a case, of a device and of a run."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple


class Outcome(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    KNOWN_GAP = "known gap"


class Result(NamedTuple):
    id: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0.0

    @property
    def family(self) -> str:
        return self.id.partition("/")[0]

    def given(self, known_gaps: Mapping[str, str]) -> Result:
        """The result for a backend that declares these gaps."""
        pattern = next((pattern for pattern in known_gaps if fnmatchcase(self.id, pattern)), None)
        if pattern is not None and self.outcome is Outcome.FAILED:
            return self._replace(outcome=Outcome.KNOWN_GAP, detail=known_gaps[pattern])
        if pattern is not None and self.outcome is Outcome.PASSED:
            advice = f"it passes, so narrow or remove the known gap {pattern!r}"
            return self._replace(outcome=Outcome.FAILED, detail=advice)
        return self


def count(results: Iterable[Result]) -> dict[Outcome, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in Outcome if counts[outcome]}


@dataclass
class DeviceReport:
    name: str
    planned: list[str] = field(default_factory=list)
    """The ids of the cases to run."""
    known_gaps: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    problem: str | None = None
    """Why the device could not be tested."""

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome is Outcome.FAILED]


@dataclass
class Report:
    seed: int
    full: bool
    patterns: list[str]
    devices: list[DeviceReport] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Why each installed backend that nobody asked for cannot be used."""
    interrupted: bool = False
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        is_faulty = any(device.problem or device.failures for device in self.devices)
        return bool(self.devices) and not is_faulty and not self.interrupted
