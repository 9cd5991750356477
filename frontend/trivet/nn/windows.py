"""Sliding windows, one axis at a time, for convolution and pooling."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from trivet.core import primitives, views
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_ints, possible_shape
from trivet.ops.shape.manipulation import resized
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Box, Shape, box_along

Sizes = tuple[int, ...]

_LIMIT = 2**31  # libraries hold these sizes in 32 bits


def as_sizes(operation: str, given: object, name: str, count: int, least: int) -> Sizes:
    """One integer for each of `count` axes, from that many or from one."""
    if type(given) is int and least <= given < _LIMIT:
        return (given,) * count
    sizes = as_ints(operation, given, name)
    if len(sizes) not in (1, count) or not least <= min(sizes) <= max(sizes) < _LIMIT:
        raise TrivetValueError(
            f"{operation}: {name} must be one integer from {least} to 2**31 - 1, "
            f"or one for each of {count} axes, got {sizes}"
        )
    return sizes * (count // len(sizes))


def check_images(operation: str, x: Tensor, count: int) -> None:
    if x.ndim not in (count + 1, count + 2) or 0 in x._shape[-count - 1 :]:
        sizes = "channels, length" if count == 1 else "channels, height, width"
        raise TrivetValueError(
            f"{operation}: x must have shape (batch, {sizes}) or ({sizes}), "
            f"with only the batch empty, got {x.shape}"
        )


class Window(NamedTuple):
    """How a window slides along one axis of `length` elements."""

    axis: int
    length: int
    size: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def stops(self) -> int:
        """The number of positions. With `ceil_mode` the last may overhang, if it starts inside."""
        room = self.length + 2 * self.padding - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        moves = -(-room // self.stride)
        return moves + (moves * self.stride < self.length + self.padding)

    @property
    def margins(self) -> tuple[int, int]:
        end = (self.stops - 1) * self.stride + self.reach
        return self.padding, max(end - self.padding - self.length, 0)

    def _boxes(self, ndim: int) -> list[Box]:
        span = (self.stops - 1) * self.stride + 1
        starts = range(0, self.reach, self.dilation)
        return [box_along(self.axis, ndim, slice(s, s + span, self.stride)) for s in starts]

    def taps(self, x: Tensor, fill: float = 0) -> list[Tensor]:
        """For each place in the window, what it sees at every position."""
        if any(self.margins):
            x = pad(x, {self.axis: self.margins}, constant_values=fill)
        return [views.sliced(x, box) for box in self._boxes(x.ndim)]

    def spread(self, parts: Sequence[Tensor]) -> Tensor:
        """The transpose of `taps`: each part is added to the elements that its place saw."""
        shape, ndim = parts[0]._shape, parts[0].ndim
        padded = resized(shape, self.axis, self.length + sum(self.margins))
        total = primitives.zeros(padded, parts[0]._kind)
        for box, part in zip(self._boxes(ndim), parts):
            seen = views.sliced(total, box)
            seen += part
        inside = slice(self.padding, self.padding + self.length, 1)
        return primitives.copy(views.sliced(total, box_along(self.axis, ndim, inside)))


@functools.lru_cache(maxsize=1024)
def windows(
    shape: Shape, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[Window, ...]:
    """The windows along the last axes of `shape`."""
    settings = enumerate(zip(size, stride, padding, dilation), len(shape) - len(size))
    return tuple([Window(axis, shape[axis], *own, ceil_mode) for axis, own in settings])


@functools.lru_cache(maxsize=1024)
def fitted(
    operation: str,
    shape: Shape,
    size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Sizes, Sizes]:
    """Check that the windows fit, and give their stride and dilation with no idle excess.

    A step that is never taken can be of any size, and libraries overflow on a large one.
    """
    sliding = windows(shape, size, stride, padding, dilation, ceil_mode)
    padded = tuple([window.length + 2 * window.padding for window in sliding])
    if any(window.stops < 1 for window in sliding):
        reach = tuple([window.reach for window in sliding])
        raise TrivetValueError(
            f"{operation}: a window that spans {reach} does not fit in {padded}, "
            f"the padded sizes of shape {shape}"
        )
    spans = [window.length + sum(window.margins) for window in sliding]
    possible_shape(operation, (*shape[: -len(size)], *spans))
    gaps = [gap if n > 1 else 1 for gap, n in zip(dilation, size)]
    return tuple(map(min, stride, map(max, padded, spans))), tuple(gaps)
