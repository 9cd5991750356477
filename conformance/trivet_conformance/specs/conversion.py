"""Into and out of tensors, and between dtypes."""

from __future__ import annotations

import copy
import operator
from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import OnHost, Raises, out_of_range
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    COMPLEXES,
    DTYPES,
    FLOAT64,
    FLOATS,
    HALVES,
    INTEGERS,
    Array,
    DType,
    cast,
    fits,
    integer_limits,
)
from trivet_conformance.spec import (
    Example,
    Function,
    Gradient,
    Spec,
    Sweep,
    everywhere,
    gives,
    once,
    one_tensor,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import loses_a_part, not_a_tensor, not_real
from trivet_conformance.values import edges, extreme, ordinary


def _astype(x: Array, dtype: DType, name: str = "astype") -> Any:
    if refusal := loses_a_part(name, x.dtype, dtype):
        return refusal
    may_round_twice = x.dtype == FLOAT64 and dtype in HALVES
    return tolerances.one_ulp(x, dtype) if may_round_twice else cast(x, dtype)


def _casts_to(target: DType) -> Sweep:
    def sample(draw: Draw) -> Call:
        source = draw.dtype
        parts = [edges(source), *[kind(draw.rng, (200,), source) for kind in (ordinary, extreme)]]
        if target in INTEGERS:
            near = [end + step for end in integer_limits(target) for step in (-1, 0, 1)]
            parts += [cast(number, source)[None] for number in near if fits(number, source)]
        return Call(Input(np.concatenate(parts)), target)

    return once(f"to-{target}", sample)


def _to_any_dtype(draw: Draw) -> Call:
    return Call(draw.tensor(), draw.pick(*DTYPES))


def _host_array(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x.view(np, x.base), dtype=draw.pick(None, None, draw.pick(*DTYPES)))


def _asarray(x: Any, dtype: DType | None) -> Any:
    if isinstance(x, list):
        return np.array(x, dtype)
    return _astype(x, x.dtype if dtype is None else dtype, "asarray")


def _after_the_source_changes() -> tv.Tensor:
    source = np.array([1, 2], "float32")
    doubled = tv.asarray(source) * 2
    source[:] = 0
    return doubled


def _export(name: str, function: Function) -> Spec:
    def export_and_scribble(x: tv.Tensor) -> Any:
        function(x)[...] = 0  # which must not show in the input, nor in the next export
        return function(x)

    return Spec(name, OnHost, everywhere(one_tensor), function=export_and_scribble)


def _python_number(
    name: str, function: Function, dtypes: tuple[DType, ...], examples: dict[str, Example]
) -> Spec:
    values = ("ties", "extreme")
    sweep = Sweep("scalar", one_tensor, None, dtypes, ("0d",), ("contiguous",), values)

    def reference(x: Array) -> Any:
        is_refused = x.dtype in COMPLEXES and function in (int, float)
        return not_real(name, x.dtype) if is_refused else function(x.item())

    return Spec(f"Tensor.__{name}__", reference, [sweep], examples, function)


def _not_0d(name: str) -> dict[str, Example]:
    text = f"{name}: needs a 0-d tensor, got shape (1,)"
    return {"vector": refuses(Call(tensor([1], "int32")), TypeError, text)}


def _attribute(name: str) -> Spec:
    read = operator.attrgetter(name)
    return Spec(f"Tensor.{name}", read, everywhere(one_tensor, 2), function=read)


_TO_FLOAT64 = Gradient(lambda draw: Call(draw.tensor(), FLOAT64))

SPECS = [
    Spec(
        "asarray",
        _asarray,
        [
            *everywhere(_host_array),
            once("list", lambda draw: Call(edges(draw.dtype).tolist(), dtype=draw.dtype)),
        ],
        {
            "bools": gives(Call([True, False]), [True, False], bool),
            "ints": gives(Call([(1, True), range(2)]), [[1, 1], [0, 1]], "int64"),
            "floats": gives(Call([1, 2.5]), [1, 2.5], "float64"),
            "nothing": gives(Call([[], []]), [[], []], "float64"),
            "python-number": gives(Call(-0.0), -0.0, "float64"),
            "numpy-scalar": gives(Call(np.int8(3)), 3, "int8"),
            "byte-swapped": gives(Call(np.array([1, 256], ">i4")), [1, 256], "int32"),
            "tensors-in-a-list": gives(Call([tensor(1), tensor(2)], dtype=tv.float32), [1, 2]),
            "copies-the-source": scenario(_after_the_source_changes, np.array([2, 4], "float32")),
            "tensor-itself": scenario(
                lambda x: [tv.asarray(x) is x, tv.asarray(x, copy=False) is x],
                [True, True],
                counting(2),
            ),
            "transpose-copied": scenario(
                lambda x: tv.asarray(x.T, copy=True).reshape(-1),
                np.array([0, 2, 1, 3], "float32"),
                counting(2, 2),
            ),
            "tensor-copied": gives(Call(counting(2), copy=True), [0, 1]),
            "cast-without-a-copy": refuses(
                Call(counting(2), dtype=tv.int32, copy=False),
                ValueError,
                "asarray: copy=False, but this conversion needs a copy",
            ),
            "too-large": Example(
                Call([1, 128], dtype=tv.int8), out_of_range("asarray", 128, "int8")
            ),
            "nan-as-integer": Example(
                Call([nan], dtype=tv.int32), out_of_range("asarray", nan, "int32")
            ),
            "ragged": refuses(
                Call([[1], [2, 3]]),
                ValueError,
                "asarray: nested sequences must have equal lengths at each depth",
            ),
            "text": refuses(Call(["1"]), TypeError, "asarray: needs numbers, got list with text"),
        },
        composite="duplicate",
    ),
    Spec(
        "astype",
        _astype,
        [*everywhere(_to_any_dtype), *map(_casts_to, DTYPES)],
        {
            **not_a_tensor("astype", tv.int8),
            "saturates": gives(
                Call(tensor([-1.9, 1.9, 300, -inf, nan]), tv.int8), [-1, 1, 127, -128, 0], "int8"
            ),
            "same-dtype-copies": gives(Call(counting(2), tv.float32), [0, 1]),
            "without-a-copy": scenario(
                lambda x: tv.astype(x, tv.float32, copy=False) is x, True, counting(2)
            ),
        },
        gradient=_TO_FLOAT64,
    ),
    Spec(
        "Tensor.astype", _astype, [Sweep("method", _to_any_dtype, 2, FLOATS)], gradient=_TO_FLOAT64
    ),
    Spec("Tensor.copy", np.copy, everywhere(one_tensor)),
    Spec("Tensor.__copy__", np.copy, [Sweep("method", one_tensor, 2)], function=copy.copy),
    _export("Tensor.numpy", tv.Tensor.numpy),
    _export("Tensor.__array__", np.asarray),
    Spec("Tensor.tolist", np.ndarray.tolist, everywhere(one_tensor)),
    Spec(
        "Tensor.item",
        np.ndarray.item,
        [Sweep("single", one_tensor, shapes=("0d", "one"))],
        {
            "several": refuses(
                Call(counting(2)), ValueError, "item: needs exactly one element, got shape (2,)"
            )
        },
    ),
    _python_number(
        "bool",
        bool,
        DTYPES,
        {
            "nan-is-true": Example(Call(tensor([[nan]])), True),
            "several": refuses(
                Call(counting(2)),
                ValueError,
                "bool: the truth of a tensor of shape (2,) is ambiguous; use any or all",
            ),
        },
    ),
    _python_number("float", float, DTYPES, _not_0d("float")),
    _python_number("complex", complex, DTYPES, _not_0d("complex")),
    _python_number(
        "int",
        int,
        DTYPES,
        {
            **_not_0d("int"),
            "nan": Example(Call(tensor(nan)), out_of_range("int", nan, "int64")),
            "infinity": Example(Call(tensor(inf)), out_of_range("int", inf, "int64")),
        },
    ),
    _python_number(
        "index",
        operator.index,
        INTEGERS,
        {
            **_not_0d("index"),
            "float": Example(
                Call(tensor(1)), Raises(TypeError, "index: needs an integer tensor, got float32")
            ),
        },
    ),
    Spec(
        "Tensor.__repr__",
        examples={
            "vector": Example(
                Call(tensor([1.5, -2], "bfloat16")),
                lambda: f"Tensor([ 1.5, -2. ], dtype=bfloat16, device='{tv.get_backend()}')",
            ),
            "empty": Example(
                Call(counting(0, 3)),
                lambda: f"Tensor([], shape=(0, 3), dtype=float32, device='{tv.get_backend()}')",
            ),
        },
    ),
    *map(_attribute, ["shape", "ndim", "size", "nbytes"]),
    Spec(
        "Tensor.dtype",
        lambda x: x.dtype.name,
        [once("each", one_tensor)],
        function=lambda x: x.dtype.name,
    ),
]
