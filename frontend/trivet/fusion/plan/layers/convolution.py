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
from trivet.types.layout import Axes, Layout, Shape, dense, reorder

_FEW_CHANNELS = 16  # fewer make so short a run that checking its bounds would take most of the time
_SMALL_FILTERS = (
    1 << 16
)  # elements of a group, too few to share out unless each image is taken apart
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

    def permuted(self, axes: Axes) -> Windows:
        bounds = [b._replace(strides=reorder(b.strides, axes)) for b in self.bounds]
        return Windows(graph.permute(self.node, axes), bounds)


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


def _groups_inside(x: Node) -> Axes:
    """The order in which all channels lie side by side."""
    return *range(1, len(x.shape) - 1), 0, len(x.shape) - 1


def _channels_last(shape: Shape) -> Axes:
    return 0, *range(2, len(shape)), 1


def _side_by_side(launches: Launches, x: Node) -> Node:
    """Images in memory, with their channels side by side, or else their groups of one."""
    if graph.settle(x) and x.layout.strides[-1 if x.shape[-1] > 1 else 0] == 1:
        return x
    return launches.in_order(x, _groups_inside(x))


def _wide_images(launches: Launches, x: Node, groups: int) -> Node:
    if not x.dtype.is_half:
        launches.schedule.evaluate([x])  # or it would be computed again for its other uses
    return _images(graph.cast(x, dtypes.widened(x.dtype)), groups)


def _padded(x: Node, slides: Sequence[Slide]) -> tuple[Node, list[Slide]]:
    """The images with zeros wherever the windows reach, and the slides over those."""
    moved = []
    for axis, slide in enumerate(slides, 2):
        before, after = slide.margins(x.shape[axis])
        blanks = [
            [graph.constant(0, x.dtype, (*x.shape[:axis], width, *x.shape[axis + 1 :]))]
            if width
            else []
            for width in (before, after)
        ]
        x = graph.concat([*blanks[0], x, *blanks[1]], axis) if before or after else x
        moved.append(slide._replace(start=slide.start + before))
    return x, moved


def _windows(launches: Launches, x: Node, slides: Sequence[Slide], pads: bool) -> Windows:
    if pads:
        x, slides = _padded(x, slides)
    x = _side_by_side(launches, x)
    shape = (*x.shape[:2], *[s.stops for s in slides], *[s.taps for s in slides], x.shape[-1])

    def over_windows(strides: Sequence[int], offset: int) -> Layout:
        moves = [(s.start * n, s.stride * n, s.gap * n) for s, n in zip(slides, strides[2:])]
        starts, by_stop, by_tap = zip(*moves)
        return Layout(shape, (*strides[:2], *by_stop, *by_tap, strides[-1]), offset + sum(starts))

    bounds = [
        over_windows([int(at == axis) for at in range(len(x.shape))], 0)._replace(shape=(length,))
        for axis, (slide, length) in enumerate(zip(slides, x.shape[2:]), 2)
        if any(slide.margins(length))
    ]
    return Windows(view(x, over_windows(*x.layout[1:])), bounds)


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


def _is_depthwise(weight: Node, groups: int) -> bool:
    """Such filters have no columns to fill a tile with, so they are plain sums over their taps."""
    return groups > 1 and weight.shape[:2] == (groups, 1)


def _sum_over_taps(windows: Node, filters: Node, inside: Node | None = None) -> Node:
    """Depthwise results as (batch, channels, *positions)."""
    rank = len(filters.shape) - 3
    shape = (filters.shape[0], *[1] * (rank + 1), *filters.shape[1:-1])
    weights = graph.cast(graph.reshape(filters, shape), windows.dtype)
    terms = graph.elementwise("multiply", windows, weights)
    terms = terms if inside is None else graph.elementwise("where", inside, terms, 0)
    sums = graph.reduce("sum", terms, tuple(range(rank + 2, len(shape))))
    return graph.permute(sums, (1, 0, *range(2, rank + 2)))


