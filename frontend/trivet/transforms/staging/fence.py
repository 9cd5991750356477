"""Keeps a logged function's tensors out of other threads, whose work the log would miss."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from trivet.core.batches import Batch
from trivet.core.bind import Mode, active_modes
from trivet.core.tensor import Tensor, keepers_of
from trivet.transforms.autodiff.tape import drop_spent
from trivet.types.errors import TrivetRuntimeError


class _Link(NamedTuple):
    """It stands in a tensor's chain of nodes, so that no call with that tensor skips `bind`."""

    tape: Fence
    below: Any


class Fence(Mode):
    """To a tensor it is like a tape that follows no gradient."""

    is_open = False

    def __init__(self, name: str, stager: Mode) -> None:
        self._name, self._thread = name, threading.get_ident()
        self.level, self.repeats = stager.level, stager.repeats
        self._stager: Mode | None = stager

    @property
    def is_spent(self) -> bool:
        return self._stager is None

    def remove(self) -> None:
        self._stager = None

    def enclose(self, x: Tensor) -> None:
        """For a new tensor. A batched one is confined already."""
        node = x._node
        if type(x._array) is not Batch and (node is None or node.tape.level < self.level):
            x._node = _Link(self, node)  # type: ignore[assignment]

    def keep(self, x: Tensor) -> None:
        """Make a write to this memory move its target elsewhere."""
        keepers: Any = keepers_of(x)
        if self not in keepers:
            drop_spent(keepers)
            keepers.append(self)

    def absence(self) -> Exception | None:
        if self.is_spent or self._thread == threading.get_ident() or self._stager in active_modes():
            return None
        return TrivetRuntimeError(
            f"{self._name}: a tensor that the function made was used in another thread, whose "
            "work could not be repeated; start it with contextvars.copy_context().run"
        )
