"""Keeps a device's work in order when threads or blocks of code use streams of their own."""

from __future__ import annotations

from collections.abc import Callable

import torch

from trivet.fusion import Memory
from trivet_torch import streams


class StreamOrder:
    """Pending work runs on the stream of whoever needs it, not of whoever recorded it.

    So a stream that takes over first waits, on the device, for the one that had the last turn.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._handle: int | None = None
        self._stream: torch.cuda.Stream | None = None
        self._has_changed = False

    def take_turn(self) -> Callable[[Memory], None] | None:
        """Make the current stream fit to go on. The caller holds the recorder's lock."""
        if (handle := streams.stream_handle(self._device)) != self._handle:
            if streams.is_capturing(self._device):
                return None  # a capture starts with a wait for the device, and allows no other
            stream = streams.current_stream(self._device)
            if self._stream is not None:
                stream.wait_stream(self._stream)
                self._has_changed = True
            self._stream, self._handle = stream, handle
        return self._note_use if self._has_changed else None

    def _note_use(self, memory: Memory) -> None:
        """Or torch would hand freed memory back to the stream that allocated it, while in use."""
        memory.owner.record_stream(self._stream)
