"""From a name such as `backend:device` to an open device."""

from __future__ import annotations

import functools
import pkgutil
import threading
from typing import Any, NamedTuple

from trivet.backend.plugins import discover
from trivet.backend.protocol import PRIMITIVES, Backend
from trivet.core.device import Device
from trivet.core.errors import BackendError, TrivetTypeError, TrivetValueError
from trivet.core.tensor import DeviceLike

_plugins = functools.cache(discover)
_devices: dict[str, Device] = {}  # under every spelling that has been asked for
_opening = threading.RLock()


class BackendStatus(NamedTuple):
    """A backend's devices, or the reason that it has none."""

    name: str
    devices: tuple[str, ...]
    problem: str | None


def resolve_device(device: DeviceLike) -> Device:
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TrivetTypeError(
            f"a device is a Device or a string such as 'numpy:cpu', got {type(device).__name__}"
        )
    if device not in _devices:
        with _opening:
            _devices[device] = _open(device)
    return _devices[device]


def open_devices() -> list[Device]:
    return list(dict.fromkeys(list(_devices.values())))


def _open(spelling: str) -> Device:
    backend_name, _, wanted = spelling.partition(":")
    backend_class = _load(backend_name)
    known = backend_class.devices()
    wanted = wanted or backend_class.default_device()
    name = next((name for name in known if f"{name}:".startswith(f"{wanted}:")), None)
    if name is None:
        choices = ", ".join(f"{backend_name}:{name}" for name in known)
        raise TrivetValueError(
            f"there is no device {spelling!r} here; {backend_name} has {choices}"
        )
    full_name = f"{backend_name}:{name}"
    if full_name not in _devices:
        _devices[full_name] = Device(backend_name, name, backend_class(name))
    return _devices[full_name]


def _load(name: str) -> type[Backend[Any]]:
    offers, refusals = _plugins()
    if name in offers:
        try:
            backend_class: type[Backend[Any]] = pkgutil.resolve_name(offers[name].backend)
            missing = [p for p in PRIMITIVES if not _implements(backend_class, p)]
            if not missing and backend_class.devices():
                return backend_class
            problem = f"it lacks the primitives {', '.join(missing)}" if missing else "no device"
        except Exception as error:
            problem = "; ".join(filter(None, [f"{error}" or repr(error), offers[name].install]))
    elif name in refusals:
        problem = refusals[name]
    else:
        known = ", ".join(offers) or "none, as trivet is not installed"
        raise TrivetValueError(f"unknown backend {name!r}; the known backends are {known}")
    raise BackendError(f"backend {name!r} cannot be used: {problem}")


def _implements(backend_class: type, primitive: str) -> bool:
    method = getattr(backend_class, primitive, None)
    return callable(method) and not getattr(method, "__isabstractmethod__", False)


def backend_statuses(*names: str) -> list[BackendStatus]:
    """These backends or all that are installed, usable or not. This imports each one's library."""
    offers, refusals = _plugins()
    statuses = []
    for name in names or {**offers, **refusals}:
        try:
            devices = tuple(f"{name}:{device}" for device in _load(name).devices())
            statuses.append(BackendStatus(name, devices, None))
        except BackendError as error:
            statuses.append(BackendStatus(name, (), str(error)))
    return statuses


def available_backends() -> list[str]:
    """The names of the backends that can be used here.

    >>> "numpy" in tv.available_backends()
    True
    """
    return [status.name for status in backend_statuses() if status.devices]
