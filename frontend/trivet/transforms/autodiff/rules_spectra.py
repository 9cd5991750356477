"""Derivatives of `eig`, `eigh` and `svd`, which divide by the gaps between their values.

Where two values repeat, their vectors have no derivative. A result that uses them may still have
one, as the rebuilt matrix does, but the cotangents do not determine it. So it is NaN.
"""

from __future__ import annotations

import math

from trivet import linalg
from trivet.core.op import define_rule
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked, untracked
from trivet.linalg.decompositions import (
    eig_with_phases,
    eigh_with_phases,
    leading_rows,
    svd_with_phases,
)
from trivet.linalg.matrices import conjugated
from trivet.ops.creation.constructors import arange, ones_like, zeros_like
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.complex_parts import imag, real
from trivet.ops.inspection import finfo
from trivet.ops.reduce import reductions
from trivet.transforms.autodiff.conjugation import adjoint, times_i
from trivet.transforms.autodiff.cotangents import Reaching
from trivet.transforms.autodiff.refusals import refuse_where
from trivet.transforms.autodiff.rules_linalg import (
    Results,
    identity_like,
    leading_columns,
    onto_lower,
    would_show,
)
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetLinAlgError

# A factorisation parts equal values by up to this many of its own roundings.
_ROUNDINGS = 32


def _check_distinct(name: str, x: Tensor, values: Tensor) -> None:
    """A further derivative goes through the vectors, which have none where values repeat."""
    if is_tracked(x):
        repeats = values[..., 1:] == values[..., :-1]
        refuse_where(repeats, f"{name} has no second derivative where its values repeat")


def _in_pairs(each: Tensor) -> Tensor:
    """The greater of each two."""
    return maximum(each[..., :, None], each[..., None, :])


def _column_sizes(x: Tensor) -> Tensor:
    return linalg.vector_norm(untracked(x), axis=-2, ord=math.inf)


def _are_used(g: Reaching, result: int, sizes: Tensor, axis: int) -> Tensor:
    """For each vector of a result, whether the loss uses it. `sizes` are those of its cotangent.

    A zero cotangent does not prove that it is unused: the vector may have been multiplied by a
    function of its value that is zero only here, such as the logarithm at 1.
    """
    uses_values = g.totals[len(g.totals) - 2] is not None
    if g.totals[result] is None or not uses_values:
        return sizes != 0
    if (reach := g.reaches[result]) is None:
        return ones_like(sizes) != 0
    return reductions.any(reach, axis=axis)[..., : sizes.shape[-1]]


def _over_gaps(
    x: Tensor, rest: Tensor, values: Tensor, sizes: Tensor, are_used: Tensor, dtype: DType
) -> Tensor:
    """`rest[i, j] + x[i, j] / (values[j] - values[i])`, or NaN where rounding would decide it.

    `x` is a difference of terms that have the `sizes`, and come from results of `dtype`.
    """
    spread = _ROUNDINGS * finfo(values).eps
    noise = max(spread, finfo(dtype).eps)
    gaps = values[..., None, :] - values[..., :, None]
    widths, heights = abs(untracked(gaps)), abs(untracked(values))
    highest = linalg.vector_norm(heights, axis=-1, keepdims=True, ord=math.inf)[..., None]
    # A wider gap may be exact, as between small values beside a large one. It is in doubt only if
    # `x` has cancelled as well, and what rounding leaves of it would show beside the `rest`.
    terms = _in_pairs(sizes)
    are_equal = widths <= spread * _in_pairs(heights)
    in_doubt = (widths <= noise * highest) & (abs(untracked(x)) < noise * terms)
    sound = abs(untracked(rest)) + where(are_equal | in_doubt, 0, abs(untracked(x)) / widths)
    repeats = are_equal | (in_doubt & would_show(terms / widths, dtype, sound))
    is_lost = repeats & _in_pairs(are_used) & (identity_like(x) == 0)
    divisors = where(is_lost, math.nan, where(repeats, math.inf, gaps))
    if x.dtype.is_complex:  # whose quotient by an infinity some libraries make NaN
        return where(repeats & ~is_lost, 0, x) / where(repeats & ~is_lost, 1, divisors) + rest
    return x / divisors + rest


def _diagonal(of_values: Tensor | None, values: Tensor) -> Tensor:
    of_values = zeros_like(values) if of_values is None else of_values
    return identity_like(values) * of_values[..., None, :]


def _phase_slopes(of_vectors: Tensor, vectors: Tensor) -> Tensor:
    """For each column, the slope of the loss as its phase turns."""
    return imag(reductions.sum(conjugated(vectors) * of_vectors, axis=-2, keepdims=True))


def _at_fixed_phases(of_vectors: Tensor, vectors: Tensor, slopes: Tensor) -> Tensor:
    """The cotangent, given that each vector turns so as to keep its leading entry real."""
    if not vectors.size:
        return of_vectors
    rows = arange(vectors.shape[-2], device=vectors.device)[:, None]
    leads = rows == leading_rows(untracked(vectors))
    return of_vectors - times_i(where(leads, slopes, 0) / where(leads, real(vectors), 1))


