"""The gradient functions: their arguments, their refusals, and writes under them."""

from __future__ import annotations

import cmath
import math
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import FLOAT32
from trivet_conformance.spec import Example, Function, Spec, refuses, scenario
from trivet_conformance.specs._derivatives import (
    Pair,
    Tensor,
    about,
    assigned,
    curve_of,
    refused,
    slope_of,
    slopes_of,
    totalled,
    weighted_sum,
)
from trivet_conformance.specs._kinks import KINKS, LOOKUPS, SINGULAR_POINTS
from trivet_conformance.specs._programs import Foreign, twin_device


def _cannot_leave(name: str, function: Function) -> Example:
    text = (
        f"{name}: a gradient cannot follow this tensor out of trivet; "
        "pass stop_gradient(x) if it is not meant to"
    )
    return refused(function, TypeError, text)


def _branches_and_loops(x: Tensor) -> Tensor:
    while tv.sum(x) < 20:
        x = x * 2 if x[0] > 0 else -x
    return x


def _write_through_a_view(x: Tensor) -> Tensor:
    y = x * 1
    flat, column = tv.reshape(y, (4,)), y.T[1]
    column *= y[0]
    return weighted_sum(flat)


def _write_after_it_was_saved(x: Tensor) -> Tensor:
    y = x + 0
    squares = y * y
    y[0] = 100
    y += 1
    return squares + y


def _write_to_a_saved_result(x: Tensor) -> Tensor:
    y = tv.exp(x)
    z = y + 0
    y[...] = 5
    return z


def _write_to_saved_indices(x: Tensor) -> Tensor:
    indices = tv.asarray([0, 0])
    picked = x[indices]
    indices[...] = 1
    return picked


def _captured_is_written(x: Tensor, captured: Tensor) -> tuple[Tensor, ...]:
    def function(x: Tensor) -> Tensor:
        before = x * captured
        captured[0] = x[1] * 10
        return tv.sum(before + captured)

    return tv.grad(function)(x), captured.copy(), tv.grad(lambda x: tv.sum(x * captured))(x)


def _argument_is_written(x: Tensor) -> tuple[Tensor, Tensor]:
    def function(x: Tensor) -> Tensor:
        x[0] = x[1]
        x *= x
        return tv.sum(x)

    return tv.grad(function)(x), x


def _original_is_written(original: Tensor) -> tuple[Tensor, Tensor]:
    x = original.copy()

    def function(stand_in: Tensor) -> Tensor:
        x[...] = 0
        return tv.sum(stand_in * stand_in)

    return tv.grad(function)(x), x


def _shared_memory_is_written(x: Tensor) -> Tensor:
    weights = tv.asarray([3, 4], dtype=x.dtype)
    twin = tv.from_dlpack(Foreign(weights))
    product = x * weights
    twin[...] = 0
    return product


def _nothing_aliases(function: Function) -> Callable[..., tuple[Tensor, ...]]:
    """Each gradient gets its own number added, which must show nowhere else."""

    def program(*args: Tensor) -> tuple[Tensor, ...]:
        gradients = tv.grad(totalled(function), range(len(args)))(*args)
        for number, gradient in enumerate(gradients, 1):
            gradient += 10 * number
        return tuple(gradients)

    return program


_WRITES = {
    "control-flow": slope_of(_branches_and_loops, [-1, -2], [-8, -8]),
    "write-through-a-view": slope_of(
        _write_through_a_view, [[1, 2], [3, 4]], [[21, 4010], [100, 2000]]
    ),
    "write-after-it-was-saved": slope_of(_write_after_it_was_saved, [2, 3], [4, 7]),
    "write-to-a-saved-result": slope_of(_write_to_a_saved_result, [0, 0], [1, 1]),
    "write-to-saved-indices": slope_of(_write_to_saved_indices, [2, 3], [2, 0]),
    "write-to-shared-memory": slope_of(_shared_memory_is_written, [1, 1], [3, 4]),
    "captured-is-written": scenario(
        lambda x: _captured_is_written(x, x * 3), about([3, 16], [20, 6], [20, 6]), tensor([1, 2])
    ),
    "argument-is-written": scenario(_argument_is_written, about([0, 8], [1, 2]), tensor([1, 2])),
    "original-is-written": scenario(_original_is_written, about([2, 4], [0, 0]), tensor([1, 2])),
    "gradients-of-a-sum-are-apart": scenario(
        _nothing_aliases(lambda a, b, c: (a + b) * c),
        about([15], [25], [33]),
        *[tensor([n]) for n in (1, 2, 5)],
    ),
    "gradients-of-views-are-apart": scenario(
        _nothing_aliases(lambda a, b, unused: tv.concat([a, b])),
        about([11, 11], [21, 21], [30, 30]),
        *[tensor([n, n]) for n in (1, 2, 5)],
    ),
}


