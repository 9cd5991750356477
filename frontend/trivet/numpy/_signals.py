"""Convolution, phases and windows."""

from __future__ import annotations

import math

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._elementwise import i0
from trivet.ops.reduce.signals import convolve_vectors
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "hamming", "hanning", "kaiser", "unwrap",
]  # fmt: skip

_MODES = "valid", "same", "full"


def _sequence(x: ArrayLike) -> Tensor:
    if (x := tensor(x)).ndim > 1 or not x.size:
        raise TrivetValueError(f"needs 1-D arrays that are not empty, got shape {x.shape}")
    return tv.reshape(x, (-1,))


@function
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    """The discrete convolution of two sequences."""
    a, v = sorted((_sequence(a), _sequence(v)), key=len, reverse=True)
    if mode not in (*_MODES, 0, 1, 2):
        raise TrivetValueError(f"mode must be 'valid', 'same' or 'full', got {mode!r}")
    dtype = tv.result_type(a, v)
    a, v = tensor(a, dtypes.widened(dtype)), tensor(v, dtypes.widened(dtype))
    return tensor(convolve_vectors(a, v, mode if mode in _MODES else _MODES[int(mode)]), dtype)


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
