"""Derivatives of linear systems and of the triangular factorisations."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from trivet import linalg
from trivet.core.bind import active_tracer
from trivet.core.op import define_rule, operation
from trivet.core.tensor import Tensor
from trivet.core.tracking import anywhere, is_tracked, untracked
from trivet.linalg.decompositions import qr_with_phases
from trivet.linalg.equations import pseudoinverse
from trivet.linalg.matrices import conjugated
from trivet.ops.creation.constructors import arange, eye, ones_like, zeros_like
from trivet.ops.creation.masks import tril
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isfinite
from trivet.ops.elementwise.complex_parts import imag, real
from trivet.ops.inspection import finfo
from trivet.ops.reduce import reductions
from trivet.ops.shape.manipulation import concat
from trivet.transforms.autodiff.conjugation import adjoint, holomorphic, real_part, times_i
from trivet.transforms.autodiff.gradients import grad
from trivet.transforms.autodiff.refusals import refuse_where
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetLinAlgError

Results = tuple[Tensor, ...]
Cotangents = tuple[Tensor | None, ...]

# A gradient must be this many times greater than the most that rounding could add to it.
_MARGIN = 8


def identity_like(like: Tensor) -> Tensor:
    return eye(like.shape[-1], dtype=like.dtype, device=like.device)


@contextlib.contextmanager
def _unless_singular(name: str) -> Iterator[None]:
    try:
        yield
    except TrivetLinAlgError:
        raise TrivetLinAlgError(f"grad: {name} has no derivative at a singular matrix") from None


def _solve(g: Tensor, a: Tensor, out: Results, wanted: tuple[bool, ...]) -> list[Tensor | None]:
    of_b = linalg.solve(a.mT, g)
    return [-of_b @ out[0].mT if wanted[0] else None, of_b]


def _cofactors(x: Tensor) -> Tensor:
    count = x.shape[-1]
    lines, places = arange(count, device=x.device), arange(count - 1, device=x.device)
    others = where(places < lines[:, None], places, places + 1)
    minors = linalg.det(x[..., others[:, None, :, None], others[:, None, :]])
    return where((lines[:, None] + lines) % 2 == 0, minors, -minors)


def _trusted_inverse(x: Tensor, det: Tensor) -> Tensor | None:
    """The inverse, if its product with the determinant gives the cofactors accurately.

    Near a singular matrix both are mostly rounding error, and a library may not round them alike.
    """
    size, limits = abs(det), finfo(x)
    if active_tracer() or anywhere((size < limits.smallest_normal) | (size > limits.max)):
        return None
    try:
        inverse = linalg.inv(x)
    except TrivetLinAlgError:
        return None
    # Each product says how much the determinant magnifies the rounding of that entry.
    return None if anywhere(abs(x * inverse.mT) > limits.eps**-0.5) else inverse


@operation("det_backward", reads_values=True)
def _det(g: Tensor, x: Tensor, det: Tensor) -> Tensor:
    if (inverse := _trusted_inverse(x, det)) is not None:
        return (g * det)[..., None, None] * inverse.mT
    # The cofactors exist also where the inverse does not, or the determinant leaves the range.
    if is_tracked(x):  # singular vectors have no derivative where their values repeat
        return g[..., None, None] * _cofactors(x)
    is_finite = reductions.all(isfinite(x), axis=(-2, -1))
    u, s, vh = linalg.svd(where(is_finite[..., None, None], x, 0))
    g = where(is_finite, g, math.nan)
    others = grad(lambda s: reductions.sum(reductions.prod(s, axis=-1)))(s)
    turn = g * linalg.det(u) * linalg.det(vh)
    u, vh = conjugated(u), conjugated(vh)
    return (u * (others * turn[..., None])[..., None, :]) @ vh  # type: ignore[no-any-return]


def _slogdet(g: Cotangents, x: Tensor, out: Results) -> Tensor | None:
    of_sign, of_logarithm = g
    if of_sign is not None and x.dtype.is_complex:  # whose angle is the logarithm's imaginary part
        of_angle = times_i(imag(of_sign * conjugated(out[0])))
        of_logarithm = of_angle if of_logarithm is None else of_logarithm + of_angle
    if of_logarithm is None:
        return None
    with _unless_singular("slogdet"):
        return of_logarithm[..., None, None] * adjoint(linalg.inv(x))


def _real_on_diagonal(x: Tensor) -> Tensor:
    return where(identity_like(x) == 0, x, real(x)) if x.dtype.is_complex else x


def onto_lower(hermitian: Tensor) -> Tensor:
    """The gradient for a function that reads the lower triangle and mirrors it."""
    return _real_on_diagonal(tril(hermitian)) + tril(adjoint(hermitian), k=-1)


def _cholesky(g: Tensor, out: Results) -> Tensor:
    upper = adjoint(out[0])
    inner = tril(upper @ tril(g)) * (1 - identity_like(upper) / 2)
    return onto_lower(linalg.solve(upper, adjoint(linalg.solve(upper, inner))))


def leading_columns(name: str, g: Tensor | None, like: Tensor, count: int) -> Tensor:
    """The cotangent of the first columns. The rest only complete a basis, in any of many ways."""
    if g is None:
        return zeros_like(like)
    if g.shape[-1] > count:
        refuse_where(g[..., count:] != 0, f"{name} has no derivative for the vectors past the rank")
    return g[..., :count]


def would_show(terms: Tensor, dtype: DType, matrices: Tensor) -> Tensor:
    """Whether rounding terms of these sizes to `dtype` could spoil the matrices they add up to."""
    largest = linalg.vector_norm(untracked(matrices), axis=(-2, -1), keepdims=True, ord=math.inf)
    return terms * (_MARGIN * finfo(dtype).eps) > largest


def _is_spoilt(r: Tensor, of_q: Tensor, of_r: Tensor, result: Tensor, dtype: DType) -> Tensor:
    """Whether a column all but depends on those before it, and so magnifies a rounding too much."""
    r, of_q, of_r = [abs(untracked(each)) for each in (r, of_q, of_r)]
    pivots = linalg.diagonal(r)[..., None, :]
    noise = _MARGIN * max(finfo(dtype).eps, _MARGIN * finfo(r).eps)
    is_small = pivots < noise * reductions.max(r, axis=-2, keepdims=True)
    terms = reductions.max(concat([of_q, of_r @ r.mT], axis=-2), axis=-2, keepdims=True)
    is_spoilt = is_small & would_show(terms / pivots, dtype, result)
    return reductions.any(is_spoilt, axis=-1, keepdims=True)


def _qr(g: Cotangents, x: Tensor, dtype: DType, out: Results) -> Tensor:
    count = min(x.shape[-2:])
    q, r = out[0][..., :count], out[1][..., :count, :count]
    of_q = leading_columns("qr", g[0], q, count)
    of_r = zeros_like(out[1][..., :count, :]) if g[1] is None else g[1][..., :count, :]
    # The columns of a wide matrix past the square are just `q @ r` there.
    of_q = of_q + x[..., count:] @ adjoint(of_r[..., count:])
    inner = r @ adjoint(of_r[..., :count]) - adjoint(of_q) @ q
    mirrored = _real_on_diagonal(tril(inner)) + adjoint(tril(inner, k=-1))
    with _unless_singular("qr"):
        square = adjoint(linalg.solve(r, adjoint(of_q + q @ mirrored)))
    if x.size:
        is_spoilt = _is_spoilt(r, of_q, of_r[..., :count], square, dtype)
        square = square * where(is_spoilt, math.nan, ones_like(square))
    return concat([square, q @ of_r[..., count:]], axis=-1)


def _largest_entry(x: Tensor) -> Tensor:
    return reductions.max(abs(untracked(x)), axis=(-2, -1), keepdims=True)


def _pinv(g: Tensor, x: Tensor, rtol: object, out: Tensor) -> Tensor:
    """For a constant rank. Going through `svd` would fail wherever singular values repeat."""
    if not x.size:
        return g.mT
    # Products of three inverses would leave the range long before the result does.
    scale = _largest_entry(out)
    scale = where(scale == 0, 1, scale)
    x, out = x * scale, out / scale
    left, right = adjoint(out) @ out @ adjoint(g), adjoint(g) @ out @ adjoint(out)
    total = left - left @ out @ x + right - x @ (out @ right) - adjoint(out) @ g @ adjoint(out)
    if rtol is not None and _may_drop_values(x, out):
        total = total + _through_dropped_values(g, x, out)
    return total * scale * scale


def _may_drop_values(x: Tensor, inverse: Tensor) -> bool:
    """Whether the cutoff may have removed more than rounding errors."""
    if active_tracer():
        return True
    rest = x - (x @ (inverse @ x) if x.shape[-2] > x.shape[-1] else x @ inverse @ x)
    return anywhere(abs(rest) > _largest_entry(x) * (max(x.shape[-2:]) * finfo(x).eps))


def _through_dropped_values(g: Tensor, x: Tensor, inverse: Tensor) -> Tensor:
    """What singular values below the cutoff add, by turning the vectors of those above it."""
    u, s, vh = linalg.svd(x, full_matrices=False)
    is_kept = real_part(linalg.diagonal(vh @ inverse @ u)) * s > 0.5
    is_pair = is_kept[..., :, None] & ~is_kept[..., None, :]
    kept = where(is_pair, s[..., :, None], 1)
    ratio = where(is_pair, s[..., None, :], 0) / kept
    weight = ratio / ((1 - ratio) * (1 + ratio)) / kept / kept
    flow = adjoint(u) @ adjoint(g) @ adjoint(vh)
    inner = weight * (ratio * flow + adjoint(flow))
    inner = inner + adjoint(weight * (ratio * adjoint(flow) + flow))
    return u @ inner @ vh


define_rule("linalg_solve", holomorphic(_solve))
define_rule("linalg_inv", x=holomorphic(lambda g, out: -out[0].mT @ g @ out[0].mT))
define_rule("linalg_det", x=holomorphic(lambda g, x, out: _det(g, x, out[0])))
define_rule("linalg_slogdet", x=_slogdet)
define_rule("linalg_cholesky", x=_cholesky)
define_rule(qr_with_phases, x=_qr)
define_rule(pseudoinverse, x=_pinv)
