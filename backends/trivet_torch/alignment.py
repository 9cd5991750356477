"""Products of half types whose sizes miss a GPU's fast kernels, which need rows of 16 bytes.

On an H100, the three products with a vocabulary of 50,257 take six times as long as padded ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from torch import Tensor

from trivet_torch.transfer import HALVES

_MULTIPLE = 8
_LEAST_SIDE = 256  # a thinner product is bound by memory, and a copy would cost more than it gains
_LEAST_WORK = 2**32


def gains_by_padding(x: Tensor, inner: int, columns: int) -> bool:
    """For a product of the matrix `x`, which is `inner` wide, into so many columns."""
    if x.is_cpu or x.dtype not in HALVES or x.ndim != 2:
        return False
    return is_misaligned((len(x), inner, columns), x.stride(0) == 1)


def is_misaligned(sides: Sequence[int], is_transposed: bool) -> bool:
    """The same for half types on a GPU, by the rows, the inner size and the columns."""
    strided = sides if is_transposed else sides[1:]
    is_large = min(sides) >= _LEAST_SIDE and math.prod(sides) >= _LEAST_WORK
    return is_large and any(side % _MULTIPLE for side in strided)


def padded_product(product: Callable[..., Tensor], columns: int, *operands: Tensor) -> Tensor:
    """Zeros along the inner axis add nothing, and the other padding is cut off again."""
    return product(*map(_padded, operands))[: len(operands[0]), :columns]


def _padded(x: Tensor) -> Tensor:
    if not any(size % _MULTIPLE for size in x.shape):
        return x
    if x.ndim == 2 and x.stride(0) < x.stride(1):  # copies in the order of its memory
        return _padded(x.T).T
    result = x.new_empty([size + -size % _MULTIPLE for size in x.shape])
    result[len(x) :] = result[..., x.shape[-1] :] = 0
    result[tuple(map(slice, x.shape))] = x
    return result
