"""`checkpoint` and `scan`."""

from __future__ import annotations

from typing import Any

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.spec import Spec, refuses, scenario
from trivet_conformance.specs._derivatives import Tensor, about, curve_of, slope_of


def _counted_once(x: Tensor) -> tuple[Tensor, Tensor]:
    calls = tv.zeros_like(x)

    @tv.checkpoint
    def block(x: Tensor) -> Tensor:
        calls[...] += 1
        return tv.sum(x * x * calls)

    return tv.grad(block)(x), calls


def _running_products(x: Tensor, reverse: bool = False) -> Any:
    return tv.scan(lambda product, factor: (product * factor,) * 2, 1.0, x, reverse=reverse)[1]


def _shifted_in_place(x: Tensor) -> Any:
    def step(row: Tensor, _: None) -> tuple[Tensor, None]:
        row[1:] += row[:-1]
        return row, None

    return tv.scan(step, x, length=3)[0]


def _picked(x: Tensor, indices: Tensor) -> Any:
    return tv.scan(lambda _, index: (None, tv.take(x, index[None])), None, indices)[1].tolist()


SPECS = [
    Spec(
        "checkpoint",
        examples={
            "closure": slope_of(lambda x: tv.checkpoint(lambda y: y * y * x)(x + 1), [2], [21]),
            "second-order": curve_of(tv.checkpoint(lambda x: x * x * x), [2], [12]),
            "writes-once": scenario(_counted_once, about([6], [1]), tensor([3])),
            "not-a-function": refuses(Call(3), TypeError, "checkpoint: needs a function, got int"),
        },
    ),
    Spec(
        "scan",
        examples={
            "forward": scenario(_running_products, about([2, 6, 24]), tensor([2, 3, 4])),
            "reverse": scenario(_running_products, about([24, 12, 4]), tensor([2, 3, 4]), True),
            "gradient": slope_of(_running_products, [2, 3, 4], [16, 10, 6]),
            "second-order": curve_of(_running_products, [2, 3, 4], [8, 7, 5]),
            "writes": scenario(_shifted_in_place, about([1, 3, 3]), tensor([1, 0, 0])),
            "gradient-of-writes": slope_of(_shifted_in_place, [1, 0, 0], [7, 4, 1]),
            "batched": scenario(
                tv.vmap(_running_products), about([[1, 2], [3, 12]]), tensor([[1, 2], [3, 4]])
            ),
            "bad-index-in-a-later-step": scenario(
                _picked,
                Raises(IndexError, "take: index 7 is out of range for axis 0 of size 2"),
                counting(2),
                tensor([0, 1, 7, 0], "int32"),
            ),
            "lengths-differ": refuses(
                Call(max, None, [counting(2), counting(3)]),
                ValueError,
                "scan: the numbers of steps must be equal, got 2 in xs[0], 3 in xs[1]",
            ),
            "no-length": refuses(Call(max, 0), ValueError, "scan: needs xs or a length"),
            "no-axis": refuses(
                Call(max, 0, [1, 2]),
                ValueError,
                "scan: xs[0] has no axis to scan over; stack the steps in one tensor",
            ),
            "negative-length": refuses(
                Call(max, 0, None, -1), ValueError, "scan: length must not be negative, got -1"
            ),
        },
    ),
]
