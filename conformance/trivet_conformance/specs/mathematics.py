"""Elementwise mathematical functions."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.special

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input
from trivet_conformance.oracle import FLOATS, Array
from trivet_conformance.spec import Function, Spec, once
from trivet_conformance.specs._elementwise import binary, like, unary
from trivet_conformance.specs._errors import not_a_tensor


def _erf(x: Array) -> Any:
    return scipy.special.erf(x.astype(float))


def _across_the_curve(draw: Draw) -> Call:
    """Sizes from where the first term of a series is enough to where results saturate."""
    sizes = np.exp2(draw.rng.uniform(-30, 10, 2000))
    return Call(Input(np.concatenate([sizes, -sizes]).astype(draw.dtype)))


def _function(name: str, compute: Function) -> Spec:
    # All of them have the dtypes of `sin`.
    (spec,) = unary(name, like(name, np.sin, compute, tolerances.function), dtypes=FLOATS)
    sweeps = [*spec.sweeps, once("curve", _across_the_curve, dtypes=FLOATS)]
    return Spec(name, spec.reference, sweeps, spec.examples)


SPECS = [
    *unary("floor", like("floor", np.floor), examples=not_a_tensor("floor")),
    *unary("sqrt", like("sqrt", np.sqrt, tolerance=tolerances.one_ulp), dtypes=FLOATS),
    _function("exp", np.exp),
    _function("expm1", np.expm1),
    _function("log", np.log),
    _function("log1p", np.log1p),
    _function("sin", np.sin),
    _function("cos", np.cos),
    _function("tanh", np.tanh),
    _function("erf", _erf),
    *binary("atan2", like("atan2", np.arctan2, tolerance=tolerances.function)),
]
