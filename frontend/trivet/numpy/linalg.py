"""`numpy.linalg` on tensors. The signs and orders that it leaves open are `trivet.linalg`'s."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import trivet as tv
from trivet import Tensor
from trivet.linalg import EighResult, EigResult, LinAlgError, QRResult, SVDResult
from trivet.numpy._calls import ArrayLike, floating, function, into, tensor
from trivet.types import dtypes
from trivet.types.errors import TrivetValueError

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip

R = TypeVar("R")


def _converting(own: Callable[..., R]) -> Callable[..., R]:
    """A function of `trivet.linalg` whose positional arguments may be any arrays."""

    @functools.wraps(own, ("__name__",))
    def body(*arrays: ArrayLike, **options: Any) -> R:
        return own(*map(tensor, arrays), **options)

    body.__doc__ = str(own.__doc__).partition("\n")[0]
    return function(body)


cholesky = _converting(tv.linalg.cholesky)
cross = _converting(tv.linalg.cross)
det = _converting(tv.linalg.det)
diagonal = _converting(tv.linalg.diagonal)
inv = _converting(tv.linalg.inv)
matmul = _converting(tv.linalg.matmul)
matrix_norm = _converting(tv.linalg.matrix_norm)
matrix_transpose = _converting(tv.linalg.matrix_transpose)
outer = _converting(tv.linalg.outer)
slogdet = _converting(tv.linalg.slogdet)
svdvals = _converting(tv.linalg.svdvals)
tensordot = _converting(tv.linalg.tensordot)
trace = _converting(tv.linalg.trace)
vecdot = _converting(tv.linalg.vecdot)
vector_norm = _converting(tv.linalg.vector_norm)


def _adjoint(a: Tensor) -> Tensor:
    return tv.conj(a.mT) if a.dtype.is_complex else a.mT


def _matrices(a: ArrayLike, hermitian: bool = False) -> Tensor:
    """Of a Hermitian matrix only the lower triangle is read."""
    a = floating(a)
    if a.ndim < 2 or (hermitian and a.shape[-1] != a.shape[-2]):
        raise LinAlgError(f"needs {'square ' * hermitian}matrices, got shape {a.shape}")
    return tv.tril(a) + _adjoint(tv.tril(a, k=-1)) if hermitian else a


def _precise(a: Tensor) -> Tensor:
    """NumPy factorises in float64, so its default cutoffs lie below float32's rounding errors."""
    return tensor(a, tv.result_type(a, a.device.widest_float))


