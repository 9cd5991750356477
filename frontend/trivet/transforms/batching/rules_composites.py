"""Batching rules that keep a composite whole, for the sake of a backend's override.

Any other composite is batched through its definition, as these are where a rule declines.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.op import OPS, parameters_of
from trivet.core.tensor import Tensor
from trivet.linalg import decompositions, equations
from trivet.ops.capabilities import Capability
from trivet.ops.creation.conversion import transfer
from trivet.ops.elementwise.arithmetic import positive_power
from trivet.transforms.batching.call import BatchedCall, define_batching
from trivet.transforms.batching.rules_primitives import elementwise, shifted


def _leading(*ops: Any, shared: tuple[str, ...] = ()) -> None:
    """For operations that take any leading axes. Tensors named as `shared` take none."""
    for op in ops:
        names = parameters_of(OPS[op] if isinstance(op, str) else op)
        define_batching(_with_leading_axis(names, shared), op)


def _with_leading_axis(names: list[str], shared: tuple[str, ...]) -> Callable[..., Any]:
    def rule(call: BatchedCall, *args: Any) -> Any:
        given = list(args)
        for at, name in enumerate(names):
            if name in shared:
                if call.is_batched(args[at]):
                    return NotImplemented
            elif name in ("axis", "axes"):
                given[at] = shifted(args[at])
            elif type(args[at]) is Tensor:
                given[at] = call.stacked(args[at])
        return call.op(*given)

    return rule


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


def _solve(call: BatchedCall, a: Tensor, b: Tensor, operation: str) -> Any:
    if call.is_batched(a) or len(a._shape) > 2:
        a, b = [x if call.is_batched(x) else primitives.reshape(x, (1, *x._shape)) for x in (a, b)]
        return call.op(a, b, operation)
    # A shared matrix is factorised once, with the examples as further columns.
    size, rows, columns = b._shape
    sides = primitives.reshape(primitives.permute(b, (1, 0, 2)), (rows, size * columns))
    solutions = primitives.reshape(call.op(a, sides, operation)[0], (rows, size, columns))
    return (primitives.permute(solutions, (1, 0, 2)),)


def _vector_matmul(call: BatchedCall, a: Tensor, b: Tensor) -> Any:
    is_plain = call.is_batched(a) and len(b._shape) == 1
    return call.op(a, b) if is_plain else NotImplemented


define_batching(elementwise, positive_power, transfer, "duplicate", "conj_in_place")
define_batching(elementwise, "relu", "sigmoid", "silu", "gelu")
define_batching(_on_images, "conv2d", "max_pool2d", "avg_pool2d")
define_batching(_attention, "attention")
define_batching(_vector_matmul, "vector_matmul")

_leading("relu_backward", "logistic_backward", "silu_backward", "gelu_backward", "tanh_backward")
_leading("softmax", "softmax_backward", "log_softmax", "log_softmax_backward")
_leading("logsumexp", "logsumexp_backward", "cross_entropy", "cross_entropy_backward")
_leading("linear", "layer_norm", "rms_norm", shared=("weight", "bias"))
_leading("embedding", shared=("table",))
_leading("extreme_of_numbers", "truth_over", "argmin", "count_nonzero", "variance", "std")
_leading("cumsum_widening", "cumprod_backward", "euclidean_norm", "gather_along_axis")
_leading("sort", "partition", "partition_order", "topk_indices", "tril", "triu")
_leading("searchsorted", shared=("ascending",))
_leading("isin", shared=("members",))
_leading(*[op for op in OPS.values() if isinstance(op, Capability)], "pinv")
_leading(decompositions.qr_with_phases, decompositions.svd_with_phases)
_leading(decompositions.eig_with_phases, decompositions.eigh_with_phases)
_leading(equations.pseudoinverse, shared=("rtol",))
define_batching(_solve, "linalg_solve")
