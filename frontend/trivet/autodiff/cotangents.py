"""The sum of all that flows back to one value."""

from __future__ import annotations

from typing import NamedTuple

from trivet.core import aliasing, primitives, tape
from trivet.core.device import Kind
from trivet.core.layout import Box, Shape, without
from trivet.core.primitives import Checks
from trivet.core.tensor import Tensor
from trivet.ops import reductions


class Patch(NamedTuple):
    """A cotangent that is zero outside a box."""

    values: Tensor
    box: Box

    def add_to(self, total: Tensor) -> None:
        window = aliasing.sliced(total, self.box)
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

        values = primitives.permute(self.values, to_front(self.values.ndim, self.indices[0].ndim))
        axes = to_front(total.ndim, len(self.indices))
        aliasing.write_at(total, axes, self.indices, values, "add", self.checks)


class Cotangent:
    """Sparse parts wait until they are needed, so a lookup never costs a whole table."""

    def __init__(self, shape: Shape, kind: Kind) -> None:
        self.shape, self.kind = shape, kind
        self.dense: Tensor | None = None
        self.is_owned = False
        """Whether nothing else has the memory of `dense`, so that it may be written to."""
        self._sparse: list[Patch | Picks] = []

    def add(self, part: Tensor | Patch | Picks, is_owned: bool) -> None:
        if not isinstance(part, Tensor):
            if self.dense is not None and self.is_owned:
                part.add_to(self.dense)
            else:
                self._sparse.append(part)
            return
        fitted = self._fit(part)
        is_owned = is_owned or fitted is not part
        if self.dense is None:
            self.dense, self.is_owned = fitted, is_owned
        elif self.is_owned:
            self.dense += fitted
        else:
            self.dense, self.is_owned = self.dense + fitted, True

    def _fit(self, part: Tensor) -> Tensor:
        """Undo the broadcast and the cast that the value went through."""
        if part._shape != self.shape:
            added = part.ndim - len(self.shape)
            axes = [a for a, n in enumerate(part._shape) if a < added or self.shape[a - added] != n]
            part = primitives.reshape(reductions.sum(part, axis=axes), self.shape)
        return primitives.cast(part, self.kind.dtype)

    def total(self, *, own: bool) -> Tensor:
        """The sum so far; with `own`, as a base tensor that shares nothing."""
        if self.dense is None:
            self.dense = primitives.zeros(self.shape, self.kind)
        elif not (own or self._sparse):
            return self.dense
        elif not self.is_owned:
            self.dense = primitives.copy(self.dense)
        elif self.dense._view is not None:
            self.dense = tape.alias(self.dense, below=float("inf"))
        self.is_owned = True
        while self._sparse:
            self._sparse.pop().add_to(self.dense)
        return self.dense
