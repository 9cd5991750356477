"""The gradient functions, and derivatives where finite differences cannot tell: kinks and ties."""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import FLOAT32
from trivet_conformance.spec import Example, Function, Spec, refuses, scenario
from trivet_conformance.specs._normwise import normwise
from trivet_conformance.specs._programs import twin_device

Tensor = tv.Tensor


def _about(*values: Any) -> Any:
    """One float32 tensor, or a tuple of them. A zero may have either sign."""
    several = tuple(normwise(value, FLOAT32, 2) for value in values)
    return several if len(several) > 1 else several[0]


def _total(function: Function) -> Function:
    return lambda *args: tv.sum(function(*args))


def _slope(function: Function, x: Any, expected: Any) -> Example:
    """The gradient of the sum of the function's result."""
    return scenario(tv.grad(_total(function)), _about(expected), tensor(x))


def _slopes(function: Function, args: list[Any], expected: list[Any]) -> Example:
    gradient = tv.grad(_total(function), range(len(args)))
    return scenario(gradient, _about(*expected), *map(tensor, args))


def _curve(function: Function, x: Any, expected: Any) -> Example:
    """The sums of the Hessian's rows."""
    return _slope(tv.grad(_total(function)), x, expected)


def _refused(function: Function, kind: type[Exception], text: str) -> Example:
    return scenario(tv.grad(function), Raises(kind, text), tensor([1, 2]))


def _cannot_leave(name: str, function: Function) -> Example:
    text = (
        f"{name}: a gradient cannot follow this tensor out of trivet; "
        "pass stop_gradient(x) if it is not meant to"
    )
    return _refused(function, TypeError, text)


def _without_a_rule(function: Function, name: str) -> Example:
    """The suite would take the error for a lack of the device's, so its text is the result."""

    def error_text(x: Tensor) -> Any:
        function(x)
        try:
            return tv.grad(_total(function))(x)
        except tv.UnsupportedError as error:
            return str(error)

    text = f"grad: {name} has no derivative rule for complex numbers"
    return scenario(error_text, text, tensor([[1, 2], [3, 5]]))


def _weighted(x: Tensor) -> Tensor:
    """Weights of 1, 10, 100, ... tell which elements of a vector a gradient came through."""
    return x * tv.asarray([10.0**n for n in range(len(x))], dtype=x.dtype)


def _assigned(x: Tensor, key: Any, value: Any) -> Tensor:
    x[key] = value
    return _weighted(x)


def _scattered(reduce: Any) -> Function:
    return lambda x, updates: _weighted(tv.scatter(x, [0, 0, 1], updates, reduce=reduce))


_LOOKUPS = {
    "select-from-broadcast": _slope(
        lambda x: tv.mean(tv.select(tv.broadcast_to(x, (2, 3)), [2, 1])), [5, 6, 7], [0, 0.5, 0.5]
    ),
    "gather-from-broadcast": _slope(
        lambda x: tv.mean(
            tv.gather(tv.broadcast_to(x, (2, 3)), [[2, 0], [2, 2]], axis=1, batch_dims=1)
        ),
        [5, 6, 7],
        [0.25, 0, 0.75],
    ),
    "repeated-indices": _slope(
        lambda x: _weighted(x[tv.asarray([2, 0, 2, -1])]), [5, 6, 7], [10, 0, 1101]
    ),
    "overwritten-element": _slopes(
        lambda x, y: _assigned(x, 1, y), [[1, 2, 3], 4], [[1, 0, 100], 10]
    ),
    "losing-duplicates": _slopes(
        lambda x, y: _assigned(x, tv.asarray([2, 0, -1]), y),
        [[1, 2, 3], [4, 5, 6]],
        [[0, 10, 0], [0, 1, 100]],
    ),
    "losing-duplicates-in-a-long-vector": _slope(
        lambda y: tv.scatter(tv.zeros(50, dtype=y.dtype), tv.asarray([49, 3, -1, 3]), y),
        [1, 2, 3, 4],
        [0, 0, 1, 1],
    ),
    "overwritten-infinity": _slope(lambda x: _assigned(x * 2, 0, 0) ** 2, [inf, 1], [0, 800]),
}

