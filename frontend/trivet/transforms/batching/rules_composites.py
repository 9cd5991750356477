"""Batching rules that keep a composite whole, for the sake of a backend's override.

Any other composite is batched through its definition, as these are where a rule declines.
"""

from __future__ import annotations

from typing import Any

from trivet import fft
from trivet.core import primitives
from trivet.core.op import OPS
from trivet.core.tensor import Tensor
from trivet.linalg import decompositions, equations
from trivet.ops.capabilities import Capability
from trivet.ops.creation.conversion import transfer
from trivet.ops.elementwise.arithmetic import positive_power
from trivet.ops.reduce import products, searching, sets, sorting
from trivet.transforms.autodiff import rules_elementwise, rules_reductions
from trivet.transforms.batching.call import BatchedCall, define_batching
from trivet.transforms.batching.shared_rules import define_leading, elementwise, times_slope
from trivet.types.layout import without

_DECLARED = fft, searching, sets, sorting, rules_elementwise, rules_reductions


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
    """Against a shared matrix, the examples' vectors are the rows of one product."""
    if not call.is_batched(b) and len(b._shape) == 1:
        return call.op(a, b)
    if not call.is_batched(a) and len(a._shape) == 1 and len(b._shape) == 2:
        return call.op(b, a)
    if not call.is_batched(b) and len(a._shape) == len(b._shape) == 2:
        return primitives.matmul(a, b)
    if not call.is_batched(a) and len(a._shape) == len(b._shape) == 2:
        return primitives.matmul(b, primitives.transposed(a))
    rank = max(call.rank(a), call.rank(b), 2)
    left = call.aligned(a, rank)  # in which a batched vector becomes a row
    if call.rank(b) > 1:
        left = left if call.is_batched(a) else primitives.reshape(a, (1, *a._shape))
        product = primitives.matmul(left, call.aligned(b, rank))
        return primitives.reshape(product, without(product._shape, (rank - 1,)))
    product = primitives.matmul(left, primitives.transposed(call.aligned(b, rank)))
    return primitives.reshape(product, (call.size, *a._shape[call.is_batched(a) : -1]))


define_batching(elementwise, positive_power, transfer, "duplicate", "conj_in_place")
define_batching(times_slope, "tanh_backward")
define_batching(_vector_matmul, products.vector_matmul)

define_leading("extreme_of_numbers", "truth_over", "argmin", "count_nonzero", "variance", "std")
define_leading("cumsum_widening", "cumprod_backward", "euclidean_norm", "gather_along_axis")
define_leading("sort", "partition", "partition_order", "topk_indices", "tril", "triu")
define_leading("searchsorted", shared=("ascending",))
define_leading("isin", shared=("members",))
define_leading(*[op for op in OPS.values() if isinstance(op, Capability)], "pinv")
define_leading(decompositions.qr_with_phases, decompositions.svd_with_phases)
define_leading(decompositions.eig_with_phases, decompositions.eigh_with_phases)
define_leading(equations.pseudoinverse, shared=("rtol",))
define_batching(_solve, "linalg_solve")
