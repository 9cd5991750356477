"""Running one case in this process."""

from __future__ import annotations

import contextlib
import time
import traceback

import trivet as tv
from trivet.backend import use_overrides
from trivet_conformance.comparison import Mismatch
from trivet_conformance.generator import Case
from trivet_conformance.results import Outcome, Result


def run_case(case: Case, device: tv.Device | str) -> Result:
    started = time.perf_counter()
    with tv.use_backend(device) as opened, use_overrides(case.overrides):
        outcome, detail = _attempt(case)
    result = Result(case.id, outcome, detail, time.perf_counter() - started)
    return result.given(opened.backend.known_gaps)


def _attempt(case: Case) -> tuple[Outcome, str]:
    trial = case.trial()
    try:
        trial.check()
    except tv.UnsupportedError as error:
        return Outcome.UNSUPPORTED, str(error)
    except Exception as error:
        problem = str(error) if isinstance(error, Mismatch) else traceback.format_exc()
        # An index error that is still waiting on the device would fail the next case too.
        with contextlib.suppress(Exception):
            tv.synchronize()
        return Outcome.FAILED, f"{problem.rstrip()}\n{trial.call}".rstrip()
    return Outcome.PASSED, ""
