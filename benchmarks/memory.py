"""Peak memory as the system or the GPU's allocator sees it, the same way for every library."""

from __future__ import annotations

import contextlib
import importlib
import re
from collections.abc import Callable
from pathlib import Path

import trivet as tv

_STATUS = Path("/proc/self/status")


def peak_meter(device: tv.Device) -> Callable[[], int | None]:
    """A function that gives the process's peak in bytes, less what it holds now, if it can tell."""
    if device.name.startswith("cuda"):
        cuda = importlib.import_module("torch").cuda
        cuda.reset_peak_memory_stats(device.name)
        held = cuda.memory_allocated(device.name)
        return lambda: cuda.max_memory_allocated(device.name) - held
    with contextlib.suppress(OSError):
        _STATUS.with_name("clear_refs").write_text("5")  # Linux starts the peak again from here
    resident = _status("VmRSS")
    return lambda: _status("VmHWM") - resident if _status("VmHWM") else None


def _status(field: str) -> int:
    found = _STATUS.exists() and re.search(rf"{field}:\s*(\d+) kB", _STATUS.read_text())
    return int(found[1]) * 1024 if found else 0
