"""`var` and `std` in one pass, for a generator that has Welford's method."""

from __future__ import annotations

from trivet.core.bind import unwrap
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor, wrap
from trivet.fusion.plan import graph
from trivet.ops.reduce.reductions import degrees_of_freedom, first_along, root_of_squares
from trivet.types.layout import Axes


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    """Less one of its values, which is exact for those near it. No offset then rounds the mean."""
    values = wide(x)
    return values - first_along(values, axes)


def _spread(x: Tensor, axes: Axes) -> Tensor:
    node = graph.reduce("spread", unwrap(x), axes)
    return wrap(node, node.shape, x._kind)


def _variance(x: Tensor, axes: Axes, correction: float) -> Tensor:
    return _spread(_shifted(x, axes), axes) / degrees_of_freedom(x, axes, correction)


def _std(x: Tensor, axes: Axes, correction: float) -> Tensor:
    count = degrees_of_freedom(x, axes, correction)
    return root_of_squares(lambda terms: _spread(terms, axes), _shifted(x, axes), count)


IN_ONE_PASS = {"variance": _variance, "std": _std}
