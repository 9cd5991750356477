"""Nested containers of tensors."""

from __future__ import annotations

import trivet as tv
from trivet_conformance.inputs import Call, counting
from trivet_conformance.spec import Example, Spec, refuses, scenario
from trivet_conformance.specs._derivatives import Pair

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
        "tree_leaves",
        examples={
            "in-order": Example(Call({"b": [1, (2, None)], "a": "text"}), [1, 2, "text"]),
            "of-a-leaf": Example(Call(3), [3]),
            "of-nothing": Example(Call(None), []),
        },
    ),
]
