"""Into tensors, and between dtypes and devices."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend.selection import device_for
from trivet.core import primitives
from trivet.core.batches import BatchError
from trivet.core.op import composite, like_first, operation
from trivet.core.tensor import DeviceLike, DTypeLike, Tensor
from trivet.core.tracking import TrackedExportError, is_tracked
from trivet.interop import dlpack
from trivet.interop.sharing import UnreadableArrayError, borrow, home_of
from trivet.ops.checks.arguments import (
    as_copy,
    as_device,
    as_dtype,
    as_flag,
    check_cast,
    check_same_device,
    check_tensor,
    describe,
    possible_shape,
)
from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import (
    TrivetAttributeError,
    TrivetBufferError,
    TrivetMemoryError,
    TrivetTypeError,
    TrivetValueError,
)
from trivet.types.scalars import NUMBERS, exact_scalar, is_number, quiet

__all__ = ["asarray", "astype", "from_dlpack"]


def asarray(
    obj: object,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Make a tensor from numbers, nested lists, an array or another tensor.

    Data from outside trivet is copied, unless `copy=False` asks to share its memory. A tensor is
    returned as it is, unless `dtype`, `device` or `copy=True` asks for another.

    >>> tv.asarray([[1, 2], [3, 4]], dtype=tv.float32).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    copy = as_copy("asarray", copy)
    target = as_device("asarray", device, obj.device if isinstance(obj, Tensor) else None)
    wanted = None if dtype is None else as_dtype("asarray", dtype, target)
    if isinstance(obj, Tensor) and obj.device is target and wanted in (None, obj.dtype):
        return _duplicate(obj) if copy else obj
    if copy is not False:
        return convert("asarray", obj, target, wanted)
    refusal = "asarray: copy=False, but this conversion needs a copy"
    needs_cast = isinstance(obj, Tensor) and wanted not in (None, obj.dtype)
    if needs_cast or isinstance(obj, np.generic):  # borrowing would mark a tensor as shared
        raise TrivetValueError(refusal)
    try:
        foreign = obj if hasattr(obj, "__dlpack__") else np.asarray(memoryview(obj))  # type: ignore[arg-type]
    except TypeError:
        raise TrivetValueError(refusal) from None
    try:
        shared = borrow("asarray", foreign, target)
    except BufferError as error:
        raise TrivetValueError(f"{refusal}: {error}") from error
    if wanted not in (None, shared.dtype):
        raise TrivetValueError(refusal)
    return shared


@composite(like_first)
def _duplicate(x: Tensor) -> Tensor:
    """A copy that may keep the memory order of `x`, which is faster than changing it."""
    return primitives.copy(x)


def from_dlpack(
    x: object, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor on the memory of another library's array, so that writes show in both.

    It stays where the array is, on the current backend, unless `device` names another place. It is
    a copy if that memory is elsewhere, reversed, broadcast or not known to be writable.

    >>> import numpy as np
    >>> array = np.zeros(2)
    >>> tv.from_dlpack(array)[0] = 7
    >>> array.tolist()
    [7.0, 0.0]
    """
    copy = as_copy("from_dlpack", copy)
    if not hasattr(x, "__dlpack__"):
        raise TrivetAttributeError(
            f"from_dlpack: needs an array with __dlpack__, got {describe(x)}"
        )
    if device is not None:
        target = device_for("from_dlpack", device)
    else:
        target = x.device if isinstance(x, Tensor) else home_of("from_dlpack", x)
    if isinstance(x, Tensor) and x.device is target:
        return primitives.copy(x) if copy else x[...]
    if not copy:
        try:
            return borrow("from_dlpack", x, target)
        except BufferError as error:
            if copy is False:
                raise TrivetBufferError(
                    f"from_dlpack: copy=False, but {target} cannot share this memory: {error}"
                ) from error
    return convert("from_dlpack", x, target)


def convert(operation: str, obj: object, device: Device, dtype: DType | None = None) -> Tensor:
    """`obj` on `device`; the result is `obj` itself if that is such a tensor already."""
    if dtype is not None:
        device.kind(operation, dtype)
    if type(obj) is Tensor:
        if obj._kind.device is device:
            dtype = dtype or obj._kind.dtype
            check_cast(operation, obj._kind.dtype, dtype)
            return primitives.cast(obj, dtype)
        if dtype and is_tracked(obj):  # so that the cast is one that a tape sees
            return convert(operation, transfer(obj, obj.device, operation, device), device, dtype)
        return transfer(obj, obj.device, operation, device, dtype)
    if is_number(obj):
        if dtype is None and isinstance(obj, int) and obj >= 2**63:
            dtype = dtypes.uint64
        kind = device.kind(operation, dtype or device.scalar_dtype(obj))
        return primitives.full((), exact_scalar(operation, obj, kind.dtype), kind)
    if _is_foreign(obj):
        with contextlib.suppress(BufferError):  # then it goes through the host
            copied = primitives.copy(borrow(operation, obj, device, to_share=False))
            return convert(operation, copied, device, dtype)
    return _upload(operation, obj, device, dtype)


@operation("to_device", reads_values=True)
def transfer(
    x: Tensor, source: Device, operation: str, device: Device, dtype: DType | None = None
) -> Tensor:
    return _upload(operation, x, device, dtype)


