"""The one entry to each factorisation, and so the list of what a backend may offer.

Operands are float32, float64 or complex. Empty and non-finite matrices are settled here, since
libraries disagree about them, and never reach a backend. Each override returns a tuple of new
arrays, or raises `numpy.linalg.LinAlgError`. Vectors have length 1 and any phase.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any, Literal

from trivet.core import primitives
from trivet.core.bind import active_tracer
from trivet.core.op import Op, Types, composite, operation
from trivet.core.tensor import Tensor
from trivet.core.tracking import untracked
from trivet.ops.capabilities import Capability, complex_kind, real_kind
from trivet.ops.creation.constructors import eye
from trivet.ops.creation.masks import tril
from trivet.ops.elementwise.choice import where
from trivet.ops.reduce import reductions
from trivet.types.device import Kind
from trivet.types.errors import TrivetLinAlgError
from trivet.types.layout import Axes, Shape, common_shape

Results = tuple[Tensor, ...]

_SINGULAR = "the matrix is singular"
_DIVERGED = "the iteration did not converge"


def identity(shape: Shape, kind: Kind) -> Tensor:
    """A new stack of matrices with ones on the diagonal."""
    matrix = eye(*shape[-2:], dtype=kind.dtype, device=kind.device)
    return matrix if len(shape) == 2 else primitives.copy(primitives.broadcast(matrix, shape))


def _capability(
    type_rule: Callable[..., Types], failure: str
) -> Callable[[Callable[..., Any]], Capability]:
    return lambda f: Capability(f.__name__.lstrip("_"), type_rule, f, failure)


def _square_types(x: Tensor, *_: object) -> Types:
    return [(x._shape, x._kind)]


def _solution_types(a: Tensor, b: Tensor, *_: object) -> Types:
    batch: Any = common_shape(a._shape[:-2], b._shape[:-2])
    return [(batch + b._shape[-2:], a._kind)]


def _qr_types(x: Tensor, complete: bool, *_: object) -> Types:
    *batch, rows, columns = x._shape
    inner = rows if complete else min(rows, columns)
    return [((*batch, rows, inner), x._kind), ((*batch, inner, columns), x._kind)]


def _svd_types(x: Tensor, mode: str, *_: object) -> Types:
    *batch, rows, columns = x._shape
    count = min(rows, columns)
    u = (*batch, rows, rows if mode == "full" else count), x._kind
    s = (*batch, count), real_kind(x)
    vh = (*batch, columns if mode == "full" else count, columns), x._kind
    return [s] if mode == "values" else [u, s, vh]


def _eigh_types(x: Tensor, vectors: bool, *_: object) -> Types:
    return [(x._shape[:-1], real_kind(x)), (x._shape, x._kind)][: 1 + vectors]


def _eig_types(x: Tensor, vectors: bool, operation: str) -> Types:
    kind = complex_kind(operation, x)
    return [(x._shape[:-1], kind), (x._shape, kind)][: 1 + vectors]


@_capability(_solution_types, _SINGULAR)
def _linalg_solve(a: Tensor, b: Tensor) -> tuple[Tensor]:
    """The solution, for matrices of one rank whose batch axes broadcast."""


@_capability(_square_types, _SINGULAR)
def _linalg_inv(x: Tensor) -> tuple[Tensor]:
    """The inverse."""


@_capability(lambda x, _: [(x._shape[:-2], x._kind)], _SINGULAR)
def _linalg_det(x: Tensor) -> tuple[Tensor]:
    """The determinant."""


@_capability(lambda x, _: [(x._shape[:-2], x._kind), (x._shape[:-2], real_kind(x))], _SINGULAR)
def _linalg_slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its size."""


@_capability(_square_types, "the matrix is not positive definite")
def _linalg_cholesky(x: Tensor) -> tuple[Tensor]:
    """The lower factor, from the lower triangle."""


@_capability(_qr_types, _SINGULAR)
def _linalg_qr(x: Tensor, complete: bool) -> tuple[Tensor, Tensor]:
    """`q` and `r`."""


@_capability(_svd_types, _DIVERGED)
def _linalg_svd(x: Tensor, mode: str) -> Results:
    """`u`, descending `s` and `vh` for "full" and "reduced", and `s` alone for "values"."""


@_capability(_eigh_types, _DIVERGED)
def _linalg_eigh(x: Tensor, vectors: bool) -> Results:
    """Ascending values, and the vectors if asked for, from the lower triangle."""


@_capability(_eig_types, _DIVERGED)
def _linalg_eig(x: Tensor, vectors: bool) -> Results:
    """Complex values in any order, and the vectors if asked for."""


def _zeros(types: Types) -> Results:
    return tuple([primitives.zeros(*own) for own in types])


