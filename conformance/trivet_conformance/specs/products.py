"""Matrix products."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call, counting, tensor
from trivet_conformance.oracle import (
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    Array,
    common_dtype,
    precise,
)
from trivet_conformance.spec import Gradient, Sampler, Spec, Sweep, everywhere, gives, refuses
from trivet_conformance.specs._elementwise import in_place
from trivet_conformance.specs._programs import repeatable
from trivet_conformance.values import SUMMABLE


def _matmul(a: Array, b: Array) -> Any:
    dtype = common_dtype(a, b)
    a, b = a.astype(dtype), b.astype(dtype)
    if dtype not in INEXACT:
        return a @ b
    magnitude, whole = abs(precise(a)) @ abs(precise(b)), tolerances.are_whole(a, b)
    steps = a.shape[-1] * (1 if dtype in FLOATS else 2)  # each part sums twice the terms
    near = tolerances.summed(precise(a) @ precise(b), dtype, steps, magnitude, whole=whole)
    return tolerances.of_products(near)


def _operands(draw: Draw, *, mixed: bool = False) -> Call:
    a = draw.tensor(1)
    inner, columns = a.shape[-1], draw.pick(1, 3, 19)
    batch = draw.pick((), draw.broadcastable(a.shape[:-2]), (2, *[1] * len(a.shape[:-2])))
    shape = draw.pick((inner,), (inner, columns), (*batch, inner, columns))
    return Call(a, draw.other(draw.array(shape, draw.pick(*DTYPES) if mixed else None)))


def _array_on_the_left(draw: Draw) -> Call:
    return Call(draw.array((2, 3)), draw.main(draw.array((3, 5))))


def _square_on_the_right(draw: Draw) -> Call:
    x = draw.main(draw.array((3, 3)))
    return Call(x, draw.pick(x, draw.other(draw.array((3, 3)))))


def _operator_sweep(sample: Any) -> Sweep:
    return Sweep("operator", sample, 2, INTEGERS, ("odd",), WRITABLE_LAYOUTS)


def _operator(name: str, sample: Sampler) -> Spec:
    sweeps, gradient = [_operator_sweep(sample)], Gradient(sample)
    return Spec(f"Tensor.__{name}__", _matmul, sweeps, function=operator.matmul, gradient=gradient)


_JUST_OVER_ONE = 1 + 2**-20  # lost in the 10 bits of TF32

SPECS = [
    Spec(
        "matmul",
        _matmul,
        [
            *everywhere(_operands, values=SUMMABLE),
            Sweep("floats", _operands, 12, INEXACT, values=SUMMABLE),
            Sweep("wrapping", _operands, None, INTEGERS, values=("extreme",)),
            Sweep("mixed", lambda draw: _operands(draw, mixed=True), 6, values=("ties",)),
        ],
        {
            "no-tf32": gives(
                Call(tensor(np.full((128, 128), _JUST_OVER_ONE)), tensor(np.eye(128))),
                np.full((128, 128), _JUST_OVER_ONE),
            ),
            "float16-small-addends": gives(
                Call(tensor([[0.5] * 6000], "float16"), tensor([[1, 1]] * 6000, "float16")),
                [[3000, 3000]],
                "float16",
            ),
            "256-true-terms": gives(Call(*[tensor([1] * 256, bool)] * 2), True, bool),
            "empty-inner-axis": gives(Call(counting(2, 0), counting(0, 3)), np.zeros((2, 3))),
            "repeatable": repeatable(lambda x: x @ x.T, (33, 4099)),
            "inner-sizes-differ": refuses(
                Call(counting(2, 3), counting(2)),
                ValueError,
                "matmul: shapes (2, 3) and (2,) do not multiply: the inner sizes are 3 and 2",
            ),
            "batches-differ": refuses(
                Call(counting(2, 1, 1), counting(3, 1, 1)),
                ValueError,
                "matmul: the batch dimensions of shapes (2, 1, 1) and (3, 1, 1) do not broadcast",
            ),
            "scalar": refuses(
                Call(counting(2), 2),
                ValueError,
                "matmul: needs 1 or more dimensions in each operand; scale with *",
            ),
        },
        composite="vector_matmul",
    ),
    _operator("matmul", _operands),
    _operator("rmatmul", _array_on_the_left),
    replace(
        in_place("matmul", _matmul, "matmul", _operator_sweep(_square_on_the_right)),
        gradient=Gradient(_square_on_the_right),
    ),
]
