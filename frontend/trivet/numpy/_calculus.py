"""Differences, integrals and interpolation of samples."""

from __future__ import annotations

from collections.abc import Sequence

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, floating, function, tensor, weak
from trivet.numpy._nans import from_parts
from trivet.numpy._precision import rounded_at_the_end
from trivet.ops.reduce.signals import interpolate
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = ["diff", "ediff1d", "gradient", "interp", "trapezoid"]


@function
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over."""
    if n == 0:
        return tensor(a)
    prepend, append = [None if end is None else tensor(end) for end in (prepend, append)]
    return tv.diff(tensor(a), n, axis, prepend=prepend, append=append)


@function
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Tensor:
    """The differences of the flattened array, between `to_begin` and `to_end`."""
    flat = tv.reshape(tensor(ary), (-1,))
    steps = flat[1:] - flat[:-1]
    parts = [tensor(part) for part in (to_begin, steps, to_end) if part is not None]
    for part in parts:
        if not dtypes.can_hold_kind(flat.dtype, part.dtype):
            raise TrivetTypeError(f"cannot put {part.dtype} beside differences of {flat.dtype}")
    return tv.concat([tensor(x, flat.dtype) for x in parts], axis=None) if parts[1:] else steps


def _derivative(f: Tensor, spacing: ArrayLike, edge_order: int) -> tuple[Tensor, ...]:
    """Along the last axis: at the first sample, at the inner ones and at the last."""
    size, step = f.shape[-1], weak(spacing)
    if size <= edge_order:
        raise TrivetValueError(f"needs at least {edge_order + 1} elements on an axis, got {size}")
    if isinstance(step, Tensor) and step.ndim:
        if step.shape != (size,):
            raise TrivetValueError(f"coordinates must have shape ({size},), got {step.shape}")
        steps = tv.diff(floating(step))
        slopes, before, after = tv.diff(f) / steps, steps[:-1], steps[1:]
        inside = (slopes[..., :-1] * after + slopes[..., 1:] * before) / (before + after)
        # Between equal steps the sample itself has no weight, and may be NaN.
        inside = tv.where(before == after, (f[..., 2:] - f[..., :-2]) / (2 * after), inside)
        first, last = slopes[..., :1], slopes[..., -1:]
    else:
        inside = (f[..., 2:] - f[..., :-2]) / (2.0 * step)
        first, last = tv.diff(f[..., :2]) / step, tv.diff(f[..., -2:]) / step
    if edge_order == 2:  # a parabola's slopes at two points average to that of their chord
        first, last = 2 * first - inside[..., :1], 2 * last - inside[..., -1:]
    return first, inside, last


@function
@rounded_at_the_end
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: int | Sequence[int] | None = None, edge_order: int = 1
) -> Tensor | tuple[Tensor, ...]:
    """Central differences along each axis, for samples at given distances or coordinates."""
    f = floating(f)
    axes = range(f.ndim) if axis is None else axis if isinstance(axis, Sequence) else (axis,)
    tv.flip(f, axis=tuple(axes))  # refuses an axis that is out of range or repeated
    if edge_order not in (1, 2):
        raise TrivetValueError(f"edge_order must be 1 or 2, got {edge_order!r}")
    if not varargs or (len(varargs) == 1 and not tensor(varargs[0]).ndim):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TrivetTypeError(f"needs a spacing for each of {len(axes)} axes, got {len(varargs)}")
    results = []
    for along, spacing in zip(axes, varargs):
        parts = _derivative(tv.moveaxis(f, along, -1), spacing, edge_order)
        joined = tv.concat([tv.moveaxis(part, -1, along) for part in parts], axis=along)
        results.append(tensor(joined, f.dtype))
    return results[0] if len(results) == 1 else tuple(results)


@function
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral by the trapezoidal rule, of samples at `x` or `dx` apart."""
    y = tensor(y)
    tv.moveaxis(y, axis, -1)  # refuses an axis that is out of range
    behind = (slice(None),) * (y.ndim - 1 - axis % y.ndim)
    if x is not None:
        x = tensor(x)
        dx = (
            tv.reshape(tv.diff(x), (-1, *[1] * len(behind))) if x.ndim == 1 else tv.diff(x, 1, axis)
        )
    sides = y[(..., slice(1, None), *behind)] + y[(..., slice(-1), *behind)]
    return tv.sum(sides * weak(dx), axis=axis) / 2


def _interpolated(x: Tensor, xp: Tensor, fp: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if not fp.dtype.is_complex:
        return interpolate(x, xp, fp, left, right)
    parts = [interpolate(x, xp, *map(part, (fp, left, right))) for part in (tv.real, tv.imag)]
    return from_parts(*parts)


@function
@rounded_at_the_end
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Tensor:
    """Linear interpolation at `x` between the values `fp` at the ascending knots `xp`."""
    x, xp, fp = tensor(x), tensor(xp), tensor(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or (x.size and not xp.size):
        raise TrivetValueError(
            f"xp and fp must be 1-D, alike and not empty, got shapes {xp.shape} and {fp.shape}"
        )
    real = tv.result_type(float, *[dtypes.part_of(part.dtype) for part in (x, xp, fp)])
    dtype = tv.result_type(real, fp)
    x, xp, fp = tensor(x, real), tensor(xp, real), tensor(fp, dtype)
    if not x.size:
        return tv.empty(x.shape, dtype=dtype)
    if period is not None:
        if not (period := abs(period)):
            raise TrivetValueError("period cannot be zero")
        order = tv.pad(tv.argsort(xp % period), 1, "wrap")
        x, xp, fp = x % period, (xp % period)[order], fp[order]
        xp = tv.concat([xp[:1] - period, xp[1:-1], xp[-1:] + period])
        left = right = None
    if 8 * x.size < len(xp):  # only the knots beside `x` matter, and the ends
        after = tv.searchsorted(xp, x, side="right")
        near = tv.concat([after - 1, after, tensor([0, len(xp)])], axis=None)
        near = tv.clip(tv.sort(near), 0, len(xp) - 1)
        xp, fp = xp[near], fp[near]
    ends = [fp[at] if end is None else tensor(end, dtype) for at, end in ((0, left), (-1, right))]
    return _interpolated(x, xp, fp, *[tv.reshape(end, ()) for end in ends])
