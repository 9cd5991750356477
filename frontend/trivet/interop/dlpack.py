"""Reading DLPack capsules, and passing bfloat16 through NumPy, whose DLPack refuses it."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.layout import Shape, row_major

HOST = (1, 0)

_PINNED = (3, 11)  # host memory that CUDA or ROCm has locked in place
_CUDA, _CUDA_MANAGED = 2, 13

_UNSIGNED, _BFLOAT = 1, 4
_TYPE_NAMES = {0: "int", _UNSIGNED: "uint", 2: "float", _BFLOAT: "bfloat", 5: "complex"}
_BOOL = 6
_READ_ONLY, _COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _versioned(capsule: object) -> _Versioned | None:
    if _name_of(capsule) == b"dltensor":
        return None
    versioned = _Versioned.from_address(_address_in(capsule, b"dltensor_versioned"))
    if (major := versioned.version[0]) > 1:  # all that follows the deleter may have moved
        raise BufferError(f"it has DLPack {major}, and trivet reads DLPack 1")
    return versioned


def _contents(capsule: object) -> tuple[_Tensor, int]:
    """The tensor and the flags in a capsule, valid while it lives."""
    if versioned := _versioned(capsule):
        return versioned.tensor, versioned.flags
    return _Tensor.from_address(_address_in(capsule, b"dltensor")), 0


def mark_copied(capsule: object) -> None:
    """Tell the consumer that the memory is its own, if the capsule has a place to."""
    if versioned := _versioned(capsule):
        versioned.flags |= _COPIED


def location_of(foreign: Any) -> tuple[int, int]:
    """The DLPack type and number of the device that a foreign array belongs to."""
    kind, number = map(int, foreign.__dlpack_device__())
    if kind == HOST[0] or kind in _PINNED:
        return HOST
    return _CUDA if kind == _CUDA_MANAGED else kind, number


def _capsule_of(foreign: Any, **options: Any) -> Any:
    # torch exports only from its current GPU. Whoever holds one of its tensors has imported it.
    torch = sys.modules.get("torch")
    if torch and isinstance(foreign, torch.Tensor) and foreign.is_cuda:
        with torch.cuda.device(foreign.device):
            return foreign.__dlpack__(**options)
    return foreign.__dlpack__(**options)


def resolved(foreign: Any) -> Any:
    """The array, with any sign or conjugate that it has only noted carried out.

    DLPack has no place for such a note, and a producer may drop it silently.
    """
    for change in ("neg", "conj"):
        if (is_noted := getattr(foreign, f"is_{change}", None)) and is_noted():
            foreign = getattr(foreign, f"resolve_{change}")()
    return foreign


class Offer:
    """What a foreign array is, found without taking it, and a producer that passes it on.

    With `to_share`, it raises BufferError unless writes may go to the array's own memory. Without,
    the memory is only to be read.
    """

    def __init__(self, foreign: Any, *, to_share: bool) -> None:
        self._foreign, self._to_share = foreign, to_share
        self._options = {"copy": False} if to_share else {}
        try:
            self._capsule = _capsule_of(foreign, max_version=(1, 0), **self._options)
        except TypeError:  # DLPack's way to tell a producer from before version 1
            self._capsule, self._options = _capsule_of(foreign), {}
        tensor, flags = _contents(self._capsule)
        name = "bool" if tensor.code == _BOOL else f"{_TYPE_NAMES.get(tensor.code)}{tensor.bits}"
        self.device = tensor.device[0], tensor.device[1]
        self.shape: Shape = tuple(tensor.shape[: tensor.ndim])
        self.dtype: DType | None = dtypes.BY_NAME.get(name) if tensor.lanes == 1 else None
        self._address = tensor.data + tensor.byte_offset
        strides = tensor.strides[: tensor.ndim] if tensor.strides else row_major(self.shape).strides
        if flags & _READ_ONLY:
            raise BufferError("it is read-only")
        if self._address % max(tensor.bits // 8, 1):
            raise BufferError("it is not aligned")
        if not is_forward_and_distinct(self.shape, strides):
            raise BufferError("it is reversed or broadcast")
        if to_share and not (_versioned(self._capsule) or _is_declared_writable(foreign)):
            raise BufferError("its library does not say that it may be written")

    def __dlpack_device__(self) -> Any:
        return self._foreign.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = _capsule_of(self._foreign, **options | self._options)
        tensor, flags = _contents(capsule)
        # The first capsule is still alive, so a copy that has no flag shows by its address.
        has_moved = tensor.data + tensor.byte_offset != self._address and 0 not in self.shape
        if self._to_share and (flags & _COPIED or has_moved):
            raise BufferError("its library gives only a copy")
        return capsule


def _is_declared_writable(foreign: Any) -> bool:
    """For a capsule from before version 1, which has no flag for immutable arrays such as JAX's."""
    for name in ("__array_interface__", "__cuda_array_interface__"):
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            return getattr(foreign, name)["data"][1] is False
    return False


def is_forward_and_distinct(shape: Shape, strides: Shape | list[int]) -> bool:
    """Whether every library can hold this layout, and write each element on its own."""
    reach = 0
    for stride, size in sorted(zip(strides, shape)):
        if stride < 0 or (size > 1 and stride <= reach and 0 not in shape):
            return False
        reach += (size - 1) * stride
    return True


class _Retyped:
    """A producer whose capsules have one type code in place of another."""

    def __init__(self, source: Any, old: int | None, new: int) -> None:
        self.source, self.old, self.new = source, old, new
        self.has_retyped = self.is_read_only = False

    def __dlpack_device__(self) -> Any:
        return self.source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = _capsule_of(self.source, **options)
        tensor, flags = _contents(capsule)
        self.is_read_only = bool(flags & _READ_ONLY)
        if tensor.code == self.old:
            tensor.code, self.has_retyped = self.new, True
        return capsule


class HostExport(_Retyped):
    """A NumPy array of any of trivet's dtypes, as a DLPack producer."""

    def __init__(self, array: NDArray[Any]) -> None:
        is_bfloat16 = array.dtype.name == "bfloat16"
        bits = array.view(np.uint16) if is_bfloat16 else array
        super().__init__(bits, _UNSIGNED if is_bfloat16 else None, _BFLOAT)


class _Writable:
    """NumPy takes every capsule from before version 1 as read-only."""

    def __init__(self, owner: NDArray[Any]) -> None:
        self.owner = owner
        self.__array_interface__ = owner.__array_interface__ | {"data": (owner.ctypes.data, False)}


def import_to_host(foreign: Any) -> NDArray[Any]:
    """A NumPy array on a foreign array's memory, or on its producer's copy from a device."""
    retyped: Any = _Retyped(foreign, _BFLOAT, _UNSIGNED)
    is_on_host = foreign.__dlpack_device__()[0] == HOST[0]
    array = np.from_dlpack(retyped, device=None if is_on_host else "cpu")
    if not (array.flags.writeable or retyped.is_read_only):
        array = np.asarray(_Writable(array))
    return array.view(dtypes.bfloat16.numpy) if retyped.has_retyped else array
