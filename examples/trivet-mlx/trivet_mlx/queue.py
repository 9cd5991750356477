"""When MLX's lazy work runs."""

import functools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from trivet.backend import BackendError, fork_safe_lock

# MLX puts work off until a value is read, so a loop that reads nothing would grow without end.
MOST_PENDING = 128
# MLX counts an axis in an int32, and a lookup may make one axis of all.
MOST_ELEMENTS = 2**31 - 1


def _check_size(x: mx.array) -> None:
    """On the CPU, an allocation that fails ends the process, so a hopeless one must not start."""
    if x.size > MOST_ELEMENTS or x.nbytes > mx.get_memory_limit():
        raise MemoryError(f"MLX cannot hold an array of shape {x.shape}")


class Queue:
    """The work of one device, on a stream that all threads share.

    MLX's default streams belong to one thread each, and no other can read what is pending there.
    """

    def __init__(self, device: mx.Device) -> None:
        self._stream = mx.new_thread_unsafe_stream(device)
        self._lock = fork_safe_lock()
        self._pending: list[weakref.ref[mx.array]] = []
        self._is_in_primitive = False
        self._process = os.getpid()

    def recording(self, primitive: Callable[..., mx.array]) -> Callable[..., mx.array]:
        """`primitive`, with its work on this queue."""

        @functools.wraps(primitive)
        def record(*arguments: Any) -> mx.array:
            with self._lock:
                if self._is_in_primitive:
                    return primitive(*arguments)
                if len(self._pending) >= MOST_PENDING:
                    self.run_all()
                try:
                    self._is_in_primitive = True
                    with mx.stream(self._stream):
                        result = primitive(*arguments)
                finally:
                    self._is_in_primitive = False
                _check_size(result)
                self._pending.append(weakref.ref(result))
                return result

        return record

    def run(self, arrays: Sequence[mx.array]) -> None:
        """Compute these arrays, and wait for them."""
        if os.getpid() != self._process:  # It would wait for ever for the stream's thread.
            raise BackendError("mlx: MLX does not survive a fork; start processes with 'spawn'")
        with self._lock:
            mx.eval(*arrays)

    def run_all(self) -> None:
        """Compute every array that is still in use."""
        with self._lock:
            pending, self._pending = self._pending, []
            self.run([array for reference in pending if (array := reference()) is not None])