_KINKS = {
    "ties-of-max": _slope(
        lambda x: tv.max(x, axis=1), [[7, 1, 7], [0, 3, 2]], [[0.5, 0, 0.5], [0, 1, 0]]
    ),
    "ties-of-min": _slope(tv.min, [[-inf, 1], [-inf, -inf]], [[1 / 3, 0], [1 / 3, 1 / 3]]),
    "ties-of-maximum": _slopes(tv.maximum, [[1, 2, 3], 2], [[0, 0.5, 1], 1.5]),
    "ties-of-minimum": _slopes(tv.minimum, [[1, 2, 3], 2], [[1, 0.5, 0], 1.5]),
    "ties-of-scatter-max": _slopes(
        _scattered("max"), [[2, 5], [2, 2, 1]], [[1 / 3, 10], [1 / 3, 1 / 3, 0]]
    ),
    "ties-of-sort-stay-in-order": _slope(lambda x: _weighted(tv.sort(x)), [2, 1, 2], [10, 1, 100]),
    "abs-at-0": _slope(tv.abs, [-2, -0.0, 0, 2], [-1, 0, 0, 1]),
    **{
        f"norm-{order}-at-0": _slope(
            lambda x, order=order: tv.linalg.vector_norm(x, ord=order), [0, 0], [0, 0]
        )
        for order in (2, 1, 0, 0.5, 1.5, 3, -1, inf, -inf)
    },
    "norm-beside-a-0": _slope(lambda x: tv.linalg.vector_norm(x, ord=0.5), [0, 4], [0, 1]),
    "norm-is-curved-at-a-0": _curve(lambda x: tv.linalg.vector_norm(x) ** 2, [0, 3, 4], [2, 2, 2]),
    "norm-of-huge-numbers": _slope(tv.linalg.vector_norm, [3e30, 4e30], [0.6, 0.8]),
    "norm-of-tiny-numbers": _slope(tv.linalg.vector_norm, [3e-30, 4e-30], [0.6, 0.8]),
    "matrix-norm-at-0": _slope(tv.linalg.matrix_norm, [[0, 0]], [[0, 0]]),
    "hypot-at-0": _slopes(tv.hypot, [0, 0], [0, 0]),
    "std-of-equal-values": _slope(tv.std, [2, 2], [0, 0]),
    "clip-at-bounds": _slope(lambda x: tv.clip(x, 0, 2), [-1, 0, 1, 2, 3], [0, 1, 1, 1, 0]),
    "clip-at-its-only-least": _slope(lambda x: tv.clip(x, 0), [-1, 0, 1], [0, 1, 1]),
    "clip-at-its-only-greatest": _slope(lambda x: tv.clip(x, max=0), [-1, 0, 1], [1, 1, 0]),
    "clip-by-its-bounds": _slopes(tv.clip, [[-1, 0, 2, 3, 4], 0, 2], [[0, 1, 1, 0, 0], 1, 2]),
    "power-0": _slope(lambda x: x**0, [0, 2, -inf], [0, 0, 0]),
    "powers-of-0": _slope(lambda x: x ** tv.arange(4, dtype=x.dtype), [0] * 4, [0, 1, 0, 0]),
    "powers-of-0-twice": _curve(lambda x: x ** tv.arange(4, dtype=x.dtype), [0] * 4, [0, 0, 2, 0]),
    "bool-exponents-again-and-again": _slope(
        lambda x: sum(x ** tv.asarray([False, True]) for _ in range(3)), [0, 5], [0, 3]
    ),
    "exponent-of-0": _slope(lambda x: 0**x, [0, 2], [0, 0]),
    "where-blocks-an-infinity": _slope(
        lambda x: tv.sqrt(tv.where(x > 0, x, tv.zeros_like(x))), [-9, 16], [0, 0.125]
    ),
    "odd-functions-at-0": _slope(
        lambda x: tv.sinh(x) + tv.asinh(x) + tv.atanh(x) + tv.asin(x) + tv.tan(x), [0, -0.0], [5, 5]
    ),
    "logaddexp-at-infinities": _slopes(
        tv.logaddexp, [[-inf, -inf, 1e30], [0, -inf, 0]], [[0, 0.5, 1], [1, 0.5, 0]]
    ),
    "max-of-nan": _slope(tv.max, [1, nan], [0, 1]),
}

