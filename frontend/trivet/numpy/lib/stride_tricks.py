"""Windows."""

from __future__ import annotations

from typing import Any, NoReturn

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import axis_of, integers
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(*args: Any, **options: Any) -> NoReturn:
    """Refused, with advice."""
    raise TrivetTypeError(
        "as_strided: a tensor's memory cannot be addressed by strides; "
        "use sliding_window_view, broadcast_to, or a slice with a step"
    )


@function
def sliding_window_view(
    x: ArrayLike,
    window_shape: Any,
    axis: Any = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tensor:
    """Every window of this shape, along new last axes. It is a read-only copy, not a view."""
    x, widths = tensor(x), integers(window_shape, "a size")
    given = range(x.ndim) if axis is None else integers(axis, "axis")
    axes = [axis_of(one, x.ndim) for one in given]
    if writeable:
        raise TrivetValueError("the windows are a copy, so they cannot be writeable")
    if len(axes) != len(widths):
        raise TrivetValueError(f"sizes {widths} and axes {tuple(axes)} must pair up")
    for one, width in zip(axes, widths):
        if not 0 <= width <= x.shape[one]:
            raise TrivetValueError(f"a window of {width} does not fit an axis of {x.shape[one]}")
        positions = tv.arange(x.shape[one] - width + 1)[:, None] + tv.arange(width)
        x = tv.moveaxis(tv.take(x, positions, axis=one), one + 1, -1)
    return tv.broadcast_to(x, x.shape)
