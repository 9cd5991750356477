"""One tensor API with the same answers and errors on every backend."""

# ruff: noqa: F403
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from trivet import autodiff, fft, linalg, nn, ops, random, tracing
from trivet.autodiff import *
from trivet.backend.registry import available_backends
from trivet.backend.selection import get_backend, set_backend, use_backend
from trivet.core.device import Device
from trivet.core.dtypes import (
    DType,
    bfloat16,
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from trivet.core.errors import BackendError, TrivetError, UnsupportedError
from trivet.core.profiling import Profile, profile
from trivet.core.tensor import Tensor
from trivet.ops import methods as _methods  # noqa: F401  (attaches the operators of Tensor)
from trivet.ops.arithmetic import *
from trivet.ops.comparison import *
from trivet.ops.complex_parts import *
from trivet.ops.contractions import *
from trivet.ops.conversion import *
from trivet.ops.creation import *
from trivet.ops.execution import *
from trivet.ops.indexing import *
from trivet.ops.inspection import *
from trivet.ops.logic import *
from trivet.ops.manipulation import *
from trivet.ops.masks import *
from trivet.ops.mathematics import *
from trivet.ops.products import *
from trivet.ops.rearranging import *
from trivet.ops.reductions import *
from trivet.ops.rounding import *
from trivet.ops.searching import *
from trivet.ops.sets import *
from trivet.ops.sorting import *
from trivet.ops.statistics import *
from trivet.ops.storage import *
from trivet.ops.subscripts import *
from trivet.ops.trigonometry import *
from trivet.tracing import *

__array_api_version__ = "2025.12"
newaxis = None

if not TYPE_CHECKING:  # or a type checker would accept every name
    from trivet.ops.spellings import missing_function as __getattr__  # noqa: F401

__all__ = [
    "BackendError",
    "DType",
    "Device",
    "Profile",
    "Tensor",
    "TrivetError",
    "UnsupportedError",
    "available_backends",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "e",
    "fft",
    "float16",
    "float32",
    "float64",
    "get_backend",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "linalg",
    "nan",
    "newaxis",
    "nn",
    "pi",
    "profile",
    "random",
    "set_backend",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use_backend",
]  # fmt: skip
__all__ += autodiff.__all__
__all__ += tracing.__all__
__all__ += ops.arithmetic.__all__
__all__ += ops.comparison.__all__
__all__ += ops.complex_parts.__all__
__all__ += ops.contractions.__all__
__all__ += ops.conversion.__all__
__all__ += ops.creation.__all__
__all__ += ops.execution.__all__
__all__ += ops.indexing.__all__
__all__ += ops.inspection.__all__
__all__ += ops.logic.__all__
__all__ += ops.manipulation.__all__
__all__ += ops.masks.__all__
__all__ += ops.mathematics.__all__
__all__ += ops.products.__all__
__all__ += ops.rearranging.__all__
__all__ += ops.reductions.__all__
__all__ += ops.rounding.__all__
__all__ += ops.searching.__all__
__all__ += ops.sets.__all__
__all__ += ops.sorting.__all__
__all__ += ops.statistics.__all__
__all__ += ops.storage.__all__
__all__ += ops.subscripts.__all__
__all__ += ops.trigonometry.__all__
