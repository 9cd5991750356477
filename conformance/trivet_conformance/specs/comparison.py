"""Comparisons and tests of floats."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import FLOATS, is_python_number
from trivet_conformance.spec import Example, Spec, gives, scenario
from trivet_conformance.specs._elementwise import binary, like, unary

_SIGNED, _UNSIGNED = (
    np.array([[-1], [0], [2**63 - 1]], "int64"),
    np.array([0, 2**63, 2**64 - 1], "uint64"),
)


def _comparison(name: str, symbol: str, examples: Mapping[str, Example]) -> list[Spec]:
    ufunc = getattr(np, name)

    def as_python_numbers(*operands: Any) -> Any:
        return np.asarray(ufunc(*[np.asarray(x).astype(object) for x in operands]), bool)

    def reference(*operands: Any) -> Any:
        arrays = [x for x in operands if not is_python_number(x)]
        is_real = not any(map(np.iscomplexobj, operands))
        if is_real and len(arrays) == 1 and arrays[0].dtype not in FLOATS:
            return as_python_numbers(*operands)
        return like(name, ufunc, on_complex=ufunc if symbol in ("eq", "ne") else None)(*operands)

    def against(x: Any, *numbers: float) -> Example:
        return scenario(
            lambda x: tuple(getattr(operator, symbol)(x, number) for number in numbers),
            tuple(as_python_numbers(x, number) for number in numbers),
            tensor(x, x.dtype),
        )

    exact = {
        "fractions": against(np.array([-3, -2, 2, 3], "int32"), 2.5, -2.5, 2.0),
        "out-of-range-scalars": against(np.array([0, 44, 255], "uint8"), 44, 300, -1, 10**30),
        "floats-past-2-to-the-53": against(
            np.array([2**53 - 1, 2**53, 2**53 + 1], "int64"), 2.0**53
        ),
        "int64-with-uint64": Example(
            Call(tensor(_SIGNED, "int64"), tensor(_UNSIGNED, "uint64")),
            as_python_numbers(_SIGNED, _UNSIGNED),
        ),
    }
    return binary(name, reference, symbol=symbol, examples={**exact, **examples})


_X = tensor([[2, 4, 6], [-1, -3, -5]])

SPECS = [
    *_comparison(
        "equal",
        "eq",
        {"foreign-object": scenario(lambda x: [x == "2", x != "2"], [False, True], _X)},
    ),
    *_comparison(
        "not_equal",
        "ne",
        {"broadcast": gives(Call(_X, tensor([2, 0, -5])), [[0, 1, 1], [1, 1, 0]], bool)},
    ),
    *_comparison("less", "lt", {}),
    *_comparison(
        "less_equal",
        "le",
        {"scalar-is-rounded-first": gives(Call(tensor([0.1]), 0.1), [True], bool)},
    ),
    *_comparison("greater", "gt", {}),
    *_comparison(
        "greater_equal", "ge", {"at-the-bound": gives(Call(_X, 4), [[0, 1, 1], [0, 0, 0]], bool)}
    ),
    *unary("isnan", like("isnan", np.isnan, on_complex=np.isnan)),
    *unary("isinf", like("isinf", np.isinf, on_complex=np.isinf)),
    *unary("isfinite", like("isfinite", np.isfinite, on_complex=np.isfinite)),
]
