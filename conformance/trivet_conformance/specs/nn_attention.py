"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import HALVES, Array, precise
from trivet_conformance.spec import Example, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    log_shares,
    near,
    needs_floats,
    on_own_shapes,
    ones,
    spec,
)


def _attention(
    query: Array,
    key: Array,
    value: Array,
    mask_out: Array | None,
    bias: Array | None,
    causal: bool,
    scale: float | None,
) -> Near:
    q, k, v, added = map(precise, (query, key, value, 0 if bias is None else bias))
    if q.ndim > 2:
        k, v = [np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v)]
    rows, (columns, features) = q.shape[-2], k.shape[-2:]
    q = q * (features**-0.5 if scale is None else scale)
    hidden = np.triu(np.full((rows, columns), causal), columns - rows + 1)
    hidden = hidden if mask_out is None else hidden | mask_out
    weights = np.nan_to_num(np.exp(log_shares(np.where(hidden, -np.inf, q @ k.mT + added), -1)[0]))
    # A score's error is a relative error of its weight.
    sizes = (abs(q) @ abs(k).mT + abs(added)).max(-1, keepdims=True, initial=0)
    magnitude = weights @ abs(v)
    result = near(weights @ v, query.dtype, columns + (features + 2) * sizes, magnitude)
    if query.dtype not in HALVES:
        return result
    # A fused kernel rounds the weights for its second product.
    return result._replace(allowed=result.allowed + tolerances.ulp(magnitude, query.dtype))


def _operands(draw: Draw) -> Call:
    leading, shared = draw.pick(
        ((2, 2), (2, 2)), ((2, 4), (2, 2)), ((3,), (1,)), ((), ()), ((2, 2, 2), (1, 2))
    )
    rows, columns = draw.pick((5, 5), (3, 7), (1, 9), (5, 3), (35, 67), (0, 3), (3, 0))
    features, outputs = draw.pick((8, 8), (8, 8), (3, 3), (8, 5))
    scores = (*leading, rows, columns)
    mask_out = draw.other(np.asarray(draw.rng.random(draw.broadcastable(scores)) < 0.4))
    bias = draw.other(draw.array(draw.broadcastable(scores)))
    return Call(
        draw.main((draw.array((*leading, rows, features)) / 4).astype(draw.dtype)),
        draw.other(draw.array((*shared, columns, features))),
        draw.other(draw.array((*shared, columns, outputs))),
        mask_out=draw.pick(None, mask_out),
        bias=draw.pick(None, None, bias),
        causal=draw.pick(False, True),
        scale=draw.pick(None, None, 0.25, -0.25),
    )


def _blind_query(x: tv.Tensor, options: Any) -> tuple[bool, ...]:
    """Whether the result and each gradient are all zero."""
    result, pull = tv.vjp(lambda *operands: tv.nn.attention(*operands, **dict([options])), x, x, x)
    return tuple([not part.numpy().any() for part in (result, *pull(x))])


def _follows_dropout(x: tv.Tensor) -> tuple[bool, ...]:
    """Whether the result and the gradient are those of `dropout` on the softmax."""
    key = tv.random.key(3)

    def composed(x: tv.Tensor) -> tv.Tensor:
        return tv.nn.dropout(tv.nn.softmax(x @ x.mT), key, 0.4) @ x

    def attended(x: tv.Tensor) -> tv.Tensor:
        return tv.nn.attention(x, x, x, scale=1, dropout_p=0.4, dropout_key=key)

    (expected, pull), (result, own_pull) = tv.vjp(composed, x), tv.vjp(attended, x)
    pairs = (result, expected), (own_pull(x)[0], pull(x)[0])
    return tuple([np.allclose(a.numpy(), b.numpy(), atol=1e-4) for a, b in pairs])


def _refused(problem: str, *shapes: tuple[int, ...]) -> Example:
    text = "attention: {}; got {}, {} and {}".format(problem, *shapes)
    return refuses(Call(*[ones(*shape) for shape in shapes]), ValueError, text)


_X = ones(2, 8)
_ZEROS = (True,) * 4

SPECS = [
    spec(
        "attention",
        _attention,
        on_own_shapes(_operands, 21),
        {
            "one-query-sees-the-cache": gives(
                Call(ones(1, 8), _X, tensor([[1] * 8, [3] * 8]), causal=True), [[2] * 8]
            ),
            "all-masked": scenario(_blind_query, _ZEROS, _X, ("mask_out", ones(2, dtype="bool"))),
            "all-biased-away": scenario(_blind_query, _ZEROS, _X, ("bias", tensor(-math.inf))),
            "nan-in-a-query": gives(
                Call(tensor([[math.nan] * 8, [0] * 8]), _X, _X), [[math.nan] * 8, [1] * 8]
            ),
            "dropout": scenario(
                _follows_dropout, (True, True), tensor(np.sin(np.arange(30)).reshape(2, 5, 3))
            ),
            "dropout-without-a-key": refuses(
                Call(_X, _X, _X, dropout_p=0.1),
                ValueError,
                "attention: dropout_p needs a random key as dropout_key",
            ),
            "uneven-heads": _refused(
                "the heads of query, on axis -3, must be a multiple of those of key and value",
                (3, 1, 4),
                (2, 1, 4),
                (2, 1, 4),
            ),
            "other-features": _refused(
                "needs shapes (..., queries, features), (..., keys, features), "
                "(..., keys, outputs)",
                (1, 4),
                (1, 3),
                (1, 4),
            ),
            "other-batch": _refused(
                "the batch dimensions do not broadcast", (2, 1, 1, 4), (3, 1, 1, 4), (3, 1, 1, 4)
            ),
            "mask-of-numbers": refuses(
                Call(_X, _X, _X, mask_out=ones(2)),
                TypeError,
                "attention: mask_out must be bool, got float32; numbers to add go in bias",
            ),
            "long-bias": refuses(
                Call(_X, _X, _X, bias=ones(3)),
                ValueError,
                "attention: bias of shape (3,) does not broadcast to (2, 2)",
            ),
            **needs_floats("attention", _X, _X, first="query"),
        },
        composite="attention visible_shares without_overflow",
    ),
]
