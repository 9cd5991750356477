"""What a reduction or a scan carries from step to step of a loop.

Each lane has its own running result. Where the lanes are different rows, `by_lane` gives those;
where they lie along one row, `whole` combines them, always in the same order.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

import trivet as tv
from trivet.backend import DType
from trivet.fusion import identity
from trivet_numba.lanes.arithmetic import maximum, minimum
from trivet_numba.lanes.control import Variable, in_lanes, when
from trivet_numba.lanes.exponentials import exp
from trivet_numba.lanes.memory import Buffer
from trivet_numba.lanes.values import Building, Value, any_lane, constant, where

COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": maximum,
    "min": minimum,
}
_BLOCK = 256  # floats that are added in a row; the rounding error grows with it


def _distances() -> list[int]:
    return [1 << n for n in range(Building.lanes.bit_length() - 1)]


def _neutral(kind: str, dtype: DType) -> Value:
    return constant(identity(kind, dtype).real, dtype).spread()


def _if_active(x: Value, otherwise: Value | float) -> Value:
    return x.spread() if Building.active is None else where(Building.active, x, otherwise)


def _partners(x: Value, distance: int) -> Value:
    return x.shuffled(lane ^ distance for lane in range(Building.lanes))


def across_lanes(kind: str, x: Value) -> Value:
    if x.dtype.is_bool:
        return any_lane(x) if kind == "max" else ~any_lane(~x)
    for distance in reversed(_distances()):
        x = COMBINE[kind](x, _partners(x, distance))
    return x.lane(0)


def _extreme(kind: str, x: Value, best: Value) -> Value:
    """It passes over a NaN in `x`, and so is one instruction."""
    return where(x > best if kind == "max" else x < best, x, best)


def _across_numbers(kind: str, x: Value) -> Value:
    """The greatest or least lane, where none is NaN."""
    for distance in reversed(_distances()):
        x = _extreme(kind, x, _partners(x, distance))
    return x.lane(0)


class Fold:
    def __init__(self, kind: str, dtype: DType) -> None:
        self.kind, self.neutral = kind, _neutral(kind, dtype)
        self.running = Variable(self.neutral)

    def add(self, x: Value) -> None:
        self.running.value = COMBINE[self.kind](self.running.value, _if_active(x, self.neutral))

    def by_lane(self) -> Value:
        return self.running.value

    def whole(self) -> Value:
        return across_lanes(self.kind, self.by_lane())


class _BlockedSum(Fold):
    def __init__(self, dtype: DType) -> None:
        super().__init__("sum", dtype)
        self.blocks, self.steps = Variable(self.neutral), Variable(constant(0, tv.int32))

    def add(self, x: Value) -> None:
        super().add(x)
        self.steps.value += 1
        with when(self.steps.value == _BLOCK, rarely=True):
            self.blocks.value = self.by_lane()
            self.running.value, self.steps.value = self.neutral, constant(0, tv.int32)

    def by_lane(self) -> Value:
        return self.blocks.value + self.running.value


class _FloatExtreme(Fold):
    """NaN is noted apart, so that a step waits for a single instruction of the one before."""

    def __init__(self, kind: str, dtype: DType) -> None:
        super().__init__(kind, dtype)
        self.nans = Variable(self.neutral)

    def add(self, x: Value) -> None:
        x = _if_active(x, self.neutral)
        self.running.value = _extreme(self.kind, x, self.running.value)
        self.nans.value = where(x != x, x, self.nans.value)

    def by_lane(self) -> Value:
        return COMBINE[self.kind](self.nans.value, self.running.value)

    def whole(self) -> Value:
        nans = self.nans.value
        return where(
            any_lane(nans != nans), math.nan, _across_numbers(self.kind, self.running.value)
        )


class _SumOfExponentials(_BlockedSum):
    """Relative to each lane's maximum so far, which soon stops changing."""

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype)
        self.peak = Variable(constant(float(np.finfo(dtype.numpy).min), dtype).spread())

    def add(self, x: Value) -> None:
        x, peak = _if_active(x, -math.inf), self.peak.value
        with when(x > peak, rarely=True):
            self.peak.value = where(x > peak, x, peak)
            scale = exp(peak - self.peak.value)
            self.running.value *= scale
            self.blocks.value *= scale
        super().add(exp(x - self.peak.value))

    def by_lane(self) -> Value:
        return self._unless_empty(super().by_lane())

    def whole(self) -> Value:
        peaks = self.peak.value
        scaled = super().by_lane() * exp(peaks - _across_numbers("max", peaks))
        return self._unless_empty(across_lanes("sum", scaled))

    @staticmethod
    def _unless_empty(total: Value) -> Value:
        return where(total == 0, math.nan, total)  # a row of -inf, as it would be in two passes


