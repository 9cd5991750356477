"""One tensor API with the same answers and errors on every backend."""

# ruff: noqa: F403
from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from trivet import fft, linalg, nn, optim, random
from trivet.backend.registry import available_backends
from trivet.backend.selection import get_backend, set_backend, use_backend
from trivet.core.batches import BatchError
from trivet.core.profiling import Profile, profile
from trivet.core.tensor import Tensor
from trivet.interop.storage import *
from trivet.ops import methods as _methods  # noqa: F401  (attaches the operators of Tensor)
from trivet.ops.creation.constructors import *
from trivet.ops.creation.conversion import *
from trivet.ops.creation.defaults import *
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
from trivet.ops.reduce import signals as _signals  # noqa: F401  (declares its composites)
from trivet.ops.reduce.contractions import *
from trivet.ops.reduce.differences import *
from trivet.ops.reduce.einsum import *
from trivet.ops.reduce.products import *
from trivet.ops.reduce.reductions import *
from trivet.ops.reduce.searching import *
from trivet.ops.reduce.sets import *
from trivet.ops.reduce.sorting import *
from trivet.ops.shape.manipulation import *
from trivet.ops.shape.rearranging import *
from trivet.transforms.autodiff import *
from trivet.transforms.autodiff.custom import *
from trivet.transforms.autodiff.jacobians import *
from trivet.transforms.batching.mapping import vmap
from trivet.transforms.compile import *
from trivet.transforms.custom_ops import *
from trivet.transforms.staging import *
from trivet.types.device import Device
from trivet.types.dtypes import *
from trivet.types.errors import BackendError, TrivetError, UnsupportedError

__array_api_version__ = "2025.12"
newaxis = None

__all__ = [
    "BackendError", "BatchError", "Device", "Profile", "Tensor", "TrivetError", "UnsupportedError",
    "available_backends", "e", "fft", "get_backend", "inf", "linalg", "nan", "newaxis", "nn",
    "optim", "pi", "profile", "random", "set_backend", "use_backend", "vmap",
]  # fmt: skip
# The rest came by the star imports, each from its module's own `__all__`.
__all__ += [
    name
    for name, value in globals().items()
    if name not in __all__ and (callable(value) or isinstance(value, DType))  # noqa: F405
]

if not TYPE_CHECKING:  # or a type checker would accept every name
    from trivet.ops.spellings import missing_function as __getattr__  # noqa: F401
