"""Rounding to whole numbers, and clipping."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.expectations import out_of_range
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOATS,
    REAL_DTYPES,
    Array,
    cast,
    common_dtype,
    float_limits,
)
from trivet_conformance.spec import Example, Function, Spec, everywhere, gives, once, refuses
from trivet_conformance.specs._elementwise import like, unary
from trivet_conformance.specs._errors import not_a_tensor, not_real
from trivet_conformance.values import edges


def _around_ties(draw: Draw) -> Call:
    """Halves and their neighbours, near zero and where floats run out of fractions."""
    last = 2.0 ** float_limits(draw.dtype).nmant
    ties = (np.array([[0], [last], [-last]]) + np.arange(-4, 4.5, 0.5)).astype(draw.dtype)
    neighbours = [np.nextafter(ties, cast(end, draw.dtype)) for end in (-inf, inf)]
    return Call(Input(np.stack([ties, *neighbours])))


def _rounding(name: str, compute: Function, on_complex: Function | None = None) -> Spec:
    (spec,) = unary(name, like(name, np.floor, compute, on_complex=on_complex))
    sweeps = [*spec.sweeps, once("ties", _around_ties, dtypes=FLOATS)]
    return Spec(name, spec.reference, sweeps, spec.examples)


def _clip(x: Array, min: Any = None, max: Any = None) -> Any:
    dtype = common_dtype(*[operand for operand in (x, min, max) if operand is not None])
    if dtype in COMPLEXES:
        return not_real("clip", dtype)
    x = cast(x, dtype)
    for bound, passes in [(min, np.less), (max, np.greater)]:
        if bound is not None:
            bound = cast(bound, dtype)
            x = np.where(passes(x, bound) | np.isnan(bound), bound, x)
    return x


def _between_bounds(draw: Draw) -> Call:
    x = draw.tensor()

    def bound(number: int) -> Any:
        dtype = draw.pick(draw.dtype, draw.dtype, draw.pick(*REAL_DTYPES))
        values = draw.other(draw.array(draw.broadcastable(x.shape), dtype))
        return draw.pick(values, values, None, number, number + 0.5)

    return Call(x, bound(0), max=bound(2))


def _all_edges(draw: Draw) -> Call:
    values = edges(draw.dtype)
    return Call(Input(values), Input(values[:, None]), Input(values[::4, None, None]))


_ZEROS = [-0.0, 0.0] * 20

SPECS = [
    _rounding("floor", np.floor),
    _rounding("ceil", np.ceil),
    _rounding("trunc", np.trunc),
    _rounding("round", lambda x: np.rint(x) if x.dtype in FLOATS else x, np.rint),
    Spec(
        "clip",
        _clip,
        [*everywhere(_between_bounds), once("edges", _all_edges)],
        {
            **not_a_tensor("clip", 0, 1),
            "no-bounds": gives(Call(tensor([-inf, nan, 2])), [-inf, nan, 2]),
            "zeros-at-the-least": gives(Call(tensor(_ZEROS), 0, 1), _ZEROS),
            "zeros-at-the-greatest": gives(Call(tensor(_ZEROS), -1, -0.0), _ZEROS),
            "zeros-at-tensor-bounds": gives(
                Call(tensor(_ZEROS), *[tensor(_ZEROS[::-1])] * 2), _ZEROS
            ),
            "nan-in-tensor-bounds": gives(
                Call(tensor([1, nan, 9, 9]), tensor([nan, 2, 2, 2]), tensor([5, 5, nan, 5])),
                [nan, nan, nan, 5],
            ),
            "nan-least": gives(Call(tensor([1, 2]), nan, 5), [nan, nan]),
            "nan-greatest": gives(Call(tensor([1, 2]), max=nan), [nan, nan]),
            "crossed-bounds": gives(Call(tensor([0, 3, 9]), 5, 2), [2, 2, 2]),
            "bounds-past-the-dtype": gives(
                Call(tensor([0, 255], "uint8"), -1, 300), [0, 255], "uint8"
            ),
            "least-too-great": Example(
                Call(tensor([1], "uint8"), 300), out_of_range("clip", 300, "uint8")
            ),
            "shapes-differ": refuses(
                Call(counting(2), counting(3)),
                ValueError,
                "clip: shapes (2,) and (3,) do not broadcast together",
            ),
        },
    ),
]
