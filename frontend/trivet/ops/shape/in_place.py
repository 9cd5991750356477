"""`x.shape = shape`, by which older NumPy programs reshape an array."""

from __future__ import annotations

from trivet.core import views
from trivet.core.bind import active_tracer
from trivet.core.tensor import ShapeLike, Tensor, wrap
from trivet.ops.shape.manipulation import reshape
from trivet.types.errors import TrivetAttributeError

_FIELDS = [name for name in Tensor.__slots__ if name != "__weakref__"]


def set_shape(x: Tensor, shape: ShapeLike) -> None:
    """Turn `x` into a reshaped view of a new tensor, which takes over all that `x` was."""
    advice = "write x = x.reshape(shape)"
    if active_tracer():
        raise TrivetAttributeError(
            f"shape: cannot be set in a compiled function or another traced one; {advice}"
        )
    if views.is_viewed(x):
        raise TrivetAttributeError(f"shape: cannot be set while the tensor has views; {advice}")
    former = wrap(None, x._shape, x._kind)
    _take_over(former, x)
    reshaped = reshape(former, shape)
    if reshaped._view is None:
        raise TrivetAttributeError(
            f"shape: this view needs a copy to become {reshaped.shape}; {advice}"
        )
    _take_over(x, reshaped)


def _take_over(target: Tensor, source: Tensor) -> None:
    for name in _FIELDS:
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))
