"""The parked arrays that read a memory or another parked array, which must never see a write."""

from __future__ import annotations

import weakref

from trivet.fusion.generator import Memory
from trivet.fusion.record import lazy
from trivet.fusion.record.lazy import Lazy


def note_reader(array: Lazy) -> None:
    """Note an array that has just been parked, with all that its recipe reads."""
    for source in array.sources():
        if source.recipe is None or source.recipe[0] != "scalar":
            read = source.memory or source
            if read.readers is None:
                read.readers = weakref.WeakKeyDictionary()  # whose order is the same on every run
            read.readers[array] = None


def parked_readers(read: Memory | Lazy) -> list[Lazy]:
    return [reader for reader in read.readers or () if reader.is_parked]


def hand_over_readers(x: Lazy) -> None:
    """Once a parked array is stored, those that read it get an array of their own on its memory."""
    twin = lazy.stored(x.memory, x.layout, x.dtype)  # type: ignore[arg-type]

    def replaced(arg: object) -> object:
        if type(arg) is list:
            return list(map(replaced, arg))
        if type(arg) is Lazy and arg.base is not None and arg.root is x:
            return lazy.view_like(arg, replaced(arg.base))
        return twin if arg is x else arg

    for reader in parked_readers(x):
        reader.recipe = reader.recipe[0], tuple(map(replaced, reader.recipe[1]))
        note_reader(reader)
    x.readers = None
