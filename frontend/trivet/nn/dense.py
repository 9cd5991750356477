"""The fully connected layer, and dropout."""

from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.op import composite, define_rule
from trivet.core.primitives import matmul, transposed, wide
from trivet.core.tensor import Tensor
from trivet.nn.operands import as_floats, as_fraction, check_float, check_shape
from trivet.ops.checks.arguments import as_flag, check_same_device
from trivet.ops.elementwise.choice import where
from trivet.random import bernoulli
from trivet.random.arguments import check_key
from trivet.types.errors import TrivetValueError


def linear(x: Tensor, /, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, for a weight of shape (outputs, inputs).

    >>> tv.nn.linear(tv.asarray([1.0, 2.0]), tv.asarray([[10.0, 1.0]]), tv.asarray([0.5])).tolist()
    [12.5]
    """
    x, weight, bias = as_floats("linear", ("x", "weight", "bias"), 2, x, weight, bias)
    if len(weight._shape) != 2 or not x._shape or x._shape[-1] != weight._shape[1]:
        raise TrivetValueError(
            "linear: needs x of shape (..., inputs) and weight of shape (outputs, inputs), "
            f"got {x.shape} and {weight.shape}"
        )
    if bias is not None:
        check_shape("linear", "bias", bias, weight._shape[:1])
    return _linear(x, weight, bias)


def _as_rows(x: Tensor) -> Tensor:
    shape = x._shape
    return x if len(shape) == 2 else primitives.reshape(x, (math.prod(shape[:-1]), shape[-1]))


@composite(lambda x, weight, bias: (x._shape[:-1] + weight._shape[:1], x._kind))
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ weight.mT + bias`, for a matrix `weight` and an `x` of one axis or more."""
    rows = _as_rows(x)
    if bias is None:
        rows = matmul(rows, transposed(weight))
    else:
        rows = primitives.cast(matmul(wide(rows), transposed(wide(weight))) + wide(bias), x.dtype)
    return primitives.reshape(rows, x._shape[:-1] + weight._shape[:1])


define_rule(
    _linear,
    x=lambda g, weight, x_shape: primitives.reshape(matmul(_as_rows(g), weight), x_shape),
    weight=lambda g, x: matmul(transposed(_as_rows(g)), _as_rows(x)),
    bias=lambda g: g,
)


def dropout(x: Tensor, /, key: Tensor | None, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability `p`, and divide the rest by `1 - p`.

    Outside training it copies `x`, and needs no key.

    >>> sorted(set(tv.nn.dropout(tv.ones(100), tv.random.key(0)).tolist()))
    [0.0, 2.0]
    """
    training = as_flag("dropout", training, "training")
    check_float("dropout", x)
    p = as_fraction("dropout", p, "p")
    if key is None and not training:
        return primitives.copy(x)
    check_key("dropout", key)
    assert key is not None
    check_same_device("dropout", x, key)
    if p == 0 or not training:
        return primitives.copy(x)
    scaled = primitives.cast(wide(x) * (1 / (1 - p)), x.dtype) if p < 1 else x
    return where(bernoulli(key, p, x._shape), 0, scaled)
