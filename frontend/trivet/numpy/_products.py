"""Products of vectors, matrices and higher tensors."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, into, tensor
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = [
    "cross", "dot", "einsum", "einsum_path", "inner", "kron", "outer", "tensordot", "trace", "vdot",
]  # fmt: skip

_DIAGONAL = re.compile(r"([a-zA-Z])\1 *-> *\1")


def _flat(x: ArrayLike) -> Tensor:
    x = tensor(x)
    return x if x.ndim == 1 else tv.reshape(x, (-1,))


@function
def dot(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Sums of products over the last axis of `a` and the last but one, or only one, of `b`."""
    a, b = tensor(a), tensor(b)
    if not (a._shape and b._shape):
        return into(out, a * b)
    return into(out, a @ b if len(b._shape) < 3 else tv.tensordot(a, b, axes=(-1, -2)))


@function
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum of `conj(a) * b` over all elements."""
    return tv.vecdot(_flat(a), _flat(b))


@function
def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Sums of products over the last axis of each."""
    a, b = tensor(a), tensor(b)
    return tv.tensordot(a, b, axes=(-1, -1)) if a.shape and b.shape else a * b


@function
def outer(a: ArrayLike, b: ArrayLike, out: Tensor | None = None) -> Tensor:
    """The product of each element of `a` with each of `b`."""
    return into(out, tv.linalg.outer(_flat(a), _flat(b)))


@function
def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    """A block `a[i] * b` for each element of `a`."""
    a, b = tensor(a), tensor(b)
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(*[(1,) * (ndim - x.ndim) + x.shape for x in (a, b)]))
    a = tv.reshape(a, [size for blocks, _ in pairs for size in (blocks, 1)])
    b = tv.reshape(b, [size for _, within in pairs for size in (1, within)])
    return tv.reshape(a * b, [blocks * within for blocks, within in pairs])


@function
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """Cross products of vectors of 3 elements, or of 2 with a third that is zero."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = tv.moveaxis(tensor(a), axisa, -1), tv.moveaxis(tensor(b), axisb, -1)
    sizes = a.shape[-1], b.shape[-1]
    if not set(sizes) <= {2, 3}:
        raise TrivetValueError(f"needs vectors of 2 or 3 elements, got {sizes[0]} and {sizes[1]}")
    if sizes == (2, 2):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = [x if x.shape[-1] == 3 else tv.pad(x, {-1: (0, 1)}) for x in (a, b)]
    return tv.moveaxis(tv.linalg.cross(a, b), -1, axisc)


@function
def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """Sums of products over paired axes."""
    return tv.tensordot(tensor(a), tensor(b), axes=axes)


@function
def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sums along a diagonal of two axes."""
    matrices = tv.moveaxis(tensor(a), (axis1, axis2), (-2, -1))
    return into(out, tv.linalg.trace(matrices, offset=offset, dtype=dtype))


def _converted(operands: Sequence[Any]) -> list[Any]:
    """The arguments of `einsum`, with tensors for the arrays among the labels."""
    count = len(operands)
    places = range(1, count) if count and isinstance(operands[0], str) else range(0, count - 1, 2)
    return [tensor(x) if at in places else x for at, x in enumerate(operands)]


def _mere_permutation(subscripts: str, ndim: int) -> list[int] | None:
    """The axes for subscripts that only transpose their one operand."""
    labels, arrow, output = subscripts.replace(" ", "").partition("->")
    letters = labels.replace("...", "", 1)
    output = output if arrow else "..." + "".join(sorted(letters))
    unnamed = "".join(map(chr, range(ndim - len(letters))))
    labels, output = labels.replace("...", unnamed, 1), output.replace("...", unnamed, 1)
    is_valid = letters.isascii() and (letters.isalpha() or not letters)
    if is_valid and len(set(labels)) == len(labels) == ndim and sorted(labels) == sorted(output):
        return [labels.index(label) for label in output]
    return None


@function
def einsum(
    *operands: Any,
    out: Tensor | None = None,
    optimize: Any = False,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
) -> Tensor:
    """Einstein summation. It picks the order of the products itself.

    A transposition is a view, and so is "ii->i" of a contiguous matrix. Other diagonals are copies.
    """
    if not operands:
        raise TrivetValueError("needs subscripts and at least one operand")
    first, *rest = arguments = _converted(operands)
    may_be_view = dtype is None and isinstance(first, str) and len(rest) == 1
    if may_be_view and (axes := _mere_permutation(first, rest[0].ndim)) is not None:
        return into(out, tv.permute_dims(rest[0], axes))
    if may_be_view and _DIAGONAL.fullmatch(first) and rest[0].shape == rest[0].shape[:1] * 2 != ():
        return into(out, _flat(rest[0])[:: len(rest[0]) + 1])
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    if dtype is not None:
        wanted = tv.empty(0, dtype=dtype).dtype
        for x in tensors:
            if not np.can_cast(x.dtype.numpy, wanted.numpy, casting):
                raise TrivetTypeError(f"cannot cast {x.dtype} to {wanted} by the rule {casting!r}")
    elif isinstance(out, Tensor):
        dtype = tv.result_type(out, *tensors)
    result = tv.einsum(first, *rest, dtype=dtype)
    if casting == "unsafe" and isinstance(out, Tensor):
        result = tensor(result, out.dtype)
    return into(out, result)


@function
def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of products for these shapes, and its report. `einsum` needs neither."""
    shapes_only = [
        np.broadcast_to(False, x.shape) if isinstance(x, Tensor) else x
        for x in _converted(operands)
    ]
    try:
        return np.einsum_path(*shapes_only, optimize=optimize)
    except ValueError as error:
        raise TrivetValueError(str(error)) from None
