"""Draws of bools, integers and orders."""

from __future__ import annotations

import functools
import math

from trivet.core import primitives
from trivet.core.tensor import DTypeLike, Indices, Operand, ShapeLike, Tensor
from trivet.ops.checks.arguments import (
    as_axis,
    as_int,
    as_shape,
    check_same_device,
    check_tensor,
    describe,
    possible_shape,
)
from trivet.ops.elementwise.arithmetic import minimum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import log, log1p
from trivet.random.arguments import Parameter, as_parameter, check_key, draw_dtype, draw_shape
from trivet.random.continuous import positive_fraction
from trivet.random.generator import DRAWS, Streams, draw, draw_words
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError, show_number
from trivet.types.layout import Shape
from trivet.types.scalars import exact_scalar


def bernoulli(key: Tensor, p: Operand = 0.5, shape: ShapeLike | None = None) -> Tensor:
    """Bools that are True with probability `p`, to within 2**-32. A tensor `p` broadcasts.

    >>> tv.random.bernoulli(tv.random.key(0), tv.asarray([0.0, 1.0])).tolist()
    [False, True]
    """
    check_key("bernoulli", key)
    chance = as_parameter("bernoulli", p, "p", key)
    shape = draw_shape("bernoulli", shape, [chance])
    if isinstance(chance, Tensor):
        if chance.dtype is not dtypes.float64:
            chance = primitives.cast(chance, dtypes.float32)
        threshold = primitives.cast(chance * 2.0**32, dtypes.uint32)  # saturates one short of all
        return (draw_words(key, shape) < threshold) | (chance >= 1)
    if not 0 <= chance <= 1:
        raise TrivetValueError(f"bernoulli: p must be from 0 to 1, got {show_number(chance)}")
    return _random_flags(key, DRAWS[:1], shape, dtypes.bool, int(chance * 2**32))


@draw
def _random_flags(
    key: Tensor, streams: Streams, shape: Shape, dtype: DType, threshold: int
) -> Tensor:
    """Whether each element's word is less than `threshold`."""
    return draw_words(key, shape) < threshold


