"""Reading DLPack capsules, and passing bfloat16 through NumPy, whose DLPack refuses it."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trivet.core import dtypes
from trivet.core.dtypes import DType
from trivet.core.layout import Shape, row_major

HOST = (1, 0)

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


class Offer(NamedTuple):
    """What a foreign array is, found without taking it."""

    device: tuple[int, int]
    shape: Shape
    dtype: DType | None
    is_shareable: bool


def resolved(foreign: Any) -> Any:
    """The array, with any sign or conjugate that it has only noted carried out.

    DLPack has no place for such a note, and a producer may drop it silently.
    """
    for change in ("neg", "conj"):
        if (is_noted := getattr(foreign, f"is_{change}", None)) and is_noted():
            foreign = getattr(foreign, f"resolve_{change}")()
    return foreign


def inspect(foreign: Any) -> Offer:
    try:
        capsule = foreign.__dlpack__(max_version=(1, 0))
    except TypeError:  # DLPack's way to tell a producer from before version 1
        capsule = foreign.__dlpack__()
    tensor, flags = _contents(capsule)
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else row_major(shape).strides
    name = "bool" if tensor.code == _BOOL else f"{_TYPE_NAMES.get(tensor.code)}{tensor.bits}"
    is_aligned = (tensor.data + tensor.byte_offset) % max(tensor.bits // 8, 1) == 0
    return Offer(
        (tensor.device[0], tensor.device[1]),
        shape,
        dtypes.BY_NAME.get(name) if tensor.lanes == 1 else None,
        is_aligned and not flags & _READ_ONLY and is_forward_and_distinct(shape, strides),
    )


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
        capsule = self.source.__dlpack__(**options)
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
    """NumPy takes a capsule from before version 1 as read-only, and NumPy 2.1 every capsule."""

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
