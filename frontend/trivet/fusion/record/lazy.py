"""A fusing backend's array."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend.verdicts import NO_DOUBTS, Doubts
from trivet.fusion.generator import Memory, Place
from trivet.fusion.plan.subscripts import subscripted
from trivet.types.dtypes import DType
from trivet.types.layout import Layout, Shape

if TYPE_CHECKING:
    from trivet.fusion.record.tape import Position, Tape

Bounds = tuple[int, int]  # the least and the greatest

_OUTLINES_KEPT = 256


class Lazy:
    """It is in one of four states, and work that reads it enters it on the tape accordingly.

    - Stored: it has `memory` and a `layout`.
    - Pending: it has a `slot` on the tape and no memory. A write makes a stored one pending.
    - Parked: a flush had no need to store it, and left it a `recipe` over other arrays.
    - A view: it has a `base` and a `recipe`, and is derived anew after a write, so it shows that.

    A stored array has a slot too, while work on the tape reads it.
    """

    __slots__ = (
        "__weakref__", "base", "bounds", "doubts", "dtype", "entry", "layout", "lent", "memory",
        "readers", "recipe", "shape", "slot",
    )  # fmt: skip

    shape: Shape
    dtype: DType
    doubts: Doubts
    slot: int | None
    memory: Memory | None
    layout: Layout
    base: Lazy | None
    recipe: Any  # the name of an entry, and its arguments
    entry: tuple[Tape, Position] | None  # where a view was last put on a tape
    bounds: Bounds | None  # of its integers, as far as they are known
    lent: Any  # a library's array on its memory, if the backend keeps one
    readers: Any  # the parked arrays whose recipes have read it since it was last stored

    @property
    def root(self) -> Lazy:
        """What a view is derived from, in the end."""
        while self.base is not None:
            self = self.base
        return self

    @property
    def is_parked(self) -> bool:
        is_off_tape = self.slot is None and self.memory is None and self.base is None
        return is_off_tape and self.recipe is not None and self.recipe[0] != "scalar"

    def sources(self) -> list[Lazy]:
        """The arrays that the recipe of a parked one reads, through any views."""
        args = [part for arg in self.recipe[1] for part in (arg if type(arg) is list else [arg])]
        return [arg.root for arg in args if type(arg) is Lazy]


_allocate = object.__new__


def new(shape: Shape, dtype: DType, recipe: Any = None, base: Lazy | None = None) -> Lazy:
    """A function, since it takes half the time of a call of the class."""
    array = _allocate(Lazy)
    array.shape = shape
    array.dtype = dtype
    array.recipe = recipe
    array.base = base
    array.doubts = NO_DOUBTS
    array.slot = array.entry = array.memory = array.bounds = array.lent = array.readers = None
    return array


def stored(memory: Memory, layout: Layout, dtype: DType) -> Lazy:
    array = new(layout[0], dtype)
    array.memory, array.layout = memory, layout
    return array


def number(value: Any, dtype: DType) -> Lazy:
    """An operand that becomes an argument of a plan."""
    return new((), dtype, ("scalar", value))


def view(base: Lazy, name: str, argument: Any, shape: Shape) -> Lazy:
    return new(shape, base.dtype, (name, argument), base)


def view_like(x: Lazy, base: Any = None) -> Lazy:
    """Another array for the same view, of its own base unless one is given."""
    return new(x.shape, x.dtype, x.recipe, base or x.base)


@functools.lru_cache(_OUTLINES_KEPT)
def outline(shape: Shape) -> NDArray[Any]:
    """An array without memory, which checks a subscript and gives its shape faster than Python."""
    return np.empty(shape, np.dtype([]))


def place_of(x: Lazy) -> Place | None:
    """Where it lies, if it is stored or is a view that only changes the strides of what is."""
    if x.base is None:
        return None if (memory := x.memory) is None else (memory, x.layout)
    if (place := place_of(x.base)) is None:
        return None
    x.doubts = x.base.doubts
    (memory, layout), (name, argument) = place, x.recipe
    if name == "getitem":
        layout = subscripted(layout, argument, x.shape)
    elif name == "reshape":
        return None if (reshaped := layout.reshaped(argument)) is None else (memory, reshaped)
    else:
        layout = layout.permuted(argument) if name == "permute" else layout.broadcast(argument)
    return memory, layout
