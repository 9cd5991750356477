"""Derivatives and operations that a user defines."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.spec import Function, Spec, refuses, scenario
from trivet_conformance.specs._derivatives import (
    Tensor,
    about,
    curve_of,
    refused,
    slope_of,
    slopes_of,
    totalled,
)
from trivet_conformance.specs._programs import Foreign, twin_device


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
    return totalled(_custom(tv.square, None, lambda _, g: answer(g)))


def _through_dlpack(writes: bool) -> Function:
    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        lent = tv.from_dlpack(Foreign(x))
        if writes:
            x[0] = 0
        return tv.square(lent), x

    return _custom(tv.square, forward, lambda x, g: (g * x,))


def _doubled_on_the_host() -> Function:
    op = tv.custom_op(type_rule=lambda x: (x.shape, x.dtype), name="doubled")
    op.defkernel("host")(lambda x: x * np.asarray(2, x.dtype))
    op.defvjp(lambda x: (op(x), None), lambda _, g: (op(g),))
    return op


SPECS = [
    Spec(
        "custom_op",
        examples={
            "definition": slope_of(tv.custom_op(lambda x: x * x), [3], [6]),
            "kernel": scenario(_doubled_on_the_host(), about([2, 4]), tensor([1, 2])),
            "rule": slope_of(tv.vmap(_doubled_on_the_host()), [1, 2], [2, 2]),
            "nothing-declared": refuses(
                Call(), TypeError, "custom_op: needs a definition or a type_rule"
            ),
        },
    ),
    Spec(
        "custom_vjp",
        examples={
            "plain-call": scenario(_SQUARE_AS_CUBE, about([4]), tensor([2])),
            "rule-is-used": slope_of(_SQUARE_AS_CUBE, [2], [12]),
            "rule-is-differentiated": curve_of(_SQUARE_AS_CUBE, [2], [12]),
            "outer-gradient-uses-the-rule": slope_of(
                lambda x: tv.value_and_grad(_SQUARE_AS_CUBE)(x)[0], 2, 12
            ),
            "only-outer-gradient": slope_of(
                lambda x: tv.grad(lambda y: y * _SQUARE_AS_CUBE(x))(x), 2, 12
            ),
            "result-as-residual": slope_of(tv.grad(tv.grad(_OWN_SLOPE)), 3, 9),
            "trees-and-unused-results": slopes_of(
                lambda a, b: _PARTS({"a": a, "b": b}, 5)[0], [[1], [2]], [[6], [0]]
            ),
            "may-leave-trivet": slope_of(_ON_THE_HOST, [3], [3]),
            "reads-through-dlpack": slope_of(_through_dlpack(False), [3, 4], [3, 4]),
            "writes-after-dlpack": refused(
                totalled(_through_dlpack(True)),
                TypeError,
                "custom: writes to a differentiated argument, which its rule cannot account for; "
                "write to a copy()",
            ),
            "residual-is-written": slope_of(_residual_is_written, [2], [12]),
            "backward-writes-a-residual": scenario(
                _backward_writes_a_residual, about([18], [18]), tensor([3])
            ),
            "backward-gives-another-device": refused(
                _with_backward(lambda g: (g.to_device(twin_device()),)),
                ValueError,
                "custom: backward must give a tensor on its argument's device",
            ),
            "rule-is-no-function": scenario(
                lambda: tv.custom_vjp(tv.sum).defvjp(tv.sum, 3),  # type: ignore[arg-type]
                Raises(TypeError, "defvjp: needs a function, got int"),
            ),
            "cotangent-is-written": slope_of(
                lambda x: x * 2 + _custom(tv.square, None, _scribbling_backward)(x), [1], [12]
            ),
            "not-a-function": refuses(Call(3), TypeError, "custom_vjp: needs a function, got int"),
            "no-rule": refused(
                tv.custom_vjp(tv.sum),
                TypeError,
                "grad: sum has no derivative rule; call its defvjp",
            ),
            "closure-is-differentiated": refused(
                lambda x: _custom(lambda y: tv.sum(x * y), None, lambda _, g: (g,))(x),
                TypeError,
                "custom: uses a differentiated tensor that is not among its positional arguments, "
                "so its rule could not give that one's gradient",
            ),
            "forward-gives-no-pair": refused(
                _custom(tv.sum, lambda x: [], lambda _, g: (g,)),
                TypeError,
                "custom: forward must return (result, residuals), got list",
            ),
            "backward-gives-no-tuple": refused(
                _with_backward(lambda g: None),
                TypeError,
                "custom: backward must return a tuple with a cotangent for each of 1 arguments, "
                "got NoneType",
            ),
            "backward-gives-another-shape": refused(
                _with_backward(lambda g: (g[:1],)),
                ValueError,
                "custom: backward gave a tensor of shape (1,) and dtype float32 "
                "for an argument of shape (2,)",
            ),
        },
    ),
]
