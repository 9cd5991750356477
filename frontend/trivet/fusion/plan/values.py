"""The planner's view of a graph: its structure alone, with estimates of cost and memory order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from trivet.fusion.generator import Generator
from trivet.fusion.kernel import Tiling
from trivet.fusion.plan.graph import FREE, largest, postorder, sources_of
from trivet.fusion.plan.subscripts import Run
from trivet.types.dtypes import DType
from trivet.types.layout import Axes, Layout, Shape, dense, reorder, without

_ALONG_AXES = ("reduce", "fold", "scan")
_CROSSED_RATIO = 8  # how far work must exceed its inputs, and rows their length; see `_tiling`
_COSTS = {
    **dict.fromkeys(("sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf"), 8),
    **dict.fromkeys(("atan2", "pow", "floor_divide", "remainder"), 8),
    "divide": 5,
    **dict.fromkeys(("threefry", "random_word"), 70),
}


class Description(NamedTuple):
    """A node without its data. A tuple of these, inputs first, is the key of a plan.

    The detail of a stored value is its strides and whether its address is aligned.
    """

    op: str
    shape: Shape
    dtype: DType
    inputs: tuple[int, ...]
    detail: Any
    wanted: bool


class Value:
    """One node while it is being planned."""

    def __init__(
        self, slot: int, op: str, shape: Shape, dtype: DType, inputs: list[Value], detail: Any
    ) -> None:
        self.slot = slot
        self.op = op
        self.shape = shape
        self.dtype = dtype
        self.inputs = inputs
        self.detail = detail
        self.wanted = False
        self.size = math.prod(shape)
        self.tiling: Tiling | None = None
        """How a reduction or a scan is divided among programs."""
        self.order: Axes = tuple(range(len(shape)))
        """Its axes from slowest to fastest in the memory that it comes from, or would go to."""
        self.weight = 0
        """The bytes that are read in that order."""
        self.reach, self.width = largest(inputs)
        """The elements of the largest stored value under it, and the bytes of each."""
        self.cost: int = 0 if op in FREE else _COSTS.get(op, 1)
        """Roughly, the instructions that one element takes."""
        if op not in _ALONG_AXES:
            self.cost = min(self.cost + sum(source.cost for source in inputs), 1000)
        self.is_from_rows: bool = op in _ALONG_AXES or any(s.is_from_rows for s in inputs)
        """Whether a reduction under it may yet share a kernel with its broadcast back."""
        self.strides = self._follow_inputs()

    @property
    def is_flag(self) -> bool:
        """Whether it is an `any` or `all` with a single answer."""
        return self.op == "reduce" and self.dtype.is_bool and self.size == 1

    def unshared_cost(self) -> int:
        """Its `cost` without that of the smaller values under it, which many elements share."""
        under = postorder([self], lambda value: [s for s in value.inputs if s.size == self.size])
        return sum(_COSTS.get(value.op, 1) for value in under if value.op not in FREE)

    def _follow_inputs(self) -> tuple[int, ...]:
        if self.op == "stored":
            strides: tuple[int, ...] = self.detail[0]
            self.reach = math.prod([size for size, step in zip(self.shape, strides) if step])
            self.cost, self.width = 1, self.dtype.itemsize
            self._take_order(strides, self.reach * self.dtype.itemsize)
            return strides
        leaders = self.inputs[:1] if self.op in ("gather", "put") else self.inputs
        for source in () if self.op == "copy" and self.detail else leaders:
            if source.weight > self.weight and (inherited := self._strides_after(source)):
                self._take_order(inherited, source.weight)
        return dense(self.shape, self.order).strides

    def _take_order(self, strides: Sequence[int], weight: int) -> None:
        # A broadcast value says nothing of how its stretched axes should lie.
        if all(step or size == 1 for size, step in zip(self.shape, strides)):
            self.order = tuple(sorted(self.order, key=lambda axis: (-abs(strides[axis]), axis)))
            self.weight = weight

    def _strides_after(self, source: Value) -> Sequence[int] | None:
        """The strides that this value's axes have in `source`, if they all have one."""
        strides, detail = source.strides, self.detail
        if self.op == "permute":
            return reorder(strides, detail)
        if self.op == "slice":
            return [step for step, pick in zip(strides, detail) if isinstance(pick, Run)]
        if self.op == "reshape":
            layout = Layout(source.shape, strides, 0).reshaped(self.shape)
            return layout and layout.strides
        if self.op in ("reduce", "fold"):
            return without(strides, detail[1])
        if self.op == "gather":
            return _picked_strides(strides, self.inputs[1:], detail)
        if self.op == "put":
            return _picked_strides(strides, self.inputs[3:], 0)[: len(self.shape)]
        return strides if self.op == "concat" or source.shape == self.shape else None


def _picked_strides(strides: Axes, indices: Sequence[Value], axis: int) -> Sequence[int]:
    """Each picked axis steps as the source axis does whose index changes most simply along it."""
    picked = []
    for position in range(len(indices[0].shape) if indices else 0):
        choices = [(i.shape[position] == 1, i.size, at) for at, i in enumerate(indices, axis)]
        picked.append(strides[min(choices)[2]])
    return [*strides[:axis], *picked, *strides[axis + len(indices) :]]


