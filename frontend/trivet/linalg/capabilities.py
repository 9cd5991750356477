"""The one entry to each factorisation, and so the list of what a backend may offer.

Operands are float32, float64 or complex. Empty and non-finite matrices are settled here, since
libraries disagree about them, and never reach a backend. Each override returns a tuple of new
arrays, or raises `numpy.linalg.LinAlgError`, whose text is replaced here:

    linalg_solve(a, b)       (x,), for matrices of one rank whose batch axes broadcast
    linalg_inv(x)            (inverse,)
    linalg_det(x)            (determinant,)
    linalg_slogdet(x)        (sign, logabsdet)
    linalg_cholesky(x)       (lower,), from the lower triangle
    linalg_qr(x, complete)   (q, r)
    linalg_svd(x, mode)      (u, s, vh) for "full" and "reduced", (s,) for "values"; descending
    linalg_eigh(x, vectors)  (values, vectors) or (values,), from the lower triangle; ascending
    linalg_eig(x, vectors)   (values, vectors) or (values,), complex, in any order

Vectors have length 1 and any phase.
"""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any, Literal

import numpy as np

from trivet.core import primitives
from trivet.core.overrides import Types, ask
from trivet.core.tape import as_one_node, is_tracked
from trivet.core.tensor import Tensor
from trivet.core.tracing import active_tracer, opaque
from trivet.ops.capabilities import call_capability, complex_kind, real_kind
from trivet.ops.creation.constructors import eye
from trivet.ops.creation.masks import tril
from trivet.ops.elementwise.logic import where
from trivet.ops.reduce import reductions
from trivet.types.device import Kind
from trivet.types.errors import TrivetLinAlgError
from trivet.types.layout import Axes, Shape, common_shape

_SINGULAR = "the matrix is singular"
_DIVERGED = "the iteration did not converge"


def identity(shape: Shape, kind: Kind) -> Tensor:
    """A new stack of matrices with ones on the diagonal."""
    matrix = eye(*shape[-2:], dtype=kind.dtype, device=kind.device)
    return matrix if len(shape) == 2 else primitives.copy(primitives.broadcast(matrix, shape))


def _run(operation: str, name: str, failure: str, types: Types, *args: Any) -> tuple[Tensor, ...]:
    if active_tracer.get():
        run = functools.partial(_run, operation, name, failure, types)
        return as_one_node(name, functools.partial(opaque, run, may_raise=True), *args)
    try:
        return call_capability(operation, name, types, *args)
    except np.linalg.LinAlgError:
        raise TrivetLinAlgError(f"{operation}: {failure}") from None


def _zeros(types: Types) -> tuple[Tensor, ...]:
    return tuple([primitives.zeros(*own) for own in types])


def _is_surely_finite(x: Tensor) -> bool:
    """One pass, which may doubt large numbers but never trusts others wrongly."""
    if active_tracer.get():
        return False
    if (answer := ask("surely_finite", x)) is not None:
        return answer
    total = primitives.accumulate("sum", x, tuple(range(len(x._shape))), x._kind.dtype)
    return primitives.satisfies(total, cmath.isfinite)


def _finite(x: Tensor, axes: Axes) -> Tensor:
    return reductions.all(x - x == 0, axis=axes, keepdims=True)


def _check_finite(operation: str, x: Tensor, *, lower: bool = False) -> None:
    if active_tracer.get():
        opaque(functools.partial(_check_finite, lower=lower), operation, x, may_raise=True)
    elif not (_is_surely_finite(x) or reductions.all(_finite(tril(x) if lower else x, (-2, -1)))):
        raise TrivetLinAlgError(f"{operation}: the matrix holds NaN or an infinity")


def _nan_unless(finite: Tensor, x: Tensor) -> Tensor:
    return where(finite, x, complex(math.nan, math.nan) if x.dtype.is_complex else math.nan)


def _eliminate(
    operation: str, name: str, types: Types, x: Tensor, *args: Any
) -> tuple[Tensor, ...]:
    """Run a direct method. A matrix that is not finite gives NaN, and leaves the others alone."""
    if _is_surely_finite(x):
        return _run(operation, name, _SINGULAR, types, x, *args)
    if is_tracked(x, *args):  # or the masks below would turn its NaN gradient into zeros
        return as_one_node(name, functools.partial(_eliminate, operation, name, types), x, *args)
    finite = _finite(x, (-2, -1))
    harmless = where(finite, x, identity(x.shape[-2:], x._kind))
    results = _run(operation, name, _SINGULAR, types, harmless, *args)
    if results[0].ndim < x.ndim:
        finite = primitives.reshape(finite, x.shape[:-2])
    return tuple([_nan_unless(finite, result) for result in results])


