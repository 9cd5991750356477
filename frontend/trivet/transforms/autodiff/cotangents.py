"""The sum of all that flows back to one value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from trivet.core import primitives, views, writes
from trivet.core.primitives import Checks
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.layout import Box, Shape, without


class Patch(NamedTuple):
    """A cotangent that is zero outside a box."""

    values: Tensor
    box: Box

    def add_to(self, total: Tensor) -> None:
        window = views.sliced(total, self.box)
        window += self.values


class Picks(NamedTuple):
    """A cotangent that is zero but for what a gather picked."""

    values: Tensor
    indices: list[Tensor]
    axis: int
    checks: Checks

    def add_to(self, total: Tensor) -> None:
        def to_front(ndim: int, count: int) -> tuple[int, ...]:
            moved = tuple(range(self.axis, self.axis + count))
            return moved + without(tuple(range(ndim)), moved)

        values = primitives.cast(self.values, total.dtype)
        values = primitives.permute(values, to_front(values.ndim, self.indices[0].ndim))
        axes = to_front(total.ndim, len(self.indices))
        writes.write_at(total, axes, self.indices, values, "add", self.checks)


class Viewed(NamedTuple):
    """A sparse cotangent of a view, which is thereby one of what it is a view of."""

    part: Sparse
    view: Callable[[Tensor], Tensor | None]
    shape: Shape
    depth: int

    def add_to(self, total: Tensor) -> None:
        if (view := self.view(total)) is not None:
            self.part.add_to(view)
        else:
            dense = primitives.zeros(self.shape, total._kind)
            self.part.add_to(dense)
            total += primitives.reshape(dense, total._shape)


Sparse = Patch | Picks | Viewed


class Reaching(NamedTuple):
    """The cotangents of several results, for a rule that tells unused elements from zeros."""

    totals: tuple[Tensor | None, ...]
    reaches: tuple[Tensor | None, ...]
    """See `Cotangent.reach`."""


# Beyond this many parts, or views of views, one dense cotangent is cheaper than passing each on.
_MOST_PASSED_ON = 4


def _tiling(parts: list[Sparse], shape: Shape) -> tuple[list[Tensor], int] | None:
    """The values in order and an axis, if the parts cover the shape once, as a split's do."""
    placed, axis = {}, None
    for part in parts:
        if type(part) is not Patch or len(part.values._shape) != len(shape):
            return None
        for at, entry in enumerate(part.box):
            if type(entry) is slice and (picked := range(shape[at])[entry]) != range(shape[at]):
                if axis not in (None, at) or not picked or (picked.step != 1 and len(picked) > 1):
                    return None
                axis, placed[picked.start] = at, part.values
    if axis is None or len(placed) != len(parts):
        return None
    ordered, edge = [], 0
    while edge in placed:
        ordered.append(placed[edge])
        edge += placed[edge]._shape[axis]
    return (ordered, axis) if edge == shape[axis] and len(ordered) == len(parts) else None


