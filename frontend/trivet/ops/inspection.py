"""What dtypes and devices there are, and what they hold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from trivet.backend.registry import backend_statuses, resolve_device
from trivet.backend.selection import get_backend
from trivet.core.tensor import DeviceLike, DTypeLike, Tensor
from trivet.ops.checks.arguments import as_device, as_dtype
from trivet.ops.checks.operands import first_tensor, promoted
from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import MAX_DIMENSIONS
from trivet.types.scalars import NUMBERS, Scalar

__all__ = ["__array_namespace_info__", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

DTypeKind = DType | str | tuple[DType | str, ...]

_CATEGORIES = {
    "bool": ("bool",),
    "signed integer": ("signed",),
    "unsigned integer": ("unsigned",),
    "integral": ("signed", "unsigned"),
    "real floating": ("float",),
    "complex floating": ("complex",),
    "numeric": ("signed", "unsigned", "float", "complex"),
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(operation: str, value: object) -> DType:
    return value.dtype if isinstance(value, Tensor) else as_dtype(operation, value, get_backend())


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a float dtype, or of the parts of a complex one.

    >>> tv.finfo(tv.float16).max, tv.finfo(tv.bfloat16).eps
    (65504.0, 0.0078125)
    """
    dtype = dtypes.part_of(_dtype_of("finfo", type))
    if not dtype.is_float:
        raise TrivetValueError(f"finfo: needs a float or complex dtype, got {dtype}; use iinfo")
    exponent_bits = {dtypes.float16: 5, dtypes.float64: 11}.get(dtype, 8)
    top, eps = 2 ** (exponent_bits - 1) - 1, math.ldexp(1, exponent_bits + 1 - dtype.bits)
    greatest = math.ldexp(2 - eps, top)
    return FloatInfo(dtype.bits, eps, greatest, -greatest, math.ldexp(1, 1 - top), dtype)


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype.

    >>> tv.iinfo(tv.int8).min
    -128
    """
    dtype = _dtype_of("iinfo", type)
    if not dtype.is_integer:
        raise TrivetValueError(f"iinfo: needs an integer dtype, got {dtype}")
    return IntegerInfo(dtype.bits, dtype.limits[1], dtype.limits[0], dtype)


def isdtype(dtype: DType, kind: DTypeKind) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "integral", or is any of several.

    >>> tv.isdtype(tv.uint8, ("real floating", "integral"))
    True
    """
    return _is_of("isdtype", _dtype_of("isdtype", dtype), kind)


def _is_of(operation: str, dtype: DType, kind: DTypeKind) -> bool:
    matches = []
    for one in kind if isinstance(kind, tuple) else (kind,):
        if not isinstance(one, str):
            matches.append(dtype is _dtype_of(operation, one))
        elif one in _CATEGORIES:
            matches.append(dtype.category in _CATEGORIES[one])
        else:
            kinds = ", ".join(map(repr, _CATEGORIES))
            raise TrivetValueError(f"{operation}: {one!r} is not a kind; the kinds are {kinds}")
    return any(matches)


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether promotion would take the first dtype to the second.

    >>> tv.can_cast(tv.int8, tv.float32), tv.can_cast(tv.int32, tv.float32)
    (True, False)
    """
    target = _dtype_of("can_cast", to)
    is_held = not isinstance(from_, Tensor) or target in from_.device.dtypes
    return is_held and dtypes.promote(_dtype_of("can_cast", from_), target) is target


def result_type(*arrays_and_dtypes: Tensor | DTypeLike | Scalar) -> DType:
    """The dtype that tensors, dtypes and Python numbers promote to.

    >>> tv.result_type(tv.int8, tv.uint8, 1000)
    trivet.int16
    """
    if not arrays_and_dtypes:
        raise TrivetTypeError("result_type: needs at least one tensor, dtype or number")
    anchor = first_tensor(arrays_and_dtypes)
    operands: list[Any] = list(arrays_and_dtypes)
    for at, item in enumerate(operands):
        if type(item) not in NUMBERS:
            own = item if isinstance(item, type) else getattr(item, "dtype", item)
            operands[at] = _dtype_of("result_type", own)
    return promoted(operands, get_backend() if anchor is None else anchor.device)


class NamespaceInfo:
    """The array API standard's inspection interface."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        return get_backend()

    def devices(self) -> tuple[Device, ...]:
        """The current backend's devices. `trivet backends` lists the other backends' too."""
        (status,) = backend_statuses(get_backend().backend_name)
        return tuple(map(resolve_device, status.devices))

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        target = as_device("default_dtypes", device)
        return {
            "real floating": target.default_float,
            "complex floating": target.scalar_dtype(0j),
            "integral": target.default_int,
            "indexing": target.default_int,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: DTypeKind | None = None
    ) -> dict[str, DType]:
        """The device's dtypes that the standard names, which leaves the half types out."""
        return {
            dtype.name: dtype
            for dtype in as_device("dtypes", device).dtypes
            if not dtype.is_half and (kind is None or _is_of("dtypes", dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:
    """What the current backend can do.

    >>> tv.__array_namespace_info__().default_dtypes()["integral"]
    trivet.int64
    """
    return NamespaceInfo()
