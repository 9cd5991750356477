"""Holding Ctrl-C back for a moment."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import threading
from typing import Any

# `signal` wraps these in conversions to enums, which cost more than a short plan's launches.
_handler_of, _set_handler, _SIGINT = _signal.getsignal, _signal.signal, _signal.SIGINT


class uninterrupted:
    """A Ctrl-C inside the block takes effect when the block ends, or at `allow`."""

    __slots__ = ("_handler", "_held")

    def __enter__(self) -> uninterrupted:
        self._held: tuple[Any, ...] = ()
        self._handler = handler = _handler_of(_SIGINT)
        # Only a handler in Python raises, and only in the main thread.
        if callable(handler) and threading.get_ident() == threading.main_thread().ident:
            _set_handler(_SIGINT, self._hold)
        else:
            self._handler = None
        return self

    def _hold(self, *arguments: Any) -> None:
        self._held = arguments

    def allow(self) -> None:
        if held := self._held:
            self._held = ()
            self._handler(*held)

    def __exit__(self, *_: object) -> None:
        if self._handler is not None:
            _set_handler(_SIGINT, self._handler)
            if self._held:
                self.allow()
