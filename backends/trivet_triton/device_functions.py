"""Functions that generated kernels call, where Triton's own operator is not trivet's."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from trivet_triton.folds import maximum


@triton.jit
def divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    # Plain float32 division is approximate, and the exact form refuses float64.
    if a.dtype == tl.float64:  # noqa: SIM108
        ratio = a / b
    else:
        ratio = tl.div_rn(a, b)
    return ratio


@triton.jit
def divide_by_row(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Division by a shared divisor. `div_rn` is slow for `a == 0`, of which softmax has many."""
    if a.dtype == tl.float64:
        ratio = a / b
    else:
        # In place of a zero: its quotient is finite, with the sign of `b`, unless `b` is 0 or NaN.
        stand_in, is_zero = tl.minimum(tl.abs(b), 1.0), a == 0
        ratio = tl.div_rn(tl.where(is_zero, stand_in, a), b) * tl.where(is_zero, a, 1.0)
    return ratio


@triton.jit
def divide_by_number(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Division of float32 by a scalar. A power of two from 2**-126 to 2**126 has an inverse."""
    bits = b.to(tl.int32, bitcast=True)
    if ((bits & 0x7FFFFF) == 0) & (bits > 0) & (bits < 0x7F000000):
        ratio = a * (0x7F000000 - bits).to(tl.float32, bitcast=True)
    else:
        ratio = tl.div_rn(*tl.broadcast(a, b))
    return ratio


@triton.jit
def index_quotient(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    # Neither is negative, and unsigned division takes half the instructions.
    unsigned: tl.constexpr = tl.uint64 if size.dtype == tl.int64 else tl.uint32
    return (index.to(unsigned) // size.to(unsigned)).to(size.dtype)


@triton.jit
def index_modulo(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    unsigned: tl.constexpr = tl.uint64 if size.dtype == tl.int64 else tl.uint32
    return (index.to(unsigned) % size.to(unsigned)).to(size.dtype)


@triton.jit
def sqrt(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.float64:  # noqa: SIM108
        root = tl.sqrt(x)
    else:
        root = tl.sqrt_rn(x)
    return root


@triton.jit
def float_remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = libdevice.fmod(a, b)
    rest = tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return libdevice.copysign(rest, b)


@triton.jit
def float_floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    # `floor(a / b)` is one too large when the quotient rounds up to a whole number.
    rest = libdevice.fmod(a, b)
    near = divide(a - rest, b)
    near = tl.where((rest != 0) & ((rest < 0) != (b < 0)), near - 1, near)
    whole = libdevice.floor(near)
    whole = tl.where(near - whole > 0.5, whole + 1, whole)
    plain = divide(a, b)
    whole = tl.where(near == 0, libdevice.copysign(near, plain), whole)
    is_infinite = (tl.abs(a) == float("inf")) | (tl.abs(b) == float("inf"))
    return tl.where(is_infinite | (b == 0), plain, whole)


@triton.jit
def safe_divisor(b: tl.tensor) -> tl.tensor:
    undefined = b == 0
    if b.dtype.is_int_signed():
        undefined = undefined | (b == -1)  # overflows with the least integer
    return tl.where(undefined, 1, b)


@triton.jit
def integer_remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = a % safe_divisor(b)
    return tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@triton.jit
def integer_floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    divisor = safe_divisor(b)
    quotient = a // divisor
    if b.dtype.is_int_signed():
        quotient = tl.where((a % divisor != 0) & ((a < 0) != (b < 0)), quotient - 1, quotient)
        quotient = tl.where(b == -1, 0 - a, quotient)
    return tl.where(b == 0, 0, quotient)


@triton.jit
def integer_pow(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    base, exponent = tl.broadcast(a, b)
    power = tl.full(base.shape, 1, base.dtype)
    # Only 1 and -1 survive a negative exponent, and for them its lowest bit decides.
    exponent = tl.where(b < 0, exponent & 1, exponent)
    while tl.reduce(exponent, None, maximum) != 0:
        power = tl.where((exponent & 1) != 0, power * base, power)
        base = base * base
        exponent = exponent >> 1
    return tl.where((b < 0) & (tl.abs(a) != 1), 0, power)


@triton.jit
def left_shift(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where((b >= 0) & (b < a.dtype.primitive_bitwidth), a << b, 0)


@triton.jit
def right_shift(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    inside = (b >= 0) & (b < a.dtype.primitive_bitwidth)
    shifted = a >> tl.where(inside, b, a.dtype.primitive_bitwidth - 1)
    if a.dtype.is_int_unsigned():
        shifted = tl.where(inside, shifted, 0)
    return shifted


@triton.jit
def mix(a: tl.tensor, b: tl.tensor, rotation: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    a = a + b
    return a, ((b << rotation) | (b >> (32 - rotation))) ^ a


@triton.jit
def threefry(
    key0: tl.tensor, key1: tl.tensor, low: tl.tensor, high: tl.tensor, is_second: tl.tensor
) -> tl.tensor:
    """One word of a block of Threefry-2x32 with 20 rounds."""
    key2 = key0 ^ key1 ^ 0x1BD11BDA
    a = low + key0
    b = high + key1
    for step in tl.static_range(1, 6):
        a, b = mix(a, b, 13 if step % 2 == 1 else 17)
        a, b = mix(a, b, 15 if step % 2 == 1 else 29)
        a, b = mix(a, b, 26 if step % 2 == 1 else 16)
        a, b = mix(a, b, 6 if step % 2 == 1 else 24)
        key0, key1, key2 = key1, key2, key0
        a = a + key0
        b = b + (key1 + step)
    return tl.where(is_second, b, a)


@triton.jit
def random_word(
    key0: tl.tensor, key1: tl.tensor, position: tl.tensor, stream: tl.tensor
) -> tl.tensor:
    return threefry(key0, key1, position >> 1, stream, (position & 1) != 0)


@triton.jit
def saturate(x: tl.tensor, least: tl.tensor, greatest: tl.tensor) -> tl.tensor:
    """`x` in the integer dtype of the bounds. As a float, `greatest` can only have rounded up."""
    result = tl.where(x != x, 0, x.to(least.dtype))
    result = tl.where(x <= least.to(x.dtype), least, result)
    return tl.where(x >= greatest.to(x.dtype), greatest, result)


@triton.jit
def in_range(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    if index.dtype.is_int_signed():
        inside = (index >= 0 - size) & (index < size)
    else:
        inside = index.to(tl.uint64) < size.to(tl.uint64)
    return inside


@triton.jit
def report_by_store(word: tl.tensor, index: tl.tensor, is_bad: tl.tensor):  # type: ignore[no-untyped-def]
    index, is_bad = tl.broadcast(index, is_bad)
    tl.store(word + tl.full(index.shape, 0, tl.int32), index.to(tl.int64), mask=is_bad)


@triton.jit
def report_in_ptx(word: tl.tensor, index: tl.tensor, is_bad: tl.tensor):  # type: ignore[no-untyped-def]
    # `tl.store` would move the tile through shared memory to suit a store that hardly ever runs.
    tl.inline_asm_elementwise(
        "{ .reg .pred bad; setp.ne.s32 bad, $3, 0; @bad st.global.b64 [$1], $2; mov.b32 $0, 0; }",
        "=r,l,l,r",
        [word.to(tl.int64), index.to(tl.int64), is_bad.to(tl.int32)],
        tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit
def wrap_index(index: tl.tensor, inside: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.where(inside, tl.where(index < 0, index + size, index), 0)