def integers(
    key: Tensor,
    low: Indices,
    high: Indices,
    shape: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Integers from `low` up to but not including `high`, which may be one past the dtype's range.

    Each value's probability is right to one part in 2**32, and the dtype changes no value. Bounds
    that are tensors broadcast, and give the default shape and dtype.

    >>> sorted(set(tv.random.integers(tv.random.key(0), 1, 7, (100,)).tolist()))
    [1, 2, 3, 4, 5, 6]
    """
    check_key("integers", key)
    low, high = bounds = _as_bound(low, "low", key), _as_bound(high, "high", key)
    shape = draw_shape("integers", shape, bounds)
    own = [bound.dtype for bound in bounds if isinstance(bound, Tensor)]
    default = functools.reduce(dtypes.promote, own) if own else key.device.default_int
    dtype = draw_dtype("integers", dtype, default if default.is_integer else dtypes.int64, key)
    if isinstance(low, int) and isinstance(high, int) and low >= high:
        raise TrivetValueError(
            f"integers: needs low < high, got {show_number(low)} and {show_number(high)}"
        )
    for bound, past in ((low, 0), (high, 1)):
        if not isinstance(bound, Tensor) and bound - past != dtype.limits[1]:
            exact_scalar("integers", bound, dtype)
    if isinstance(low, int) and isinstance(high, int):
        return _random_integers(key, DRAWS[:2], shape, dtype, low, high)
    return _integers(key, low, high, shape, dtype)


@draw
def _random_integers(
    key: Tensor, streams: Streams, shape: Shape, dtype: DType, low: int, high: int
) -> Tensor:
    """`low + (high - low) * w // 2**64` for two words `w`. Decline a range of over 2**32."""
    return _integers(key, low, high, shape, dtype)


def _integers(
    key: Tensor, low: int | Tensor, high: int | Tensor, shape: Shape, dtype: DType
) -> Tensor:
    varies = isinstance(low, Tensor) or isinstance(high, Tensor)
    # Unsigned arithmetic wraps, so a size of 0 stands for the whole range.
    unsigned = dtypes.UNSIGNED[max(dtype.bits, 32)]
    start, stop = _wrapped(low, unsigned, key), _wrapped(high, unsigned, key)
    may_be_wide = dtype.bits == 64 and (varies or not 0 < high - low < 2**32)
    below = _below_wide if may_be_wide else _below_narrow
    values = primitives.cast(below(key, shape, stop - start), unsigned) + start
    return primitives.cast(where(low < high, values, start) if varies else values, dtype)


def _as_bound(value: object, name: str, key: Tensor) -> int | Tensor:
    bound: Parameter = as_parameter("integers", value, name, key)
    if not isinstance(bound, Tensor):
        return as_int("integers", bound, name)
    if not bound.dtype.is_integer:
        raise TrivetTypeError(f"integers: {name} must hold integers, got {describe(bound)}")
    return bound


def _wrapped(bound: int | Tensor, unsigned: DType, key: Tensor) -> Tensor:
    if isinstance(bound, Tensor):
        return primitives.cast(bound, unsigned)
    return primitives.full((), bound % 2**unsigned.bits, primitives.kind_of(key, unsigned))


def _below_narrow(key: Tensor, shape: Shape, size: Tensor) -> Tensor:
    """`size`, at most 2**32, times a fraction of 64 bits, rounded down."""
    upper, lower = draw_words(key, shape), draw_words(key, shape, 1)
    if dtypes.int64 not in key.device.dtypes:
        return _times_fraction(size, upper, lower)
    # Some libraries are slow at unsigned shifts. The mask and the cast drop the copies of the sign.
    upper, lower, size = [primitives.cast(x, dtypes.int64) for x in (upper, lower, size - 1)]
    size = size + 1
    carry = (lower * size >> 32) & 0xFFFFFFFF
    return primitives.cast((upper * size + carry) >> 32, dtypes.uint32)


def _below_wide(key: Tensor, shape: Shape, size: Tensor) -> Tensor:
    """The same for any uint64 size. One past 2**32 gets a fraction of 96 bits."""
    lower = primitives.cast(draw_words(key, shape, 2), dtypes.uint64) << 32
    return _times_fraction(size, _long_words(key, shape), where(size - 1 < 2**32, 0, lower))


def _long_words(key: Tensor, shape: Shape) -> Tensor:
    upper, lower = [primitives.cast(draw_words(key, shape, n), dtypes.uint64) for n in (0, 1)]
    return (upper << 32) | lower


def _times_fraction(size: Tensor, upper: Tensor, lower: Tensor) -> Tensor:
    """The whole part of `size` times the fraction whose two digits are these unsigned integers."""
    spill = _high_product(lower, size)
    carries = upper * size + spill < spill
    return where(size == 0, upper, _high_product(upper, size) + carries)


def _high_product(a: Tensor, b: Tensor) -> Tensor:
    """The half of an unsigned product that wrapping drops."""
    half = a.dtype.bits // 2
    mask = (1 << half) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    first = a_high * b_low + (a_low * b_low >> half)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> half) + (second >> half)


def permutation(key: Tensor, x: int | Tensor, *, axis: int = 0) -> Tensor:
    """The slices of `x` along `axis` in a random order, or for an integer, `arange(x)` in one.

    >>> sorted(tv.random.permutation(tv.random.key(0), 5).tolist())
    [0, 1, 2, 3, 4]
    """
    check_key("permutation", key)
    if not isinstance(x, Tensor):
        if not hasattr(x, "__index__") or getattr(x, "shape", ()) != ():
            raise TrivetTypeError(
                f"permutation: x must be an integer or a Tensor, got {describe(x)}"
            )
        as_axis("permutation", axis, 1)
        return _random_order(key, as_shape("permutation", as_int("permutation", x, "x")))
    check_same_device("permutation", key, x)
    axis = as_axis("permutation", axis, x.ndim)
    return primitives.gather(x, [_random_order(key, (x.shape[axis],))], axis, (None,))


def _random_order(key: Tensor, shape: Shape) -> Tensor:
    """The order of 64-bit ranks. With 32 bits, a million elements would have a hundred ties."""
    if dtypes.uint64 in key.device.dtypes:
        return primitives.argsort(_long_words(key, shape), 0)
    by_lower = primitives.argsort(draw_words(key, shape, 1), 0)
    upper = primitives.gather(draw_words(key, shape), [by_lower], 0, (None,))
    return primitives.gather(by_lower, [primitives.argsort(upper, 0)], 0, (None,))


def categorical(
    key: Tensor, logits: Tensor, shape: ShapeLike | None = None, *, axis: int = -1
) -> Tensor:
    """Positions along `axis`, with probabilities `softmax(logits)`. One at -inf is never drawn.

    Logits that hold NaN give the position of the first. The other axes of `logits` broadcast to
    `shape`, and are the default.

    >>> tv.random.categorical(tv.random.key(0), tv.asarray([-math.inf, 0.0]), (3,)).tolist()
    [1, 1, 1]
    """
    check_key("categorical", key)
    check_tensor("categorical", logits, "logits")
    check_same_device("categorical", key, logits)
    if not logits.dtype.is_float:
        raise TrivetTypeError(f"categorical: logits must be real floats, got {logits.dtype}")
    axis = as_axis("categorical", axis, logits.ndim)
    if not (classes := logits.shape[axis]):
        raise TrivetValueError(f"categorical: axis {axis} of shape {logits.shape} has no classes")
    wide = dtypes.widened(logits.dtype)
    others = [other for other in range(logits.ndim) if other != axis]
    logits = primitives.cast(primitives.permute(logits, (*others, axis)), wide)
    greatest = primitives.extreme("max", logits, (len(others),))
    shape = draw_shape("categorical", shape, [greatest])
    # Gumbel's method. A fraction of 1 would give infinite noise, and large logits would absorb it.
    fraction = positive_fraction(key, possible_shape("categorical", (*shape, classes)), wide)
    fraction = minimum(fraction, 1 - 2.0 ** (-24 if wide is dtypes.float32 else -53))
    # A NaN must stay in its place, where `argmax` finds it. Those at +inf draw among themselves.
    greatest = primitives.reshape(where(greatest == greatest, greatest, 0), (*greatest.shape, 1))
    centred = where(logits == math.inf, 0, logits - greatest)
    return primitives.argmax(centred - log(-log1p(-fraction)), len(shape))