class Cotangent:
    """Sparse parts wait until they are needed, so a lookup never costs a whole table.

    The parts of a half type add up in float32. Its second part waits too, since a sum of only two
    rounds once in any case, and needs no casts.
    """

    def __init__(
        self, shape: Shape, kind: Kind, dense: Tensor | None = None, is_owned: bool = False
    ) -> None:
        self.shape, self.kind = shape, kind
        self.dense = dense
        self.is_owned = is_owned
        """Whether nothing else has the memory of `dense`, so that it may be written to."""
        self._second: Tensor | None = None
        self._sparse: list[Sparse] = []

    def add(self, part: Tensor | Sparse, is_owned: bool) -> None:
        if not isinstance(part, Tensor):
            if self.dense is not None and self.is_owned and not self.dense.dtype.is_half:
                part.add_to(self.dense)
            else:
                self._sparse.append(part)
            return
        fits = part._shape == self.shape and part._kind is self.kind
        fitted, dense = part if fits else self._fit(part), self.dense
        if dense is None:
            self.dense, self.is_owned = fitted, is_owned or fitted is not part
        elif not dense._kind.dtype.is_half:
            self._add_dense(fitted)
        elif fitted.dtype.is_half and self._second is None:
            self._second = fitted
        else:
            self._cast(dtypes.float32)
            self._add_dense(fitted)

    def _fit(self, part: Tensor) -> Tensor:
        """Undo the broadcast and the cast that the value went through, but round to no half."""
        if part._kind.dtype.is_complex and not self.kind.dtype.is_complex:
            part = primitives.real(part)
        if part._shape != self.shape:
            sizes = (None,) * (len(part._shape) - len(self.shape)) + self.shape
            axes = tuple([axis for axis, size in enumerate(part._shape) if sizes[axis] != size])
            total = primitives.accumulate("sum", part, axes, dtypes.widened(part._kind.dtype))
            part = primitives.reshape(total, self.shape)
        dtype = self.kind.dtype
        return part if part.dtype is dtype else primitives.cast(part, dtypes.widened(dtype))

    def _add_dense(self, part: Tensor) -> None:
        assert self.dense is not None
        if self.is_owned:
            self.dense += part
        else:
            self.dense, self.is_owned = self.dense + part, True

    def _cast(self, dtype: DType) -> None:
        """Give `dense` this dtype, and add the second part in it."""
        assert self.dense is not None
        if self.dense.dtype is not dtype:
            self.dense, self.is_owned = primitives.cast(self.dense, dtype), True
        if self._second is not None:
            self._add_dense(self._second)
            self._second = None

    def reach(self) -> Tensor | None:
        """Where any part falls, even one that is zero. None stands for everywhere."""
        if self.dense is not None:
            return None
        counts = primitives.zeros(self.shape, self.kind)
        for part in self._sparse:
            _with_ones(part).add_to(counts)
        return counts != 0

    def through(self, view: Callable[[Tensor], Tensor | None]) -> list[Viewed]:
        """The same for the value that this one is a `view` of, if it is worth keeping sparse."""
        if self.dense is not None or len(self._sparse) > _MOST_PASSED_ON:
            return []
        if len(self._sparse) > 1 and _tiling(self._sparse, self.shape):
            return []
        parts = [
            Viewed(part, view, self.shape, part.depth + 1 if isinstance(part, Viewed) else 1)
            for part in self._sparse
        ]
        return parts if all(part.depth <= _MOST_PASSED_ON for part in parts) else []

    def total(self, own: bool, rounded: bool = True) -> Tensor:
        """The sum so far; with `own`, as a base tensor that shares nothing.

        Unless it is to be `rounded`, the sum of several parts of a half type stays in float32.
        """
        if not (own or self._sparse or self.kind.dtype.is_half or self.dense is None):
            return self.dense
        if self.dense is None and (tiling := _tiling(self._sparse, self.shape)):
            self.dense, self.is_owned, self._sparse = primitives.concat(*tiling), True, []
        parts = (self.dense is not None) + (self._second is not None) + len(self._sparse)
        dtype = self.kind.dtype if self.dense is None else self.dense.dtype
        if parts > (2 if rounded else 1):
            dtype = dtypes.widened(dtype)
        if self.dense is None:
            kind = self.kind.device.kind("grad", dtype)
            self.dense, self.is_owned = primitives.zeros(self.shape, kind), True
        self._cast(dtype)
        while self._sparse:
            self._sparse.pop().add_to(self._owned())
        if rounded:
            self._cast(self.kind.dtype)
        return self._owned() if own else self.dense

    def _owned(self) -> Tensor:
        assert self.dense is not None
        if not self.is_owned:
            self.dense, self.is_owned = primitives.copy(self.dense), True
        elif self.dense._view is not None:
            self.dense = alias(self.dense, math.inf)
        return self.dense


def _with_ones(part: Sparse) -> Sparse:
    if isinstance(part, Viewed):
        return part._replace(part=_with_ones(part.part))
    return part._replace(values=primitives.full(part.values._shape, 1.0, part.values._kind))
