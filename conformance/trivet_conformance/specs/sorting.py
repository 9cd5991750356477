"""Sorting."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, tensor
from trivet_conformance.oracle import COMPLEXES, Array, working
from trivet_conformance.spec import Spec, Sweep, everywhere, gives, once
from trivet_conformance.specs._errors import axis_errors, not_real
from trivet_conformance.values import edges


def _argsort(x: Array, *, axis: int = -1, descending: bool = False) -> Any:
    if x.dtype in COMPLEXES:
        return not_real("argsort", x.dtype)
    ranks = np.unique(working(x), return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis=axis, stable=True)


def _sort(x: Array, *, axis: int = -1, descending: bool = False) -> Any:
    if x.dtype in COMPLEXES:
        return not_real("sort", x.dtype)
    return np.take_along_axis(x, _argsort(x, axis=axis, descending=descending), axis)


def _along_an_axis(draw: Draw) -> Call:
    x = draw.tensor(1)
    return Call(x, axis=draw.axis(len(x.shape)), descending=draw.pick(False, True))


def _repeated_edges(draw: Draw) -> Call:
    values = draw.rng.permutation(np.tile(edges(draw.dtype), 3))
    return Call(Input(values), descending=draw.pick(False, True))


_SWEEPS: list[Sweep] = [*everywhere(_along_an_axis), once("edges", _repeated_edges)]
_X = tensor([0.0, nan, -inf, -0.0, -nan, inf])

SPECS = [
    Spec(
        "argsort",
        _argsort,
        _SWEEPS,
        {
            **axis_errors("argsort"),
            "nan-last": gives(Call(_X), [2, 0, 3, 5, 1, 4], "int64"),
            "descending-is-stable": gives(Call(_X, descending=True), [1, 4, 5, 0, 3, 2], "int64"),
        },
    ),
    Spec(
        "sort",
        _sort,
        _SWEEPS,
        {**axis_errors("sort"), "nan-last": gives(Call(_X), [-inf, 0.0, -0.0, inf, nan, nan])},
    ),
]