@function
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` with `a @ x == b`."""
    return tv.linalg.solve(tensor(a), tensor(b))


@function
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse."""
    power = tv.linalg.matrix_power(a := tensor(a), n)
    return a if n == 1 else power


@function
def qr(a: ArrayLike, mode: Any = "reduced") -> QRResult | Tensor:
    """The QR factorisation. The diagonal of `R` is never negative."""
    if mode in ("raw", "economic"):
        raise tv.UnsupportedError(f"mode {mode!r} is LAPACK's own format; use 'reduced' or 'r'")
    return tv.linalg.qr(tensor(a)).R if mode == "r" else tv.linalg.qr(tensor(a), mode=mode)


@function
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Tensor:
    """The singular value decomposition, or only the values."""
    a = _matrices(a, hermitian)
    return tv.linalg.svd(a, full_matrices=full_matrices) if compute_uv else tv.linalg.svdvals(a)


def _lower(a: ArrayLike, triangle: str) -> Tensor:
    if triangle not in ("L", "l", "U", "u"):
        raise TrivetValueError(f"UPLO must be 'L' or 'U', got {triangle!r}")
    return _adjoint(_matrices(a)) if triangle in "Uu" else tensor(a)


@function
def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, from one triangle."""
    return tv.linalg.eigh(_lower(a, UPLO))


@function
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return tv.linalg.eigvalsh(_lower(a, UPLO))


def _is_real(a: Tensor, eigenvalues: Tensor) -> bool:
    return not a.dtype.is_complex and not tv.any(tv.imag(eigenvalues))


@function
def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues, ascending by real part, and the eigenvectors. Real if all can be."""
    result = tv.linalg.eig(a := tensor(a))
    return EigResult(*map(tv.real, result)) if _is_real(a, result.eigenvalues) else result


@function
def eigvals(a: ArrayLike) -> Tensor:
    """The eigenvalues of `eig`."""
    values = tv.linalg.eigvals(a := tensor(a))
    return tv.real(values) if _is_real(a, values) else values


def _one_tolerance(name: str, own: ArrayLike | None, rtol: ArrayLike | None) -> None:
    if own is not None and rtol is not None:
        raise TrivetValueError(f"takes {name} or rtol, but got both")


@function
def pinv(
    a: ArrayLike, rcond: ArrayLike | None = None, hermitian: bool = False, *, rtol: Any = ...
) -> Tensor:
    """The Moore-Penrose inverse, without singular values of up to `rcond` times the greatest."""
    _one_tolerance("rcond", rcond, None if rtol is ... else rtol)
    wide = _precise(a := _matrices(a, hermitian))
    if rcond is not None or rtol is ...:
        default = 1e-15 if dtypes.part_of(wide.dtype) is tv.float64 else None
        rtol = default if rcond is None else rcond
    if rtol is None:
        rtol = max(a.shape[-2:]) * tv.finfo(a.dtype).eps
    return tensor(tv.linalg.pinv(wide, rtol=rtol if type(rtol) is float else tensor(rtol)), a.dtype)


@function
def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Tensor:
    """How many singular values exceed `tol`, or `rtol` times the greatest."""
    _one_tolerance("tol", tol, rtol)
    if (a := tensor(A)).ndim < 2:
        return tensor(tv.any(a), int)
    a = _matrices(a, hermitian)
    if tol is None:
        return tv.linalg.matrix_rank(a, rtol=None if rtol is None else tensor(rtol))
    return tv.sum(tv.linalg.svdvals(a) > tensor(tol)[..., None], axis=-1)


@function
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The least-squares solution, its squared residuals, and the rank and singular values."""
    a, b = floating(a), floating(b)
    if a.ndim != 2 or b.ndim > 2 or a.shape[:1] != b.shape[:1]:
        raise LinAlgError(
            f"needs a matrix and as many rows of b, got shapes {a.shape} and {b.shape}"
        )
    dtype, (rows, columns) = tv.result_type(a, b), a.shape
    a, sides = _precise(a), b[:, None] if b.ndim == 1 else b
    u, s, vh = tv.linalg.svd(a, full_matrices=False)
    eps = tv.finfo(s.dtype).eps
    rcond = eps * max(a.shape) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    is_kept = (s > s[:1] * rcond)[:, None]
    x = _adjoint(vh) @ tv.where(is_kept, _adjoint(u) @ sides / tv.where(is_kept, s[:, None], 1), 0)
    rank = tv.sum(is_kept, dtype=tv.int32)
    has_residuals = rows > columns and rank == columns
    residuals = tv.sum(tv.square(abs(sides - a @ x)), axis=0) if has_residuals else tv.empty(0)
    x, real = x[:, 0] if b.ndim == 1 else x, dtypes.part_of(dtype)
    return tensor(x, dtype), tensor(residuals, real), rank, tensor(s, real)


@function
def norm(
    x: ArrayLike, ord: Any = None, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """A norm of vectors along one axis, or of matrices along two."""
    x = tensor(x)
    if axis is None and ord is None:
        return tv.linalg.vector_norm(x, keepdims=keepdims)
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else (axis,)
    if len(axes) == 2:
        order: Any = "fro" if ord == "f" else ord
        norms = tv.linalg.matrix_norm(tv.moveaxis(x, tuple(axes), (-2, -1)), ord=order)
        return tv.expand_dims(norms, tuple(axes)) if keepdims else norms
    if len(axes) != 1 or isinstance(ord, str):
        raise TrivetValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
    return tv.linalg.vector_norm(x, axis=axes[0], keepdims=keepdims, ord=2 if ord is None else ord)


@function
def cond(x: ArrayLike, p: Any = None) -> Tensor:
    """The norm of each matrix times that of its inverse, or infinity if it has none."""
    if 0 in (a := _matrices(x)).shape[-2:]:
        raise LinAlgError(f"needs matrices that are not empty, got shape {a.shape}")
    if p in (None, 2, -2):
        s = tv.linalg.svdvals(a)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        is_singular = tv.linalg.slogdet(a).sign == 0
        regular = tv.where(is_singular[..., None, None], tv.eye(a.shape[-1], dtype=a.dtype), a)
        product = norm(a, p, (-2, -1)) * norm(tv.linalg.inv(regular), p, (-2, -1))
        ratio = tv.where(is_singular, math.inf, product)
    return tv.where(tv.isnan(ratio) & ~tv.any(tv.isnan(a), axis=(-2, -1)), math.inf, ratio)


@function
def multi_dot(arrays: Sequence[ArrayLike], *, out: Tensor | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The ends may be vectors."""
    chain = [tensor(x) for x in arrays]
    if len(chain) < 2:
        raise TrivetValueError(f"needs at least two arrays, got {len(chain)}")
    ends = chain[0], chain[-1]
    if any(x.ndim != 2 for x in chain[1:-1]) or any(x.ndim not in (1, 2) for x in ends):
        raise LinAlgError(f"needs matrices, got shapes {[x.shape for x in chain]}")
    sizes = [math.prod(ends[0].shape[:-1]), *map(len, chain[1:]), math.prod(ends[1].shape[1:])]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The fewest multiplications for a part of the chain, and where to cut it for them."""
        ends = sizes[start] * sizes[stop]
        cuts = range(start + 1, stop)
        costs = [cheapest(start, at)[0] + cheapest(at, stop)[0] + ends * sizes[at] for at in cuts]
        return min(zip(costs, cuts), default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        cut = cheapest(start, stop)[1]
        return chain[start] if cut == start else product(start, cut) @ product(cut, stop)

    return into(out, product(0, len(chain)))


@function
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`, after `axes` of `a` are moved to its end."""
    a, b = tensor(a), tensor(b)
    if axes is not None:
        a = tv.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    if a.size != (size := math.prod(shape)) ** 2:
        raise LinAlgError(f"shapes {a.shape} and {b.shape} do not make a square system")
    return tv.reshape(tv.linalg.solve(tv.reshape(a, (size, size)), tv.reshape(b, (-1,))), shape)


@function
def tensorinv(a: ArrayLike, ind: int = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    if ind <= 0:
        raise TrivetValueError(f"ind must be positive, got {ind}")
    a = tensor(a)
    rows, columns = a.shape[:ind], a.shape[ind:]
    inverse = tv.linalg.inv(tv.reshape(a, (math.prod(rows), math.prod(columns))))
    return tv.reshape(inverse, columns + rows)
