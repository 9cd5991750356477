"""Scaled dot-product attention. It takes the queries in blocks, so that memory stays bounded."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from trivet.core import primitives, views
from trivet.core.op import Types, composite, like_first
from trivet.core.primitives import matmul, transposed, wide
from trivet.core.tensor import Tensor
from trivet.nn.dense import dropout
from trivet.nn.exponentials import shares, softmax_backward
from trivet.nn.operands import as_finite, as_floats, as_fraction, wide_kind
from trivet.nn.rules import Shapes, joint_backward_of
from trivet.ops.checks.arguments import as_flag, check_same_device, check_tensor
from trivet.ops.elementwise.choice import where
from trivet.ops.reduce import reductions
from trivet.random.arguments import check_key
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape, common_shape

_NAMES = ("query", "key", "value", "bias")
_BLOCK_SCORES = 2**22
_LEAST_BLOCK_ROWS = 16


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    /,
    *,
    mask_out: Tensor | None = None,
    bias: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    dropout_p: float = 0.0,
    dropout_key: Tensor | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + bias) @ value`, on (..., heads, positions, features).

    `key` and `value` may have fewer heads, each serving a run of the query's. `mask_out` is True
    where a query may not look; it and `bias` broadcast to (..., heads, queries, keys). `causal`
    hides later keys, taking the last query to be at the last key. A query that sees no key gives
    zeros. `scale` defaults to `1 / sqrt(features)`. With a `dropout_p`, the softmax goes through
    `dropout` with the random key `dropout_key`, and is stored whole.

    >>> zeros, values = tv.zeros((3, 4)), tv.asarray([[2.0], [4.0], [9.0]])
    >>> tv.round(tv.nn.attention(zeros[1:], zeros, values, causal=True)).tolist()
    [[3.0], [5.0]]
    """
    causal = as_flag("attention", causal, "causal")
    query, key, value, bias = as_floats("attention", _NAMES, 3, query, key, value, bias)
    leading = _leading_shape(query._shape, key._shape, value._shape)
    queries, features = query._shape[-2:]
    if mask_out is not None or bias is not None:
        _check_score_terms(query, (*leading, queries, key._shape[-2]), mask_out, bias)
    scale = (
        1 / math.sqrt(features or 1) if scale is None else as_finite("attention", scale, "scale")
    )
    shape, batch = (*leading, queries, value._shape[-1]), leading[:-1]
    if not (len(query._shape) == 4 and query._shape[:-3] == key._shape[:-3] == batch):
        query, key, value = [_four_axes(x, batch) for x in (query, key, value)]
    if mask_out is not None or bias is not None:
        mask_out, bias = [
            None if x is None else _four_axes(x, batch if math.prod(x._shape[:-3]) != 1 else None)
            for x in (mask_out, bias)
        ]
    if dropout_key is not None:
        check_key("attention", dropout_key)
        check_same_device("attention", query, dropout_key)
    options = bias, mask_out, causal and queries > 1, scale
    if not (chance := as_fraction("attention", dropout_p, "dropout_p")):
        return primitives.reshape(_attention(query, key, value, *options)[0], shape)
    if dropout_key is None:
        raise TrivetValueError("attention: dropout_p needs a random key as dropout_key")
    weights = _joined([block for _, block in _weights_by_block(query, wide(key), *options)])
    result = _mixed(dropout(weights, dropout_key, chance), wide(value))
    return primitives.reshape(primitives.cast(result, query.dtype), shape)


def _leading_shape(query: Shape, key: Shape, value: Shape) -> Shape:
    """The result's batch and head axes."""
    if min(len(query), len(key)) < 2 or query[-1] != key[-1] or key[:-1] != value[:-1]:
        problem = (
            "needs shapes (..., queries, features), (..., keys, features), (..., keys, outputs)"
        )
    elif len(key) > 2 and (not key[-3] or (query[-3] if len(query) > 2 else 1) % key[-3]):
        problem = "the heads of query, on axis -3, must be a multiple of those of key and value"
    elif len(query) == len(key) and query[:-3] == key[:-3]:
        return query[:-2]
    elif (batch := common_shape(query[:-3], key[:-3])) is None:
        problem = "the batch dimensions do not broadcast"
    else:
        return batch + (query[-3:-2] or (1,))
    raise TrivetValueError(f"attention: {problem}; got {query}, {key} and {value}")


def _check_score_terms(
    query: Tensor, scores: Shape, mask_out: Tensor | None, bias: Tensor | None
) -> None:
    if mask_out is not None:
        check_tensor("attention", mask_out, "mask_out")
        check_same_device("attention", query, mask_out)
        if not mask_out.dtype.is_bool:
            raise TrivetTypeError(
                f"attention: mask_out must be bool, got {mask_out.dtype}; numbers to add go in bias"
            )
    for name, term in (("mask_out", mask_out), ("bias", bias)):
        if term is not None and common_shape(term._shape, scores) != scores:
            raise TrivetValueError(
                f"attention: {name} of shape {term.shape} does not broadcast to {scores}"
            )