def solve(operation: str, a: Tensor, b: Tensor) -> Tensor:
    batch = common_shape(a._shape[:-2], b._shape[:-2])
    assert batch is not None
    types = [(batch + b._shape[-2:], a._kind)]
    if 0 in types[0][0]:
        return _zeros(types)[0]
    if _is_surely_finite(b):
        return _eliminate(operation, "linalg_solve", types, a, b)[0]
    if is_tracked(a, b):
        return as_one_node("linalg_solve", lambda a, b: (solve(operation, a, b),), a, b)[0]
    finite = _finite(b, (-2,))
    return _nan_unless(
        finite, _eliminate(operation, "linalg_solve", types, a, where(finite, b, 0))[0]
    )


def inv(operation: str, x: Tensor) -> Tensor:
    if 0 in x._shape:
        return primitives.zeros(x._shape, x._kind)
    return _eliminate(operation, "linalg_inv", [(x._shape, x._kind)], x)[0]


def _empty_product(x: Tensor) -> Tensor:
    return primitives.accumulate("prod", x, (x.ndim - 2, x.ndim - 1), x.dtype)


def det(operation: str, x: Tensor) -> Tensor:
    if 0 in x._shape:
        return _empty_product(x)
    return _eliminate(operation, "linalg_det", [(x._shape[:-2], x._kind)], x)[0]


def slogdet(operation: str, x: Tensor) -> tuple[Tensor, ...]:
    types = [(x._shape[:-2], x._kind), (x._shape[:-2], real_kind(x))]
    if 0 in x._shape:
        return _empty_product(x), primitives.zeros(*types[1])
    return _eliminate(operation, "linalg_slogdet", types, x)


def cholesky(operation: str, x: Tensor) -> Tensor:
    if 0 in x._shape:
        return primitives.zeros(x._shape, x._kind)
    _check_finite(operation, x, lower=True)
    failure = "the matrix is not positive definite"
    return _run(operation, "linalg_cholesky", failure, [(x._shape, x._kind)], x)[0]


def qr(operation: str, x: Tensor, complete: bool) -> tuple[Tensor, ...]:
    *batch, rows, columns = x._shape
    inner = rows if complete else min(rows, columns)
    q, r = ((*batch, rows, inner), x._kind), ((*batch, inner, columns), x._kind)
    if 0 in x._shape:
        return identity(*q), primitives.zeros(*r)
    return _eliminate(operation, "linalg_qr", [q, r], x, complete)


def svd(
    operation: str, x: Tensor, mode: Literal["full", "reduced", "values"]
) -> tuple[Tensor, ...]:
    *batch, rows, columns = x._shape
    count = min(rows, columns)
    u = (*batch, rows, rows if mode == "full" else count), x._kind
    s = (*batch, count), real_kind(x)
    vh = (*batch, columns if mode == "full" else count, columns), x._kind
    if 0 in x._shape:
        values = primitives.zeros(*s)
        return (values,) if mode == "values" else (identity(*u), values, identity(*vh))
    _check_finite(operation, x)
    return _run(
        operation, "linalg_svd", _DIVERGED, [s] if mode == "values" else [u, s, vh], x, mode
    )


def eigh(operation: str, x: Tensor, vectors: bool) -> tuple[Tensor, ...]:
    types = [(x._shape[:-1], real_kind(x)), (x._shape, x._kind)][: 1 + vectors]
    if 0 in x._shape:
        return _zeros(types)
    _check_finite(operation, x, lower=True)
    return _run(operation, "linalg_eigh", _DIVERGED, types, x, vectors)


def eig(operation: str, x: Tensor, vectors: bool) -> tuple[Tensor, ...]:
    kind = complex_kind(operation, x)
    types = [(x._shape[:-1], kind), (x._shape, kind)][: 1 + vectors]
    if 0 in x._shape:
        return _zeros(types)
    _check_finite(operation, x)
    return _run(operation, "linalg_eig", _DIVERGED, types, x, vectors)
