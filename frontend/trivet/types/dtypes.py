"""The element types, and how two of them combine."""

from __future__ import annotations

import builtins
import functools
import importlib
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

__all__ = [
    "DType", "bfloat16", "bool", "complex64", "complex128", "float16", "float32", "float64", "int8",
    "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

Category = Literal["bool", "signed", "unsigned", "float", "complex"]


class DType:
    """An element type. There is one object for each, which equals NumPy's names for it too."""

    __module__ = "trivet"  # the name that pickles store

    def __init__(self, name: str, category: Category, bits: int) -> None:
        self.name = name
        self.category = category
        self.bits = bits
        self.itemsize = bits // 8
        self.is_bool = category == "bool"
        self.is_integer = category in ("signed", "unsigned")
        self.is_float = category == "float"
        self.is_complex = category == "complex"
        self.is_inexact = self.is_float or self.is_complex
        self.is_half = self.is_float and bits == 16

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype that holds this one on the host."""
        if self is bfloat16:
            importlib.import_module("ml_dtypes")  # teaches NumPy the name, but is slow to import
        return np.dtype(self.name)

    @functools.cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or bool dtype."""
        if self.category == "signed":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.is_bool else (1 << self.bits) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """Where NumPy looks when it is given this object as a dtype."""
        return self.numpy

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` takes it for NumPy's too, which xarray demands before it fills in a NaN."""
        return np.dtype

    @property
    def kind(self) -> str:
        return "f" if self.is_float else self.numpy.kind  # NumPy does not know bfloat16 for one

    @property
    def char(self) -> str:
        return self.numpy.char

    @property
    def type(self) -> builtins.type[Any]:
        return self.numpy.type

    def __eq__(self, other: object) -> builtins.bool:
        if other is None or type(other) is DType:  # NumPy would take None for float64
            return self is other
        if not isinstance(other, np.dtype | type | str):
            return NotImplemented
        try:
            return self.numpy == other
        except (TypeError, ValueError):
            return False

    __hash__ = object.__hash__  # many a call looks a dtype up

    def __repr__(self) -> str:
        return f"trivet.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


bool = DType("bool", "bool", 8)
int8 = DType("int8", "signed", 8)
int16 = DType("int16", "signed", 16)
int32 = DType("int32", "signed", 32)
int64 = DType("int64", "signed", 64)
uint8 = DType("uint8", "unsigned", 8)
uint16 = DType("uint16", "unsigned", 16)
uint32 = DType("uint32", "unsigned", 32)
uint64 = DType("uint64", "unsigned", 64)
float16 = DType("float16", "float", 16)
bfloat16 = DType("bfloat16", "float", 16)
float32 = DType("float32", "float", 32)
float64 = DType("float64", "float", 64)
complex64 = DType("complex64", "complex", 64)
complex128 = DType("complex128", "complex", 128)

SIGNED = {dtype.bits: dtype for dtype in (int8, int16, int32, int64)}
UNSIGNED = {dtype.bits: dtype for dtype in (uint8, uint16, uint32, uint64)}
REAL_DTYPES = (bool, *SIGNED.values(), *UNSIGNED.values(), float16, bfloat16, float32, float64)
DTYPES = (*REAL_DTYPES, complex64, complex128)
BY_NAME = {dtype.name: dtype for dtype in DTYPES}


@functools.lru_cache(maxsize=64)
def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The dtype that a NumPy dtype of either byte order stands for, if there is one."""
    return BY_NAME.get(dtype.name)


def smallest_float(dtype: DType) -> DType:
    """The float that NumPy computes `sin` of this dtype in."""
    if dtype.is_inexact:
        return dtype
    return {8: float16, 16: float32}.get(dtype.bits, float64)


def part_of(dtype: DType) -> DType:
    """The dtype of the real part."""
    return dtype if not dtype.is_complex else float32 if dtype is complex64 else float64


def complex_for(dtype: DType) -> DType:
    """The smallest complex dtype that holds this one."""
    return complex128 if part_of(smallest_float(dtype)) is float64 else complex64


def default_int(held: Collection[DType]) -> DType:
    """The default integer of a device that holds these dtypes."""
    return int64 if int64 in held else int32


def widened(dtype: DType) -> DType:
    """The dtype for work of several steps: float32 in place of a half type."""
    return float32 if dtype.is_half else dtype


@functools.cache
def promote(a: DType, b: DType) -> DType:
    """NumPy 2's promotion. bfloat16 goes like float16, and the two together give float32."""
    if a is b or b.is_bool:
        return a
    if a.is_bool:
        return b
    if a.is_complex or b.is_complex:
        return complex_for(promote(part_of(a), part_of(b)))
    if a.category == b.category:
        return float32 if a.bits == b.bits else max(a, b, key=lambda dtype: dtype.bits)
    if a.is_float or b.is_float:
        floating, integer = (a, b) if a.is_float else (b, a)
        needed = smallest_float(integer)
        return floating if floating.bits >= needed.bits else needed
    signed, unsigned = (a, b) if a.category == "signed" else (b, a)
    return SIGNED.get(max(signed.bits, 2 * unsigned.bits), float64)


def can_hold_kind(target: DType, source: DType) -> builtins.bool:
    """NumPy's `same_kind` rule, which in-place operators follow."""
    order = ("bool", "unsigned", "signed", "float", "complex")
    return order.index(source.category) <= order.index(target.category)
