"""Which device new tensors are made on."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from trivet.backend.protocol import Backend
from trivet.backend.registry import register, resolve_device
from trivet.core.tensor import DeviceLike
from trivet.types.device import Device
from trivet.types.errors import TrivetError, TrivetTypeError, TrivetValueError

_scoped: ContextVar[Device | None] = ContextVar("trivet.backend", default=None)
_process_wide: Device | None = None


def get_backend() -> Device:
    """The device that new tensors are made on.

    It comes from the innermost `use_backend`, `set_backend` or `TRIVET_BACKEND`, in that order.

    >>> tv.get_backend()
    Device('numpy:cpu')
    """
    return _scoped.get() or _process_wide or _from_environment()


def _from_environment() -> Device:
    chosen = os.environ.get("TRIVET_BACKEND")
    try:
        return set_backend(chosen or "numpy")
    except TrivetError as error:
        if chosen:
            error.add_note(f"The environment has TRIVET_BACKEND={chosen}")
        raise


def device_for(operation: str, device: DeviceLike) -> Device:
    """The device that a user's call names."""
    try:
        return resolve_device(device)
    except (TrivetTypeError, TrivetValueError) as error:
        raise type(error)(f"{operation}: {error}") from None


def set_backend(device: DeviceLike, /) -> Device:
    """Make new tensors on `backend[:device]` in every thread, outside `use_backend` blocks.

    >>> tv.set_backend("numpy")
    Device('numpy:cpu')
    """
    global _process_wide
    _process_wide = device_for("set_backend", device)
    return _process_wide


@contextlib.contextmanager
def use_backend(device: DeviceLike, /) -> Iterator[Device]:
    """Make new tensors on `backend[:device]` inside the block, in this thread or task alone.

    >>> with tv.use_backend("numpy:cpu"):
    ...     tv.zeros(3).device
    Device('numpy:cpu')
    """
    resolved = device_for("use_backend", device)
    token = _scoped.set(resolved)
    try:
        yield resolved
    finally:
        _scoped.reset(token)


def register_backend(name: str, backend: type[Backend[Any]] | Backend[Any]) -> Device:
    """Offer a backend's class, or one instance, under `name` in this process. No package is needed.

    Registering a name again replaces its backend, also where `set_backend` chose it. Tensors of
    the old one keep working, and `to_device` moves them.
    """
    global _process_wide
    successors = register(name, backend)
    if _process_wide in successors:
        _process_wide = successors[_process_wide]
    return resolve_device(name)