def read_descriptions(entries: Sequence[Description], generator: Generator) -> list[Value]:
    """The values, inputs first. Those that the planner adds take the slots after the entries'."""
    by_slot: list[Value] = []
    values: list[Value] = []
    for slot, (op, shape, dtype, inputs, detail, wanted) in enumerate(entries):
        value = Value(slot, op, shape, dtype, [by_slot[source] for source in inputs], detail)
        if op in ("reduce", "scan"):
            value.tiling = _tiling(value, generator)
            if op == "scan":
                value.tiling = value.tiling._replace(parts=1)
            elif value.tiling.parts > 1 and not value.is_flag:
                *partials, value = _split(value, len(entries) + len(values) - slot, generator)
                values += partials
        value.wanted = wanted
        by_slot.append(value)
        values.append(value)
    for band in [value for value in values if value.op == "band"]:
        _share_pass(band, values)
    return values


def rows_and_columns(source: Value, along: Axes) -> tuple[Axes, Axes] | None:
    """The axes in memory order, cut where those `along` end or begin, if one cut parts them."""
    order = tuple([axis for axis in source.order if source.shape[axis] > 1])
    cuts = [n for n in range(1, len(order)) if (order[n - 1] in along) != (order[n] in along)]
    return (order[: cuts[0]], order[cuts[0] :]) if len(cuts) == 1 else None


def _share_pass(band: Value, values: list[Value]) -> None:
    """Make reductions along rows inputs of one down the columns, so that one kernel has both."""

    def space(reduction: Value, along_rows: bool) -> list[Shape] | None:
        source, axes = reduction.inputs[0], reduction.detail[1]
        halves = rows_and_columns(source, axes)
        if not halves or (halves[1][0] in axes) != along_rows:
            return None
        return [reorder(source.shape, half) for half in halves]

    for value in [each for each in values if each.op == "reduce"]:
        if value.tiling and value.tiling.parts == 1 and space(value, True) == space(band, False):
            first, last = sorted(map(values.index, (band, value)))
            between = values[first : last + 1]
            if _is_free_to_move(between):
                band.inputs.append(value)
                under = set(postorder(band.inputs, sources_of))
                between.sort(key=lambda each: (each not in under, each is not band))
                values[first : last + 1] = between


def _is_free_to_move(values: list[Value]) -> bool:
    """Whether the last does not need the first, and no write stands between them."""
    needed = {values[-1]}
    for value in reversed(values):
        needed.update(value.inputs if value in needed else ())
    return values[0] not in needed and all(value.op != "put" for value in values)


def _tiling(value: Value, generator: Generator) -> Tiling:
    source, axes = value.inputs[0], value.detail[1]
    reduced = math.prod(reorder(source.shape, axes))
    fastest = [axis for axis in source.order if source.shape[axis] > 1][-1]
    kept = source.size // reduced
    # Where inputs are broadcast against each other, memory order matters less than keeping many
    # rows in registers while the other operand goes by.
    is_stretched = source.reach > 0 and source.size > _CROSSED_RATIO * source.reach
    is_crossed = is_stretched and kept > _CROSSED_RATIO * reduced
    tiling = generator.tiling(kept, reduced, fastest in axes and not is_crossed, value.is_flag)
    tiles = -(-reduced // tiling.columns)
    tiles_in_a_part = -(-tiles // tiling.parts)
    return tiling._replace(parts=-(-tiles // tiles_in_a_part))  # leave no part empty


def _suits_bands(value: Value) -> bool:
    """Whether it goes plainly down the columns of memory."""
    source, (kind, axes) = value.inputs[0], value.detail
    if kind in ("argmax", "spread") or value.dtype.is_bool or value.dtype.is_half:
        return False
    halves = rows_and_columns(source, axes)
    return halves is not None and halves[0][0] in axes and source.size <= source.reach


def _split(whole: Value, free_slot: int, generator: Generator) -> list[Value]:
    """Partial results for parts of each row, or for bands, and last the reduction of those."""
    assert whole.tiling is not None
    (kind, axes), tiling = whole.detail, whole.tiling
    parts, last = tiling.parts, len(whole.shape)
    are_parts_slowest = bool(tiling.band)  # since its results are made side by side
    if band := tiling.band if _suits_bands(whole) else 0:
        rows = whole.inputs[0].size // whole.size
        parts = -(-rows // band)
        tiling = generator.tiling(1, whole.size, True, False)._replace(parts=1, band=band)
    shape = (*whole.shape, parts)
    steps = [(kind, whole.dtype, whole.inputs)]
    if kind == "argmax":
        steps.insert(0, ("max", whole.inputs[0].dtype, whole.inputs[:1]))
    elif kind == "spread":
        steps = [(step, whole.dtype, whole.inputs) for step in ("mean", "spread", "count")]
    partials = []
    for slot, (step, dtype, inputs) in enumerate(steps, free_slot):
        partial = Value(slot, "constant", shape, dtype, [], (step, axes))
        partial.op, partial.inputs, partial.tiling = "band" if band else "reduce", inputs, tiling
        partial.order = (last, *whole.order) if are_parts_slowest else (*whole.order, last)
        partial.strides = dense(shape, partial.order).strides
        partial.weight = partial.reach = whole.reach
        partials.append(partial)
    final = Value(whole.slot, "reduce", whole.shape, whole.dtype, partials, (kind, (last,)))
    final.tiling = _tiling(final, generator)._replace(parts=1)
    final.is_from_rows = False
    return [*partials, final]
