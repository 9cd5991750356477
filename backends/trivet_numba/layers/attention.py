"""The kernels of attention, which never hold more than a block of scores.

The lanes lie along the queries of all the heads that share a key. So the softmax is elementwise,
and keys and values are only ever read in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import trivet as tv
from trivet.backend import DType
from trivet.fusion import Attention, AttentionSpace
from trivet_numba.lanes import (
    Arguments,
    Buffer,
    Value,
    Variable,
    constant,
    each,
    exp,
    held_as,
    in_lanes,
    maximum,
    minimum,
    use_lanes,
    when,
    where,
)
from trivet_numba.lanes.polynomials import multiply_add
from trivet_numba.lanes.tiles import (
    Scratch,
    add_products,
    columns_of,
    transposed,
    with_lanes,
    word,
    zeros,
)
from trivet_numba.lanes.values import Building, Ramp
from trivet_numba.layers.blocking import Tile, side

_KEYS = 64  # in a block
_VANISHING = {tv.float32: -104.0, tv.float64: -746.0}  # below this an exponential is zero


class Layout(NamedTuple):
    """What the code may take for granted about a space."""

    features: int
    """Rounded up to whole vectors, as `outputs` is."""
    outputs: int
    is_shared: tuple[bool, ...]
    """For the bias and the mask that there are, whether all queries of a key have the same."""
    tile: Tile
    """With the lanes along the queries. Its height is a power of two."""
    feature_tile: Tile


class _Array(NamedTuple):
    """The part of a buffer for one element of the batch."""

    buffer: Buffer
    head: Value
    position: Value
    last: Value


def attention(form: Attention, layout: Layout, *words: Value) -> None:
    addresses, scalars, sizes = map(Arguments, words[:3])
    wide = held_as(form.dtype)
    dtypes = [form.dtype] * (3 + form.has_bias) + [tv.bool] * form.has_mask + [form.dtype]
    dtypes += [form.dtype, form.dtype, wide, wide] * form.is_backward
    buffers = list(map(addresses.buffer, dtypes))
    numbers = [sizes.number(tv.int64) for _ in AttentionSpace._fields[:-1]]
    strides = tuple([tuple([sizes.number(tv.int64) for _ in range(4)]) for _ in dtypes])
    space, scale = AttentionSpace._make([*numbers, strides]), scalars.number(wide)
    use_lanes(width := layout.tile.columns)
    blocks = (space.group * space.queries + (width - 1)) // width
    for task in each(*words[3:5]):
        # The cotangents of a head's keys and values are sums over all its queries.
        pair = task if form.is_backward else task // blocks
        batch, head = pair // space.heads, pair % space.heads
        arrays = [_Array(x.after(batch * own[0]), *own[1:]) for x, own in zip(buffers, strides)]
        if form.is_backward:
            for block in each(0, blocks):
                _Queries(form, layout, space, arrays, head, block * width, scale).pull_back()
        else:
            _Queries(form, layout, space, arrays, head, task % blocks * width, scale).attend()


def _vector(block: Scratch, row: Value | int) -> Value:
    return block[Ramp(word(row) * Building.lanes)]


def _keep(block: Scratch, row: Value | int, vector: Value) -> None:
    block[Ramp(word(row) * Building.lanes)] = vector


def _weight(score: Value, peak: Value) -> Value:
    """Hidden scores are common, and `exp` would take its slow way for them."""
    lowered = score - where(peak == -math.inf, 0, peak)
    vanishes = lowered < _VANISHING[score.dtype]
    return where(vanishes, 0, exp(where(vanishes, 0, lowered)))


class _Queries:
    """One vector of queries. The lanes past the last repeat that."""

    def __init__(
        self,
        form: Attention,
        layout: Layout,
        space: AttentionSpace,
        arrays: Sequence[_Array],
        head: Value,
        first: Value,
        scale: Value,
    ) -> None:
        self.form, self.layout, self.space, self.scale = form, layout, space, scale
        self.dtype: DType = scale.dtype
        self.head, self.first, self.width = head, first, layout.tile.columns
        self.query, self.key, self.value, *others = arrays
        self.terms, self.others = others[: len(layout.is_shared)], others[len(layout.is_shared) :]
        self.count = minimum(space.group * space.queries - first, word(self.width))
        self.positions, self.heads = Scratch(tv.int64, self.width), Scratch(tv.int64, self.width)
        for lane in each(0, word(self.width)):
            row = first + minimum(lane, self.count - 1)
            self.positions[lane] = row // space.group
            self.heads[lane] = head * space.group + row % space.group
        self.seen = minimum(self.positions[self.width - 1] + space.diagonal + 1, space.keys)
        self.queries = self.columns(self.query, space.features, layout.features, scale)
        self.keys = Scratch(self.dtype, _KEYS * layout.features)
        self.values = Scratch(self.dtype, _KEYS * layout.outputs)
        self.scores = Scratch(self.dtype, _KEYS * self.width)

    def offset(self, array: _Array, lane: Value) -> Value:
        return self.heads[lane] * array.head + self.positions[lane] * array.position

    def columns(
        self, array: _Array, length: Value, room: int, factor: Value | float = 1
    ) -> Scratch:
        """A vector for each feature of these queries' rows of the array."""
        block, lanes = Scratch(self.dtype, room * self.width), side(self.dtype)
        with with_lanes(lanes):
            for lane in each(0, word(self.width), lanes):
                rows = [array.buffer.after(self.offset(array, lane + n)) for n in range(lanes)]
                for feature, vector in columns_of(lambda n, at: rows[n].load(at), length):  # noqa: B023
                    block[Ramp(feature * self.width + lane)] = vector * factor
        return block

    def store(self, array: _Array, block: Scratch, length: Value) -> None:
        """The inverse of `columns`."""
        with with_lanes(lanes := side(self.dtype)):
            square = Scratch(self.dtype, lanes * lanes)
            for lane in each(0, self.count, lanes):
                for at in in_lanes(0, length):
                    start = at.first * self.width + lane
                    vectors = [block[Ramp(start + n * self.width)] for n in range(lanes)]
                    for n, vector in enumerate(transposed(vectors)):
                        _keep(square, n, vector)
                    for row in each(lane, minimum(lane + lanes, self.count)):
                        array.buffer.store(
                            at + self.offset(array, row), _vector(square, row - lane)
                        )

    def blocks_of_keys(self) -> Iterator[None]:
        for start in each(0, self.seen, _KEYS):
            self.start, self.length = start, minimum(self.seen - start, word(_KEYS))
            yield

    def key_offset(self, array: _Array, row: Value) -> Value:
        return self.head * array.head + (self.start + row) * array.position

    def fetch(self, array: _Array, block: Scratch, length: Value, room: int) -> None:
        """This block of the keys or values, converted, and repeated up to a whole tile."""
        height = self.layout.tile.rows
        with with_lanes(side(self.dtype)):
            for row in each(0, (self.length + (height - 1)) & -height):
                source = array.buffer.after(self.key_offset(array, minimum(row, self.length - 1)))
                for at in in_lanes(0, length):
                    block[at + row * room] = source.load(at)

    def products(
        self, count: Value, left: Callable[[Value, Value], Value], right: Scratch, depth: Value
    ) -> Iterator[tuple[Value, Value]]:
        """For each of so many rows and a few more, the sum of `left(row, k)` times vector `k`."""
        for top in each(0, count, height := self.layout.tile.rows):
            tile = zeros(self.dtype, height)
            add_products(tile, lambda n, k: left(top + n, k), lambda k: _vector(right, k), depth)  # noqa: B023
            for row, total in enumerate(tile):
                yield top + row, total.value

    def score(self) -> Value:
        """Fill `scores` for this block of keys, and give their greatest."""
        room, space = self.layout.features, self.space
        self.fetch(self.key, self.keys, space.features, room)
        for row, score in self.products(
            self.length, lambda key, k: self.keys[key * room + k], self.queries, space.features
        ):
            _keep(self.scores, row, score)
        lanes, peak = Ramp(word(0)), Variable(constant(-math.inf, self.dtype).spread())
        last = minimum(self.positions[lanes] + (space.diagonal - self.start), word(_KEYS))
        last = maximum(last, word(-1)).to(tv.int32)
        starts = [
            self.offset(term, word(0) if is_shared else lanes)
            for term, is_shared in zip(self.terms, self.layout.is_shared)
        ]
        for row in each(0, self.length):
            score, hidden = _vector(self.scores, row), last < row.to(tv.int32)
            score = where(score == -math.inf, math.nan, score)  # or it would pass for a hidden one
            for term, start in zip(self.terms, starts):
                loaded = term.buffer.load(start + (self.start + row) * term.last)
                if term.buffer.dtype.is_bool:
                    hidden |= loaded
                else:
                    score += loaded
            _keep(self.scores, row, score := where(hidden, -math.inf, score))
            peak.value = where(score > peak.value, score, peak.value)
        return peak.value

    def softmax(self) -> Iterator[Value]:
        """Leave each block's weights in `scores`, and give the factor for those before them."""
        self.peak = Variable(constant(-math.inf, self.dtype).spread())
        self.total, added = zeros(self.dtype, 2)
        for _ in self.blocks_of_keys():
            peak = maximum(self.peak.value, self.score())
            factor, self.peak.value = _weight(self.peak.value, peak), peak
            added.value = constant(0, self.dtype)
            for row in each(0, self.length):
                _keep(self.scores, row, weight := _weight(_vector(self.scores, row), peak))
                added.value += weight
            self.total.value = multiply_add(self.total.value, factor, added.value)
            yield factor

    def divisor(self) -> Value:
        return where(self.total.value == 0, 1, self.total.value)

    def cleared(self, rows: int) -> Scratch:
        block = Scratch(self.dtype, rows * self.width)
        for row in each(0, word(rows)):
            _keep(block, row, constant(0, self.dtype))
        return block

    def attend(self) -> None:
        room, outputs = self.layout.outputs, self.space.outputs
        sums = self.cleared(room)
        for factor in self.softmax():
            self.fetch(self.value, self.values, outputs, room)
            for row, added in self.products(
                outputs, lambda at, key: self.values[key * room + at], self.scores, self.length
            ):
                _keep(sums, row, multiply_add(_vector(sums, row), factor, added))
        for row in each(0, outputs):
            _keep(sums, row, _vector(sums, row) / self.divisor())
        self.store(self.others[0], sums, outputs)

    def pull_back(self) -> None:
        """The softmax is found again, since a logsumexp would lose digits of large scores."""
        (out, g, to_query, to_key, to_value), space = self.others, self.space
        features, outputs = self.layout.features, self.layout.outputs
        with when(self.first == 0):
            self.clear(to_key, space.features)
            self.clear(to_value, space.outputs)
        for _ in self.softmax():
            pass
        flow, results = [self.columns(x, space.outputs, outputs) for x in (g, out)]
        (mean,), share = zeros(self.dtype, 1), 1 / self.divisor()
        for row in each(0, space.outputs):
            mean.value = multiply_add(_vector(flow, row), _vector(results, row), mean.value)
        flow_rows = self.rows(g, space.outputs, outputs)
        query_rows = self.rows(self.query, space.features, features, self.scale)
        sums = self.cleared(features)
        for _ in self.blocks_of_keys():
            self.score()
            for row in each(0, self.length):
                _keep(self.scores, row, _weight(_vector(self.scores, row), self.peak.value) * share)
            self.add_to(to_value, flow_rows, space.outputs, outputs)
            self.fetch(self.value, self.values, space.outputs, outputs)
            for row, to_weight in self.products(
                self.length, lambda key, k: self.values[key * outputs + k], flow, space.outputs
            ):
                _keep(self.scores, row, _vector(self.scores, row) * (to_weight - mean.value))
            self.add_to(to_key, query_rows, space.features, features)
            for row, added in self.products(
                space.features,
                lambda at, key: self.keys[key * features + at],
                self.scores,
                self.length,
            ):
                _keep(sums, row, multiply_add(added, self.scale, _vector(sums, row)))
        self.store(to_query, sums, space.features)

    def clear(self, array: _Array, length: Value) -> None:
        with with_lanes(side(self.dtype)):
            for key in each(0, self.space.keys):
                for at in in_lanes(0, length):
                    place = at + (self.head * array.head + key * array.position)
                    array.buffer.store(place, constant(0, self.dtype))

    def rows(self, array: _Array, length: Value, room: int, factor: Value | float = 1) -> Scratch:
        """These queries' rows of the array, with the lanes along the features."""
        block = Scratch(self.dtype, room * self.width)
        with with_lanes(self.layout.feature_tile.columns):
            for row in each(0, self.count):
                for at in in_lanes(0, length):
                    block[at + row * room] = (
                        array.buffer.load(at + self.offset(array, row)) * factor
                    )
        return block

    def add_to(self, array: _Array, rows: Scratch, length: Value, room: int) -> None:
        """Add to each key's row the sum of the queries' rows, weighted by `scores`."""
        height, lanes = self.layout.feature_tile
        with with_lanes(lanes):
            for top in each(0, self.length, height):
                for at in in_lanes(0, length):
                    tile = zeros(self.dtype, height)
                    add_products(
                        tile,
                        lambda n, query: self.scores[(top + n) * self.width + query],  # noqa: B023
                        lambda query: rows[at + query * room],  # noqa: B023
                        self.count,
                    )
                    for n, total in enumerate(tile):
                        with when(top + n < self.length):
                            place = at + self.key_offset(array, top + n)
                            array.buffer.store(place, array.buffer.load(place) + total.value)
