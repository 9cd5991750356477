"""Tensors on memory that another library has too."""

from __future__ import annotations

from typing import Any

import numpy as np

from trivet.backend.registry import device_at
from trivet.backend.selection import get_backend
from trivet.core import primitives, views, writes
from trivet.core.bind import unwrap
from trivet.core.primitives import refuse_trace
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import refuse_batched, refuse_tracked
from trivet.interop import dlpack
from trivet.ops.checks.arguments import as_copy, as_int, describe, possible_shape
from trivet.types.device import Device
from trivet.types.errors import TrivetBufferError, TrivetError, TrivetTypeError


class UnreadableArrayError(TrivetBufferError, TrivetTypeError):
    """Another library refuses to export its array."""

    @classmethod
    def of(cls, operation: str, foreign: object, cause: Exception) -> UnreadableArrayError:
        return cls(f"{operation}: cannot read this {describe(foreign)}: {cause}")


def borrow(
    operation: str, foreign: Any, device: Device, *, to_share: bool = True, is_shared: bool = True
) -> Tensor:
    """A tensor on the foreign array's own memory, or a BufferError that says why there is none.

    Without `to_share`, the caller must only read it. Unless it `is_shared`, work on it may be put
    off, and the caller must see to it that nobody writes to the memory meanwhile.
    """
    backend = device.backend
    try:
        if isinstance(foreign, np.ndarray):
            foreign = dlpack.HostExport(foreign)
        if dlpack.resolved(foreign) is not foreign:
            raise BufferError("its library has yet to apply a sign or a conjugate")
        offer = dlpack.Offer(foreign, to_share=to_share)
    except (RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, TrivetError):
            raise
        raise BufferError(str(error)) from error
    if offer.device != backend.dlpack_device():
        raise BufferError("it is on another device")
    possible_shape(operation, offer.shape)
    if offer.dtype not in device.dtypes:
        raise BufferError("the device lacks its dtype")
    if (data := backend.from_dlpack(offer)) is None:
        raise BufferError("the backend takes no foreign memory")
    result = wrap(data, offer.shape, device.kind(operation, offer.dtype))
    if is_shared:
        writes.mark_shared(result)
    return result


def home_of(operation: str, foreign: Any) -> Device:
    """The current backend's device for the place where a foreign array lies."""
    current = get_backend()
    try:
        location = dlpack.location_of(foreign)
    except (AttributeError, BufferError, ValueError) as error:
        raise UnreadableArrayError.of(operation, foreign, error) from error
    if (device := device_at(location, current)) is None:
        raise TrivetBufferError(
            f"{operation}: backend {current.backend_name!r} has no device for this "
            f"{describe(foreign)}, which is on DLPack device {location}; pass device= to say "
            "where it should go"
        )
    return device


def lend(x: Tensor) -> Any:
    """A DLPack producer on the tensor's own memory, if other libraries can use that as it is."""
    refuse_batched(x)
    refuse_trace(x)
    shape, strides, _ = views.layout_of(x)
    if not dlpack.is_forward_and_distinct(shape, strides):
        return None
    base = views.base_of(x)
    writes.mark_shared(base)
    return x.device.backend.export(unwrap(x), unwrap(base))


def dlpack_device(x: Tensor) -> tuple[int, int]:
    return x.device.backend.dlpack_device()


def _as_pair(given: object, name: str) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (isinstance(given, tuple) and len(given) == 2):
        raise TrivetTypeError(
            f"__dlpack__: {name} must be a pair of integers, got {describe(given)}"
        )
    return as_int("__dlpack__", given[0], name), as_int("__dlpack__", given[1], name)


def to_dlpack(
    x: Tensor,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule on the tensor's memory; a reversed or broadcast view gives a copy."""
    copy = as_copy("__dlpack__", copy)
    refuse_tracked("__dlpack__", x)
    stream = None if stream is None else as_int("__dlpack__", stream, "stream")
    max_version = _as_pair(max_version, "max_version")
    dl_device = _as_pair(dl_device, "dl_device")
    if stream is not None and dlpack_device(x) == dlpack.HOST:
        raise TrivetBufferError(f"__dlpack__: stream must be None for host memory, got {stream}")
    is_here = dl_device is None or dl_device == dlpack_device(x)
    if not is_here and dl_device != dlpack.HOST:
        raise TrivetBufferError(f"__dlpack__: cannot export from {x.device} to {dl_device}")
    producer = lend(x) if is_here and not copy else None
    is_copy = producer is None
    if is_copy and copy is False:
        raise TrivetBufferError("__dlpack__: copy=False, but this tensor can only give a copy")
    if is_copy and is_here:
        producer = lend(primitives.copy(x))
    if producer is None:
        producer, stream = dlpack.HostExport(primitives.to_host(x)), None
    try:
        capsule = producer.__dlpack__(stream=stream, max_version=max_version)
    except (AssertionError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TrivetBufferError(
            f"__dlpack__: cannot export {describe(x)} with stream={stream} "
            f"and max_version={max_version}"
        ) from error
    if is_copy:
        dlpack.mark_copied(capsule)
    return capsule