def _eigh(g: Reaching, x: Tensor, dtype: DType, out: Results) -> Tensor:
    (of_values, of_vectors), (values, vectors) = g.totals, out
    _check_distinct("eigh", x, values)
    inner = _diagonal(of_values, values)
    if of_vectors is not None:
        sizes = _column_sizes(of_vectors)
        if x.dtype.is_complex:
            of_vectors = _at_fixed_phases(of_vectors, vectors, _phase_slopes(of_vectors, vectors))
        turn, are_used = adjoint(vectors) @ of_vectors, _are_used(g, 1, sizes, -2)
        inner = _over_gaps((turn - adjoint(turn)) / 2, inner, values, sizes, are_used, dtype)
    return onto_lower(vectors @ inner @ adjoint(vectors))


def _eig(g: Reaching, x: Tensor, name: str, out: Results) -> Tensor:
    (of_values, of_vectors), (values, vectors) = g.totals, out
    _check_distinct(name, x, values)
    inner, rows = _diagonal(of_values, values), adjoint(vectors)
    if of_vectors is not None:
        sizes = _column_sizes(of_vectors)
        turn = rows @ _at_fixed_phases(of_vectors, vectors, _phase_slopes(of_vectors, vectors))
        # The vectors are not orthogonal, so a move toward another changes a length, which is fixed.
        turn = turn - rows @ vectors * real(linalg.diagonal(turn))[..., None, :]
        are_used = _are_used(g, 1, sizes, -2)
        inner = _over_gaps(turn, inner, conjugated(values), sizes, are_used, x.dtype)
    try:
        return linalg.solve(rows, inner @ rows)
    except TrivetLinAlgError:
        raise TrivetLinAlgError(f"grad: {name} has no derivative at a defective matrix") from None


def _svd(g: Reaching, x: Tensor, dtype: DType, out: Results) -> Tensor:
    (of_u, of_s, of_vh), (u, s, vh) = g.totals, out
    _check_distinct("svd", x, s)
    count, row = s.shape[-1], s[..., None, :]
    u, v = u[..., :count], adjoint(vh)[..., :count]
    inner = _diagonal(of_s, s)
    if of_u is None and of_vh is None:
        return u @ inner @ adjoint(v)
    of_u = leading_columns("svd", of_u, u, count)
    of_v = leading_columns("svd", None if of_vh is None else adjoint(of_vh), v, count)
    sizes = _column_sizes(of_u), _column_sizes(of_v)
    are_used = _are_used(g, 0, sizes[0], -2), _are_used(g, 2, sizes[1], -1)
    if x.dtype.is_complex:
        slopes = _phase_slopes(of_u, u) + _phase_slopes(of_v, v)
        if x.shape[-2] < x.shape[-1]:
            of_u = _at_fixed_phases(of_u, u, slopes)
        else:
            of_v = _at_fixed_phases(of_v, v, slopes)
        # An imaginary change of a value turns its two vectors against each other.
        is_idle = (s == 0) & ~(are_used[0] | are_used[1])
        apart = _phase_slopes(of_u, u)[..., 0, :] / where(is_idle, 1, s)
        inner = inner + times_i(_diagonal(apart, s))
    left, right = adjoint(u) @ of_u, adjoint(v) @ of_v
    sums = where(row + row.mT == 0, 1, row + row.mT)  # not `s * s`, which could leave the range
    turns = (left - adjoint(left)) * (row / sums) + (row.mT / sums) * (right - adjoint(right))
    inner = _over_gaps(turns, inner, s, maximum(*sizes), are_used[0] | are_used[1], dtype)

    def outside(of_vectors: Tensor, vectors: Tensor, turn: Tensor, are_used: Tensor) -> Tensor:
        """The longer vectors also turn out of their span, as if toward a value of zero."""
        return (of_vectors - vectors @ turn) / where((s == 0) & ~are_used, 1, s)[..., None, :]

    total = u @ inner @ adjoint(v)
    if u.shape[-2] > count:
        return total + outside(of_u, u, left, are_used[0]) @ adjoint(v)
    if v.shape[-2] > count:
        return total + u @ adjoint(outside(of_v, v, right, are_used[1]))
    return total


def _eigvalsh(g: Tensor, x: Tensor) -> Tensor:
    return _eigh(Reaching((g, None), ()), x, x.dtype, linalg.eigh(x))


def _svdvals(g: Tensor, x: Tensor) -> Tensor:
    return _svd(Reaching((None, g, None), ()), x, x.dtype, linalg.svd(x, full_matrices=False))


define_rule(eig_with_phases, x=_eig)
define_rule(eigh_with_phases, x=_eigh)
define_rule(svd_with_phases, x=_svd)
# With their vectors, the factorisations are inside the nodes above.
define_rule("linalg_eigh", x=_eigvalsh)
define_rule("linalg_svd", x=_svdvals)
