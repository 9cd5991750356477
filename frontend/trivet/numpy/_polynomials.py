"""Polynomials as vectors of coefficients, the highest power first."""

from __future__ import annotations

import trivet as tv
from trivet import Tensor
from trivet.numpy import linalg
from trivet.numpy._calls import ArrayLike, floating, function, tensor
from trivet.numpy._precision import rounded_at_the_end
from trivet.numpy._signals import convolve
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots",
]  # fmt: skip


def _coefficients(p: ArrayLike) -> Tensor:
    if (p := tensor(p)).ndim > 1:
        raise TrivetValueError(f"coefficients must be 1-D, got shape {p.shape}")
    return tv.reshape(p, (-1,))


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Tensor]:
    both = _coefficients(a1), _coefficients(a2)
    size = max(map(len, both))
    return [p if len(p) == size else tv.pad(p, (size - len(p), 0)) for p in both]


def _from_first(p: Tensor, counts: Tensor) -> Tensor:
    """`p` from the first coefficient that counts, or its last one if none does."""
    (places,) = tv.nonzero(counts)
    return p[int(places[0]) if len(places) else -1 :]


def _check_order(order: int, name: str) -> int:
    if order < 0:
        raise TrivetValueError(f"{name} cannot be negative, got {order}")
    return int(order)


@function
def poly(seq_of_zeros: ArrayLike) -> Tensor:
    """The monic polynomial with these roots, or the characteristic one of a square matrix."""
    zeros = floating(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = linalg.eigvals(zeros)
    elif zeros.ndim > 1:
        raise TrivetValueError(f"needs a vector or a square matrix, got shape {zeros.shape}")
    if not len(zeros := _coefficients(zeros)):
        return tensor(1.0)
    p = tv.ones(1, dtype=zeros.dtype)
    for zero in zeros:
        p = tv.pad(p, (0, 1)) - tv.pad(p * zero, (1, 0))
    is_paired = zeros.dtype.is_complex and tv.all(
        tv.sum(zeros[:, None] == zeros, axis=1) == tv.sum(zeros[:, None] == tv.conj(zeros), axis=1)
    )
    return tv.real(p) if is_paired else p


@function
def roots(p: ArrayLike) -> Tensor:
    """The roots, from the greatest in size to the least. They are real if all can be."""
    p = floating(_coefficients(p))
    if not len(places := tv.nonzero(p)[0]):
        return tv.empty(0)
    first, last = int(places[0]), int(places[-1])
    if first == last:
        return tv.zeros(len(p) - 1 - last)
    companion = tv.eye(last - first, k=-1, dtype=p.dtype)
    companion[0] = -p[first + 1 : last + 1] / p[first]
    found = tv.flip(linalg.eigvals(companion))
    return tv.pad(found[tv.argsort(-abs(found))], (0, len(p) - 1 - last))


@function
def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    """The values of `p` at `x`."""
    p, x = tensor(p), tensor(x)
    total = tv.zeros(tv.broadcast_shapes(p.shape[1:], x.shape), dtype=tv.result_type(p, x))
    for coefficient in p:
        total *= x
        total += coefficient
    return total


@function
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The sum of two polynomials."""
    return tv.add(*_aligned(a1, a2))


@function
def polysub(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The difference of two polynomials."""
    return tv.subtract(*_aligned(a1, a2))


@function
def polymul(a1: ArrayLike, a2: ArrayLike) -> Tensor:
    """The product of two polynomials, without their leading zeros."""
    a1, a2 = [_from_first(p, p) for p in map(_coefficients, (a1, a2))]
    return convolve(a1, a2)


@function
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Tensor, Tensor]:
    """The quotient of two polynomials, and the remainder without leading terms of up to 1e-8."""
    u, v = floating(_coefficients(u)), floating(_coefficients(v))
    if not (u.size and v.size):
        raise TrivetValueError(f"needs coefficients, got shapes {u.shape} and {v.shape}")
    rest = tv.astype(u, tv.result_type(u, v))
    quotient = tv.zeros(max(len(u) - len(v) + 1, 1), dtype=rest.dtype)
    for at in range(len(u) - len(v) + 1):
        quotient[at] = factor = rest[at] * (1 / v[0])
        rest[at : at + len(v)] -= factor * v
    return quotient, _from_first(rest, ~(abs(rest) <= 1e-8))


@function
def polyder(p: ArrayLike, m: int = 1) -> Tensor:
    """The derivative of order `m`."""
    p = _coefficients(p)
    for _ in range(_check_order(m, "m")):
        p = p[:-1] * tv.arange(len(p) - 1, 0, -1)
    return p


@function
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Tensor:
    """The integral of order `m`, with the constants `k`."""
    p, m = _coefficients(p), _check_order(m, "m")
    constants = _coefficients(0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < m:
        raise TrivetValueError(f"k must be one constant or at least {m}, got {len(constants)}")
    for at in range(m):
        p = tv.concat([p / tv.arange(len(p), 0, -1), constants[at % len(constants)]], axis=None)
    return p


@function
@rounded_at_the_end
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Tensor | tuple[Tensor, ...]:
    """The polynomial of degree `deg` that fits the points best, by least squares."""
    x, y, count = floating(x), floating(y), _check_order(deg, "deg") + 1
    weights = None if w is None else floating(w)
    shapes = [part.shape for part in (x, y, weights) if part is not None]
    if not x.size or y.ndim > 2 or {x.shape, y.shape[:1], *shapes[2:]} != {(x.size,)}:
        raise TrivetTypeError(f"needs a row of y and a weight for each x, got shapes {shapes}")
    rcond = len(x) * tv.finfo(x.dtype).eps if rcond is None else rcond
    powers = [tv.ones(len(x), dtype=tv.result_type(x, float))]
    for _ in range(count - 1):
        powers.insert(0, powers[0] * x)
    columns = tv.stack(powers)
    if weights is not None:
        columns, y = columns * weights, y * (weights if y.ndim == 1 else weights[:, None])
    # Columns of one length make the system better conditioned.
    sizes = tv.linalg.vector_norm(columns, axis=1, keepdims=True)
    design = (columns / sizes).mT
    fit, residuals, rank, singular_values = linalg.lstsq(design, y, rcond)
    fit = fit / (sizes[:, 0] if y.ndim == 1 else sizes)
    if full:
        return fit, residuals, rank, singular_values, tensor(rcond)
    if not cov:
        return fit
    spread = tv.linalg.inv(design.mT @ design) / (sizes * sizes.mT)
    spread = spread if y.ndim == 1 else spread[..., None]
    if cov == "unscaled":
        return fit, spread
    if len(x) <= count:
        raise TrivetValueError(f"a covariance needs more than {count} points, got {len(x)}")
    return fit, spread * (residuals / (len(x) - count))
