"""Sliding windows, one axis at a time, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from trivet.core import primitives, views
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_ints, possible_shape
from trivet.ops.shape.manipulation import resized
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Axes, Box, Shape, box_along, without

Sizes = tuple[int, ...]
SizesLike = int | Sequence[int]

_LIMIT = 2**31  # libraries hold these sizes in 32 bits
MOST_TAPS = 8
"""Up to this many terms are added one by one, which fuses. More are a reduction."""
_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}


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
        sizes = "channels, " + _AXES[count]
        raise TrivetValueError(
            f"{operation}: x must have shape (batch, {sizes}) or ({sizes}), "
            f"with only the batch empty, got {x.shape}"
        )


def split(x: Tensor, runs: Mapping[int, int]) -> tuple[Tensor, Axes]:
    """`x` with some axes cut into runs of these lengths, and the new axes, each along a run."""
    shape, inner = list[int](), []
    for axis, size in enumerate(x._shape):
        shape.append(size // runs.get(axis, 1))
        if axis in runs:
            inner.append(len(shape))
            shape.append(runs[axis])
    return primitives.reshape(x, tuple(shape)), tuple(inner)


def repeated(x: Tensor, counts: Mapping[int, int]) -> Tensor:
    """A new tensor, with each element so many times in a row along these axes."""
    parted, inner = split(x, dict.fromkeys(counts, 1))
    spread, shape = list(parted._shape), list(x._shape)
    for axis, own in zip(sorted(counts), inner):
        spread[own] = counts[axis]
        shape[axis] *= counts[axis]
    copies = primitives.copy(primitives.broadcast(parted, tuple(spread)))
    return primitives.reshape(copies, tuple(shape))


class Window:
    """How a window slides along one axis of `length` elements."""

    def __init__(
        self,
        axis: int,
        length: int,
        size: int,
        stride: int,
        padding: int,
        gap: int,
        ceil_mode: bool,
    ) -> None:
        self.axis, self.length, self.size, self.stride = axis, length, size, stride
        self.padding, self.dilation, self.ceil_mode = padding, gap, ceil_mode
        self.reach = (size - 1) * gap + 1
        room = length + 2 * padding - self.reach
        moves = -(-room // stride) if ceil_mode else room // stride
        self.stops = moves + (not ceil_mode or moves * stride < length + padding)
        """The number of positions. With `ceil_mode` the last may overhang, if it starts inside."""
        self.margins = padding, max((self.stops - 1) * stride + self.reach - padding - length, 0)
        self.is_tiling = stride == size == self.reach and not any(self.margins)
        """Whether the windows lie end to end within the axis, so that a reshape gives them."""

    def _boxes(self, ndim: int) -> list[Box]:
        span = (self.stops - 1) * self.stride + 1
        starts = range(0, self.reach, self.dilation)
        return [box_along(self.axis, ndim, slice(s, s + span, self.stride)) for s in starts]

    def taps(self, x: Tensor, fill: float = 0) -> list[Tensor]:
        """For each place in the window, what it sees at every position, to be read only."""
        if any(self.margins):
            x = pad(x, {self.axis: self.margins}, constant_values=fill)
        return [primitives.slice(x, box) for box in self._boxes(x.ndim)]

    def tiles(self, x: Tensor) -> Tensor:
        """The windows of a tiling, with an axis of their places after this one, to be read only."""
        if (covered := self.stops * self.size) < self.length:
            x = primitives.slice(x, box_along(self.axis, x.ndim, slice(0, covered, 1)))
        return split(x, {self.axis: self.size})[0]

    def untiled(self, tiles: Tensor) -> Tensor:
        """The transpose of `tiles`."""
        shape = without(tiles._shape, (self.axis + 1,))
        x = primitives.reshape(tiles, resized(shape, self.axis, self.stops * self.size))
        rest = self.length - x._shape[self.axis]
        return pad(x, {self.axis: (0, rest)}) if rest else x

    def spread(self, parts: Sequence[Tensor]) -> Tensor:
        """The transpose of `taps`: each part is added to the elements that its place saw."""
        shape, ndim = parts[0]._shape, parts[0].ndim
        if self.is_tiling:
            places = [split(part, {self.axis: 1})[0] for part in parts]
            return self.untiled(primitives.concat(places, self.axis + 1))
        padded = resized(shape, self.axis, self.length + sum(self.margins))
        total = primitives.zeros(padded, parts[0]._kind)
        for box, part in zip(self._boxes(ndim), parts):
            seen = views.sliced(total, box)
            seen += part
        inside = slice(self.padding, self.padding + self.length, 1)
        return primitives.copy(views.sliced(total, box_along(self.axis, ndim, inside)))


def windows(
    shape: Shape, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> list[Window]:
    """The windows along the last axes of `shape`."""
    settings = enumerate(zip(size, stride, padding, dilation), len(shape) - len(size))
    return [Window(axis, shape[axis], *own, ceil_mode) for axis, own in settings]


def fitted(operation: str, shape: Shape, sliding: Sequence[Window]) -> tuple[Sizes, Sizes]:
    """Check that the windows fit, and give their stride and dilation, each as small as can be.

    A step that is never taken can be of any size, and libraries overflow on a large one.
    """
    spans, strides, gaps = list(shape), [], []
    for window in sliding:
        if window.stops < 1:
            raise TrivetValueError(
                f"{operation}: a window that spans {tuple([w.reach for w in sliding])} does not "
                f"fit in {tuple([w.length + 2 * w.padding for w in sliding])}, "
                f"the padded sizes of shape {shape}"
            )
        spans[window.axis] = span = window.length + sum(window.margins)
        strides.append(min(window.stride, max(window.length + 2 * window.padding, span)))
        gaps.append(window.dilation if window.size > 1 else 1)
    possible_shape(operation, tuple(spans))
    return tuple(strides), tuple(gaps)