@composite(lambda x: None)
def _surely_finite(x: Tensor) -> bool:
    """False if an element is infinite or NaN. It may be False for large numbers too."""
    total = primitives.accumulate("sum", x, tuple(range(len(x._shape))), x._kind.dtype)
    return cmath.isfinite(primitives.item(total))


def _is_surely_finite(x: Tensor) -> bool:
    return not active_tracer() and _surely_finite(untracked(x))


def _finite(x: Tensor, axes: Axes) -> Tensor:
    return reductions.all(x - x == 0, axis=axes, keepdims=True)


@operation("check_finite", reads_values=True)
def _check_finite(x: Tensor, lower: bool, operation: str) -> None:
    if not (_surely_finite(x) or reductions.all(_finite(tril(x) if lower else x, (-2, -1)))):
        raise TrivetLinAlgError(f"{operation}: the matrix holds NaN or an infinity")


def _if_finite(method: Capability, lower: bool, x: Tensor, *args: Any) -> Results:
    _check_finite(untracked(x), lower, args[-1])
    return method(x, *args)  # type: ignore[no-any-return]


def _nan_unless(finite: Tensor, x: Tensor) -> Tensor:
    return where(finite, x, complex(math.nan, math.nan) if x.dtype.is_complex else math.nan)


def _eliminate(method: Capability, x: Tensor, *args: Any) -> Results:
    """Run a direct method. A matrix that is not finite gives NaN, and leaves the others alone."""
    if _is_surely_finite(x) and (method is not _linalg_solve or _is_surely_finite(args[0])):
        return method(x, *args)  # type: ignore[no-any-return]
    # With the method's own derivative, or the masks would turn a NaN gradient into zeros.
    masked = Op(method.name, lambda *_: None, derivative=method.derivative)
    masked.definition = functools.partial(_eliminate_finite, method)
    return masked(x, *args)  # type: ignore[no-any-return]


def _eliminate_finite(method: Capability, x: Tensor, *args: Any) -> Results:
    finite = _finite(x, (-2, -1))
    harmless = where(finite, x, identity(x.shape[-2:], x._kind))
    if method is _linalg_solve:
        finite_columns = _finite(args[0], (-2,))
        finite, args = finite & finite_columns, (where(finite_columns, args[0], 0), *args[1:])
    results = method(harmless, *args)
    if results[0].ndim < x.ndim:
        finite = primitives.reshape(finite, x.shape[:-2])
    return tuple([_nan_unless(finite, result) for result in results])


def solve(operation: str, a: Tensor, b: Tensor) -> Tensor:
    if 0 in a._shape or 0 in b._shape:
        return _zeros(_solution_types(a, b))[0]
    return _eliminate(_linalg_solve, a, b, operation)[0]


def inv(operation: str, x: Tensor) -> Tensor:
    return (_zeros(_square_types(x)) if 0 in x._shape else _eliminate(_linalg_inv, x, operation))[0]


def _empty_product(x: Tensor) -> Tensor:
    return primitives.accumulate("prod", x, (x.ndim - 2, x.ndim - 1), x.dtype)


def det(operation: str, x: Tensor) -> Tensor:
    return _empty_product(x) if 0 in x._shape else _eliminate(_linalg_det, x, operation)[0]


def slogdet(operation: str, x: Tensor) -> Results:
    if 0 in x._shape:
        return _empty_product(x), primitives.zeros(x._shape[:-2], real_kind(x))
    return _eliminate(_linalg_slogdet, x, operation)


def cholesky(operation: str, x: Tensor) -> Tensor:
    if 0 in x._shape:
        return primitives.zeros(x._shape, x._kind)
    return _if_finite(_linalg_cholesky, True, x, operation)[0]


def qr(operation: str, x: Tensor, complete: bool) -> Results:
    if 0 in x._shape:
        q, r = _qr_types(x, complete)
        return identity(*q), primitives.zeros(*r)
    return _eliminate(_linalg_qr, x, complete, operation)


def svd(operation: str, x: Tensor, mode: Literal["full", "reduced", "values"]) -> Results:
    if 0 not in x._shape:
        return _if_finite(_linalg_svd, False, x, mode, operation)
    if mode == "values":
        return _zeros(_svd_types(x, mode))
    u, s, vh = _svd_types(x, mode)
    return identity(*u), primitives.zeros(*s), identity(*vh)


def eigh(operation: str, x: Tensor, vectors: bool) -> Results:
    if 0 in x._shape:
        return _zeros(_eigh_types(x, vectors))
    return _if_finite(_linalg_eigh, True, x, vectors, operation)


def eig(operation: str, x: Tensor, vectors: bool) -> Results:
    if 0 in x._shape:
        return _zeros(_eig_types(x, vectors, operation))
    return _if_finite(_linalg_eig, False, x, vectors, operation)
