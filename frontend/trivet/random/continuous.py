"""Draws of floats."""

from __future__ import annotations

import functools
import math

import numpy as np

from trivet.core import primitives
from trivet.core.tensor import DTypeLike, Operand, ShapeLike, Tensor
from trivet.core.tracking import untracked
from trivet.ops.checks.arguments import as_shape
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.arithmetic import minimum, nextafter
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isinf
from trivet.ops.elementwise.mathematics import log, sqrt
from trivet.ops.elementwise.trigonometry import sin
from trivet.random.arguments import as_parameter, check_key, draw_dtype, draw_shape
from trivet.random.generator import DRAWS, Streams, draw, draw_words
from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape
from trivet.types.scalars import exact_scalar, quiet


@draw
def _random_fractions(key: Tensor, streams: Streams, shape: Shape, dtype: DType) -> Tensor:
    """In [0, 1): the top 24 bits of one word for float32, or the top 53 of two for float64."""
    words = draw_words(key, shape)
    if dtype is dtypes.float32:
        return primitives.cast(words & 0xFFFFFF00, dtype) * 2.0**-32
    rest = primitives.cast(draw_words(key, shape, 1) & 0xFFFFF800, dtype)
    return (primitives.cast(words, dtype) + rest * 2.0**-32) * 2.0**-32


def positive_fraction(key: Tensor, shape: Shape, dtype: DType) -> Tensor:
    """Values in (0, 1] that keep all of 32 or 64 bits near zero, where a tail is decided."""
    whole = primitives.cast(draw_words(key, shape), dtype)
    if dtype is dtypes.float32:
        return (whole + 0.5) * 2.0**-32
    rest = primitives.cast(draw_words(key, shape, 1), dtype)
    return (whole + (rest + 0.5) * 2.0**-32) * 2.0**-32


def uniform(
    key: Tensor,
    shape: ShapeLike | None = None,
    *,
    low: Operand = 0.0,
    high: Operand = 1.0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Floats from `low` up to but never including `high`, both first rounded to `dtype`.

    Equal bounds give `low`. Bounds that are tensors broadcast, and give the default shape and
    float dtype.

    >>> x = tv.random.uniform(tv.random.key(0), (1000,), low=-1, high=1, dtype=tv.float16)
    >>> bool(tv.all((x >= -1) & (x < 1)))
    True
    """
    check_key("uniform", key)
    bounds = as_parameter("uniform", low, "low", key), as_parameter("uniform", high, "high", key)
    shape = draw_shape("uniform", shape, bounds)
    own = [b.dtype for b in bounds if isinstance(b, Tensor) and b.dtype.is_float]
    default = functools.reduce(dtypes.promote, own) if own else key.device.default_float
    dtype = draw_dtype("uniform", dtype, default, key)
    wide = dtypes.widened(dtype)
    fraction = functools.partial(_random_fractions, key, DRAWS[: wide.bits // 32], shape, wide)
    if not isinstance(bounds[0], Tensor) and not isinstance(bounds[1], Tensor):
        start = exact_scalar("uniform", bounds[0], dtype).real
        stop = exact_scalar("uniform", bounds[1], dtype).real
        if not -math.inf < start <= stop < math.inf:
            raise TrivetValueError(
                f"uniform: needs finite bounds with low <= high in {dtype}, got {start} and {stop}"
            )
        if start == stop:
            return primitives.full(shape, start, primitives.kind_of(key, dtype))
        if (start, stop, dtype) == (0, 1, wide):
            return fraction()
        span = exact_scalar("uniform", stop - start, wide).real
        if span < math.inf:
            values = primitives.cast(fraction() * span + start, dtype)
            ends = np.array([start, stop], dtype.numpy)
            greatest = quiet().run(np.nextafter, ends[1], ends[0])
            return minimum(values, float(greatest))
    low, high = [beside("uniform", bound, key, dtype) for bound in bounds]
    return _between(fraction(), low, high)


def _between(fraction: Tensor, low: Tensor, high: Tensor) -> Tensor:
    start, stop = primitives.cast(low, fraction.dtype), primitives.cast(high, fraction.dtype)
    # Work at half the scale where the span would overflow.
    scale = primitives.cast(isinf(stop - start), fraction.dtype) + 1
    start, stop = start / scale, stop / scale
    values = primitives.cast((fraction * (stop - start) + start) * scale, high.dtype)
    # A value that rounded up to `high` steps back by a constant, and so keeps its derivative.
    edge = untracked(high)
    return where(values == edge, values - (edge - nextafter(edge, untracked(low))), values)


def normal(key: Tensor, shape: ShapeLike = (), *, dtype: DTypeLike | None = None) -> Tensor:
    """Standard normal floats. The tails reach 6.7 in float32 and 9.4 in float64.

    >>> x = tv.random.normal(tv.random.key(0), (10_000,)) * 2 + 5
    >>> round(float(tv.mean(x))), round(float(tv.std(x)))
    (5, 2)
    """
    check_key("normal", key)
    shape = as_shape("normal", shape)
    dtype = draw_dtype("normal", dtype, key.device.default_float, key)
    wide = dtypes.widened(dtype)
    streams = (*DRAWS[: wide.bits // 32], DRAWS[2])
    return primitives.cast(_random_normals(key, streams, shape, wide), dtype)


@draw
def _random_normals(key: Tensor, streams: Streams, shape: Shape, dtype: DType) -> Tensor:
    """`sqrt(-2 * log(u)) * sin(pi * (s + 0.5) / 2**32)`, where `s` is the last word as an int32.

    `u` is `(w + 0.5) / 2**bits`, where `w` is the `bits` of the one or two words before it.
    """
    # Box and Muller's method. Half a turn about zero has the sines of a whole one, more precisely.
    radius = sqrt(log(positive_fraction(key, shape, dtype)) * -2)
    steps = primitives.cast(primitives.bitcast(draw_words(key, shape, 2), dtypes.int32), dtype)
    return radius * sin((steps + 0.5) * (math.pi * 2.0**-32))