class _Argmax:
    """NaN is greatest, and of equals the first wins. Positions rise from step to step."""

    def __init__(self, dtype: DType, position_dtype: DType) -> None:
        self.nowhere = _neutral("min", position_dtype)
        self.best = Variable(_neutral("max", dtype))
        self.best_at, self.first, self.first_nan = (Variable(self.nowhere) for _ in range(3))

    def add(self, x: Value, position: Value) -> None:
        x, position = _if_active(x, _neutral("max", x.dtype)), _if_active(position, self.nowhere)
        self.best_at.value = where(x > self.best.value, position, self.best_at.value)
        self.best.value = _extreme("max", x, self.best.value)
        self.first.value = minimum(self.first.value, position)
        self.first_nan.value = minimum(self.first_nan.value, where(x != x, position, self.nowhere))

    def _or_else(self, position: Value, other: Value) -> Value:
        return where(position == identity("min", position.dtype).real, other, position)

    def by_lane(self) -> Value:
        # No element is greater than the start if all are the least there is.
        at = self._or_else(self.best_at.value, self.first.value)
        return self._or_else(self.first_nan.value, at)

    def whole(self) -> Value:
        best, has_nan = self.best.value, self.first_nan.value != self.nowhere
        wins = where(any_lane(has_nan), has_nan, best == _across_numbers("max", best))
        return _across_numbers("min", where(wins, self.by_lane(), self.nowhere))


def reduction(kind: str, *dtypes: DType) -> Fold | _Argmax:
    """For a `reduce` instruction whose operands have these dtypes."""
    if kind == "argmax":
        return _Argmax(*dtypes)
    (dtype,) = dtypes
    if not dtype.is_float or kind == "prod":
        return Fold(kind, dtype)
    if kind in ("max", "min"):
        return _FloatExtreme(kind, dtype)
    return _BlockedSum(dtype) if kind == "sum" else _SumOfExponentials(dtype)


class Band:
    """A band's partial results, one for each column, in its own row of a buffer."""

    def __init__(self, kind: str, buffer: Buffer, number: Value, columns: Value) -> None:
        self._kind, self._buffer = kind, buffer
        for column in in_lanes(0, columns):
            buffer.store(column + number * columns, _neutral(kind, buffer.dtype))

    def store(self, offset: Value, term: Value) -> None:
        self._buffer.store(offset, COMBINE[self._kind](self._buffer.load(offset), term))


class Scan:
    def __init__(self, kind: str, dtype: DType) -> None:
        self.combine, self.neutral = COMBINE[kind], _neutral(kind, dtype)
        # A float32 total would stop growing long before a long row ends.
        self.wide = tv.float64 if dtype.is_float and kind == "sum" else dtype
        self.carry = Variable(_neutral(kind, self.wide))

    def by_lane(self, x: Value) -> Value:
        self.carry.value = self.combine(self.carry.value, x.to(self.wide))
        return self.carry.value.to(x.dtype)

    def whole(self, x: Value) -> Value:
        x, before = x.spread(), self.carry.value
        for distance in _distances():
            earlier = [
                lane - distance if lane >= distance else Building.lanes
                for lane in range(Building.lanes)
            ]
            x = self.combine(x.shuffled(earlier, self.neutral), x)
        self.carry.value = self.combine(before, x.lane(Building.lanes - 1).to(self.wide))
        return self.combine(before.lane(0).to(x.dtype), x)
