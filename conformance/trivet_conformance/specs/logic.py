"""Logic on truth values and on bits, and `where`."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.expectations import out_of_range
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import (
    BOOL,
    DTYPES,
    INTEGERS,
    cast,
    common_dtype,
    fits,
    is_python_number,
)
from trivet_conformance.spec import Example, Function, Spec, Sweep, everywhere, gives, refuses
from trivet_conformance.specs._elementwise import (
    FLOAT_SCALARS,
    INTEGER_SCALARS,
    binary,
    like,
    unary,
    with_assignment,
)

_BITS = (BOOL, *INTEGERS)


def _on_truth(ufunc: np.ufunc) -> Function:
    return lambda *operands: ufunc(*[cast(x, BOOL) for x in operands])


def _bitwise(name: str, ufunc: np.ufunc, symbol: str) -> list[Spec]:
    return with_assignment(name, like(name, ufunc), symbol, dtypes=_BITS)


def _where(condition: Any, *choices: Any) -> Any:
    dtype = common_dtype(*choices)
    for choice in choices:
        if is_python_number(choice) and not fits(choice, dtype):
            return out_of_range("where", choice, dtype)
    return np.where(cast(condition, BOOL), *[cast(choice, dtype) for choice in choices])


def _choosing(draw: Draw, x: Any, y: Any) -> Call:
    condition = draw.other(draw.array(draw.broadcastable(x.shape), BOOL))
    return draw.pick(Call(condition, x, y), Call(condition, y, x))


def _between_tensors(draw: Draw) -> Call:
    x, dtype = draw.tensor(), draw.pick(draw.dtype, draw.dtype, draw.pick(*DTYPES))
    return _choosing(draw, x, draw.other(draw.array(draw.broadcastable(x.shape), dtype)))


def _with_scalar(draw: Draw) -> Call:
    return _choosing(draw, draw.tensor(), draw.pick(*INTEGER_SCALARS, *FLOAT_SCALARS))


SPECS = [
    *binary("logical_and", _on_truth(np.logical_and), dtypes=_BITS),
    *binary("logical_or", _on_truth(np.logical_or), dtypes=_BITS),
    *binary("logical_xor", _on_truth(np.logical_xor), dtypes=_BITS),
    *unary("logical_not", _on_truth(np.logical_not), dtypes=_BITS),
    *_bitwise("bitwise_and", np.bitwise_and, "and"),
    *_bitwise("bitwise_or", np.bitwise_or, "or"),
    *_bitwise("bitwise_xor", np.bitwise_xor, "xor"),
    *_bitwise("bitwise_left_shift", np.left_shift, "lshift"),
    *_bitwise("bitwise_right_shift", np.right_shift, "rshift"),
    *unary("bitwise_invert", like("bitwise_invert", np.invert), dtypes=_BITS, symbol="invert"),
    Spec(
        "where",
        _where,
        [*everywhere(_between_tensors), Sweep("scalar", _with_scalar, shapes=("odd",))],
        {
            "two-scalars": gives(Call(tensor([1, 0], bool), 1, 2.5), [1, 2.5], "float64"),
            "condition-alone": Example(
                Call(tensor([[0, 7], [8, 0]])), (np.array([0, 1]), np.array([1, 0]))
            ),
            "numeric-condition": gives(Call(tensor([nan, -0.0, 2]), 1, 0), [1, 0, 1], "int64"),
            "unchosen-nan-stays-out": gives(
                Call(tensor([1, 0], bool), tensor([1, nan]), tensor([inf, -0.0])), [1, -0.0]
            ),
            "shapes-differ": refuses(
                Call(tensor([1, 0], bool), counting(3), counting(3)),
                ValueError,
                "where: shapes (2,) and (3,) and (3,) do not broadcast together",
            ),
        },
    ),
]
