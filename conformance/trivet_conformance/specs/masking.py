"""Reads and writes through masks that are tensors, which have composites of their own."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call, Input, counting, tensor
from trivet_conformance.oracle import Array, Shape
from trivet_conformance.spec import Spec, Sweep, everywhere, gives, refuses


def _flags(draw: Draw, shape: Shape) -> Array:
    return np.asarray(draw.rng.random(shape) < draw.pick(0.5, 0.05, 0.95))


def _reading(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, draw.other(_flags(draw, draw.pick(x.shape, x.shape[:1]))))


def _reading_after_a_slice(draw: Draw) -> Call:
    x = draw.tensor(3)
    return Call(x, (slice(None, None, -1), draw.other(_flags(draw, x.shape[1:]))))


def _writing(draw: Draw) -> Call:
    x = draw.tensor()
    flags = _flags(draw, draw.pick(x.shape, x.shape, x.shape[:1]))
    selected = (int(flags.sum()), *x.shape[flags.ndim :])
    values = draw.array(draw.pick(selected, (), (1,)))
    return Call(x, Input(flags, draw.pick(*WRITABLE_LAYOUTS)), draw.other(values))


def _write(x: Any, mask: Any, values: Any) -> Any:
    x[mask] = values
    return x


SPECS = [
    Spec(
        "masked-read",
        operator.getitem,
        everywhere(_reading),
        {"empty-fits-any-axis": gives(Call(counting(2, 3), tensor([], bool)), np.zeros((0, 3)))},
        function=operator.getitem,
        composite="counted_rows",
    ),
    Spec(
        "mask-among-indices",
        operator.getitem,
        [Sweep("any", _reading_after_a_slice, 6)],
        function=operator.getitem,
        composite="counted_nonzero",
    ),
    Spec(
        "masked-write",
        _write,
        everywhere(_writing, 24, layouts=WRITABLE_LAYOUTS),
        {
            "matrix-of-values": refuses(
                Call(counting(2), tensor([1, 1], bool), counting(1, 2)),
                TypeError,
                "setitem: a mask over every axis takes one value or a vector, got shape (1, 2)",
            ),
            "too-many-values": refuses(
                Call(counting(2), tensor([0, 1], bool), counting(2)),
                ValueError,
                "setitem: shape (2,) does not broadcast to (1,)",
            ),
        },
        function=_write,
        views=True,
        composite="write_masked_in_place count_true",
    ),
]
