"""Convolutions as contractions of a view of the windows. Results have their channels side by side.

Images are taken as (groups, batch, *positions, channels of a group), and filters as
(groups, *taps, inputs of a group, outputs of a group).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.layers.contraction import Contraction
from trivet.fusion.plan.layers.launches import Launches, view
from trivet.fusion.plan.subscripts import Run, picked
from trivet.types import dtypes
from trivet.types.layout import Axes, Layout, Shape, reorder

_FEW_CHANNELS = 16  # fewer make so short a run that checking its bounds would take most of the time
_SMALL_FILTERS = 1 << 16  # elements of a group, too few to share out unless images are taken apart
_SMALL_IMAGE = 1024  # positions


class Slide(NamedTuple):
    """Along one axis, each stop and tap sees position `start + stop * stride + tap * gap`."""

    start: int
    stops: int
    stride: int
    taps: int
    gap: int

    def margins(self, length: int) -> tuple[int, int]:
        """How far it reaches before the first position, and after the last."""
        across = (self.taps - 1) * self.gap
        last = self.start + (self.stops - 1) * self.stride + max(across, 0)
        return max(-self.start - min(across, 0), 0), max(last + 1 - length, 0)


class Windows(NamedTuple):
    """A view as (groups, batch, *stops, *taps, channels), and the bounds on what it may read."""

    node: Node
    bounds: list[Layout]
    is_depthwise: bool
    """The view then has only the first channel."""

    def times(
        self, right: Node, batch_rank: int, part_of: Callable[[Layout], Layout]
    ) -> Contraction:
        return Contraction(
            self.node, right, batch_rank, part_of, self.bounds, False, self.is_depthwise
        )

    def permuted(self, axes: Axes) -> Windows:
        bounds = [b._replace(strides=reorder(b.strides, axes)) for b in self.bounds]
        return self._replace(node=graph.permute(self.node, axes), bounds=bounds)


def _by_group(shape: Shape, groups: int) -> tuple[Shape, Axes]:
    """The shape and then the permutation that take images to the form of this module."""
    return (shape[0], groups, shape[1] // groups, *shape[2:]), (1, 0, *range(3, len(shape) + 1), 2)


def _images(x: Node, groups: int) -> Node:
    shape, axes = _by_group(x.shape, groups)
    return graph.permute(graph.reshape(x, shape), axes)


def _layout_of_images(layout: Layout, groups: int) -> Layout:
    shape, axes = _by_group(layout.shape, groups)
    return layout.reshaped(shape).permuted(axes)  # type: ignore[union-attr]


def _filters(weight: Node, groups: int) -> Node:
    split = graph.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
    return graph.permute(split, (0, *range(3, len(split.shape)), 2, 1))


def _channels_last(shape: Shape) -> Axes:
    return 0, *range(2, len(shape)), 1


def _side_by_side(launches: Launches, x: Node) -> Node:
    """Images or filters in memory, with a step of 1 along their last axis."""
    if graph.settle(x) and (x.layout.strides[-1] == 1 or x.shape[-1] == 1):
        return x
    return launches.in_order(x, (*range(1, len(x.shape) - 1), 0, len(x.shape) - 1))


def _wide_images(launches: Launches, x: Node, groups: int) -> Node:
    if not x.dtype.is_half:
        launches.schedule.evaluate([x])  # or it would be computed again for its other uses
    return _images(graph.cast(x, dtypes.widened(x.dtype)), groups)


def _padded(x: Node, slides: Sequence[Slide]) -> tuple[Node, list[Slide]]:
    """The images with zeros wherever the windows reach, and the slides over those."""
    moved = []
    for axis, slide in enumerate(slides, 2):
        before, after = slide.margins(x.shape[axis])
        if before or after:
            head, tail = x.shape[:axis], x.shape[axis + 1 :]
            first, last = [graph.constant(0, x.dtype, (*head, n, *tail)) for n in (before, after)]
            x = graph.concat([part for part in (first, x, last) if part.shape[axis]], axis)
        moved.append(slide._replace(start=slide.start + before))
    return x, moved


def _windows(
    launches: Launches, x: Node, slides: Sequence[Slide], is_depthwise: bool, may_pad: bool = True
) -> Windows:
    if may_pad and x.shape[-1] < _FEW_CHANNELS and not is_depthwise:
        x, slides = _padded(x, slides)
    x = _side_by_side(launches, x)
    channels = 1 if is_depthwise else x.shape[-1]
    shape = (*x.shape[:2], *[s.stops for s in slides], *[s.taps for s in slides], channels)

    def over_windows(strides: Sequence[int], offset: int) -> Layout:
        moves = [(s.start * n, s.stride * n, s.gap * n) for s, n in zip(slides, strides[2:])]
        starts, by_stop, by_tap = zip(*moves)
        return Layout(shape, (*strides[:2], *by_stop, *by_tap, strides[-1]), offset + sum(starts))

    bounds = [
        over_windows([int(at == axis) for at in range(len(x.shape))], 0)._replace(shape=(length,))
        for axis, (slide, length) in enumerate(zip(slides, x.shape[2:]), 2)
        if any(slide.margins(length))
    ]
    return Windows(view(x, over_windows(*x.layout[1:])), bounds, is_depthwise)


def _slides(x: Shape, taps: Shape, settings: Any) -> list[Slide]:
    slides = []
    for length, size, *own in zip(x[2:], taps, *settings[:3]):
        stride, padding, gap = map(int, own)
        stops = (length + 2 * padding - (size - 1) * gap - 1) // stride + 1
        slides.append(Slide(-padding, stops, stride, int(size), gap))
    return slides


def _finished(product: Node, bias: Node | None, like: Node) -> Node:
    if bias is not None:
        column = graph.reshape(bias, (*bias.shape, *[1] * (len(product.shape) - 2)))
        product = graph.elementwise("add", product, graph.cast(column, product.dtype))
    return graph.cast(product, like.dtype)


def _is_depthwise(filters: Shape, groups: int) -> bool:
    """Such groups are too narrow for a tile, so they are taken for the columns of a single one."""
    return groups > 1 and filters[:2] == (groups, 1)


def convolution(
    launches: Launches, x: Node, weight: Node, bias: Node | None, settings: Any
) -> Node:
    groups, slides = int(settings[-1]), _slides(x.shape, weight.shape[2:], settings)
    rank, channels = len(slides), int(weight.shape[1])
    groups = 1 if (is_depthwise := _is_depthwise(weight.shape, groups)) else groups
    images, filters = _wide_images(launches, x, groups), _filters(launches.stored(weight), groups)
    windows = _windows(launches, images, slides, is_depthwise)
    # A block takes all the taps of some channels, since those are neighbours in torch's layout.
    taps = math.prod([slide.taps for slide in slides])
    fitting = range(_FEW_CHANNELS, min(channels, launches.kernels.longest_block // taps) + 1)
    if inner := max([n for n in fitting if not channels % n], default=0):
        windows, filters = _in_blocks(windows, filters, inner)
    elif taps > 1:
        filters = launches.in_order(filters, tuple(range(rank + 3)))
    shape = (x.shape[0], weight.shape[0], *[slide.stops for slide in slides])
    whole = _contraction(windows, filters, rank, lambda layout: _layout_of_images(layout, groups))
    product = launches.product("convolution", shape, _channels_last(shape), images.dtype, [whole])
    return _finished(product, bias, x)


def _contraction(
    windows: Windows, filters: Node, rank: int, part_of: Callable[[Layout], Layout]
) -> Contraction:
    """A tile takes one position of several small images, so that its rows skip padding together."""
    order = tuple(range(rank + 2))
    if windows.bounds and math.prod(windows.node.shape[2 : rank + 2]) <= _SMALL_IMAGE:
        order = 0, *order[2:], 1
    windows = windows.permuted((*order, *range(rank + 2, len(windows.node.shape))))
    return windows.times(filters, 1, lambda layout: part_of(layout).permuted((*order, rank + 2)))


def _in_blocks(windows: Windows, filters: Node, inner: int) -> tuple[Windows, Node]:
    """Both with an axis before the taps, which goes through the channels so many at a time."""
    rank, channels = len(filters.shape) - 3, filters.shape[-2]

    def split(layout: Layout, first_tap: int) -> Layout:
        shape, strides, at = list(layout.shape), list(layout.strides), first_tap + rank
        strides.insert(first_tap, inner * strides[at])
        if len(shape) > 1:  # a bound has only its own size
            shape[at] = inner
            shape.insert(first_tap, channels // inner)
        return Layout(tuple(shape), tuple(strides), layout.offset)

    node = view(windows.node, split(windows.node.layout, rank + 2))
    bounds = [split(bound, rank + 2) for bound in windows.bounds]
    return windows._replace(node=node, bounds=bounds), view(filters, split(filters.layout, 1))


def _phases(length: int, size: int, *settings: int) -> Iterator[tuple[Run, Run, Slide]]:
    """The positions that the same taps reach, those taps, and what they see of the operand."""
    stride, padding, gap = map(int, settings)
    for first in range(min(stride, length)):
        places = Run(first, stride, -(-(length - first) // stride))
        taps = [tap for tap in range(size) if not (first + padding - tap * gap) % stride]
        step = stride // math.gcd(stride, gap)
        start = (first + padding - taps[0] * gap) // stride if taps else 0
        slide = Slide(start, places.length, 1, len(taps), -step * gap // stride)
        yield places, Run(min(taps, default=0), step, len(taps)), slide


def transposed_convolution(
    launches: Launches, x: Node, weight: Node, bias: Node | None, settings: Any, sizes: Shape
) -> Node:
    """Each phase of the stride is a convolution with some of the taps."""
    groups, rank = int(settings[-1]), len(sizes)
    shape = (x.shape[0], weight.shape[1] * groups, *sizes)
    groups = 1 if (is_depthwise := _is_depthwise(weight.shape, groups)) else groups
    images = _side_by_side(launches, _wide_images(launches, x, groups))
    filters = _filters(weight, groups)
    if not is_depthwise:
        filters = graph.permute(filters, (*range(rank + 1), rank + 2, rank + 1))
    filters, parts = _side_by_side(launches, filters), []
    by_axis = map(_phases, sizes, weight.shape[2:], *settings[:3])
    phases: list[Any] = [zip(*phase) for phase in itertools.product(*by_axis)]
    for places, taps, slides in phases:

        def part_of(layout: Layout, places: Sequence[Run] = places) -> Layout:
            layout = _layout_of_images(layout, groups)
            whole = [Run(0, 1, size) for size in layout.shape]
            return picked(layout, (*whole[:2], *places, whole[-1]))

        windows = _windows(launches, images, slides, is_depthwise, may_pad=False)
        own = graph.sliced(filters, (Run(0, 1, groups), *taps))
        parts.append(_contraction(windows, own, rank, part_of)._replace(skips_outside=True))
    order = _channels_last(shape)
    product = launches.product("transposed_convolution", shape, order, images.dtype, parts)
    return _finished(product, bias, x)


def filters_cotangent(launches: Launches, g: Node, x: Node, shape: Shape, settings: Any) -> Node:
    """The windows of `x` are the rows, and their positions the depth."""
    groups, slides = int(settings[-1]), _slides(x.shape, shape[2:], settings)
    groups = 1 if (is_depthwise := _is_depthwise(shape, groups)) else groups
    rank, images = len(slides), _wide_images(launches, x, groups)
    flow = _side_by_side(launches, _images(launches.stored(g), groups))
    windows = _windows(launches, images, slides, is_depthwise)
    stops, taps = range(2, rank + 2), range(rank + 2, 2 * rank + 3)
    is_apart = x.shape[0] > 1 and math.prod(shape) <= groups * _SMALL_FILTERS
    windows = windows.permuted((0, 1, *taps, *stops) if is_apart else (0, *taps, 1, *stops))
    made = (*windows.node.shape[: rank + 2 + is_apart], flow.shape[-1])
    whole = windows.times(flow, 1 + is_apart, lambda layout: layout)
    sums = launches.product(
        "filters_cotangent", made, tuple(range(len(made))), images.dtype, [whole]
    )
    sums = launches.stored(graph.reduce("sum", sums, (1,))) if is_apart else sums
    filters = graph.permute(graph.cast(sums, x.dtype), (0, rank + 2, rank + 1, *range(1, rank + 1)))
    # In the layout of the weights, an optimizer's kernel reads all its operands in order.
    return graph.reshape(launches.in_order(filters, tuple(range(rank + 3))), shape)