_SINGULAR_POINTS = {
    "zeros-in-prod": _slope(
        lambda x: tv.prod(x, axis=1), [[2, 0, 3], [0, 5, 0]], [[0, 6, 0], [0, 0, 0]]
    ),
    "zeros-in-prod-twice": _curve(tv.prod, [0, 5, 0], [5, 0, 5]),
    "zeros-in-cumulative-prod": _slope(tv.cumulative_prod, [2, 0, 3, 0, 7], [1, 8, 0, 0, 0]),
    "zeros-in-scatter-mul": _slopes(_scattered("mul"), [[2, 0], [0, 3, 0]], [[0, 0], [6, 0, 0]]),
    "singular-det": _slope(tv.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "singular-det-in-a-batch": _slope(
        tv.linalg.det, [[[0, 0], [0, 0]], [[0, 1], [2, 3]]], [[[0, 0], [0, 0]], [[3, -2], [-1, 0]]]
    ),
    "singular-det-twice": _curve(tv.linalg.det, np.zeros((2, 2, 2)), [[[1, -1], [-1, 1]]] * 2),
    "det-of-one-zero-twice": _curve(lambda x: tv.linalg.det(x) ** 2, [[0]], [[2]]),
    "pinv-of-the-identity": _slope(tv.linalg.pinv, np.eye(3), -np.ones((3, 3))),
    "equal-eigenvalues": _slope(lambda x: tv.linalg.eigh(x)[0], np.eye(3), np.eye(3)),
    "equal-singular-values": _slope(lambda x: tv.linalg.svd(x)[1], np.eye(2, 3), np.eye(2, 3)),
}


def _branches_and_loops(x: Tensor) -> Tensor:
    while tv.sum(x) < 20:
        x = x * 2 if x[0] > 0 else -x
    return x


def _write_through_a_view(x: Tensor) -> Tensor:
    y = x * 1
    flat, column = tv.reshape(y, (4,)), y.T[1]
    column *= y[0]
    return _weighted(flat)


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
    twin = tv.from_dlpack(_Foreign(weights))
    product = x * weights
    twin[...] = 0
    return product


class _Foreign:
    def __init__(self, x: Tensor) -> None:
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def _nothing_aliases(function: Function) -> Callable[..., tuple[Tensor, ...]]:
    """Each gradient gets its own number added, which must show nowhere else."""

    def program(*args: Tensor) -> tuple[Tensor, ...]:
        gradients = tv.grad(_total(function), range(len(args)))(*args)
        for number, gradient in enumerate(gradients, 1):
            gradient += 10 * number
        return tuple(gradients)

    return program


_WRITES = {
    "control-flow": _slope(_branches_and_loops, [-1, -2], [-8, -8]),
    "write-through-a-view": _slope(
        _write_through_a_view, [[1, 2], [3, 4]], [[21, 4010], [100, 2000]]
    ),
    "write-after-it-was-saved": _slope(_write_after_it_was_saved, [2, 3], [4, 7]),
    "write-to-a-saved-result": _slope(_write_to_a_saved_result, [0, 0], [1, 1]),
    "write-to-saved-indices": _slope(_write_to_saved_indices, [2, 3], [2, 0]),
    "write-to-shared-memory": _slope(_shared_memory_is_written, [1, 1], [3, 4]),
    "captured-is-written": scenario(
        lambda x: _captured_is_written(x, x * 3), _about([3, 16], [20, 6], [20, 6]), tensor([1, 2])
    ),
    "argument-is-written": scenario(_argument_is_written, _about([0, 8], [1, 2]), tensor([1, 2])),
    "original-is-written": scenario(_original_is_written, _about([2, 4], [0, 0]), tensor([1, 2])),
    "gradients-of-a-sum-are-apart": scenario(
        _nothing_aliases(lambda a, b, c: (a + b) * c),
        _about([15], [25], [33]),
        *[tensor([n]) for n in (1, 2, 5)],
    ),
    "gradients-of-views-are-apart": scenario(
        _nothing_aliases(lambda a, b, unused: tv.concat([a, b])),
        _about([11, 11], [21, 21], [30, 30]),
        *[tensor([n, n]) for n in (1, 2, 5)],
    ),
}

_Pair = collections.namedtuple("_Pair", "left right")


def _of_a_tree(x: Tensor) -> tuple[Any, ...]:
    def loss(tree: Any) -> Tensor:
        return tv.sum(tree["pair"].left * tree["list"][0][0])

    tree = {"pair": _Pair(x, x), "none": None, "list": [(x * 2,)]}
    gradients = tv.grad(loss)(tree)
    return repr(tv.tree_map(lambda _: 0, gradients)), *tv.tree_leaves(gradients)


def _with_aux(x: Tensor) -> tuple[Any, ...]:
    gradient, aux = tv.grad(lambda x: (tv.sum(x * x), {"x": x, "n": 3}), has_aux=True)(x)
    aux["x"] += 1
    return gradient, aux["x"], aux["n"]


def _reads_values(x: Tensor) -> Any:
    return x * (x[0].item() + float(x[1]) + x.tolist()[1] + bool(x[0]) + ("2." in repr(x)))


def _there_and_back(x: Tensor) -> Tensor:
    return (x.to_device(twin_device()) ** 2).to_device(x.device) * x


def _mixed_dtypes(x: Tensor, y: Tensor) -> Any:
    return tv.grad(lambda x, y: tv.sum(x * y), (0, 1))(x, y)


_CALLS = {
    "unused-argument": _slopes(lambda x, y: x, [[1], [[2, 3]]], [[1], [[0, 0]]]),
    "constant-result": _slope(lambda x: tv.astype(x > 0, x.dtype), [1, 2], [0, 0]),
    "same-tensor-twice": scenario(
        lambda x: tv.grad(lambda a, b: a * b * b, (0, 1))(x, x), _about(9, 18), tensor(3)
    ),
    "same-tensor-captured": scenario(lambda x: tv.grad(lambda a: a * x)(x), _about(3), tensor(3)),
    "argnums-and-keywords": scenario(
        lambda x: tv.grad(lambda n, a, *, by: a**n * by, -1)(2, x, by=5), _about(30), tensor(3)
    ),
    "each-has-its-own-dtype": scenario(
        _mixed_dtypes,
        (np.float16(5), np.array([4, 4], FLOAT32)),
        tensor(4, "float16"),
        tensor([2, 3]),
    ),
    "tree": scenario(
        _of_a_tree,
        ("{'pair': _Pair(left=0, right=0), 'none': None, 'list': [(0,)]}", *_about([6], [0], [3])),
        tensor([3]),
    ),
    "has-aux": scenario(_with_aux, (*_about([6], [4]), 3), tensor([3])),
    "read-values-are-constants": _slope(_reads_values, [1, 2], [7, 7]),
    "between-devices": _slope(_there_and_back, [1, 2], [3, 12]),
    "between-devices-twice": _curve(_there_and_back, [1, 2], [6, 12]),
    "fill-value": _slope(lambda x: tv.full((2, 3), x) + tv.full_like(x, x), 1, 12),
    "third-order": _slope(tv.grad(tv.grad(lambda x: x**4 + tv.sin(x - 2))), 2, 47),
    "inner-closure": _slope(lambda x: x * tv.grad(lambda y: x + y)(x), 3, 1),
    "inner-closure-in-a-product": _slope(lambda x: x * tv.grad(lambda y: x * y * y)(x), 3, 54),
    "inner-constant": _slope(lambda x: x + tv.grad(lambda y: x * x)(x), 3, 1),
    "inner-aux": _slope(lambda x: tv.grad(lambda y: (y, y * x), has_aux=True)(x)[1], 3, 6),
    "inner-writes": _curve(_write_after_it_was_saved, [2, 3], [2, 2]),
}

_NEEDS_A_LOSS = "grad: the function must return a 0-d float tensor, got {}; sum it, or use vjp"
_NEEDS_FLOATS = "grad: can only differentiate with respect to real floats, got {}"

_REFUSALS = {
    "not-a-function": refuses(Call(3), TypeError, "grad: needs a function, got int"),
    "vector-loss": _refused(
        lambda x: x, TypeError, _NEEDS_A_LOSS.format("a tensor of shape (2,) and dtype float32")
    ),
    "python-loss": _refused(lambda x: x[0].item(), TypeError, _NEEDS_A_LOSS.format("float")),
    "bool-loss": _refused(
        tv.any, TypeError, _NEEDS_A_LOSS.format("a tensor of shape () and dtype bool")
    ),
    **{
        f"{dtype}-argument": scenario(
            tv.grad(tv.sum),
            Raises(TypeError, _NEEDS_FLOATS.format(f"a tensor of shape (2,) and dtype {dtype}")),
            counting(2, dtype=dtype),
        )
        for dtype in ("int32", "complex64")
    },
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
    "export-by-numpy": _cannot_leave("numpy", lambda x: (x * 2)[:1].numpy()),
    "export-by-asarray": _cannot_leave("__array__", np.asarray),
    "export-by-dlpack": _cannot_leave("__dlpack__", lambda x: x.__dlpack__()),
    "export-by-pickle": _cannot_leave("pickle", pickle.dumps),
    "export-by-save": _cannot_leave("save", lambda x: tv.save("no/such/folder", [x])),
    "list-of-tensors": _refused(
        lambda x: tv.sum(tv.asarray([x[0], x[1]])),
        TypeError,
        "asarray: a gradient cannot follow a tensor inside a list; join them with stack",
    ),
    "bound-of-linspace": _cannot_leave("linspace", lambda x: tv.linspace(0, x[1], 3)),
    "value-of-pad": _cannot_leave("pad", lambda x: tv.pad(x, 1, constant_values=x[0])),
    "complex-imag": _without_a_rule(lambda x: tv.imag(x * 1j), "imag"),
    "complex-real": _without_a_rule(lambda x: tv.real(x * 1j), "real"),
    "complex-abs": _without_a_rule(lambda x: tv.abs(x * 1j), "abs"),
    "complex-transform": _without_a_rule(lambda x: tv.imag(tv.fft.rfft(x)), "imag"),
    "complex-eigenvalues": _without_a_rule(lambda x: tv.real(tv.linalg.eigvals(x)), "real"),
}


def _value_aux_and_gradient(x: Tensor) -> tuple[Any, ...]:
    (value, aux), gradient = tv.value_and_grad(lambda x: (x * x, "aux"), has_aux=True)(x)
    return value, aux, gradient


def _value_is_the_argument(x: Tensor) -> tuple[Tensor, Tensor]:
    value, gradient = tv.value_and_grad(lambda x: x)(x)
    value[...] = 7
    return value, gradient


def _pulled_twice(x: Tensor) -> tuple[Tensor, ...]:
    y, pullback = tv.vjp(lambda x: _assigned(x * x, 0, 0), x)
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


def _custom(function: Function, forward: Function | None, backward: Function) -> Function:
    """Without a `forward`, the residuals are the arguments."""

    def custom(*args: Any) -> Any:
        return function(*args)

    wrapped = tv.custom_vjp(custom)
    wrapped.defvjp(forward or (lambda *args: (wrapped(*args), args)), backward)
    return wrapped


# Their rules are not their true derivatives, so that it shows which was used.
_SQUARE_AS_CUBE = _custom(tv.square, None, lambda saved, g: (g * 3 * saved[0] ** 2,))
_OWN_SLOPE: Function = _custom(tv.square, lambda x: (_OWN_SLOPE(x),) * 2, lambda y, g: (g * y,))
_PARTS = _custom(
    lambda tree, n: (tree["a"] * n, tree["b"] * n, tv.argmax(tree["a"])),
    None,
    lambda saved, g: ({"a": g[0] + g[1] + saved[1], "b": None}, None),
)
_ON_THE_HOST = _custom(
    tv.square, lambda x: (tv.asarray(x.numpy() ** 2), x), lambda x, g: (g * tv.asarray(x.numpy()),)
)


def _scribbling_backward(saved: Any, g: Tensor) -> tuple[Tensor]:
    g *= 10
    return (g,)


def _residual_is_written(x: Tensor) -> Tensor:
    x = x + 0
    y: Tensor = _SQUARE_AS_CUBE(x)
    x[...] = 0
    return y


def _backward_writes_a_residual(x: Tensor) -> tuple[Tensor, ...]:
    def backward(saved: tuple[Tensor], g: Tensor) -> tuple[Tensor]:
        saved[0][...] *= 2
        return (g * saved[0],)

    _, pullback = tv.vjp(_custom(tv.square, None, backward), x)
    return *pullback(x), *pullback(x)


def _with_backward(answer: Function) -> Function:
    return _total(_custom(tv.square, None, lambda _, g: answer(g)))


SPECS = [
    Spec(
        "grad",
        examples={**_LOOKUPS, **_KINKS, **_SINGULAR_POINTS, **_WRITES, **_CALLS, **_REFUSALS},
    ),
    Spec(
        "value_and_grad",
        examples={
            "pair": scenario(tv.value_and_grad(lambda x: x**3), _about(8, 12), tensor(2)),
            "has-aux": scenario(_value_aux_and_gradient, (_about(9), "aux", _about(6)), tensor(3)),
            "value-is-apart": scenario(_value_is_the_argument, _about(7, 1), tensor(3)),
            "inner-value": _slope(lambda x: sum(tv.value_and_grad(tv.square)(x)), 3, 8),
            "not-a-function": refuses(
                Call(None), TypeError, "value_and_grad: needs a function, got NoneType"
            ),
        },
    ),
    Spec(
        "vjp",
        examples={
            "twice": scenario(_pulled_twice, _about([0, 40], [0, 80], [0, 160]), tensor([1, 2])),
            "writes-before-the-pullback": scenario(
                _writes_before_the_pullback, (_about([5, 5]),), tensor([1, 1])
            ),
            "nothing-aliases": scenario(_cotangent_is_apart, _about([2], [3]), tensor([1])),
            "tree-of-results": scenario(_tree_of_results, (_about([16]), "aux"), tensor([3])),
            "of-a-pullback": scenario(_transposed_twice, _about([2, 6]), tensor([1, 2])),
            "inside-a-gradient": _slope(lambda x: tv.vjp(tv.square, x)[1](x)[0], [3], [12]),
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
            "constant": _slope(lambda x: x * tv.stop_gradient(x), [3], [3]),
            "for-every-order": _curve(lambda x: x * x * tv.stop_gradient(x), [3], [6]),
            "of-a-view": _slope(lambda x: x * tv.stop_gradient(x[::-1]), [1, 2], [2, 1]),
            "may-be-exported": _slope(lambda x: x * tv.stop_gradient(x).numpy(), [3], [3]),
            "copy-of-a-tree": scenario(_stopped_is_a_copy, (_about([2]), 3), tensor([1])),
        },
    ),
    Spec(
        "custom_vjp",
        examples={
            "plain-call": scenario(_SQUARE_AS_CUBE, _about([4]), tensor([2])),
            "rule-is-used": _slope(_SQUARE_AS_CUBE, [2], [12]),
            "rule-is-differentiated": _curve(_SQUARE_AS_CUBE, [2], [12]),
            "outer-gradient-uses-the-rule": _slope(
                lambda x: tv.value_and_grad(_SQUARE_AS_CUBE)(x)[0], 2, 12
            ),
            "only-outer-gradient": _slope(
                lambda x: tv.grad(lambda y: y * _SQUARE_AS_CUBE(x))(x), 2, 12
            ),
            "result-as-residual": _slope(tv.grad(tv.grad(_OWN_SLOPE)), 3, 9),
            "trees-and-unused-results": _slopes(
                lambda a, b: _PARTS({"a": a, "b": b}, 5)[0], [[1], [2]], [[6], [0]]
            ),
            "may-leave-trivet": _slope(_ON_THE_HOST, [3], [3]),
            "residual-is-written": _slope(_residual_is_written, [2], [12]),
            "backward-writes-a-residual": scenario(
                _backward_writes_a_residual, _about([18], [18]), tensor([3])
            ),
            "backward-gives-another-device": _refused(
                _with_backward(lambda g: (g.to_device(twin_device()),)),
                ValueError,
                "custom: backward must give a real tensor on its argument's device",
            ),
            "rule-is-no-function": scenario(
                lambda: tv.custom_vjp(tv.sum).defvjp(tv.sum, 3),  # type: ignore[arg-type]
                Raises(TypeError, "defvjp: needs a function, got int"),
            ),
            "cotangent-is-written": _slope(
                lambda x: x * 2 + _custom(tv.square, None, _scribbling_backward)(x), [1], [12]
            ),
            "not-a-function": refuses(Call(3), TypeError, "custom_vjp: needs a function, got int"),
            "no-rule": _refused(
                tv.custom_vjp(tv.sum),
                TypeError,
                "grad: sum has no derivative rule; call its defvjp",
            ),
            "closure-is-differentiated": _refused(
                lambda x: _custom(lambda y: tv.sum(x * y), None, lambda _, g: (g,))(x),
                TypeError,
                "custom: uses a differentiated tensor that is not among its positional arguments, "
                "so its rule could not give that one's gradient",
            ),
            "forward-gives-no-pair": _refused(
                _custom(tv.sum, lambda x: [], lambda _, g: (g,)),
                TypeError,
                "custom: forward must return (result, residuals), got list",
            ),
            "backward-gives-no-tuple": _refused(
                _with_backward(lambda g: None),
                TypeError,
                "custom: backward must return a tuple with a cotangent for each of 1 arguments, "
                "got NoneType",
            ),
            "backward-gives-another-shape": _refused(
                _with_backward(lambda g: (g[:1],)),
                ValueError,
                "custom: backward gave a tensor of shape (1,) and dtype float32 "
                "for an argument of shape (2,)",
            ),
        },
    ),
    Spec(
        "tree_map",
        examples={
            "forms-are-kept": scenario(
                lambda: tv.tree_map(str, {"b": [1, (2, None)], "a": _Pair(3, {})}),
                {"b": ["1", ("2", None)], "a": _Pair("3", {})},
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
