"""A device: one place where one backend keeps tensors."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from trivet.types import dtypes
from trivet.types.defaults import chosen_float
from trivet.types.deviations import Deviations
from trivet.types.dtypes import DType
from trivet.types.errors import UnsupportedError
from trivet.types.forking import fork_safe_lock
from trivet.types.scalars import Scalar, exact_scalar

if TYPE_CHECKING:
    from trivet.backend.protocol import Backend

_SCALARS_KEPT = 256
_FLOATS = (float, np.float64)


class Device:
    """Where a tensor lives, written `backend:device`. There is one object for each."""

    def __init__(self, backend_name: str, name: str, backend: Backend[Any]) -> None:
        self.backend_name = backend_name
        self.name = name
        self.backend = backend
        # A write to a part replaces the whole value, which could undo another thread's write.
        self.write_lock = backend.replay_lock or fork_safe_lock()
        self.dtypes = tuple(dtype for dtype in dtypes.DTYPES if dtype in backend.dtypes)
        self.widest_float = dtypes.float64 if dtypes.float64 in self.dtypes else dtypes.float32
        self.default_int = dtypes.default_int(self.dtypes)
        self._kinds = {dtype: Kind(dtype, self) for dtype in self.dtypes}

    @functools.cached_property
    def index_kind(self) -> Kind:
        return self.kind("astype", self.default_int)

    @property
    def deviations(self) -> Deviations:
        """Where its backend declares that it falls short of trivet's rules for numbers."""
        return Deviations.of(self.backend)

    @property
    def default_float(self) -> DType:
        return chosen_float() or self.widest_float

    @property
    def float_for_integers(self) -> DType:
        """The float of their means and quotients: the default, unless that is a half type."""
        return dtypes.widened(self.default_float)

    def smallest_float(self, dtype: DType) -> DType:
        """The float that `sin` of this dtype is computed in."""
        if dtype.is_inexact or chosen_float() is None:
            return dtypes.smallest_float(dtype)
        return dtypes.float32

    def kind(self, operation: str, dtype: DType) -> Kind:
        try:
            return self._kinds[dtype]
        except KeyError:
            raise UnsupportedError(f"{operation}: {self} does not support {dtype}") from None

    def narrow(self, dtype: DType) -> DType:
        """`dtype`, at half the width where promotion arrives at a float64 that the device lacks."""
        if dtypes.part_of(dtype) is not dtypes.float64:
            return dtype
        return dtypes.complex_for(self.widest_float) if dtype.is_complex else self.widest_float

    def promotion(self, dtype: DType, operands: Iterable[DType]) -> DType:
        """The dtype for a result that is `dtype` in NumPy.

        Under a narrower default it has float64 parts only if one of the operands does.
        """
        if dtypes.part_of(dtype) is not dtypes.float64:
            return dtype
        is_given = any(dtypes.part_of(own) is dtypes.float64 for own in operands)
        real = self.widest_float if is_given else self.float_for_integers
        return dtypes.complex_for(real) if dtype.is_complex else real

    def scalar_dtype(self, value: Scalar) -> DType:
        """The dtype of a Python number that no tensor gives one to."""
        if isinstance(value, bool):
            return dtypes.bool
        if isinstance(value, complex):
            return dtypes.complex_for(self.default_float)
        return self.default_int if isinstance(value, int) else self.default_float

    def __str__(self) -> str:
        return f"{self.backend_name}:{self.name}"

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"


class Kind:
    """A dtype on a device. There are few, so operations cache their checks by kind."""

    __slots__ = ("backend", "device", "dtype", "scalars")

    def __init__(self, dtype: DType, device: Device) -> None:
        self.dtype = dtype
        self.device = device
        self.backend = device.backend
        self.scalars: dict[Scalar | str, Any] = {}

    def scalar(self, operation: str, value: Scalar) -> Any:
        """The backend's operand for a number of Python's or NumPy's."""
        key: Scalar | str = value
        if type(value) is not int and not (value and type(value) in _FLOATS):
            if isinstance(value, np.generic):
                return self.scalar(operation, value.item())
            key = repr(value)  # -0.0 equals 0.0, as a part too
        operand = self.scalars.get(key)
        if operand is None:
            if len(self.scalars) >= _SCALARS_KEPT:
                self.scalars.clear()
            exact = exact_scalar(operation, value, self.dtype)
            operand = self.scalars[key] = self.backend.scalar(exact, self.dtype)
        return operand
