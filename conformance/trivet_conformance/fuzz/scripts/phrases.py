"""What the writers of scripts have in common."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from trivet_conformance.fuzz.scripts.log import WAYS_TO_READ

T = TypeVar("T")
Lines = list[str]

_WIDTHS = (3, 4, 12, 33)
_LARGE_WIDTHS = (1500, 66_000, 66_000)  # past the sizes below which a backend may compute at once


def block(heading: str, lines: Iterable[str]) -> Lines:
    return [f"{heading}:", *[f"    {line}" for line in list(lines) or ["pass"]]]


class Writer:
    """Tensors hold whole numbers, and have `width` columns."""

    large_share = 0.3

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def lines(self) -> Lines:
        raise NotImplementedError

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, kinds: Mapping[Callable[[], Lines], float], least: int, most: int) -> Lines:
        """Statements of kinds that are drawn by weight."""
        count = self.rng.randint(least, most)
        chosen = self.rng.choices(list(kinds), list(kinds.values()), k=count)
        return [line for kind in chosen for line in kind()]

    def width(self) -> str:
        return f"width = {self.pick(*_LARGE_WIDTHS if self.chance(self.large_share) else _WIDTHS)}"

    def tensor(self, shape: str, dtype: str = "float32") -> str:
        return f"xp.asarray(whole_numbers({self.rng.randrange(100)}, {shape}, {dtype!r}))"

    def places(self, size: int, count: int, *, bad: bool = False) -> list[int]:
        """Indices for an axis of this size. If they are `bad`, one is out of range."""
        places = [self.rng.randrange(-size, size) for _ in range(count)]
        if bad:
            places[self.rng.randrange(count)] = self.pick(size, -size - 1, 99, 2**31 - 1)
        return places

    def indices(self, size: int, count: int, *, bad: bool = False) -> str:
        return f"xp.asarray({self.places(size, count, bad=bad)}, dtype=xp.int32)"

    def read(self, value: str) -> str:
        way = self.pick(*WAYS_TO_READ)
        return f"read({value})" if way == "numpy" or self.chance(0.5) else f"read({value}, {way!r})"
