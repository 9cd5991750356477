"""Derivatives of the factorisations, as the backends give them: before signs are settled."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from trivet import linalg
from trivet.autodiff.transforms import grad
from trivet.core.errors import TrivetLinAlgError, UnsupportedError
from trivet.core.tape import define_rule, is_tracked
from trivet.core.tensor import Tensor
from trivet.core.tracing import active_tracer, opaque
from trivet.ops import reductions
from trivet.ops.comparison import isfinite
from trivet.ops.creation import arange, eye, zeros_like
from trivet.ops.inspection import finfo
from trivet.ops.logic import where
from trivet.ops.manipulation import concat
from trivet.ops.masks import tril

Results = tuple[Tensor, ...]
Cotangents = tuple[Tensor | None, ...]


def _identity(like: Tensor) -> Tensor:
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


def _det(g: Tensor, x: Tensor, out: Results) -> Tensor:
    if active_tracer.get() and not is_tracked(g, x):
        return opaque(_det, g, x, out)
    size, limits = abs(out[0]), finfo(x)
    if not reductions.any((size < limits.smallest_normal) | (size > limits.max)):
        return (g * out[0])[..., None, None] * linalg.inv(x).mT
    # The cofactors exist also where the inverse does not, or the determinant leaves the range.
    if is_tracked(x):  # singular vectors have no derivative where their values repeat
        return g[..., None, None] * _cofactors(x)
    is_finite = reductions.all(isfinite(x), axis=(-2, -1))
    u, s, vh = linalg.svd(where(is_finite[..., None, None], x, 0))
    g = where(is_finite, g, math.nan)
    others = grad(lambda s: reductions.sum(reductions.prod(s, axis=-1)))(s)
    turn = g * linalg.det(u) * linalg.det(vh)
    return (u * (others * turn[..., None])[..., None, :]) @ vh  # type: ignore[no-any-return]


def _slogdet(g: Cotangents, x: Tensor) -> Tensor | None:
    with _unless_singular("slogdet"):
        return None if g[1] is None else g[1][..., None, None] * linalg.inv(x).mT


def _onto_lower(symmetric: Tensor) -> Tensor:
    """The gradient for a function that reads the lower triangle and mirrors it."""
    return tril(symmetric) + tril(symmetric.mT, k=-1)


def _cholesky(g: Tensor, out: Results) -> Tensor:
    (lower,) = out
    inner = tril(lower.mT @ tril(g)) * (1 - _identity(lower) / 2)
    return _onto_lower(linalg.solve(lower.mT, linalg.solve(lower.mT, inner).mT))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` off the diagonal. Equal values matter only if used."""
    gaps = values[..., None, :] - values[..., :, None]
    is_unused = (_identity(x) == 1) | ((gaps == 0) & (x == 0))
    return where(is_unused, 0, x / where(is_unused, 1, gaps))


def _check_distinct(name: str, x: Tensor, values: Tensor) -> None:
    """A further derivative goes through the vectors, which have none where values repeat."""
    if is_tracked(x) and reductions.any(values[..., 1:] == values[..., :-1]):
        raise UnsupportedError(f"grad: {name} has no second derivative where its values repeat")


def _eigh(g: Cotangents | Tensor, x: Tensor, out: Results) -> Tensor:
    of_values, of_vectors = (g, None) if isinstance(g, Tensor) else g
    values, vectors = out if len(out) > 1 else linalg.eigh(x)
    _check_distinct("eigh", x, values)
    inner = zeros_like(vectors)
    if of_values is not None:
        inner = _identity(vectors) * of_values[..., None, :]
    if of_vectors is not None:
        turn = vectors.mT @ of_vectors
        inner = inner + _over_gaps((turn - turn.mT) / 2, values)
    return _onto_lower(vectors @ inner @ vectors.mT)


def _leading(name: str, g: Tensor | None, like: Tensor, count: int) -> Tensor:
    """The cotangent of the first columns. The rest only complete a basis, in any of many ways."""
    if g is None:
        return zeros_like(like)
    if g.shape[-1] > count and reductions.any(g[..., count:] != 0):
        raise UnsupportedError(f"grad: {name} has no derivative for the vectors past the rank")
    return g[..., :count]


def _svd(g: Cotangents | Tensor, x: Tensor, out: Results) -> Tensor:
    of_u, of_s, of_vh = (None, g, None) if isinstance(g, Tensor) else g
    u, s, vh = out if len(out) > 1 else linalg.svd(x, full_matrices=False)
    _check_distinct("svd", x, s)
    count, row = s.shape[-1], s[..., None, :]
    u, v = u[..., :count], vh.mT[..., :count]
    inner = _identity(s) * (zeros_like(s) if of_s is None else of_s)[..., None, :]
    if of_u is None and of_vh is None:
        return u @ inner @ v.mT
    of_u = _leading("svd", of_u, u, count)
    of_v = _leading("svd", None if of_vh is None else of_vh.mT, v, count)
    left, right = u.mT @ of_u, v.mT @ of_v
    sums = where(row + row.mT == 0, 1, row + row.mT)  # not `s * s`, which could leave the range
    turns = (left - left.mT) * (row / sums) + (row.mT / sums) * (right - right.mT)
    inner = inner + _over_gaps(turns, s)

    def outside(of_vectors: Tensor, vectors: Tensor, turn: Tensor) -> Tensor:
        rest = of_vectors - vectors @ turn
        return rest / where((row == 0) & (rest == 0), 1, row)

    total = u @ inner @ v.mT
    if u.shape[-2] > count:
        return total + outside(of_u, u, left) @ v.mT
    return total + u @ outside(of_v, v, right).mT if v.shape[-2] > count else total


def _qr(g: Cotangents, x: Tensor, out: Results) -> Tensor:
    count = min(x.shape[-2:])
    q, r = out[0][..., :count], out[1][..., :count, :count]
    of_q = _leading("qr", g[0], q, count)
    of_r = zeros_like(out[1][..., :count, :]) if g[1] is None else g[1][..., :count, :]
    # The columns of a wide matrix past the square are just `q @ r` there.
    of_q = of_q + x[..., count:] @ of_r[..., count:].mT
    inner = r @ of_r[..., :count].mT - of_q.mT @ q
    mirrored = tril(inner) + tril(inner, k=-1).mT
    with _unless_singular("qr"):
        square = linalg.solve(r, (of_q + q @ mirrored).mT).mT
    return concat([square, q @ of_r[..., count:]], axis=-1)


def _pinv(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """For a constant rank. Going through `svd` would fail wherever singular values repeat."""
    left, right = out.mT @ out @ g.mT, g.mT @ out @ out.mT
    return left - left @ out @ x + right - x @ (out @ right) - out.mT @ g @ out.mT


define_rule("linalg_solve", "a b", _solve)
define_rule("linalg_inv", "x", x=lambda g, out: -out[0].mT @ g @ out[0].mT)
define_rule("linalg_det", "x", x=_det)
define_rule("linalg_slogdet", "x", x=_slogdet)
define_rule("linalg_cholesky", "x", x=_cholesky)
define_rule("linalg_eigh", "x", x=_eigh)
define_rule("linalg_svd", "x", x=_svd)
define_rule("linalg_qr", "x", x=_qr)
define_rule("pinv", "x", x=_pinv)