def convolution(
    launches: Launches, x: Node, weight: Node, bias: Node | None, settings: Any
) -> Node:
    groups, slides = int(settings[-1]), _slides(x.shape, weight.shape[2:], settings)
    rank, channels = len(slides), int(weight.shape[1])
    images, filters = _wide_images(launches, x, groups), _filters(launches.stored(weight), groups)
    windows = _windows(launches, images, slides, pads=channels < _FEW_CHANNELS)
    if _is_depthwise(weight, groups):
        return _finished(_sum_over_taps(windows.node, _side_by_side(launches, filters)), bias, x)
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
    """In small images a tile takes one position of several, so that all its rows skip the padding."""
    if not windows.bounds or math.prod(windows.node.shape[2 : rank + 2]) > _SMALL_IMAGE:
        return Contraction(windows.node, filters, 1, part_of, windows.bounds)
    order = 0, *range(2, rank + 2), 1
    node, bounds = windows.permuted((*order, *range(rank + 2, len(windows.node.shape))))
    return Contraction(node, filters, 1, lambda x: part_of(x).permuted((*order, rank + 2)), bounds)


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
    return Windows(node, bounds), view(filters, split(filters.layout, 1))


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
    images = _wide_images(launches, x, groups)
    filters = graph.permute(_filters(weight, groups), (*range(rank + 1), rank + 2, rank + 1))
    filters = _side_by_side(launches, filters)
    by_axis = map(_phases, sizes, weight.shape[2:], *settings[:3])
    phases = [tuple(zip(*phase)) for phase in itertools.product(*by_axis)]
    if _is_depthwise(weight, groups):
        return _finished(_spread_depthwise(launches, images, filters, phases, shape), bias, x)
    images, parts = _side_by_side(launches, images), []
    for places, taps, slides in phases:

        def part_of(layout: Layout, places: Sequence[Run] = places) -> Layout:
            layout = _layout_of_images(layout, groups)
            whole = [Run(0, 1, size) for size in layout.shape]
            return picked(layout, (*whole[:2], *places, whole[-1]))

        windows = _windows(launches, images, slides, pads=False)
        own = graph.sliced(filters, (Run(0, 1, groups), *taps))
        parts.append(_contraction(windows, own, rank, part_of)._replace(skips_outside=True))
    order = _channels_last(shape)
    product = launches.product("transposed_convolution", shape, order, images.dtype, parts)
    return _finished(product, bias, x)


def _spread_depthwise(
    launches: Launches, images: Node, filters: Node, phases: Sequence[Any], shape: Shape
) -> Node:
    pieces, whole = [], [Run(0, 1, size) for size in shape[:2]]
    ones = graph.constant(True, dtypes.bool, (1, 1, *images.shape[2:]))
    for places, taps, slides in phases:
        if all(slide.taps for slide in slides):
            # Zero times an infinite weight is NaN, so what lies outside must be left out.
            windows, inside = [
                _windows(launches, x, slides, pads=True).node for x in (images, ones)
            ]
            piece = _sum_over_taps(windows, graph.sliced(filters, (whole[1], *taps)), inside)
        else:
            piece = graph.constant(0, images.dtype, (*shape[:2], *[run.length for run in places]))
        pieces.append(((*whole, *places), piece))
    if len(pieces) == 1:
        return pieces[0][1]
    return launches.schedule.assembled(dense(shape, _channels_last(shape)), images.dtype, pieces)


def filters_cotangent(launches: Launches, g: Node, x: Node, shape: Shape, settings: Any) -> Node:
    """The windows of `x` are the rows, and their positions the depth."""
    groups, slides = int(settings[-1]), _slides(x.shape, shape[2:], settings)
    rank, images = len(slides), _wide_images(launches, x, groups)
    flow = _side_by_side(launches, _images(launches.stored(g), groups))
    windows = _windows(launches, images, slides, pads=shape[1] < _FEW_CHANNELS)
    stops, taps = range(2, rank + 2), range(rank + 2, 2 * rank + 3)
    if groups > 1 and shape[:2] == (groups, 1):
        flow = graph.cast(graph.reshape(flow, (*flow.shape, *[1] * rank)), images.dtype)
        sums = graph.reduce("sum", graph.elementwise("multiply", windows.node, flow), (1, *stops))
        return graph.cast(graph.reshape(sums, shape), x.dtype)
    is_apart = x.shape[0] > 1 and math.prod(shape) <= groups * _SMALL_FILTERS
    windows = windows.permuted((0, 1, *taps, *stops) if is_apart else (0, *taps, 1, *stops))
    made = (*windows.node.shape[: rank + 2 + is_apart], flow.shape[-1])
    whole = Contraction(windows.node, flow, 1 + is_apart, lambda layout: layout, windows.bounds)
    sums = launches.product(
        "filters_cotangent", made, tuple(range(len(made))), images.dtype, [whole]
    )
    sums = launches.stored(graph.reduce("sum", sums, (1,))) if is_apart else sums
    filters = graph.permute(graph.cast(sums, x.dtype), (0, rank + 2, rank + 1, *range(1, rank + 1)))
    # In the layout of the weights, an optimizer's kernel reads all its operands in order.
    return graph.reshape(launches.in_order(filters, tuple(range(rank + 3))), shape)
