"""Factorisations, with one choice of the signs, phases and orders that they leave open."""

from __future__ import annotations

from typing import Literal, NamedTuple

from trivet.core import primitives
from trivet.core.op import composite, operation
from trivet.core.primitives import transposed
from trivet.core.tensor import Tensor
from trivet.core.tracking import is_tracked
from trivet.linalg import capabilities
from trivet.linalg.matrices import as_matrices, as_row, as_square, conjugated, rounded_like
from trivet.ops.checks.arguments import as_flag, show
from trivet.ops.creation.masks import diag_mask, triu
from trivet.ops.elementwise.arithmetic import copysign
from trivet.ops.elementwise.choice import where
from trivet.ops.indexing.gathers import gather_along_axis
from trivet.ops.reduce import reductions
from trivet.ops.reduce.contractions import matrix_diagonal
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetValueError

__all__ = [
    "EigResult", "EighResult", "QRResult", "SVDResult", "cholesky", "eig", "eigh", "eigvals",
    "eigvalsh", "qr", "svd", "svdvals",
]  # fmt: skip

# Entries of equal size are common, and rounding must not decide which of them leads.
_NEARLY_LARGEST = 0.99


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _phases(x: Tensor) -> Tensor:
    """The phase factors, of size 1, that make `x` real and not negative."""
    if not x._kind.dtype.is_complex:
        return copysign(1.0, x + 0.0)  # the sum turns -0.0 into 0.0
    x = where(x == 0, 1, x)
    size = abs(x)
    return primitives.make_complex(primitives.real(x) / size, -primitives.imag(x) / size)


def _leading_phases(vectors: Tensor) -> Tensor:
    """A row of the `_phases` of each column's leading entry."""
    if 0 in vectors._shape:
        return reductions.prod(vectors, axis=-2, keepdims=True)
    return _column_turns(vectors, _NEARLY_LARGEST)


@composite(lambda x, _: ((*x._shape[:-2], 1, x._shape[-1]), x._kind))
def _column_turns(vectors: Tensor, nearly: float) -> Tensor:
    """For each column, the factor of size 1 that makes its leading entry real and not negative.

    That is the first of at least `nearly` times the column's greatest size. The result is a row.
    """
    rows = leading_rows(vectors, nearly)
    return _phases(gather_along_axis(vectors, rows, vectors.ndim - 2, None))


def leading_rows(vectors: Tensor, nearly: float = _NEARLY_LARGEST) -> Tensor:
    """A row with the place of each column's leading entry."""
    axis, sizes = vectors.ndim - 2, abs(vectors)
    leads = sizes >= as_row(primitives.extreme("max", sizes, (axis,))) * nearly
    return as_row(primitives.argmax(leads, axis))


def _padded(phases: Tensor, count: int) -> Tensor:
    """A row of phases for `count` vectors, of which the further ones stay as they are."""
    missing = count - phases._shape[-1]
    if not missing:
        return phases
    ones = primitives.full((*phases._shape[:-1], missing), 1.0, phases._kind)
    return primitives.concat([phases, ones], phases.ndim - 1)


