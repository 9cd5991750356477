"""Running a case, and what became of it."""

from __future__ import annotations

import contextlib
import enum
import traceback
from fnmatch import fnmatchcase
from typing import NamedTuple

import trivet as tv
from trivet.backend import use_overrides
from trivet_conformance.comparison import Mismatch
from trivet_conformance.generator import Case


class Outcome(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    KNOWN_GAP = "known gaps"


class Result(NamedTuple):
    case: Case
    outcome: Outcome
    detail: str = ""


def run_case(case: Case, device: tv.Device | str) -> Result:
    with tv.use_backend(device) as opened, use_overrides(case.overrides):
        result = _attempt(case)
    gaps = opened.backend.known_gaps
    pattern = next((pattern for pattern in gaps if fnmatchcase(case.id, pattern)), None)
    if pattern is None or result.outcome is Outcome.UNSUPPORTED:
        return result
    if result.outcome is Outcome.FAILED:
        return Result(case, Outcome.KNOWN_GAP, gaps[pattern])
    return Result(case, Outcome.FAILED, f"it passes, so narrow or remove the known gap {pattern!r}")


def _attempt(case: Case) -> Result:
    trial = case.trial()
    try:
        trial.check()
    except tv.UnsupportedError as error:
        return Result(case, Outcome.UNSUPPORTED, str(error))
    except Exception as error:
        problem = str(error) if isinstance(error, Mismatch) else traceback.format_exc()
        # An index error that is still waiting on the device would fail the next case too.
        with contextlib.suppress(Exception):
            tv.synchronize()
        return Result(case, Outcome.FAILED, f"{problem.rstrip()}\n{trial.call}".rstrip())
    return Result(case, Outcome.PASSED)