def _four_axes(x: Tensor, batch: Shape | None) -> Tensor:
    """`x` with one batch axis: all of `batch`, or for None a size of 1."""
    if batch is None and x.ndim == 4:
        return x
    last = (1, 1, 1, *x._shape)[-3:]
    if batch:
        x = views.broadcast(x, batch + last)
    return x.reshape((math.prod(batch or ()), *last))


def _regrouped(x: Tensor, heads: int) -> Tensor:
    """The rows of a run of heads as those of one head, so that no key need be repeated."""
    batch, own, rows, columns = x._shape
    return primitives.reshape(x, (batch, heads, own // heads * rows, columns))


def _rows(x: Tensor, block: slice) -> Tensor:
    return x if x._shape[2] in (1, block.stop - block.start) else x[:, :, block]


def _weights_by_block(
    query: Tensor,
    key: Tensor,
    bias: Tensor | None,
    mask_out: Tensor | None,
    causal: bool,
    scale: float,
) -> Iterator[tuple[slice, Tensor]]:
    """Runs of queries, each with its softmax, of shape (batch, heads, rows, keys)."""
    (batch, heads, queries, _), keys = query._shape, key._shape[2]
    step = max(_BLOCK_SCORES // max(batch * heads * keys, 1), _LEAST_BLOCK_ROWS)
    for start in range(0, queries, step) if queries > step else [0]:
        block = slice(start, min(start + step, queries))
        shape = (batch, heads, block.stop - start, keys)
        scaled = _regrouped(wide(_rows(query, block)) * scale, key._shape[1])
        scores = _without_overflow(primitives.reshape(matmul(scaled, transposed(key)), shape))
        if bias is not None:
            scores = scores + wide(_rows(bias, block))
        hidden = None if mask_out is None else _rows(mask_out, block)
        diagonal = start + keys - queries if causal else None
        yield block, _visible_shares(scores, hidden, diagonal) if keys else scores


@composite(like_first)
def _without_overflow(scores: Tensor) -> Tensor:
    """`scores` with NaN for -inf, since an overflow would pass for a hidden key's score."""
    return where(scores == -math.inf, math.nan, scores)


@composite(like_first)
def _visible_shares(scores: Tensor, hidden: Tensor | None, diagonal: int | None) -> Tensor:
    """A softmax of 4-D scores' rows, with 0 where `hidden` or `column > row + diagonal`."""
    if hidden is not None:
        scores = where(hidden, -math.inf, scores)
    if diagonal is not None:
        kind = primitives.index_kind(scores)
        row, column = [primitives.positions(scores._shape, axis, kind) for axis in (2, 3)]
        scores = where(column > row + diagonal, -math.inf, scores)
    return shares(scores, (3,))


def _mixed(weights: Tensor, x: Tensor) -> Tensor:
    """`weights @ x`, where `x` may have fewer heads."""
    product = matmul(_regrouped(weights, x._shape[1]), x)
    return primitives.reshape(product, (*weights._shape[:3], x._shape[3]))


def _joined(blocks: list[Tensor]) -> Tensor:
    return primitives.concat(blocks, 2) if len(blocks) > 1 else blocks[0]


def _attended_types(query: Tensor, key: Tensor, value: Tensor, *_: object) -> Types:
    rows = query._shape[:3]
    return [(rows + value._shape[3:], query._kind), (rows, wide_kind(query))]


@composite(_attended_types, residuals=("logsumexp",))
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    mask_out: Tensor | None,
    causal: bool,
    scale: float,
) -> tuple[Tensor]:
    """Every tensor has four axes. The residual is the logsumexp of each query's scores."""
    value = wide(value)
    blocks = _weights_by_block(query, wide(key), bias, mask_out, causal, scale)
    result = _joined([_mixed(weights, value) for _, weights in blocks])
    return (primitives.cast(result, query.dtype),)


@joint_backward_of("attention", 4)
def _attention_backward(
    g: Tensor,
    shapes: Shapes,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    mask_out: Tensor | None,
    causal: bool,
    scale: float,
    out: Tensor,
    logsumexp: Tensor | None,
) -> Sequence[Tensor | None]:
    """The cotangents of `query`, `key`, `value` and `bias`."""
    key, value, heads = wide(key), wide(value), key._shape[1]
    parts: list[list[Tensor]] = [[], [], [], []]

    def add(position: int, part: Tensor) -> None:
        parts[position] = [parts[position][0] + part] if parts[position] else [part]

    for block, weights in _weights_by_block(query, key, bias, mask_out, causal, scale):
        flow = wide(_rows(g, block))
        to_scores = softmax_backward(_mixed(flow, value.mT), weights, 3)
        if shapes[0] is not None:
            parts[0].append(_mixed(to_scores, key) * scale)
        if shapes[1] is not None:
            scaled = _regrouped(wide(_rows(query, block)) * scale, heads)
            add(1, _regrouped(to_scores, heads).mT @ scaled)
        if shapes[2] is not None:
            add(2, _regrouped(weights, heads).mT @ _regrouped(flow, heads))
        if shapes[3] is not None:
            shared = [axis for axis, size in enumerate(shapes[3]) if size == 1]
            to_bias = reductions.sum(to_scores, axis=shared, keepdims=True)
            if 2 in shared:
                add(3, to_bias)
            else:
                parts[3].append(to_bias)
    return [primitives.cast(_joined(own), g.dtype) if own else None for own in parts]