def _of_a_tree(x: Tensor) -> tuple[Any, ...]:
    def loss(tree: Any) -> Tensor:
        return tv.sum(tree["pair"].left * tree["list"][0][0])

    tree = {"pair": Pair(x, x), "none": None, "list": [(x * 2,)]}
    gradients = tv.grad(loss)(tree)
    return repr(tv.tree_map(lambda _: 0, gradients)), *tv.tree_leaves(gradients)


def _with_aux(x: Tensor) -> tuple[Any, ...]:
    gradient, aux = tv.grad(lambda x: (tv.sum(x * x), {"x": x, "n": 3}), has_aux=True)(x)
    aux["x"] += 1
    return gradient, aux["x"], aux["n"]


def _reads_values(x: Tensor) -> Any:
    return x * (x[0].item() + int(x[1]) + x.tolist()[1] + bool(x[0]) + ("2." in repr(x)))


def _there_and_back(x: Tensor) -> Tensor:
    return (x.to_device(twin_device()) ** 2).to_device(x.device) * x


def _mixed_dtypes(x: Tensor, y: Tensor) -> Any:
    return tv.grad(lambda x, y: tv.sum(x * y), (0, 1))(x, y)


_CALLS = {
    "unused-argument": slopes_of(lambda x, y: x, [[1], [[2, 3]]], [[1], [[0, 0]]]),
    "constant-result": slope_of(lambda x: tv.astype(x > 0, x.dtype), [1, 2], [0, 0]),
    "same-tensor-twice": scenario(
        lambda x: tv.grad(lambda a, b: a * b * b, (0, 1))(x, x), about(9, 18), tensor(3)
    ),
    "same-tensor-captured": scenario(lambda x: tv.grad(lambda a: a * x)(x), about(3), tensor(3)),
    "argnums-and-keywords": scenario(
        lambda x: tv.grad(lambda n, a, *, by: a**n * by, -1)(2, x, by=5), about(30), tensor(3)
    ),
    "each-has-its-own-dtype": scenario(
        _mixed_dtypes,
        (np.float16(5), np.array([4, 4], FLOAT32)),
        tensor(4, "float16"),
        tensor([2, 3]),
    ),
    "tree": scenario(
        _of_a_tree,
        ("{'pair': Pair(left=0, right=0), 'none': None, 'list': [(0,)]}", *about([6], [0], [3])),
        tensor([3]),
    ),
    "has-aux": scenario(_with_aux, (*about([6], [4]), 3), tensor([3])),
    "read-values-are-constants": slope_of(_reads_values, [1, 2], [7, 7]),
    "between-devices": slope_of(_there_and_back, [1, 2], [3, 12]),
    "between-devices-twice": curve_of(_there_and_back, [1, 2], [6, 12]),
    "fill-value": slope_of(lambda x: tv.full((2, 3), x) + tv.full_like(x, x), 1, 12),
    "third-order": slope_of(tv.grad(tv.grad(lambda x: x**4 + tv.sin(x - 2))), 2, 47),
    "inner-closure": slope_of(lambda x: x * tv.grad(lambda y: x + y)(x), 3, 1),
    "inner-closure-in-a-product": slope_of(lambda x: x * tv.grad(lambda y: x * y * y)(x), 3, 54),
    "inner-constant": slope_of(lambda x: x + tv.grad(lambda y: x * x)(x), 3, 1),
    "inner-aux": slope_of(lambda x: tv.grad(lambda y: (y, y * x), has_aux=True)(x)[1], 3, 6),
    "inner-writes": curve_of(_write_after_it_was_saved, [2, 3], [2, 2]),
}


