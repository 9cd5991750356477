"""From a name such as `backend:device` to an open device."""

from __future__ import annotations

import contextlib
import functools
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trivet.backend.plugins import discover
from trivet.backend.protocol import Backend
from trivet.backend.validation import name_problem, problem_of
from trivet.core.op import clear_function_caches
from trivet.core.tensor import DeviceLike
from trivet.interop.dlpack import HOST
from trivet.types.device import Device
from trivet.types.errors import BackendError, TrivetTypeError, TrivetValueError
from trivet.types.forking import fork_safe_lock

_plugins = functools.cache(discover)
_registered: dict[str, Any] = {}  # a class or an instance, by name
_devices: dict[str, Device] = {}  # under every spelling that has been asked for
# Where there are several devices such as `backend:gpu:N`, and their library has a current one:
_current_numbers: dict[str, Callable[[], int | None]] = {}  # what gives its N, by `backend:gpu`
_following: dict[str, str] = {}  # `backend:gpu`, by each spelling that means the current one
_opening = fork_safe_lock()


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
    if device in _devices:
        return _devices[device]
    if device not in _following:
        with _opening:
            _open(device)
    return _devices.get(device) or _current_device(_following[device])


def open_devices() -> list[Device]:
    return list(dict.fromkeys(list(_devices.values())))


def device_at(location: tuple[int, int], near: Device) -> Device | None:
    """`near`, or else another device of its backend, that has this DLPack type and number."""
    if near.backend.dlpack_device() == location:
        return near
    # Opening a GPU takes some of its memory, so only those with the right number are tried.
    numbers = ("",) if location == HOST else (str(location[1]), "")
    names = [name for name in near.backend.devices() if name.partition(":")[2] in numbers]
    for name in names:
        if name in near.backend.emulated_devices:
            continue
        with contextlib.suppress(TrivetValueError):  # a registered instance has only one
            device = resolve_device(f"{near.backend_name}:{name}")
            if device.backend.dlpack_device() == location:
                return device
    return None


def _open(spelling: str) -> None:
    backend_name, _, wanted = spelling.partition(":")
    backend, known = _load(backend_name)
    name = _chosen(backend_name, backend, known, wanted)
    kind = name.partition(":")[0]
    if sum(other.startswith(f"{kind}:") for other in known) > 1:
        number = functools.partial(backend.current_device_number, kind)
        with _blaming(backend_name, "current_device_number"):
            has_current = number() is not None
        if has_current:
            _current_numbers[f"{backend_name}:{kind}"] = number
            if wanted != name:
                _following[spelling] = f"{backend_name}:{kind}"
                return
    full_name = f"{backend_name}:{name}"
    if full_name not in _devices:
        _devices[full_name] = _new_device(backend_name, backend, name)
    _devices[spelling] = _devices[full_name]


def _current_device(prefix: str) -> Device:
    return resolve_device(f"{prefix}:{_current_numbers[prefix]()}")


def current_device_numbers() -> str:
    """A value that changes whenever a name without a number comes to mean another device."""
    if not _current_numbers:
        return ""
    return " ".join([f"{prefix}:{number()}" for prefix, number in list(_current_numbers.items())])


def _chosen(backend_name: str, backend: Any, known: Sequence[str], wanted: str) -> str:
    with _blaming(backend_name, "default_device"):
        prefix = wanted or backend.default_device()
    for name in known:
        if f"{name}:".startswith(f"{prefix}:"):
            return name
    choices = ", ".join(f"{backend_name}:{name}" for name in known)
    raise TrivetValueError(
        f"there is no device '{backend_name}:{prefix}' here; {backend_name} has {choices}"
    )


def _new_device(backend_name: str, backend: Any, name: str) -> Device:
    with _blaming(backend_name, f"opening {name}"):
        instance: Backend[Any] = backend(name) if isinstance(backend, type) else backend
        if problem := problem_of(instance):
            raise _unusable(backend_name, problem)
        return Device(backend_name, name, instance)


def _load(name: str) -> tuple[Any, Sequence[str]]:
    """The backend of this name, and its devices."""
    offers, refusals = _plugins()
    if name in _registered:
        return _checked(name, _registered[name])
    if name in offers:
        try:
            backend = pkgutil.resolve_name(offers[name].backend)
        except (Exception, SystemExit) as error:
            cause = (
                str(error) if isinstance(error, ImportError) else f"its import failed: {error!r}"
            )
            raise _unusable(name, "; ".join(filter(None, [cause, offers[name].install]))) from error
        return _checked(name, backend)
    if name in refusals:
        raise _unusable(name, refusals[name])
    known = ", ".join([*offers, *_registered]) or "none, as trivet is not installed"
    raise TrivetValueError(f"unknown backend {name!r}; the known backends are {known}")


def _checked(name: str, backend: Any) -> tuple[Any, Sequence[str]]:
    is_class = isinstance(backend, type)
    with _blaming(name, "devices"):
        if problem := problem_of(backend):
            raise _unusable(name, problem)
        # An instance is open already, so it stands for one device.
        known = backend.devices() if is_class else [backend.default_device()]
        if isinstance(known, str) or not all(isinstance(device, str) for device in known):
            raise _unusable(name, f"devices must give a sequence of strings, got {known!r}")
    if not known:
        raise _unusable(name, "no device")
    return backend, known


def _unusable(name: str, problem: str) -> BackendError:
    return BackendError(f"backend {name!r} cannot be used: {problem}")


@contextlib.contextmanager
def _blaming(name: str, step: str) -> Iterator[None]:
    try:
        yield
    except BackendError:
        raise
    except (Exception, SystemExit) as error:
        raise _unusable(name, f"{step} failed: {error!r}") from error


def register(name: str, backend: Any) -> dict[Device, Device]:
    """Add or replace a backend of no package. It gives the successor of each replaced device."""
    if problem := name_problem(name):
        raise TrivetValueError(f"register_backend: {problem}")
    if name in installed_names():
        raise _unusable(name, "an installed plugin has that name; choose another")
    with _opening:
        _, known = _checked(name, backend)
        default = _chosen(name, backend, known, "")
        old = {spelling: d for spelling, d in _devices.items() if d.backend_name == name}
        names = {default, *[device.name for device in old.values() if device.name in known]}
        new = {own: _new_device(name, backend, own) for own in names}
        # Only now, so that a faulty version leaves the one before it in place.
        _registered[name] = backend
        for spelling, device in old.items():
            del _devices[spelling]
            device.backend_name = f"{name} (replaced)"
        for table in (_following, _current_numbers):
            for spelling in [s for s in table if s.partition(":")[0] == name]:
                del table[spelling]
        _devices.update({str(device): device for device in new.values()})
        clear_function_caches()  # or they would keep the old devices alive
    return {device: new.get(device.name, new[default]) for device in old.values()}


def installed_names() -> list[str]:
    """The names of all plugins, usable or not. This imports no backend's library."""
    offers, refusals = _plugins()
    return [*offers, *refusals]


def backend_statuses(*names: str) -> list[BackendStatus]:
    """These backends or all that are known, usable or not. This imports each one's library."""
    statuses = []
    for name in names or [*installed_names(), *_registered]:
        try:
            devices = tuple(f"{name}:{device}" for device in _load(name)[1])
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
