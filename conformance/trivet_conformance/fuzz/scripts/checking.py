"""Runs a script on the reference and on a device, and compares what they read."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.fuzz.checking import Wanted, compare, devices_by_mode
from trivet_conformance.fuzz.scripts.log import Entry, Log
from trivet_conformance.fuzz.scripts.model import Model
from trivet_conformance.oracle import holding

Function = Callable[[Any, Log], None]


def check_script(
    function: Function, device: tv.Device | str, mode: str = "plain", *, runs: int = 1
) -> None:
    """Raise if `function(xp, read)` reads other things on the device than on the reference.

    A race may need many `runs` to show.
    """
    opened = devices_by_mode(device)[mode]
    verify(function, expect(function, opened), opened, runs)


@np.errstate(all="ignore")
def reference_log(function: Function, *, defers_index_errors: bool) -> list[Entry]:
    """It raises if the script is not valid."""
    log = Log(is_reference=True)
    with _own_random_state():
        function(Model(defers_index_errors=defers_index_errors), log)
    return log.entries


def expect(function: Function, device: tv.Device) -> list[list[Entry]]:
    """The right logs. A device that may defer index errors may also raise them at once."""
    rules = [True, False] if device.backend.defers_index_errors else [False]
    with holding(np.dtype(dtype.name) for dtype in device.dtypes):
        return [reference_log(function, defers_index_errors=defers) for defers in rules]


def verify(function: Function, logs: Sequence[list[Entry]], device: tv.Device, runs: int) -> None:
    for _ in range(runs):
        entries = _device_log(function, device)
        differences = [_difference(entries, wanted) for wanted in logs]
        if all(differences):
            raise AssertionError(differences[0])


def _device_log(function: Function, device: tv.Device) -> list[Entry]:
    log = Log(is_reference=False)
    with (
        tv.use_backend(device),
        device.backend.under_test(),
        _own_random_state(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "compile: ", RuntimeWarning)
        try:
            function(tv, log)
        finally:
            with contextlib.suppress(IndexError):  # one that is unreported would reach the next
                tv.synchronize()
    return log.entries


@contextlib.contextmanager
def _own_random_state() -> Iterator[None]:
    """A script may seed and draw from the generators of the whole process."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def _difference(entries: list[Entry], wanted: list[Entry]) -> str | None:
    for (_, got), (label, value) in zip(entries, wanted):
        if not isinstance(got, str) and not isinstance(value, str):
            try:
                compare(label, got, Wanted(label, value))
            except AssertionError as error:
                return str(error)
        elif _in_words(got) != _in_words(value):
            return f"{label} gives {_in_words(got)}, not {_in_words(value)}"
    if len(entries) != len(wanted):
        return f"there are {len(entries)} reads, not {len(wanted)}"
    return None


def _in_words(value: Any) -> str:
    return value if isinstance(value, str) else "a tensor's values"
