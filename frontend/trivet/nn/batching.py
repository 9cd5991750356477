"""How `vmap` keeps each layer one call, for the sake of a backend's override."""

from __future__ import annotations

import math
from typing import Any

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.nn import (
    activations,
    convolution,
    dense,
    dot_product_attention,
    exponentials,
    labels,
    losses,
    normalization,
    pooling,
    resampling,
)
from trivet.transforms.batching.call import BatchedCall, define_batching
from trivet.transforms.batching.shared_rules import define_leading, elementwise, times_slope

_DECLARED = (
    activations, convolution, dense, dot_product_attention, exponentials, labels, losses,
    normalization, pooling, resampling,
)  # fmt: skip


def _merged(x: Tensor) -> Tensor:
    return primitives.reshape(x, (math.prod(x._shape[:2]), *x._shape[2:]))


def _parted(results: Any, leading: tuple[int, ...]) -> Any:
    if type(results) is tuple:
        return tuple([None if x is None else _parted(x, leading) for x in results])
    return primitives.reshape(results, leading + results._shape[1:])


def _on_images(call: BatchedCall, x: Tensor, *args: Any) -> Any:
    """The examples join the first axis, along which the operation treats all alike."""
    if any(map(call.is_batched, args)):
        return NotImplemented
    return _parted(call.op(_merged(x), *args), x._shape[:2])


def _attention(call: BatchedCall, *args: Any) -> Any:
    query, key, value, bias, mask_out, *options = args
    leading = call.size, query._shape[-4]

    def merged(x: Tensor) -> Tensor:
        return _merged(primitives.broadcast(x, leading + x._shape[-3:]))

    def term(x: Tensor | None) -> Tensor | None:
        return x if x is None or (len(x) == 1 and not call.is_batched(x)) else merged(x)

    operands = *map(merged, (query, key, value)), term(bias), term(mask_out)
    return _parted(call.op(*operands, *options), leading)


define_batching(elementwise, "relu", "sigmoid", "silu", "gelu", "leaky_relu", "softplus")
define_batching(_on_images, "conv2d", "conv3d", "conv_transpose", "max_pool2d", "avg_pool2d")
define_batching(_on_images, "resample", "group_norm")
define_batching(_attention, "attention")
define_batching(times_slope, "relu_backward", "logistic_backward", "silu_backward", "gelu_backward")
define_batching(times_slope, "leaky_relu_backward", "softplus_backward")
define_leading("softmax", "softmax_backward", "log_softmax", "log_softmax_backward")
define_leading("logsumexp", "logsumexp_backward", "cross_entropy", "cross_entropy_backward")
define_leading("linear", "layer_norm", "rms_norm", shared=("weight", "bias"))
define_leading("embedding", shared=("table",))
