"""Running one case in this process."""

from __future__ import annotations

import contextlib
import re
import time
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import use_overrides
from trivet_conformance.allowance import Allowance
from trivet_conformance.comparison import Mismatch
from trivet_conformance.findings import reviewed_by
from trivet_conformance.generator import Case
from trivet_conformance.inputs import Call
from trivet_conformance.oracle import DType, Shape, have_room, holding, holds
from trivet_conformance.results import Outcome, Result, function_of
from trivet_conformance.suggestions import suggestions

_LACKS_64_BITS = re.compile(r"does not support (u?int64|float64)$")


def run_case(case: Case, device: tv.Device | str) -> Result:
    started = time.perf_counter()
    with on_device(case, device) as opened:
        result = _attempt(case, opened)
    return result._replace(seconds=time.perf_counter() - started).given(opened.backend.known_gaps)


@contextlib.contextmanager
def on_device(case: Case, device: tv.Device | str) -> Iterator[tv.Device]:
    """The setting in which a case's trial is made and checked."""
    with (
        tv.use_backend(device) as opened,
        use_overrides(case.overrides),
        holding(np.dtype(dtype.name) for dtype in opened.backend.dtypes),
        opened.backend.under_test(),
    ):
        yield opened


def _attempt(case: Case, device: tv.Device) -> Result:
    try:
        trial = case.trial()
    except Exception:
        return Result(case.id, Outcome.FAILED, f"the spec is at fault\n{traceback.format_exc()}")
    dtypes = {*trial.dtypes(), *case.needs}
    if lacking := sorted(dtype.name for dtype in dtypes if not holds(dtype)):
        return Result(case.id, Outcome.UNSUPPORTED, f"the device does not have {lacking[0]}")
    allowance = Allowance(function_of(case.id), trial, device, device.backend.known_gaps)
    if allowance.input_beyond_the_largest():
        return excused(Result(case.id, Outcome.FAILED), allowance)
    with reviewed_by(allowance.review):
        result = _checked(case, trial, dtypes)
    return excused(result, allowance)


def excused(result: Result, allowance: Allowance) -> Result:
    """The result in the light of the backend's largest shape and of each `Gap`."""
    gap = allowance.gap_met if result.outcome is Outcome.PASSED else None
    if result.outcome is Outcome.FAILED:
        if shape := allowance.shape_beyond_the_largest():
            return Result(result.id, Outcome.UNSUPPORTED, f"the device cannot hold shape {shape}")
        if not (gap := allowance.gap_of_the_case()):
            # The search takes seconds for a gradient, whose primitives have plainer cases too.
            is_plain = "/gradient/" not in result.id
            return result._replace(suggestions=suggestions(allowance)) if is_plain else result
    if gap:
        return Result(result.id, Outcome.KNOWN_GAP, str(allowance.gaps[gap]))
    return result


def _checked(case: Case, trial: Any, dtypes: set[DType]) -> Result:
    try:
        return Result(case.id, Outcome.PASSED, ulps=case.check(trial))
    except tv.UnsupportedError as error:
        if not _LACKS_64_BITS.search(str(error)) or not have_room(*dtypes):
            return Result(case.id, Outcome.UNSUPPORTED, str(error))
        problem, ulps = f"nothing in this call asks for 64 bits, yet it raised\n{error}", None
    except Mismatch as error:
        problem = "\n".join([str(error), *getattr(error, "__notes__", ())])
        problem, ulps = problem + _inputs_at_the_worst(error, trial.call), error.ulps
    except Exception:
        problem, ulps = traceback.format_exc().rstrip(), None
    # An index error that is still waiting on the device would fail the next case too.
    with contextlib.suppress(Exception):
        tv.synchronize()
    return Result(case.id, Outcome.FAILED, f"{problem}\n{trial.call}".rstrip(), ulps=ulps)


def _inputs_at_the_worst(mismatch: Mismatch, call: Call) -> str:
    """What each argument that lines up with the result has at the wrong elements."""
    lines = []
    for number, x in enumerate(call.on_host().args if mismatch.shape else (), 1):
        if isinstance(x, np.ndarray) and x.size > 1 and _broadcasts(x.shape, mismatch.shape):
            values = np.broadcast_to(x, mismatch.shape)
            found = ", ".join(f"{values[at]!s} at {at}" for at in mismatch.places)
            lines.append(f"\nargument {number} has {found}")
    return "".join(lines)


def _broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1]))
