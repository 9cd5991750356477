"""One tensor API with the same answers and errors on every backend."""

# ruff: noqa: F403
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from trivet import fft, interop, linalg, nn, ops, random, transforms
from trivet.backend.registry import available_backends
from trivet.backend.selection import get_backend, set_backend, use_backend
from trivet.core.profiling import Profile, profile
from trivet.core.tensor import Tensor
from trivet.interop.storage import *
from trivet.ops import methods as _methods  # noqa: F401  (attaches the operators of Tensor)
from trivet.ops.creation.constructors import *
from trivet.ops.creation.conversion import *
from trivet.ops.creation.masks import *
from trivet.ops.elementwise import complex_formulas as _formulas  # noqa: F401  (attaches them)
from trivet.ops.elementwise.arithmetic import *
from trivet.ops.elementwise.comparison import *
from trivet.ops.elementwise.complex_parts import *
from trivet.ops.elementwise.logic import *
from trivet.ops.elementwise.mathematics import *
from trivet.ops.elementwise.rounding import *
from trivet.ops.elementwise.trigonometry import *
from trivet.ops.execution import *
from trivet.ops.indexing.gathers import *
from trivet.ops.indexing.subscripts import *
from trivet.ops.inspection import *
from trivet.ops.reduce.contractions import *
from trivet.ops.reduce.products import *
from trivet.ops.reduce.reductions import *
from trivet.ops.reduce.searching import *
from trivet.ops.reduce.sets import *
from trivet.ops.reduce.sorting import *
from trivet.ops.reduce.statistics import *
from trivet.ops.shape.manipulation import *
from trivet.ops.shape.rearranging import *
from trivet.transforms.autodiff import *
from trivet.transforms.compile import *
from trivet.types.device import Device
from trivet.types.dtypes import (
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
from trivet.types.errors import BackendError, TrivetError, UnsupportedError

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
__all__ += transforms.autodiff.__all__
__all__ += transforms.compile.__all__
__all__ += ops.elementwise.arithmetic.__all__
__all__ += ops.elementwise.comparison.__all__
__all__ += ops.elementwise.complex_parts.__all__
__all__ += ops.reduce.contractions.__all__
__all__ += ops.creation.conversion.__all__
__all__ += ops.creation.constructors.__all__
__all__ += ops.execution.__all__
__all__ += ops.indexing.gathers.__all__
__all__ += ops.inspection.__all__
__all__ += ops.elementwise.logic.__all__
__all__ += ops.shape.manipulation.__all__
__all__ += ops.creation.masks.__all__
__all__ += ops.elementwise.mathematics.__all__
__all__ += ops.reduce.products.__all__
__all__ += ops.shape.rearranging.__all__
__all__ += ops.reduce.reductions.__all__
__all__ += ops.elementwise.rounding.__all__
__all__ += ops.reduce.searching.__all__
__all__ += ops.reduce.sets.__all__
__all__ += ops.reduce.sorting.__all__
__all__ += ops.reduce.statistics.__all__
__all__ += interop.storage.__all__
__all__ += ops.indexing.subscripts.__all__
__all__ += ops.elementwise.trigonometry.__all__
