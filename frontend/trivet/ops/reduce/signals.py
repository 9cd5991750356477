"""Convolution and interpolation of sampled signals, for `trivet.numpy`."""

from __future__ import annotations

import math

from trivet.core.op import Type, composite, like_first
from trivet.core.tensor import Tensor
from trivet.ops.creation.constructors import arange
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isinf
from trivet.ops.indexing.gathers import take
from trivet.ops.reduce.contractions import sum_in_dtype
from trivet.ops.reduce.differences import diff
from trivet.ops.reduce.products import matmul
from trivet.ops.reduce.searching import searchsorted
from trivet.ops.shape.manipulation import concat, flip, reshape
from trivet.ops.shape.padding import pad
from trivet.ops.shape.rearranging import tile

_BLOCK = 2**19  # elements of shifted copies at a time
_FEW_TAPS = 8  # up to this many make a plain sum of slices, which fuses
_SMALL_TRIANGLE = 256


def _staggered(flat: Tensor, rows: int, step: int, width: int) -> Tensor:
    """The first `width` elements of each `step` of `flat`."""
    return reshape(flat[: rows * step], (rows, step))[:, :width]


def _slid(signal: Tensor, taps: Tensor) -> Tensor:
    """`dot(signal[i : i + len(taps)], taps)` wherever the taps fit.

    The taps are folded into a square, so that the work is one matrix product with few copies of the
    signal. No zeros are put in, which would spread a NaN to sums that it has no part in.
    """
    size, count = len(signal), len(signal) - len(taps) + 1
    if count == 1:
        return matmul(signal[None], taps)
    if len(taps) <= _FEW_TAPS:
        total = signal[:count] * taps[0]
        for at in range(1, len(taps)):
            total += signal[at : at + count] * taps[at]
        return total
    width = math.isqrt(len(taps))
    rows, left_over = divmod(len(taps), width)
    is_large = size * width > _BLOCK
    if is_large and count > len(taps):
        step = max(_BLOCK // width - len(taps), len(taps))
        pieces = [signal[at : at + step + len(taps) - 1] for at in range(0, count, step)]
        return concat([_slid(piece, taps) for piece in pieces])
    if is_large or left_over:
        cut = len(taps) // 2 if is_large else rows * width
        return _slid(signal[: count + cut - 1], taps[:cut]) + _slid(signal[cut:], taps[cut:])
    shifted = _staggered(tile(signal, (width + 1,)), width, size + 1, size - width + 1)
    # Each row of products starts `width` later than the one before. Added rows are never summed.
    products = matmul(pad(reshape(taps, (rows, width)), {0: (0, 2)}), shifted)
    aligned = _staggered(reshape(products, (-1,)), rows, size + 1, count)
    return sum_in_dtype(aligned, (0,))


def _onset(a: Tensor, v: Tensor) -> Tensor:
    """The first `len(a)` terms of the convolution of two sequences of one length."""
    if len(a) <= _SMALL_TRIANGLE:
        steps = arange(len(a), device=a.device)
        lags = steps[:, None] - steps
        return sum_in_dtype(where(lags >= 0, take(v, lags) * a, False), (1,))
    half = len(a) // 2
    later = _slid(v[1:], flip(a[:half])) + _onset(a[half:], v[:-half])
    return concat([_onset(a[:half], v[:half]), later])


def _overhangs(taps: int, mode: str) -> tuple[int, int]:
    """How many terms a mode has before and after those in which all the taps fit."""
    return {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1, taps - 1)}[
        mode
    ]


def _convolution_type(a: Tensor, v: Tensor, mode: str) -> Type:
    return (len(a) - len(v) + 1 + sum(_overhangs(len(v), mode)),), a._kind


@composite(_convolution_type)
def convolve_vectors(a: Tensor, v: Tensor, mode: str) -> Tensor:
    """NumPy's `convolve`, for `len(a) >= len(v) > 0` and one dtype that is no half type."""
    result, overhang = _slid(a, flip(v)), len(v) - 1
    before, after = _overhangs(len(v), mode)
    if not before:
        return result
    start, end = [_onset(a[::way][:overhang], v[::way][:overhang]) for way in (1, -1)]
    return concat([start[overhang - before :], result, flip(end)[:after]])


def _between_knots(x: Tensor, xp: Tensor, fp: Tensor) -> Tensor:
    rises, runs = diff(fp), diff(xp)
    slopes = pad(rises / where(runs == 0, 1, runs), (0, 1))
    # What a segment gives where an infinity makes its formula NaN.
    backward = where(isinf(xp[1:]), math.nan, fp[1:] - slopes[:-1])
    limits = pad(where(fp[:-1] == fp[1:], fp[1:], backward), (0, 1), constant_values=math.nan)
    at = searchsorted(xp[1:], x, side="right")
    knots, values = take(xp, at), take(fp, at)
    line = take(slopes, at) * (x - knots) + values
    return where(line == line, line, where(x == knots, values, take(limits, at)))


@composite(like_first)
def interpolate(x: Tensor, xp: Tensor, fp: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """NumPy's `interp`, for floats of one dtype. None is empty, and `left` and `right` are 0-d.

    It declines if the knots do not ascend.
    """
    inside = fp[0] if len(xp) == 1 else _between_knots(x, xp, fp)
    return where(x > xp[-1], right, where(x < xp[0], left, inside))
