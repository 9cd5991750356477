"""MLX as the array API standard has it, as far as `LibraryBackend` calls it.

MLX takes its device from the current stream, so `device` arguments are ignored.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import mlx.core as mx

_SIGNED_OF_SIZE = {2: mx.int16, 4: mx.int32, 8: mx.int64}


def _is_float(x: mx.array) -> bool:
    return mx.issubdtype(x.dtype, mx.floating)


def full(shape: tuple[int, ...], value: Any, *, dtype: mx.Dtype, device: None) -> mx.array:
    if dtype == mx.uint64 and value >= 2**63:  # MLX reads a Python integer as an int64.
        return mx.full(shape, value - 2**64, mx.int64).astype(dtype)
    return mx.full(shape, value, dtype)


def arange(size: int, *, dtype: mx.Dtype, device: None) -> mx.array:
    return mx.arange(size, dtype=dtype)


def copysign(a: mx.array, b: mx.array) -> mx.array:
    size = mx.abs(a)
    return mx.where(b.view(_SIGNED_OF_SIZE[b.itemsize]) < 0, -size, size)


def floor_divide(a: mx.array, b: mx.array) -> mx.array:
    if not _is_float(a):
        return mx.floor_divide(a, b)
    if a.itemsize == 2:
        return floor_divide(a.astype(mx.float32), b.astype(mx.float32)).astype(a.dtype)
    # MLX floors the rounded quotient, which makes 1 // 0.1 ten. The exact remainder goes first.
    rest = copysign(mx.remainder(mx.abs(a), mx.abs(b)), a)
    quotient = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    whole = mx.floor(quotient)
    whole = whole + (quotient - whole > 0.5)
    return mx.where(b == 0, a / b, copysign(whole, a / b))


def _reduction(reduce: Callable[..., mx.array]) -> Callable[..., mx.array]:
    """MLX's takes no dtype, and widens small integers."""
    return lambda x, *, axis, dtype: reduce(x.astype(dtype), axis).astype(dtype)


def _scan(scan: Callable[..., mx.array]) -> Callable[..., mx.array]:
    return lambda x, *, axis, dtype=None: scan(x, axis)


def argsort(x: mx.array, *, axis: int, stable: bool) -> mx.array:
    return mx.argsort(x, axis)  # It is always stable.


xp = SimpleNamespace(**vars(mx))
vars(xp).update(
    arange=arange,
    argsort=argsort,
    copysign=copysign,
    cumulative_prod=_scan(mx.cumprod),
    cumulative_sum=_scan(mx.cumsum),
    floor_divide=floor_divide,
    full=full,
    prod=_reduction(mx.prod),
    sum=_reduction(mx.sum),
)
