"""How fast the Triton backend aims to be."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..models import DECODING, TRAINING
from ..workload import COMPILE_MODES

_SEVERAL_OPERATIONS = r"(?!.*(x > 0\.5|index_select|take_along_axis|row scatter|tril))"
_BEST_PEER = "the best peer"
_STANDS_FOR = {
    "torch.compile": tuple(COMPILE_MODES),
    _BEST_PEER: ("torch", *COMPILE_MODES, "jax.jit"),
}


def seconds_of(name: str, times: dict[str, float]) -> float | None:
    """`torch.compile` counts with the best of the modes that were timed."""
    return min((times[n] for n in _STANDS_FOR.get(name, [name]) if n in times), default=None)


class Target(NamedTuple):
    rows: str
    """In words."""
    pattern: str
    """Matches the start of those rows' names."""
    speedup: float
    peer: str
    own: str = "trivet"

    def __str__(self) -> str:
        compiled = ", under `tv.compile`" * (self.own != "trivet")
        peer = {"torch": "eager torch", _BEST_PEER: _BEST_PEER}.get(self.peer, f"`{self.peer}`")
        return f"{self.rows}{compiled}: {self.speedup:g}x {peer}"

    def speedup_in(self, times: dict[str, float]) -> float | None:
        theirs = seconds_of(self.peer, times)
        return theirs / times[self.own] if theirs and self.own in times else None

    def is_for(self, row: str) -> bool:
        return bool(re.match(self.pattern, row))


TARGETS = {
    "large": [
        Target("Every row", "", 0.95, _BEST_PEER),
        Target("Several operations", _SEVERAL_OPERATIONS, 3, "torch"),
        Target("Several operations", _SEVERAL_OPERATIONS, 1.3, "torch.compile"),
        Target("Several operations", _SEVERAL_OPERATIONS, 1.3, "jax.jit"),
        Target("Row scatter-add", ".*row scatter-add", 1.5, "torch"),
    ],
    "small": [
        Target("Several operations", _SEVERAL_OPERATIONS, 1.5, "torch"),
        Target("Several operations", _SEVERAL_OPERATIONS, 2, "torch.compile", "tv.compile"),
    ],
    "first-calls": [Target("Every row", "", 4, "torch.compile")],
    "models": [
        Target("Decoding", DECODING, 2, "torch"),
        Target("Decoding", DECODING, 1.5, "torch.compile", "tv.compile"),
        Target("Training", TRAINING, 1.2, "torch.compile", "tv.compile"),
    ],
}
"""By part."""
