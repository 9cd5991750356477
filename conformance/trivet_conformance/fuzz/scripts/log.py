"""What a script has read, which is all that is compared."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet_conformance.fuzz.scripts.model import Modelled
from trivet_conformance.oracle import Array

_SWITCH_INTERVAL = 1e-5  # seconds; Python's own lets a thread finish most short programs alone
_PATIENCE = 300  # seconds


def _through_a_file(x: tv.Tensor) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        tv.save(path := Path(folder, "read.safetensors"), {"x": x})
        loaded: Array = tv.load(path)["x"].numpy()
    return loaded


WAYS_TO_READ: dict[str, Callable[[tv.Tensor], Array]] = {
    "numpy": lambda x: x.numpy(),
    "tolist": lambda x: np.array(x.tolist(), x.dtype.name).reshape(x.shape),
    "dlpack": lambda x: np.from_dlpack(x, device="cpu", copy=True),
    "save": _through_a_file,
}


class Entry(NamedTuple):
    label: str
    value: Array | str


class Log:
    """A script's `read`. On the reference, threads run one after the other."""

    def __init__(self, *, is_reference: bool, place: str = "") -> None:
        self.entries: list[Entry] = []
        self._is_reference = is_reference
        self._place = place

    def __call__(self, value: Any, way: str = "numpy") -> None:
        """Note a tensor's values or its refusal to give them, or a Python value and its type."""
        if isinstance(value, tuple | list | dict):
            self._note(f"a {type(value).__name__} of {len(value)}")
            for part in value.items() if isinstance(value, dict) else value:
                self(part, way)
        elif isinstance(value, tv.Tensor | Modelled):
            try:
                self._note(WAYS_TO_READ["numpy" if self._is_reference else way](value))  # type: ignore[arg-type]
            except IndexError:
                self._note("an IndexError")
        else:
            self._note(f"the {type(value).__name__} {value!r}")

    def _note(self, value: Array | str) -> None:
        self.entries.append(Entry(f"read {len(self.entries) + 1}{self._place}", value))

    def in_threads(self, work: Callable[[Log, int], None], count: int) -> None:
        """Run `work(read, k)` in threads 0 to `count - 1`, each with a `read` of its own."""
        logs = [
            Log(is_reference=self._is_reference, place=f" of thread {k}{self._place}")
            for k in range(count)
        ]
        if self._is_reference:
            for k, log in enumerate(logs):
                work(log, k)
        else:
            _at_once(lambda k: work(logs[k], k), count)
        self.entries += [entry for log in logs for entry in log.entries]


def _at_once(work: Callable[[int], None], count: int) -> None:
    """The threads are daemons, so that a deadlock is a failure to report and no hang."""
    start, errors = threading.Barrier(count), []

    def run(k: int) -> None:
        start.wait()
        try:
            work(k)
        except Exception as error:
            errors.append(error)

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(run, k), daemon=True)
        for k in range(count)
    ]
    deadline = time.monotonic() + _PATIENCE
    with contextlib.ExitStack() as undo:
        undo.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL)
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(deadline - time.monotonic())
    if any(thread.is_alive() for thread in threads):
        raise TimeoutError(f"threads were still at work after {_PATIENCE} s")
    if errors:
        raise errors[0]
