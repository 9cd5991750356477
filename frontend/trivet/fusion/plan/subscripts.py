"""Basic subscripts as positions on each axis, by arithmetic that symbols can follow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from trivet.types.layout import Layout, Shape


class Run(NamedTuple):
    """Evenly spaced positions on an axis. Unlike a range, it can hold symbols."""

    start: int
    step: int
    length: int


Picks = tuple[int | Run, ...]


def picks_of(source: Shape, key: Any, shape: Shape) -> Picks:
    """What a valid key takes of each axis. Its result has this shape, and is not empty."""
    entries = key if type(key) is tuple else (key,)
    spanned = len(source) - sum(entry is not None and entry is not ... for entry in entries)
    picks: list[int | Run] = []
    lengths = iter(shape)
    for entry in entries:
        if entry is None:
            next(lengths)
        elif entry is ...:
            picks += [Run(0, 1, next(lengths)) for _ in range(spanned)]
        elif type(entry) is slice:
            picks.append(_run_of(entry, source[len(picks)], next(lengths)))
        else:
            picks.append(_from_start(entry, source[len(picks)]))
    return (*picks, *[Run(0, 1, length) for length in lengths])


def picked(layout: Layout, picks: Picks) -> Layout:
    shape, strides, offset = [], [], layout.offset
    for pick, stride in zip(picks, layout.strides):
        if isinstance(pick, Run):
            shape.append(pick.length)
            strides.append(pick.step * stride)
        offset += (pick.start if isinstance(pick, Run) else pick) * stride
    return Layout(tuple(shape), tuple(strides), offset)


def subscripted(layout: Layout, key: Any, shape: Shape) -> Layout:
    if 0 in shape:
        return Layout(shape, (0,) * len(shape), 0)
    layout = picked(layout, picks_of(layout.shape, key, shape))
    return layout if len(layout.shape) == len(shape) else layout.reshaped(shape)  # type: ignore[return-value]


def is_box(picks: Picks) -> bool:
    return all(type(pick) is Run and pick.step == 1 for pick in picks)


def around(box: Any, shape: Shape) -> Iterator[Picks]:
    """Boxes that cover all of this shape but one box, without overlap."""
    for axis, (run, size) in enumerate(zip(box, shape)):
        end = run.start + run.length
        for side in (Run(0, 1, run.start), Run(end, 1, size - end)):
            if side.length:
                yield *box[:axis], side


def _plain(number: Any) -> int:
    """NumPy's integers would overflow in arithmetic. A symbol stays as it is."""
    return number.item() if hasattr(number, "item") else number  # type: ignore[no-any-return]


def _from_start(position: int, size: int) -> int:
    position = _plain(position)
    return position if position >= 0 else position + size


def _run_of(entry: slice, size: int, length: int) -> Run:
    step = 1 if entry.step is None else _plain(entry.step)
    if entry.start is None:
        start = 0 if step > 0 else size - 1
    else:
        start = _from_start(entry.start, size)
        start = max(start, 0) if step > 0 else min(start, size - 1)
    return Run(start, step if length > 1 else 1, length)
