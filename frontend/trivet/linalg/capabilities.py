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
from trivet.core.op import Op, Types, composite, like_first, on_all_examples, operation
from trivet.core.tensor import Tensor
from trivet.core.tracking import all_examples, untracked
from trivet.ops.capabilities import Capability, complex_kind, real_kind
from trivet.ops.creation.constructors import eye
from trivet.ops.creation.masks import tril
from trivet.ops.elementwise.choice import where
from trivet.ops.reduce import reductions
from trivet.types.device import Kind
from trivet.types.errors import TrivetLinAlgError
from trivet.types.layout import Axes, Shape, common_shape
from trivet.types.scalars import exact_scalar

Results = tuple[Tensor, ...]
Part = Literal["all", "lower"]

_SINGULAR = "the matrix is singular"
_DIVERGED = "the iteration did not converge"


def identity(shape: Shape, kind: Kind) -> Tensor:
    """A new stack of matrices with ones on the diagonal."""
    if 0 in shape:
        return primitives.zeros(shape, kind)
    matrix = eye(*shape[-2:], dtype=kind.dtype, device=kind.device)
    return matrix if len(shape) == 2 else primitives.copy(primitives.broadcast(matrix, shape))


@composite(lambda x: None)
def _surely_finite(x: Tensor) -> bool:
    """False if an element is infinite or NaN. It may be False for large numbers too."""
    total = primitives.accumulate("sum", x, tuple(range(len(x._shape))), x._kind.dtype)
    return cmath.isfinite(primitives.item(total))


def _is_surely_finite(x: Tensor) -> bool:
    return not active_tracer() and _surely_finite(all_examples(untracked(x)))


def _finite(x: Tensor, axes: Axes) -> Tensor:
    return reductions.all(x - x == 0, axis=axes, keepdims=True)


@operation("check_finite", reads_values=True, batching=on_all_examples)
def _check_finite(x: Tensor, part: Part, operation: str) -> None:
    read = tril(x) if part == "lower" else x
    if not (_surely_finite(read) or reductions.all(_finite(read, (-2, -1)))):
        raise TrivetLinAlgError(f"{operation}: the matrix holds NaN or an infinity")


def _nan_unless_finite(method: Capability, x: Tensor, *args: Any) -> Results:
    """A matrix, or a column of a right side, that is not finite gives NaN and spoils no other."""
    finite = _finite(x, (-2, -1))
    harmless = where(finite, x, identity(x.shape[-2:], x._kind))
    if type(args[0]) is Tensor:
        finite_columns = _finite(args[0], (-2,))
        finite, args = finite & finite_columns, (where(finite_columns, args[0], 0), *args[1:])
    results = method(harmless, *args)
    if results[0].ndim < x.ndim:
        finite = primitives.reshape(finite, x.shape[:-2])
    nan = complex(math.nan, math.nan)
    return tuple([where(finite, r, nan if r.dtype.is_complex else math.nan) for r in results])


def _of_empty(shape: Shape, kind: Kind, is_matrix: bool, is_first: bool) -> Tensor:
    """A result with elements is the identity's: itself, a determinant of 1 or a logarithm of 0."""
    if is_matrix:
        return identity(shape, kind)
    return primitives.full(shape, exact_scalar("full", int(is_first), kind.dtype), kind)


def _capability(
    type_rule: Callable[..., Types], failure: str, refuses_in: Part | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Results]]:
    """Declare an override, and give its entry, which takes the name of the user's call first.

    NaN or an infinity gives NaN, unless it lies in the part of the matrix that it `refuses_in`.
    """

    def declare(declaration: Callable[..., Any]) -> Callable[..., Results]:
        method = Capability(f"linalg_{declaration.__name__}", type_rule, declaration, failure)

        def run(operation: str, x: Tensor, *args: Any) -> Any:
            args = (*args, operation)
            right_side = args[0] if type(args[0]) is Tensor else x
            if 0 in x._shape or 0 in right_side._shape:
                types = enumerate(type_rule(x, *args))
                return tuple([_of_empty(*t, len(t[0]) == x.ndim, at == 0) for at, t in types])
            if _is_surely_finite(x) and (right_side is x or _is_surely_finite(right_side)):
                return method(x, *args)
            if refuses_in:
                _check_finite(untracked(x), refuses_in, operation)
                return method(x, *args)
            # With the method's own derivative, or the masks would turn a NaN gradient into zeros.
            masked = Op(method.name, lambda *_: None, derivative=method.derivative)
            masked.definition = functools.partial(_nan_unless_finite, method)
            return masked(x, *args)

        return run

    return declare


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
def solve(a: Tensor, b: Tensor) -> tuple[Tensor]:
    """The solution, for matrices of one rank whose batch axes broadcast."""


@_capability(lambda x, _: [like_first(x)], _SINGULAR)
def inv(x: Tensor) -> tuple[Tensor]:
    """The inverse."""


@_capability(lambda x, _: [(x._shape[:-2], x._kind)], _SINGULAR)
def det(x: Tensor) -> tuple[Tensor]:
    """The determinant."""


@_capability(lambda x, _: [(x._shape[:-2], x._kind), (x._shape[:-2], real_kind(x))], _SINGULAR)
def slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its size."""


@_capability(
    lambda x, _: [like_first(x)], "the matrix is not positive definite", refuses_in="lower"
)
def cholesky(x: Tensor) -> tuple[Tensor]:
    """The lower factor, from the lower triangle."""


@_capability(_qr_types, _SINGULAR)
def qr(x: Tensor, complete: bool) -> tuple[Tensor, Tensor]:
    """`q` and `r`."""


@_capability(_svd_types, _DIVERGED, refuses_in="all")
def svd(x: Tensor, mode: str) -> Results:
    """`u`, descending `s` and `vh` for "full" and "reduced", and `s` alone for "values"."""


@_capability(_eigh_types, _DIVERGED, refuses_in="lower")
def eigh(x: Tensor, vectors: bool) -> Results:
    """Ascending values, and the vectors if asked for, from the lower triangle."""


@_capability(_eig_types, _DIVERGED, refuses_in="all")
def eig(x: Tensor, vectors: bool) -> Results:
    """Complex values in any order, and the vectors if asked for."""