def _cannot_be_a_number(operation: str, loss: Function) -> Example:
    return refused(
        loss,
        TypeError,
        f"{operation}: a gradient cannot follow this tensor into a Python number; use trivet's "
        "functions, such as tv.exp for math.exp, or x.item() if it is meant as a constant",
    )


_NEEDS_A_LOSS = "grad: the function must return a 0-d float tensor, got {}; sum it, or use vjp"
_NEEDS_FLOATS = "grad: can only differentiate with respect to floats and complex numbers, got {}"

_REFUSALS = {
    "not-a-function": refuses(Call(3), TypeError, "grad: needs a function, got int"),
    "vector-loss": refused(
        lambda x: x, TypeError, _NEEDS_A_LOSS.format("a tensor of shape (2,) and dtype float32")
    ),
    "python-loss": refused(lambda x: x[0].item(), TypeError, _NEEDS_A_LOSS.format("float")),
    "bool-loss": refused(
        tv.any, TypeError, _NEEDS_A_LOSS.format("a tensor of shape () and dtype bool")
    ),
    "integer-argument": scenario(
        tv.grad(tv.sum),
        Raises(TypeError, _NEEDS_FLOATS.format("a tensor of shape (2,) and dtype int32")),
        counting(2, dtype="int32"),
    ),
    "python-integer": scenario(tv.grad(tv.sum), Raises(TypeError, _NEEDS_FLOATS.format("int")), 3),
    "argnums-out-of-range": scenario(
        tv.grad(tv.sum, 1),
        Raises(
            TypeError,
            "grad: argnums is 1, which must name distinct ones "
            "of the call's 1 positional arguments",
        ),
        tensor(1),
    ),
    "aux-is-missing": scenario(
        tv.grad(lambda x: [x], has_aux=True),
        Raises(TypeError, "grad: with has_aux the function must return a pair, got list"),
        tensor(1),
    ),
    "float": _cannot_be_a_number("float", lambda x: x[0] * float(x[1])),
    "math-module": _cannot_be_a_number("float", lambda x: x[0] * math.exp(x[1])),
    "cmath-module": _cannot_be_a_number("complex", lambda x: x[0] * cmath.exp(x[1]).real),
    "export-by-numpy": _cannot_leave("numpy", lambda x: (x * 2)[:1].numpy()),
    "export-by-asarray": _cannot_leave("__array__", np.asarray),
    "export-by-dlpack": _cannot_leave("__dlpack__", lambda x: x.__dlpack__()),
    "export-by-pickle": _cannot_leave("pickle", pickle.dumps),
    "export-by-save": _cannot_leave("save", lambda x: tv.save("no/such/folder", [x])),
    "list-of-tensors": refused(
        lambda x: tv.sum(tv.asarray([x[0], x[1]])),
        TypeError,
        "asarray: a gradient cannot follow a tensor inside a list; join them with stack",
    ),
    "bound-of-linspace": _cannot_leave("linspace", lambda x: tv.linspace(0, x[1], 3)),
    "value-of-pad": _cannot_leave("pad", lambda x: tv.pad(x, 1, constant_values=x[0])),
    "complex-loss": refused(
        lambda x: tv.sum(x * 1j),
        TypeError,
        "grad: the function must return a real loss, got complex64; "
        "take its real part or its abs, or use vjp",
    ),
}


def _value_aux_and_gradient(x: Tensor) -> tuple[Any, ...]:
    (value, aux), gradient = tv.value_and_grad(lambda x: (x * x, "aux"), has_aux=True)(x)
    return value, aux, gradient


def _value_is_the_argument(x: Tensor) -> tuple[Tensor, Tensor]:
    value, gradient = tv.value_and_grad(lambda x: x)(x)
    value[...] = 7
    return value, gradient


def _pulled_twice(x: Tensor) -> tuple[Tensor, ...]:
    y, pullback = tv.vjp(lambda x: assigned(x * x, 0, 0), x)
    return y, *pullback(x), *pullback(x * 2)


