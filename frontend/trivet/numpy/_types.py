"""Questions about shapes and dtypes. Dtypes in the answers are NumPy's objects."""

from __future__ import annotations

import importlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np

import trivet as tv
from trivet import DType, Tensor
from trivet.numpy._arguments import axis_of, host_dtype, integers
from trivet.numpy._calls import ArrayLike, function, named, tensor
from trivet.numpy._creation import empty
from trivet.numpy._host import with_own_errors
from trivet.numpy._precision import dtypes_in
from trivet.types import dtypes
from trivet.types.defaults import chosen_float
from trivet.types.layout import Shape

__all__ = [
    "broadcast_shapes", "can_cast", "common_type", "finfo", "iinfo", "iscomplexobj", "isdtype",
    "isrealobj", "isscalar", "issubdtype", "iterable", "min_scalar_type", "ndarray", "ndim",
    "promote_types", "result_type", "shape", "size",
]  # fmt: skip


class _ArrayClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor | np.ndarray) and not isscalar(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, Tensor | np.ndarray)

    def __getattr__(cls, name: str) -> Any:
        return getattr(Tensor, name)

    def __getitem__(cls, parameters: object) -> type:
        return cls

    def __call__(cls, shape: Any, dtype: Any = None, *, order: Any = None) -> Tensor:
        return named("ndarray", empty)(shape, dtype)


if TYPE_CHECKING:
    ndarray = Tensor
else:

    class ndarray(metaclass=_ArrayClass):
        """NumPy's arrays and all tensors but scalars are its instances. Calling it is `empty`."""


def _described(x: Any) -> Any:
    """What has the shape and dtype of `x`. Host data stays where it is."""
    return x if isinstance(x, np.ndarray | np.generic) else tensor(x)


def _for_numpy(x: Any) -> Any:
    return host_dtype(x) if isinstance(x, Tensor | DType) else x


@function
def shape(a: ArrayLike) -> Shape:
    """The size of each axis."""
    return () if np.isscalar(a) or a is None else tuple(_described(a).shape)


@function
def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


@function
def size(a: ArrayLike, axis: Any = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    axes = range(len(sizes)) if axis is None else integers(axis, "axis")
    return math.prod(sizes[axis_of(one, len(sizes))] for one in axes)


@function
def broadcast_shapes(*args: Any) -> Shape:
    """The shape that these shapes broadcast to."""
    return tv.broadcast_shapes(*args)


@function
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype that arrays, dtypes and Python numbers promote to."""
    common = with_own_errors(np.result_type, *map(_for_numpy, arrays_and_dtypes))
    if chosen_float() is None or (own := dtypes.from_numpy(common)) is None:
        return common
    return tv.get_backend().promotion(own, dtypes_in(arrays_and_dtypes)).numpy


@function
def promote_types(type1: Any, type2: Any, /) -> np.dtype[Any]:
    """The smallest dtype that both can safely be cast to."""
    return with_own_errors(np.promote_types, host_dtype(type1), host_dtype(type2))


@function
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule allows a cast between these dtypes."""
    return with_own_errors(np.can_cast, _for_numpy(from_), host_dtype(to), casting)


@function
def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the first dtype is the second, or is of that class, such as `floating`."""
    if str(arg1) == "bfloat16" and arg2 in (np.floating, np.inexact, np.number):
        return True
    return with_own_errors(np.issubdtype, _for_numpy(arg1), _for_numpy(arg2))


@function
def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "integral", or is any of several."""
    return tv.isdtype(dtype, kind)


@function
def min_scalar_type(a: Any, /) -> np.dtype[Any]:
    """The smallest dtype that holds a single value, or the dtype of an array."""
    if isinstance(a, Tensor) and a.ndim:
        return host_dtype(a)
    return np.min_scalar_type(a.item() if isinstance(a, Tensor) else a)


@function
def common_type(*arrays: ArrayLike) -> type:
    """The float or complex scalar class that holds all the arrays."""
    return with_own_errors(np.common_type, *[np.empty(0, host_dtype(tensor(x))) for x in arrays])


@function
def finfo(dtype: Any) -> np.finfo[Any]:
    """The limits of a float or complex dtype."""
    is_extension = str(_for_numpy(dtype)) == "bfloat16"
    library = importlib.import_module("ml_dtypes") if is_extension else np
    limits: np.finfo[Any] = with_own_errors(library.finfo, _for_numpy(dtype))
    return limits


@function
def iinfo(int_type: Any) -> np.iinfo[Any]:
    """The limits of an integer dtype."""
    return with_own_errors(np.iinfo, _for_numpy(int_type))


@function
def isscalar(element: object) -> bool:
    """Whether it is a single number or string, or a 0-d tensor that stands for NumPy's scalar."""
    return element._is_scalar if isinstance(element, Tensor) else np.isscalar(element)


@function
def iterable(y: Any) -> bool:
    """Whether a loop can go over `y`."""
    return y.ndim > 0 if isinstance(y, Tensor) else np.iterable(y)


@function
def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex."""
    return host_dtype(_described(x).dtype).kind == "c"


@function
def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)
