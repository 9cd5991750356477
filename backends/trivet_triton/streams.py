"""Keeps a device's work in order when threads or blocks of code use streams of their own."""

from __future__ import annotations

import weakref

import torch

from trivet.fusion import Memory
from trivet_torch.support import streams


class StreamOrder:
    """Pending work runs on the stream of whoever needs it, not of whoever recorded it.

    So a stream that takes over first waits, on the device, for the one that had the last turn.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.is_capturing = streams.capture_test(device)
        self._handle: int | None = None
        self._stream: torch.cuda.Stream | None = None
        self._has_changed = False
        self._noted = weakref.WeakSet[Memory]()  # in this turn

    def take_turn(self) -> bool:
        if (handle := streams.stream_handle(self._device)) != self._handle:
            if streams.is_capturing(self._device):
                return False  # a capture starts with a wait for the device, and allows no other
            stream = streams.current_stream(self._device)
            if self._stream is not None:
                stream.wait_stream(self._stream)
                self._has_changed = True
                self._noted.clear()
            self._stream, self._handle = stream, handle
        return self._has_changed

    def note_use(self, memory: Memory) -> None:
        """Or torch would hand freed memory back to the stream that allocated it, while in use."""
        if memory not in self._noted:
            memory.owner.record_stream(self._stream)
            self._noted.add(memory)
