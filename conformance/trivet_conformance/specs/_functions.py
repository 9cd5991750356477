"""Specs of the functions that are approximated, on real and on complex numbers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOATS,
    Array,
    float_limits,
    from_parts,
    part_dtype,
    precise,
)
from trivet_conformance.referee import refereed
from trivet_conformance.spec import Example, Function, Spec, Sweep, once, one_tensor
from trivet_conformance.specs._elementwise import Tolerance, like, unary
from trivet_conformance.values import SUMMABLE, edges, extreme, ordinary


def _telling_reals(draw: Draw, count: int) -> Array:
    """Sizes from where a series needs one term to saturation, near 1, and where `exp` overflows."""
    uniform, limits = draw.rng.uniform, float_limits(draw.dtype)
    from_one = np.exp2(uniform(-limits.nmant, 0, count // 8))
    overflow = math.log(limits.max) + uniform(-2, 2, count // 8)
    sizes = np.concatenate([np.exp2(uniform(-30, 10, count)), 1 - from_one, 1 + from_one, overflow])
    return np.concatenate([sizes, -sizes]).astype(part_dtype(draw.dtype))


def _across_the_curve(draw: Draw) -> Call:
    return Call(Input(_telling_reals(draw, 1480)))


def _across_the_plane(draw: Draw) -> Call:
    """Both sides of each branch cut, every special case, and every size of either part."""
    on_edges, reals = edges(part_dtype(draw.dtype)), _telling_reals(draw, 320)
    regions = [
        from_parts(on_edges[:, None], on_edges).ravel(),
        from_parts(reals, draw.rng.permutation(reals)),
        *[kind(draw.rng, (500,), draw.dtype) for kind in (ordinary, extreme)],
    ]
    return Call(Input(np.concatenate(regions)))


def _within_the_plane(draw: Draw) -> Call:
    """Finite operands with finite results, for overrides that decline a tensor with any other."""
    z = _across_the_plane(draw).args[0].base
    is_moderate = (np.abs(z.real) < 60) & (np.abs(z.imag) < 60)
    return Call(Input(z[is_moderate & (z != -1)]))


def _has_no_sign(z: Array, values: Array) -> Array:
    """Beside a NaN, and for an angle that is not finite, the standard leaves most signs open."""
    return np.asarray(np.isnan(values) | np.isnan(z) | np.isinf(z.real) & np.isinf(z.imag))


def function(
    name: str,
    compute: Function,
    on_complex: Function | None,
    *,
    tolerance: Tolerance = tolerances.function,
    examples: Mapping[str, Example] | None = None,
) -> Spec:
    """The spec of a function with the dtypes of `sin`, from its values in the highest precision."""

    def complex_reference(z: Array) -> Any:
        assert on_complex

        def near(values: Array) -> Any:
            return tolerances.complex_function(values, z.dtype, _has_no_sign(z, values))

        return refereed(name, near, on_complex(precise(z)), z)

    reference = like(name, np.sin, compute, tolerance, complex_reference if on_complex else None)
    (spec,) = unary(name, reference, dtypes=FLOATS, examples=examples)
    sweeps = [*spec.sweeps, once("curve", _across_the_curve, dtypes=FLOATS)]
    if on_complex:
        sweeps.append(once("plane", _across_the_plane, dtypes=COMPLEXES))
        sweeps.append(once("finite", _within_the_plane, dtypes=COMPLEXES))
        sweeps.append(Sweep("pairs", one_tensor, 2, COMPLEXES, ("odd", "0d"), values=SUMMABLE))
    return dataclasses.replace(spec, sweeps=sweeps)
