"""The half types, which are held in float32. Not every processor converts them, so this does."""

from __future__ import annotations

import trivet as tv
from trivet.backend import DType
from trivet_numba.lanes.values import Value, float_bits, where

_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23


class _Half(Value):
    """A float32 that remembers its narrow bits, so that a store need not round it again."""

    def __init__(self, bits: Value, dtype: DType) -> None:
        super().__init__(_widened(bits.to(tv.int32), dtype).code, tv.float32)
        self.bits, self.narrow_dtype = bits, dtype


def from_bits(bits: Value, dtype: DType) -> Value:
    return _Half(bits.view(tv.uint16), dtype)


def _widened(bits: Value, dtype: DType) -> Value:
    if dtype is tv.bfloat16:
        return (bits << 16).view(tv.float32)
    size = bits & 0x7FFF
    normal = (size << 13) + _REBIAS
    subnormal = (size.to(tv.float32) * 2.0**-24).view(tv.int32)
    wide = where(size < 0x0400, subnormal, where(size < 0x7C00, normal, normal + _REBIAS))
    return (wide | ((bits & 0x8000) << 16)).view(tv.float32)


def to_bits(x: Value, dtype: DType) -> Value:
    """Rounded to the nearest, ties to even."""
    if isinstance(x, _Half) and x.narrow_dtype is dtype:
        return x.bits
    bits = x.view(tv.int32)
    size = bits & 0x7FFFFFFF
    if dtype is tv.bfloat16:
        dropped, infinity = 16, 0x7F80
        narrow = _without_low_bits(size, dropped)
    else:
        dropped, infinity = 13, 0x7C00
        # Floats from a half up are as far apart as float16's subnormals, so the addition rounds.
        subnormal = (abs(x) + 0.5).view(tv.int32) - float_bits(0.5, tv.float32)
        normal = _without_low_bits(size - _REBIAS, dropped)
        narrow = where(abs(x) < 2.0**-14, subnormal, where(normal < infinity, normal, infinity))
    payload = (size - _INFINITY) >> dropped
    narrow = where(size > _INFINITY, where(payload == 0, 1, payload) | infinity, narrow)
    return (narrow | ((bits >> 16) & 0x8000)).to(tv.uint16)


def _without_low_bits(bits: Value, count: int) -> Value:
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def rounded(x: Value, dtype: DType) -> Value:
    return from_bits(to_bits(x, dtype), dtype)