def _writes_before_the_pullback(x: Tensor) -> tuple[Tensor, ...]:
    x, weights = x.copy(), x + 2
    y, pullback = tv.vjp(lambda x: tv.exp(x * x * weights - 2 - x), x)
    for written in (x, weights, y):
        written[:1] = 9
        written *= 2
    return tuple(pullback(tv.ones_like(x)))


def _cotangent_is_apart(x: Tensor) -> tuple[Tensor, ...]:
    y, pullback = tv.vjp(lambda x: x[...], x)
    (pulled,) = pullback(x)
    pulled += 1
    y += 2
    return pulled, y


def _tree_of_results(x: Tensor) -> tuple[Any, ...]:
    def function(x: Tensor) -> Any:
        return {"twice": x * 2, "again": (x, x), "index": tv.argmax(x)}, "aux"

    _, pullback, aux = tv.vjp(function, x, has_aux=True)
    return *pullback({"twice": x, "again": (None, [10.0]), "index": None}), aux


def _transposed_twice(x: Tensor) -> Tensor:
    """The pullback is linear, and its own pullback is the forward derivative."""
    _, pullback = tv.vjp(lambda x: tv.cumulative_sum(x * x), x)
    return tv.vjp(lambda g: pullback(g)[0], x)[1](tv.ones_like(x))[0]  # type: ignore[no-any-return]


def _stopped_is_a_copy(x: Tensor) -> tuple[Any, ...]:
    stopped = tv.stop_gradient({"x": x, "n": 3})
    stopped["x"] += 1
    return stopped["x"], stopped["n"]


SPECS = [
    Spec(
        "grad",
        examples={**LOOKUPS, **KINKS, **SINGULAR_POINTS, **_WRITES, **_CALLS, **_REFUSALS},
    ),
    Spec(
        "value_and_grad",
        examples={
            "pair": scenario(tv.value_and_grad(lambda x: x**3), about(8, 12), tensor(2)),
            "has-aux": scenario(_value_aux_and_gradient, (about(9), "aux", about(6)), tensor(3)),
            "value-is-apart": scenario(_value_is_the_argument, about(7, 1), tensor(3)),
            "inner-value": slope_of(lambda x: sum(tv.value_and_grad(tv.square)(x)), 3, 8),
            "not-a-function": refuses(
                Call(None), TypeError, "value_and_grad: needs a function, got NoneType"
            ),
        },
    ),
    Spec(
        "vjp",
        examples={
            "twice": scenario(_pulled_twice, about([0, 40], [0, 80], [0, 160]), tensor([1, 2])),
            "writes-before-the-pullback": scenario(
                _writes_before_the_pullback, (about([5, 5]),), tensor([1, 1])
            ),
            "nothing-aliases": scenario(_cotangent_is_apart, about([2], [3]), tensor([1])),
            "tree-of-results": scenario(_tree_of_results, (about([16]), "aux"), tensor([3])),
            "of-a-pullback": scenario(_transposed_twice, about([2, 6]), tensor([1, 2])),
            "inside-a-gradient": slope_of(lambda x: tv.vjp(tv.square, x)[1](x)[0], [3], [12]),
            "cotangent-of-another-shape": scenario(
                lambda x: tv.vjp(tv.exp, x)[1](x[:1]),
                Raises(
                    ValueError, "vjp: a cotangent has shape (1,), but its result has shape (2,)"
                ),
                tensor([1, 2]),
            ),
            "cotangent-of-another-form": scenario(
                lambda x: tv.vjp(lambda x: (x, x), x)[1](x),
                Raises(ValueError, "vjp: the trees differ at the top: 2 items and a leaf"),
                tensor([1, 2]),
            ),
        },
    ),
    Spec(
        "stop_gradient",
        examples={
            "constant": slope_of(lambda x: x * tv.stop_gradient(x), [3], [3]),
            "for-every-order": curve_of(lambda x: x * x * tv.stop_gradient(x), [3], [6]),
            "of-a-view": slope_of(lambda x: x * tv.stop_gradient(x[::-1]), [1, 2], [2, 1]),
            "may-be-exported": slope_of(lambda x: x * tv.stop_gradient(x).numpy(), [3], [3]),
            "copy-of-a-tree": scenario(_stopped_is_a_copy, (about([2]), 3), tensor([1])),
        },
    ),
]
