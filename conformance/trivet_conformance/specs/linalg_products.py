"""Products and diagonals. What `linalg` shares with the main namespace has its spec there."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import (
    BOOL,
    DTYPES,
    INTEGERS,
    Array,
    common_dtype,
)
from trivet_conformance.spec import (
    Function,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
)
from trivet_conformance.specs._errors import needs_matrices
from trivet_conformance.specs._normwise import (
    double,
    normwise,
)


def _of_small_integers(function: Function) -> Function:
    """A reference for sums of products of whole numbers, which no dtype rounds."""

    def reference(a: Array, b: Array, **options: Any) -> Any:
        dtype = common_dtype(a, b)
        if dtype == BOOL or dtype in INTEGERS:
            return function(a.astype(dtype), b.astype(dtype), **options)
        return normwise(function(double(a), double(b), **options), dtype, 0)

    return reference


def _cross_call(draw: Draw) -> Call:
    a, b, axis = draw.pick(
        ((3,), (3,), -1), ((5, 3), (3,), -1), ((3, 4), (2, 3, 1), -2), ((3, 0), (3, 1), 0)
    )
    return Call(draw.main(draw.array(a)), draw.other(draw.array(b)), axis=axis)


def _outer_call(draw: Draw) -> Call:
    return Call(
        draw.main(draw.array((draw.pick(5, 1, 0, 37),))),
        draw.other(draw.array((3,), draw.pick(draw.dtype, BOOL))),
    )


def _offset_call(draw: Draw) -> Call:
    return Call(draw.tensor(2), offset=draw.pick(0, 1, -2, 0, 5000, -5000))


def _trace(x: Array, offset: int) -> Any:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        return np.linalg.trace(x, offset=offset)
    return normwise(np.linalg.trace(double(x), offset=offset), x.dtype, 0)


_TIES: dict[str, Any] = {"values": ("ties",)}


SPECS = [
    Spec(
        "linalg.outer",
        _of_small_integers(np.linalg.outer),
        [Sweep("any", _outer_call, **_TIES)],
        {
            "matrix": refuses(
                Call(counting(2, 2), counting(2)),
                ValueError,
                "outer: needs two vectors, got shapes (2, 2) and (2,)",
            )
        },
    ),
    Spec(
        "linalg.cross",
        _of_small_integers(np.linalg.cross),
        [Sweep("any", _cross_call, None, [dtype for dtype in DTYPES if dtype != BOOL], **_TIES)],
        {
            "parallel-vectors-give-zero": gives(
                Call(*[tensor([[0.1, 0.7, 0.3]] * 9)] * 2), [[0.0] * 3] * 9
            ),
            "bools": refuses(
                Call(*[tensor([1, 0, 0], bool)] * 2), TypeError, "cross: needs numbers, got bool"
            ),
            "two-elements": refuses(
                Call(counting(2), counting(3)),
                ValueError,
                "cross: axis -1 must have size 3, got shapes (2,) and (3,)",
            ),
        },
        composite="cross",
    ),
    Spec(
        "linalg.diagonal",
        lambda x, offset: np.linalg.diagonal(x, offset=offset).copy(),
        everywhere(_offset_call),
        needs_matrices("diagonal", counting(3)),
        composite="matrix_diagonal",
    ),
    Spec(
        "linalg.trace",
        _trace,
        everywhere(_offset_call, **_TIES),
        {
            **needs_matrices("trace", counting(3)),
            "dtype": gives(
                Call(tensor(np.eye(3) * 100, "int8"), dtype=np.dtype("int16")), 300, "int16"
            ),
            "bool-dtype": refuses(
                Call(counting(2, 2), dtype=BOOL),
                TypeError,
                "trace: needs an integer or float dtype, got bool",
            ),
        },
        composite="trace",
    ),
]