@composite(lambda values: (values._shape, primitives.index_kind(values)))
def _eigenvalue_order(values: Tensor) -> Tensor:
    """The order of complex numbers by real and then by imaginary part."""
    axis = values.ndim - 1
    order = primitives.argsort(primitives.imag(values), axis)
    reals = gather_along_axis(primitives.real(values), order, axis, None)
    return gather_along_axis(order, primitives.argsort(reals, axis), axis, None)


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ conj(L.mT) == x`, or with `upper` its adjoint.

    Only the triangle of `x` that the result has is read.

    >>> tv.linalg.cholesky(tv.asarray([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    upper = as_flag("cholesky", upper, "upper")
    a = as_square("cholesky", x)
    (lower,) = capabilities.cholesky("cholesky", transposed(a) if upper else a)
    return rounded_like(x, transposed(lower) if upper else lower)


def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """`Q` with orthonormal columns and upper triangular `R`, with `Q @ R == x`.

    The diagonal of `R` is real and not negative. In "complete" mode `Q` is square.

    >>> tv.linalg.qr(tv.asarray([[3.0], [4.0]])).R.tolist()
    [[5.0]]
    """
    a = as_matrices("qr", x)
    if not isinstance(mode, str) or mode not in ("reduced", "complete"):
        raise TrivetValueError(f"qr: mode must be 'reduced' or 'complete', got {show(mode)}")
    q, r = qr_with_phases(a, x._kind.dtype, mode == "complete")
    return QRResult(rounded_like(x, q), rounded_like(x, triu(r)))


@operation("qr")
def qr_with_phases(x: Tensor, dtype: DType, is_complete: bool) -> tuple[Tensor, ...]:
    """The dtype of the results is for the derivative, which must know how exact cotangents are."""
    q, r = capabilities.qr("qr", x, is_complete)
    phases = _padded(as_row(_phases(matrix_diagonal(r, 0))), q._shape[-1])
    r = r * transposed(phases)
    if r.dtype.is_complex:  # a phase leaves a trace of an imaginary part
        r = where(diag_mask(r.shape[-2:], device=r.device), r, primitives.real(r))
    return q * conjugated(phases), r


def svd(x: Tensor, /, *, full_matrices: bool = True) -> SVDResult:
    """Unitary `U` and `Vh`, and descending `S`, with `(U[..., :k] * S) @ Vh[..., :k, :] == x`.

    The rows of `Vh`, or for a wide matrix the columns of `U`, have the phase that `eigh` gives.

    >>> u, s, vh = tv.linalg.svd(tv.asarray([[2.0, 0.0], [0.0, -3.0]]))
    >>> s.tolist(), vh[0, 1].tolist(), u[1, 0].tolist()
    ([3.0, 2.0], 1.0, -1.0)
    """
    full_matrices = as_flag("svd", full_matrices, "full_matrices")
    u, s, vh = svd_with_phases(as_matrices("svd", x), x._kind.dtype, full_matrices)
    return SVDResult(rounded_like(x, u), rounded_like(x, s), rounded_like(x, vh))


@operation("svd")
def svd_with_phases(x: Tensor, dtype: DType, full_matrices: bool) -> tuple[Tensor, ...]:
    u, s, vh = capabilities.svd("svd", x, "full" if full_matrices else "reduced")
    is_wide = x._shape[-2] < x._shape[-1]
    phases = _leading_phases(u) if is_wide else conjugated(_leading_phases(transposed(vh)))
    u = u * _padded(phases, u._shape[-1])
    return u, s, vh * transposed(_padded(conjugated(phases), vh._shape[-2]))


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values, in descending order.

    >>> tv.round(tv.linalg.svdvals(tv.asarray([[2.0, 0.0], [0.0, -3.0]]))).tolist()
    [3.0, 2.0]
    """
    return rounded_like(x, capabilities.svd("svdvals", as_matrices("svdvals", x), "values")[0])


def eigh(x: Tensor, /) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is read. In each vector, the first entry that is within 1% of the
    largest in size is real and positive.

    >>> values, vectors = tv.linalg.eigh(tv.asarray([[2.0, 1.0], [1.0, 2.0]]))
    >>> values.tolist(), (vectors > 0).tolist()
    ([1.0, 3.0], [[True, True], [False, True]])
    """
    values, vectors = eigh_with_phases(as_square("eigh", x), x._kind.dtype)
    return EighResult(rounded_like(x, values), rounded_like(x, vectors))


@operation("eigh")
def eigh_with_phases(x: Tensor, dtype: DType) -> tuple[Tensor, ...]:
    values, vectors = capabilities.eigh("eigh", x, True)
    return values, vectors * _leading_phases(vectors)


def eigvalsh(x: Tensor, /) -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix. Only the lower triangle is read.

    >>> tv.linalg.eigvalsh(tv.asarray([[2.0, 1.0], [1.0, 2.0]])).tolist()
    [1.0, 3.0]
    """
    return rounded_like(x, capabilities.eigh("eigvalsh", as_square("eigvalsh", x), False)[0])


def eig(x: Tensor, /) -> EigResult:
    """The eigenvalues, and the right eigenvectors as columns of length 1. Both are complex.

    The values ascend by real and then imaginary part. Vectors have the phase that `eigh` gives.

    >>> tv.linalg.eig(tv.asarray([[3.0, 1.0], [0.0, 2.0]])).eigenvalues.tolist()
    [(2+0j), (3+0j)]
    """
    return EigResult(*eig_with_phases(as_square("eig", x), "eig"))


@operation("eig")
def eig_with_phases(x: Tensor, name: str) -> tuple[Tensor, ...]:
    values, vectors = capabilities.eig(name, x, True)
    order = _eigenvalue_order(values)
    values = gather_along_axis(values, order, x.ndim - 2, None)
    columns = primitives.broadcast(as_row(order), x.shape)
    vectors = gather_along_axis(vectors, columns, x.ndim - 1, None)
    return values, vectors * _leading_phases(vectors)


def eigvals(x: Tensor, /) -> Tensor:
    """The complex eigenvalues, ascending by real and then by imaginary part.

    >>> tv.imag(tv.linalg.eigvals(tv.asarray([[0.0, -1.0], [1.0, 0.0]]))).tolist()
    [-1.0, 1.0]
    """
    a = as_square("eigvals", x)
    if is_tracked(a):  # the derivative needs vectors, and a second call may order them otherwise
        return eig_with_phases(a, "eigvals")[0]
    (values,) = capabilities.eig("eigvals", a, False)
    return gather_along_axis(values, _eigenvalue_order(values), x.ndim - 2, None)
