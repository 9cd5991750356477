"""The declarations that would explain a failure."""

from __future__ import annotations

import math

import numpy as np

from trivet.backend import INEXACT_PRIMITIVES, Deviations
from trivet_conformance.allowance import Allowance
from trivet_conformance.expectations import Near
from trivet_conformance.findings import Finding
from trivet_conformance.inputs import own_dtype
from trivet_conformance.oracle import float_limits, precise
from trivet_conformance.results import Suggestion
from trivet_conformance.tolerances import ulp


def suggestions(allowance: Allowance) -> tuple[Suggestion, ...]:
    """One declaration that explains all the wrong elements, or else several that together do."""
    if (finding := allowance.unexcused) is None:
        return ()
    declared, device = allowance.deviations, allowance.device
    floats = tuple(dtype for dtype in device.dtypes if dtype.is_float)
    candidates = {
        "flushes_subnormals": Deviations(flushes_subnormals=floats),
        "loses_zero_signs": Deviations(loses_zero_signs=True),
        "unordered_scatter": Deviations(unordered_scatter=True),
    }
    found, wrong = [], finding.wrong
    for name, deviations in candidates.items():
        if getattr(declared, name) == getattr(deviations, name):
            continue
        if not (left := allowance.left_by(deviations, finding)).any():
            return (Suggestion(name),)
        if (wrong & ~left).any():
            found.append(Suggestion(name))
            wrong = wrong & left
    if not wrong.any():
        return tuple(found)
    inexact = _inexact_primitive(allowance, finding._replace(wrong=wrong))
    return (*found, inexact) if inexact else ()


@np.errstate(all="ignore")
def _inexact_primitive(allowance: Allowance, finding: Finding) -> Suggestion | None:
    """An error that takes half of the digits is a fault, and no matter for a declaration."""
    if (name := allowance.only_primitive(finding)) not in INEXACT_PRIMITIVES:
        return None
    expected, dtype = finding.expected, finding.actual.dtype
    values = precise(expected.values if isinstance(expected, Near) else expected)
    errors = np.abs(precise(finding.actual) - values) / ulp(values, dtype)
    worst = float(np.max(errors[finding.wrong]))
    if not 0 < worst < float(float_limits(dtype).eps) ** -0.5:
        return None
    ulps = math.ceil(worst)
    if allowance.left_by(Deviations(ulps={name: {own_dtype(dtype): ulps}}), finding).any():
        return None
    return Suggestion("ulps", name, dtype.name, ulps)
