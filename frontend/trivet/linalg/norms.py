"""Norms. None overflows or underflows unless its answer does."""

from __future__ import annotations

import math
from typing import Literal

from trivet.core import primitives
from trivet.core.op import composite, define_rule, operation
from trivet.core.primitives import with_kept_axes
from trivet.core.tensor import AxisLike, Tensor
from trivet.core.tracking import untracked
from trivet.linalg import capabilities
from trivet.linalg.matrices import rounded_like
from trivet.ops.capabilities import as_working, real_kind
from trivet.ops.checks.arguments import as_axes, as_flag, as_number, check_ndim, check_tensor, show
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.mathematics import sqrt
from trivet.ops.reduce import reductions
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Axes, Shape, without

# Up to the first number and down to its reciprocal, squares and their sums stay in range. The
# second brings any other number within those limits, and being a power of two it does not round.
_SQUARING_RANGES = {dtypes.float32: (2.0**44, 2.0**88), dtypes.float64: (2.0**400, 2.0**600)}


def _largest(sizes: Tensor, axes: Axes) -> Tensor:
    if 0 in sizes._shape:
        return primitives.zeros(without(sizes._shape, axes), sizes._kind)
    return primitives.extreme("max", sizes, axes)


def _smallest(sizes: Tensor, axes: Axes) -> Tensor:
    if 0 in sizes._shape:
        return primitives.full(without(sizes._shape, axes), math.inf, sizes._kind)
    return primitives.extreme("min", sizes, axes)


def _total(sizes: Tensor, axes: Axes) -> Tensor:
    return primitives.accumulate("sum", sizes, axes, sizes._kind.dtype)


def _norm_type(x: Tensor, axes: Axes) -> tuple[Shape, Kind]:
    return without(x._shape, axes), real_kind(x)


def _squaring_scale(size: Tensor) -> Tensor:
    limit, step = _SQUARING_RANGES[size.dtype]
    one = primitives.full((), 1.0, size._kind)
    return where(size > limit, 1 / step, where(size < 1 / limit, step, one))


@composite(_norm_type)
def _euclidean_norm(x: Tensor, axes: Axes) -> Tensor:
    """The real 2-norm over `axes`, without overflow or underflow on the way."""
    sizes = abs(x)
    scale = _squaring_scale(_largest(sizes, axes))
    scaled = sizes * with_kept_axes(scale, x._shape, axes)
    return sqrt(_total(scaled * scaled, axes)) / scale


def direction(x: Tensor, axes: Axes, size: Tensor | None = None) -> Tensor:
    """`x` over its Euclidean norm, or zeros at the origin. `size` is roughly that norm, if known.

    It is scaled first, since the norm itself may overflow, or be a subnormal with few digits.
    """
    size = _largest(abs(untracked(x)), axes) if size is None else untracked(size)
    scaled = x * with_kept_axes(_squaring_scale(size), x._shape, axes)
    length = _euclidean_norm(scaled, axes)
    return scaled / with_kept_axes(where(length == 0, math.inf, length), x._shape, axes)


define_rule(
    _euclidean_norm,
    x=lambda g, x, axes, out: with_kept_axes(g, x._shape, axes) * direction(x, axes, out),
)


def _ratios(sizes: Tensor, axes: Axes, order: float) -> tuple[Tensor, Tensor]:
    """`sizes` over the one that dominates their norm, and that one."""
    dominant = (_largest if order > 0 else _smallest)(untracked(sizes), axes)
    scale = where((dominant > 0) & (dominant < math.inf), dominant, 1)
    return sizes / with_kept_axes(scale, sizes._shape, axes), scale


@operation("power_norm")
def _power_norm(sizes: Tensor, axes: Axes, order: float) -> Tensor:
    ratios, scale = _ratios(sizes, axes, order)
    return _total(ratios**order, axes) ** (1 / order) * scale


def _of_power_norm(g: Tensor, sizes: Tensor, axes: Axes, order: float) -> Tensor:
    """`(sizes / norm) ** (order - 1)`, or 0 where a zero makes a kink or an infinite slope."""
    ratios, _ = _ratios(sizes, axes, order)
    norm = with_kept_axes(_power_norm(ratios, axes, order), sizes._shape, axes)
    is_kink = (norm == 0) | (ratios == 0) if order < 1 else norm == 0
    shares = where(is_kink, 1, ratios) / where(norm == 0, 1, norm)
    return where(is_kink, 0, with_kept_axes(g, sizes._shape, axes) * shares ** (order - 1))


define_rule(_power_norm, sizes=_of_power_norm)


def _norm(x: Tensor, axes: Axes, order: float) -> Tensor:
    if order == 2:
        return _euclidean_norm(x, axes)
    if order == 0:
        return primitives.cast(reductions.sum(x != 0, axis=axes), dtypes.part_of(x.dtype))
    if simple := {1: _total, math.inf: _largest, -math.inf: _smallest}.get(order):
        return simple(abs(x), axes)
    return _power_norm(abs(x), axes, order)


def vector_norm(
    x: Tensor, /, *, axis: AxisLike = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`, or its limit for an infinite `ord`.

    An `ord` of 0 counts the elements that are not zero.

    >>> tv.linalg.vector_norm(tv.asarray([[3.0, 4.0], [0.0, 1e300]]), axis=1).tolist()
    [5.0, 1e+300]
    """
    keepdims = as_flag("vector_norm", keepdims, "keepdims")
    check_tensor("vector_norm", x)
    axes = as_axes("vector_norm", axis, len(x._shape))
    order = as_number("vector_norm", ord, "ord")
    result = rounded_like(x, _norm(as_working(x), axes, order))
    return with_kept_axes(result, x._shape, axes) if keepdims else result


def matrix_norm(
    x: Tensor, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Tensor:
    """A norm of each matrix.

    `ord` is "fro" (Frobenius), "nuc" (the sum of the singular values), or the largest of the
    column sums of `abs(x)` (1), of its row sums (inf) or of the singular values (2). The
    negative of one of these numbers asks for the smallest.

    >>> tv.linalg.matrix_norm(tv.asarray([[1.0, -2.0], [3.0, 4.0]]), ord=1).tolist()
    6.0
    """
    keepdims = as_flag("matrix_norm", keepdims, "keepdims")
    check_ndim("matrix_norm", x, 2)
    a, rows, columns = as_working(x), x.ndim - 2, x.ndim - 1
    order = ord if ord is None or isinstance(ord, str) else as_number("matrix_norm", ord, "ord")
    if order in ("fro", None):
        result = _euclidean_norm(a, (rows, columns))
    elif order in ("nuc", 2, -2):
        (values,) = capabilities.svd("matrix_norm", a, "values")
        reduce = _total if order == "nuc" else _largest if order == 2 else _smallest
        result = reduce(values, (rows,))
    elif order in (1, -1, math.inf, -math.inf):
        sums = _total(abs(a), (rows if order in (1, -1) else columns,))
        result = (_largest if order in (1, math.inf) else _smallest)(sums, (rows,))
    else:
        raise TrivetValueError(
            f"matrix_norm: ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, got {show(ord)}"
        )
    result = rounded_like(x, result)
    return with_kept_axes(result, x._shape, (rows, columns)) if keepdims else result