def _is_foreign(obj: object) -> bool:
    return not isinstance(obj, (np.ndarray, np.generic, Tensor)) and hasattr(obj, "__dlpack__")


def _upload(operation: str, obj: object, device: Device, dtype: DType | None) -> Tensor:
    try:
        return _through_host(operation, obj, device, dtype)
    except MemoryError as error:
        raise TrivetMemoryError(f"out of memory on {device}") from error


class NotNumbersError(TrivetTypeError):
    """The data is text, dates or objects, which no tensor holds."""


def _through_host(operation: str, obj: object, device: Device, dtype: DType | None) -> Tensor:
    is_python_data = isinstance(obj, (list, tuple, range))
    host = host_array(operation, obj)
    if is_python_data and (host.dtype == object or (dtype and dtype.is_integer)):
        host = _exactly(operation, obj, host, dtype, device)
    source = dtypes.from_numpy(host.dtype)
    if source is None:
        held = "text" if host.dtype.kind in "SUT" else f"{host.dtype} data"
        raise NotNumbersError(f"{operation}: needs numbers, got {describe(obj)} with {held}")
    if dtype is None:
        dtype = device.narrow(source)
        if is_python_data and dtypes.part_of(source) is dtypes.float64:
            dtype = device.scalar_dtype(0j if source.is_complex else 0.0)
        elif source is dtypes.int64 and source not in device.dtypes:
            dtype = device.default_int
            _check_range(operation, host, dtype)
    check_cast(operation, source, dtype)
    # NumPy's cast from float to integer is undefined out of range, so the device does that one.
    staged = device.narrow(source) if source.is_float and dtype.is_integer else dtype
    staging = quiet().run(host.astype, staged.numpy, copy=False)
    is_private = is_python_data or isinstance(obj, Tensor) or staging is not host
    result = primitives.from_host(staging, device.kind(operation, staged), donate=is_private)
    return primitives.cast(result, dtype)


def host_array(operation: str, obj: object) -> NDArray[Any]:
    """`obj` as a NumPy array of whatever dtype NumPy finds for it."""
    if isinstance(obj, Tensor):
        return primitives.to_host(obj)
    try:
        host = dlpack.import_to_host(dlpack.resolved(obj)) if _is_foreign(obj) else np.asarray(obj)
    except ValueError as error:
        if _is_foreign(obj):
            raise UnreadableArrayError.of(operation, obj, error) from error
        raise TrivetValueError(
            f"{operation}: nested sequences must have equal lengths at each depth"
        ) from None
    except TrackedExportError:
        raise TrivetTypeError(
            f"{operation}: a gradient cannot follow a tensor inside a list; join them with stack"
        ) from None
    except BatchError:
        raise BatchError(
            f"{operation}: vmap cannot follow a tensor inside a list; join them with stack"
        ) from None
    except (BufferError, RuntimeError, TypeError) as error:
        raise UnreadableArrayError.of(operation, obj, error) from error
    possible_shape(operation, host.shape)
    return host


def _exactly(
    operation: str, obj: object, host: NDArray[Any], dtype: DType | None, device: Device
) -> NDArray[Any]:
    """Python numbers in `dtype`, each refused if out of range and none rounded on the way."""
    if dtype and host.dtype.kind in "biu":
        _check_range(operation, host, dtype)
        return host
    if host.dtype.kind not in "fO":
        return host
    boxed = np.array(obj, dtype=object)
    numbers = [v.item() if isinstance(v, np.generic | Tensor) else v for v in boxed.flat]
    if not all(isinstance(number, NUMBERS) for number in numbers):
        return host
    dtype = dtype or device.scalar_dtype(sum(type(number)() for number in numbers))
    exact = [exact_scalar(operation, number, dtype) for number in numbers]
    return np.array(exact, dtype=dtype.numpy).reshape(host.shape)


def _check_range(operation: str, host: NDArray[Any], dtype: DType) -> None:
    for extreme in (host.min(), host.max()) if host.size else ():
        exact_scalar(operation, int(extreme), dtype)


def beside(operation: str, value: object, x: Tensor, dtype: DType | None = None) -> Tensor:
    """`value` as a tensor on the device of `x`. A tensor must be there already."""
    if type(value) is Tensor:
        check_same_device(operation, x, value)
        if dtype is None or dtype is value._kind.dtype:
            return value
    return convert(operation, value, x._kind.device, dtype)


def astype(
    x: Tensor, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """Cast to `dtype`. Floats become integers by truncating and saturating; NaN gives 0.

    >>> tv.astype(tv.asarray([-1.9, 300.0, float("nan")]), tv.int8).tolist()
    [-1, 127, 0]
    """
    copy = as_flag("astype", copy, "copy")
    check_tensor("astype", x)
    target = as_device("astype", device, x._kind.device)
    result = convert("astype", x, target, as_dtype("astype", dtype, target))
    return _duplicate(x) if copy and result is x else result


def to_device(x: Tensor, device: DeviceLike, /, *, stream: None = None) -> Tensor:
    """A copy of the tensor on another device, or the tensor itself if it is there already."""
    if stream is not None:
        raise TrivetValueError(f"to_device: stream must be None, got {describe(stream)}")
    return convert("to_device", x, device_for("to_device", device), x.dtype)
