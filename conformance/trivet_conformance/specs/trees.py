"""Nested containers of tensors."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.spec import Example, Spec, refuses, scenario
from trivet_conformance.specs._derivatives import Pair, about


@dataclasses.dataclass(frozen=True, slots=True)
class _Layer:
    weight: tv.Tensor
    rows: tv.Tensor
    power: int


class _Box:
    def __init__(self, content: Any) -> None:
        self.content = content


def _gradient_of_a_dataclass(x: tv.Tensor) -> tuple[Any, ...]:
    layer = _Layer(x, tv.asarray([1, 1], dtype=tv.int32), 2)
    slopes = tv.grad(lambda layer: tv.sum(layer.weight[layer.rows] ** layer.power))(layer)
    return slopes.weight, slopes.rows, slopes.power


def _gradient_of_a_box(x: tv.Tensor) -> Any:
    tv.register_tree(_Box, lambda box: ([box.content], None), lambda _, items: _Box(*items))
    return tv.grad(lambda box: tv.sum(box.content**2))(_Box(x)).content


SPECS = [
    Spec(
        "tree_map",
        examples={
            "forms-are-kept": scenario(
                lambda: tv.tree_map(str, {"b": [1, (2, None)], "a": Pair(3, {})}),
                {"b": ["1", ("2", None)], "a": Pair("3", {})},
            ),
            "keys-pair-up": scenario(
                lambda: tv.tree_map(divmod, {"a": 7, "b": 9}, {"b": 2, "a": 3}),
                {"a": (2, 1), "b": (4, 1)},
            ),
            "tensor-is-a-leaf": scenario(lambda x: tv.tree_map(len, [x]), [2], counting(2)),
            "static-fields": scenario(
                lambda x: repr(tv.tree_map(len, _Layer(x, x, 7))),
                "_Layer(weight=2, rows=2, power=7)",
                counting(2),
            ),
            "lengths-differ": refuses(
                Call(max, {"w": [1, 2]}, {"w": [1]}),
                ValueError,
                "tree_map: the trees differ at ['w']: 2 items and 1 items",
            ),
            "keys-differ": refuses(
                Call(max, {"a": 1}, {"b": 1}),
                ValueError,
                "tree_map: the trees differ at the top: keys ['a'] and keys ['b']",
            ),
            "not-a-function": refuses(
                Call(3, [1]), TypeError, "tree_map: needs a function, got int"
            ),
        },
    ),
    Spec(
        "register_tree",
        examples={
            "by-functions": scenario(_gradient_of_a_box, about([2, 6]), tensor([1, 3])),
            "dataclass-needs-none": scenario(
                _gradient_of_a_dataclass, (about([0, 12]), np.zeros(2, np.int32), 2), tensor([1, 3])
            ),
            "not-a-class": refuses(Call(3), TypeError, "register_tree: needs a class, got int"),
        },
    ),
    Spec(
        "tree_paths",
        examples={
            "in-order": Example(Call({"b": [1, (None, 2)], "a": 3}), ["b.0", "b.1.1", "a"]),
            "of-a-leaf": Example(Call(3), [""]),
        },
    ),
    Spec(
        "tree_leaves",
        examples={
            "in-order": Example(Call({"b": [1, (2, None)], "a": "text"}), [1, 2, "text"]),
            "of-a-leaf": Example(Call(3), [3]),
            "of-nothing": Example(Call(None), []),
        },
    ),
]
