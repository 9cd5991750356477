"""Finding elements."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import bad_index
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import REAL_DTYPES, Array, working
from trivet_conformance.spec import Example, Spec, Sweep, everywhere, gives, once, refuses
from trivet_conformance.specs._errors import axis_errors, not_a_tensor
from trivet_conformance.values import edges

_VECTOR = counting(3)


def _counted(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=draw.axes(len(x.shape)), keepdims=draw.pick(False, True))


def _search(draw: Draw, values: Array, sought: Input) -> Call:
    order, side = np.argsort(working(values), stable=True), draw.pick("left", "right")
    if draw.pick(False, False, True):
        return Call(Input(values), sought, side=side, sorter=Input(order))
    layout = draw.pick("contiguous", "stepped", "flipped")
    return Call(Input(values[order], layout), sought, side=side)


def _sought_anywhere(draw: Draw) -> Call:
    return _search(draw, draw.array((draw.pick(0, 1, 2, 7, 64, 100),)), draw.tensor())


def _sought_among_edges(draw: Draw) -> Call:
    return _search(draw, np.tile(edges(draw.dtype), 2), Input(edges(draw.dtype)))


def _searchsorted(x1: Array, x2: Array, **options: Any) -> Any:
    return np.searchsorted(working(x1), working(x2), **options)


def _best(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.pick(int(np.argmax(x.shape)), draw.axis(len(x.shape)))
    size = x.shape[axis]
    k = min(draw.pick(1, 3, 9, size // 2, size), size)
    return Call(x, k, axis=axis, largest=draw.pick(True, False))


def _best_of_edges(draw: Draw) -> Call:
    values = draw.rng.permutation(np.resize(edges(draw.dtype), 1200))
    k = draw.pick(5, 40, 599, 1199)
    return Call(Input(values), k, axis=0, largest=draw.pick(True, False))


def _topk(x: Array, k: int, *, axis: int, largest: bool) -> tuple[Array, Array]:
    ranks = np.unique(working(x), return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, stable=True).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _compared(draw: Draw) -> Call:
    values = draw.array(draw.shape())
    others = values.copy()
    others.flat[:1] = draw.pick(values.flat[:1], draw.array((1,)))
    return Call(Input(values), Input(others), equal_nan=draw.pick(False, True))


def _allclose(a: Array, b: Array, equal_nan: bool) -> bool:
    return np.allclose(working(a), working(b), equal_nan=equal_nan)


SPECS = [
    Spec(
        "count_nonzero",
        lambda x, **options: np.sum(x != 0, dtype=np.int64, **options),
        everywhere(_counted),
        {
            **axis_errors("count_nonzero", several=True),
            "nan-and-negative-zero": gives(Call(tensor([nan, -0.0, 1e-45])), 2, "int64"),
        },
    ),
    Spec(
        "nonzero",
        lambda x: np.nonzero(x != 0),
        everywhere(lambda draw: Call(draw.tensor(1))),
        {
            **not_a_tensor("nonzero"),
            "none": Example(Call(tensor([[0.0, -0.0]])), (np.zeros(0, np.int64),) * 2),
            "0-d": refuses(
                Call(tensor(1)), ValueError, "nonzero: needs 1 or more dimensions, got shape ()"
            ),
        },
        composite="true_positions",
    ),
    Spec(
        "searchsorted",
        _searchsorted,
        [
            *everywhere(_sought_anywhere, dtypes=REAL_DTYPES),
            once("edges", _sought_among_edges, 26, REAL_DTYPES),
        ],
        {
            "nan-among-numbers": gives(Call(tensor([0, inf]), tensor([nan])), [2], "int64"),
            "fraction": gives(Call(counting(3, dtype="int8"), 1.5), 2, "int64"),
            "number-above-the-dtype": gives(Call(counting(3, dtype="uint8"), 256), 3, "int64"),
            "number-below-the-dtype": gives(Call(counting(3, dtype="uint8"), -1), 0, "int64"),
            "promotes": gives(Call(counting(3, dtype="uint8"), tensor([-1], "int8")), [0], "int64"),
            "matrix": refuses(
                Call(counting(2, 3), 1),
                ValueError,
                "searchsorted: x1 must be 1-D, got shape (2, 3)",
            ),
            "side": refuses(
                Call(_VECTOR, 1, side="up"),
                ValueError,
                "searchsorted: side must be 'left' or 'right', got 'up'",
            ),
            "sorter-differs": refuses(
                Call(_VECTOR, 1, sorter=[0]),
                ValueError,
                "searchsorted: sorter must have shape (3,), got (1,)",
            ),
            "sorter-out-of-range": Example(
                Call(_VECTOR, 1, sorter=tensor([0, 3, 1], "int32")),
                bad_index("searchsorted", 3, 0, 3, may_wait=True),
            ),
        },
    ),
    Spec(
        "topk",
        _topk,
        [
            *everywhere(_best, 26, dtypes=REAL_DTYPES),
            once("edges", _best_of_edges, 26, REAL_DTYPES),
        ],
        {
            **axis_errors("topk", 1),
            "nan-is-greatest": Example(
                Call(tensor([0.0, inf, -nan, -0.0, nan, -1]), 4),
                (np.array([nan, nan, inf, 0], "float32"), np.array([2, 4, 1, 0], "int64")),
            ),
            "too-many": refuses(
                Call(_VECTOR, 4),
                ValueError,
                "topk: k must be from 0 to 3 for axis 0 of shape (3,), got 4",
            ),
        },
        function=lambda *args, **kwargs: tuple(tv.topk(*args, **kwargs)),
        composite="topk_indices",
    ),
    Spec(
        "allclose",
        _allclose,
        [Sweep("any", _compared, shapes=("odd", "0d", "empty"))],
        {
            "relative-to-the-second": Example(Call(tensor(1), tensor(2), 0.5, 0), True),
            "not-to-the-first": Example(Call(tensor(2), tensor(1), 0.5, 0), False),
            "infinity-is-far": Example(Call(tensor(1), inf), False),
            "unsigned-does-not-wrap": Example(Call(tensor(1, "uint8"), 2, atol=1), True),
            "tolerance-for-each": Example(Call(_VECTOR, 0, atol=_VECTOR), True),
            "shapes-differ": refuses(
                Call(_VECTOR, counting(2)),
                ValueError,
                "allclose: shapes (3,) and (2,) do not broadcast together",
            ),
        },
    ),
]
