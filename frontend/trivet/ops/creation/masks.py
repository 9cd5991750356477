"""Triangles and diagonals of the last two axes."""

from __future__ import annotations

from collections.abc import Callable

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.tensor import DeviceLike, ShapeLike, Tensor
from trivet.ops.checks.arguments import as_device, as_int, as_shape, check_ndim
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import greater, less, not_equal
from trivet.types.device import Device
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Shape

__all__ = ["diag_mask", "tril", "tril_mask", "triu", "triu_mask"]


def as_diagonal(operation: str, k: int, shape: Shape) -> int:
    """`k`, brought to the edge of the rectangle so that it fits any integer dtype."""
    return max(-shape[-2], min(as_int(operation, k, "k"), shape[-1]))


def against_diagonal(
    compare: Callable[[Tensor, Tensor], Tensor], shape: Shape, k: int, device: Device
) -> Tensor:
    """Compare each column of a matrix with the one where diagonal `k` crosses its row."""
    rows, columns = [primitives.positions(shape, axis, device.index_kind) for axis in (0, 1)]
    return compare(columns, rows + k if k else rows)


def _mask(
    operation: str,
    compare: Callable[[Tensor, Tensor], Tensor],
    shape: ShapeLike,
    k: int,
    device: DeviceLike | None,
) -> Tensor:
    shape = as_shape(operation, shape)
    if len(shape) < 2:
        raise TrivetValueError(f"{operation}: needs 2 or more dimensions, got shape {shape}")
    target, k = as_device(operation, device), as_diagonal(operation, k, shape)
    matrix = against_diagonal(compare, shape[-2:], k, target)
    return matrix if len(shape) == 2 else primitives.copy(primitives.broadcast(matrix, shape))


def tril_mask(shape: ShapeLike, *, k: int = 0, device: DeviceLike | None = None) -> Tensor:
    """True on what `tril` masks out: everything above diagonal `k`.

    >>> tv.tril_mask((2, 3)).tolist()
    [[False, True, True], [False, False, True]]
    """
    return _mask("tril_mask", greater, shape, k, device)


def triu_mask(shape: ShapeLike, *, k: int = 0, device: DeviceLike | None = None) -> Tensor:
    """True on what `triu` masks out: everything below diagonal `k`.

    >>> tv.triu_mask((2, 3)).tolist()
    [[False, False, False], [True, False, False]]
    """
    return _mask("triu_mask", less, shape, k, device)


def diag_mask(shape: ShapeLike, *, k: int = 0, device: DeviceLike | None = None) -> Tensor:
    """True on everything off diagonal `k`.

    >>> tv.diag_mask((2, 3), k=1).tolist()
    [[True, False, True], [True, True, False]]
    """
    return _mask("diag_mask", not_equal, shape, k, device)


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """`x` with zeros above diagonal `k` of each matrix.

    >>> tv.tril(tv.asarray([[1, 2], [3, 4]])).tolist()
    [[1, 0], [3, 4]]
    """
    check_ndim("tril", x, 2)
    return _tril(x, as_diagonal("tril", k, x.shape))


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """`x` with zeros below diagonal `k` of each matrix.

    >>> tv.triu(tv.asarray([[1, 2], [3, 4]])).tolist()
    [[1, 2], [0, 4]]
    """
    check_ndim("triu", x, 2)
    return _triu(x, as_diagonal("triu", k, x.shape))


@composite(like_first)
def _tril(x: Tensor, k: int) -> Tensor:
    """A copy with zeros above diagonal `k` of the last two axes."""
    return where(tril_mask(x.shape[-2:], k=k, device=x.device), False, x)


@composite(like_first)
def _triu(x: Tensor, k: int) -> Tensor:
    """A copy with zeros below diagonal `k` of the last two axes."""
    return where(triu_mask(x.shape[-2:], k=k, device=x.device), False, x)
