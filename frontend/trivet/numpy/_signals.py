"""Convolution, phases and windows."""

from __future__ import annotations

import math

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._elementwise import i0
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "hamming", "hanning", "kaiser", "unwrap",
]  # fmt: skip

_BLOCK = 2**19  # elements of shifted copies at a time
_FEW_TAPS = 8  # up to this many make a plain sum of slices, which fuses
_SMALL_TRIANGLE = 256


def _staggered(flat: Tensor, rows: int, step: int, width: int) -> Tensor:
    """The first `width` elements of each `step` of `flat`."""
    return tv.reshape(flat[: rows * step], (rows, step))[:, :width]


def _slid(signal: Tensor, taps: Tensor) -> Tensor:
    """`dot(signal[i : i + len(taps)], taps)` wherever the taps fit.

    The taps are folded into a square, so that the work is one matrix product with few copies of the
    signal. No zeros are put in, which would spread a NaN to sums that it has no part in.
    """
    size, count = len(signal), len(signal) - len(taps) + 1
    if count == 1:
        return tv.matmul(signal[None], taps)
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
        return tv.concat([_slid(piece, taps) for piece in pieces])
    if is_large or left_over:
        cut = len(taps) // 2 if is_large else rows * width
        return _slid(signal[: count + cut - 1], taps[:cut]) + _slid(signal[cut:], taps[cut:])
    shifted = _staggered(tv.tile(signal, (width + 1,)), width, size + 1, size - width + 1)
    # Each row of products starts `width` later than the one before. Added rows are never summed.
    products = tv.matmul(tv.pad(tv.reshape(taps, (rows, width)), {0: (0, 2)}), shifted)
    aligned = _staggered(tv.reshape(products, (-1,)), rows, size + 1, count)
    return tensor(tv.sum(aligned, axis=0), signal.dtype)


def _onset(a: Tensor, v: Tensor) -> Tensor:
    """The first `len(a)` terms of the convolution of two sequences of one length."""
    if len(a) <= _SMALL_TRIANGLE:
        steps = tv.arange(len(a))
        lags = steps[:, None] - steps
        return tensor(tv.sum(tv.where(lags >= 0, tv.take(v, lags) * a, False), axis=1), a.dtype)
    half = len(a) // 2
    later = _slid(v[1:], tv.flip(a[:half])) + _onset(a[half:], v[:-half])
    return tv.concat([_onset(a[:half], v[:half]), later])


def _sequence(x: ArrayLike) -> Tensor:
    if (x := tensor(x)).ndim > 1 or not x.size:
        raise TrivetValueError(f"needs 1-D arrays that are not empty, got shape {x.shape}")
    return tv.reshape(x, (-1,))


@function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The discrete convolution of two sequences."""
    a, v = sorted((_sequence(a), _sequence(v)), key=len, reverse=True)
    if mode not in ("valid", "same", "full", 0, 1, 2):
        raise TrivetValueError(f"mode must be 'valid', 'same' or 'full', got {mode!r}")
    dtype, overhang = tv.result_type(a, v), len(v) - 1
    a, v = tensor(a, dtypes.widened(dtype)), tensor(v, dtypes.widened(dtype))
    result = _slid(a, tv.flip(v))
    if overhang and mode not in ("valid", 0):
        before, after = (overhang,) * 2 if mode in ("full", 2) else (len(v) // 2, overhang // 2)
        start, end = [_onset(a[::way][:overhang], v[::way][:overhang]) for way in (1, -1)]
        result = tv.concat([start[overhang - before :], result, tv.flip(end)[:after]])
    return tensor(result, dtype)


@function
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])` for each lag `k`."""
    a, v = _sequence(a), _sequence(v)
    v = tv.conj(v) if v.dtype.is_complex else v
    if len(a) < len(v):  # "same" then keeps its odd term at the other end
        return tv.flip(convolve(v, tv.flip(a), mode))
    return convolve(a, tv.flip(v), mode)


@function
def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = math.tau
) -> Tensor:
    """`p`, with multiples of `period` added where it jumps by `discont` or more."""
    p = tv.moveaxis(tensor(p), axis, -1)
    p = tensor(p, tv.result_type(p, period))
    jumps = tv.diff(p)
    half = period // 2 if p.dtype.is_integer else period / 2
    shortest = (jumps + half) % period - half
    if 2 * half == period:  # a jump of exactly half a period keeps its direction
        shortest = tv.where((shortest == -half) & (jumps > 0), half, shortest)
    is_small = abs(jumps) < (period / 2 if discont is None else discont)
    turns = tv.where(is_small, 0, shortest - jumps)
    return tv.moveaxis(
        p + tv.cumulative_sum(turns, axis=-1, dtype=p.dtype, include_initial=True), -1, axis
    )


def _positions(count: int) -> Tensor:
    """A window's points, from -1 to 1 and exactly symmetric."""
    count = int(count)
    return tv.arange(1 - count, max(count, 1 - count), 2, dtype=float) / max(count - 1, 1)


@function
def bartlett(M: int) -> Tensor:
    """The triangular window of `M` points."""
    return 1 - abs(_positions(M))


@function
def blackman(M: int) -> Tensor:
    """The Blackman window of `M` points."""
    angles = _positions(M) * math.pi
    return tv.cos(angles) * 0.5 + tv.cos(angles * 2) * 0.08 + 0.42


@function
def hamming(M: int) -> Tensor:
    """The Hamming window of `M` points."""
    return tv.cos(_positions(M) * math.pi) * 0.46 + 0.54


@function
def hanning(M: int) -> Tensor:
    """The Hann window of `M` points."""
    return tv.cos(_positions(M) * math.pi) * 0.5 + 0.5


@function
def kaiser(M: int, beta: ArrayLike) -> Tensor:
    """The Kaiser window of `M` points, which narrows as `beta` grows."""
    beta = tensor(beta, float)
    return i0(tv.sqrt(1 - tv.square(_positions(M))) * beta) / i0(beta)
