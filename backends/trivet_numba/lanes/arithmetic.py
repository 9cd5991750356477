"""The exact primitives, where the processor's own operator is not trivet's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import trivet as tv
from trivet.backend import DType
from trivet_numba.lanes import halves
from trivet_numba.lanes.control import Variable, as_long_as, each, either, outlined
from trivet_numba.lanes.memory import held_as
from trivet_numba.lanes.values import Building, Value, alike, constant, intrinsic, where
from trivet_numpy.support import PARITY, ROTATIONS


def lane_by_lane(function: Callable[..., Value], *operands: Value) -> Value:
    """A function of single numbers, as a loop so that its code is there only once."""
    values = alike(*operands)
    if values[0].is_uniform:
        return function(*values)
    result = Variable(values[0])
    for lane in each(0, constant(Building.lanes, tv.int32)):
        result.value = result.value.with_lane(lane, function(*[v.lane(lane) for v in values]))
    return result.value


def cast(x: Value, dtype: DType) -> Value:
    if dtype.is_bool:
        return x != 0
    if dtype.is_half:
        return halves.rounded(x.to(tv.float32), dtype)
    if not (x.dtype.is_float and dtype.is_integer):
        return x.to(dtype)
    # Both bounds are zero or powers of two, so every float compares with them exactly.
    least, greatest = dtype.limits
    inside = where((x >= least) & (x < greatest + 1), x, 0).to(dtype)
    return where(x >= greatest + 1, greatest, where(x < least, least, inside))


def bitcast(x: Value, source: DType, dtype: DType) -> Value:
    bits = halves.to_bits(x, source) if source.is_half else x
    return halves.from_bits(bits, dtype) if dtype.is_half else bits.view(held_as(dtype))


def floor(x: Value) -> Value:
    return intrinsic("floor", x)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def copysign(x: Value, of: Value) -> Value:
    return intrinsic("copysign", x, of)


def maximum(a: Value, b: Value) -> Value:
    return where(a != a, a, where(a > b, a, b))


def minimum(a: Value, b: Value) -> Value:
    return where(a != a, a, where(a < b, a, b))


def _signs_differ(rest: Value, b: Value) -> Value:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


@outlined
def _truncated_remainder(a: Value, b: Value) -> Value:
    return lane_by_lane(operator.mod, a, b)


def _safe_divisor(b: Value) -> Value:
    # Processors trap on the least integer over -1, as they do on 0.
    return where((b == 0) | (b == -1) if b.dtype.category == "signed" else b == 0, 1, b)


def quotient(a: Value, b: Value) -> Value:
    """The truncated quotient of integers. Processors divide only lanes of floats."""
    if a.is_uniform and b.is_uniform:
        return a // b
    if a.dtype.bits == 64:
        return lane_by_lane(operator.floordiv, a, b)
    wide = tv.float64 if a.dtype.bits == 32 else tv.float32
    return (a.to(wide) / b.to(wide)).to(a.dtype)


def modulo(a: Value, b: Value) -> Value:
    return a - quotient(a, b) * b


def remainder(a: Value, b: Value) -> Value:
    rest = _truncated_remainder(a, b) if a.dtype.is_float else modulo(a, _safe_divisor(b))
    rest = where(_signs_differ(rest, b), rest + b, rest)
    return copysign(rest, b) if a.dtype.is_float else rest


def floor_divide(a: Value, b: Value) -> Value:
    if a.dtype.is_float:
        return _float_floor_divide(a, b)
    divisor = _safe_divisor(b)
    whole = quotient(a, divisor)
    if a.dtype.category == "signed":
        whole = where(b == -1, -a, where(_signs_differ(a - whole * divisor, b), whole - 1, whole))
    return where(b == 0, 0, whole)


def _float_floor_divide(a: Value, b: Value) -> Value:
    # `floor(a / b)` is one too large when the quotient rounds up to a whole number.
    rest, plain = _truncated_remainder(a, b), a / b
    near = (a - rest) / b
    near = where(_signs_differ(rest, b), near - 1, near)
    whole = floor(near)
    whole = where(near == 0, copysign(near, plain), where(near - whole > 0.5, whole + 1, whole))
    return where((abs(a) == math.inf) | (abs(b) == math.inf) | (b == 0), plain, whole)


def integer_pow(a: Value, b: Value) -> Value:
    base, one = alike(a, b, 1)[::2]
    # Only 1 and -1 survive a negative exponent, and for them its lowest bit decides.
    power, square, exponent = Variable(one), Variable(base), Variable(where(b < 0, b & 1, b))
    for _ in as_long_as(lambda: exponent.value != 0):
        power.value = where((exponent.value & 1) != 0, power.value * square.value, power.value)
        square.value *= square.value
        exponent.value >>= 1
    return where((b < 0) & (abs(a) != 1), 0, power.value)


def bitwise_left_shift(a: Value, b: Value) -> Value:
    return where((b >= 0) & (b < a.dtype.bits), a << (b & a.dtype.bits - 1), 0)


def bitwise_right_shift(a: Value, b: Value) -> Value:
    inside = (b >= 0) & (b < a.dtype.bits)
    shifted = a >> where(inside, b, a.dtype.bits - 1)
    return shifted if a.dtype.category == "signed" else where(inside, shifted, 0)


@outlined
def _threefry(key0: Value, key1: Value, low: Value, high: Value, is_second: Value) -> Value:
    schedule = key0, key1, key0 ^ key1 ^ PARITY
    a, b = low + key0, high + key1
    for step, rotations in enumerate(ROTATIONS, 1):
        for rotation in rotations:
            a += b
            b = intrinsic("fshl", b, b, rotation) ^ a
        a, b = a + schedule[step % 3], b + (schedule[(step + 1) % 3] + step)
    return where(is_second != 0, b, a)


def threefry(key0: Value, key1: Value, low: Value, high: Value, is_second: Value) -> Value:
    return _threefry(key0, key1, low, high, is_second.to(tv.uint32))


def random_word(key0: Value, key1: Value, position: Value, stream: Value) -> Value:
    return _threefry(key0, key1, position >> 1, stream, position & 1)


def in_range(index: Value, size: Value) -> Value:
    if index.dtype.category != "signed":
        return index.to(tv.uint64) < size.to(tv.uint64)
    return (index.to(tv.int64) + size.to(tv.int64)).to(tv.uint64) < size.to(tv.uint64) * 2


def checked(index: Value, size: Value, dtype: DType) -> Value:
    """The index counted from the start, or 0 if it is bad."""

    def with_care() -> Value:
        safe = where(in_range(index, size), index.to(dtype), 0)
        return where(safe < 0, safe + size.to(dtype), safe)

    wide = tv.uint64 if 64 in (index.dtype.bits, size.dtype.bits) else tv.uint32
    return either(index.to(wide) >= size.to(wide), with_care, lambda: index.to(dtype), rarely=True)
