"""Attaches Tensor's operators and methods, which are the functions of the other modules."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from trivet.core import library_views, primitives
from trivet.core.tensor import Operand, ShapeLike, Tensor
from trivet.interop import reading, sharing
from trivet.ops import pickling, spellings
from trivet.ops.checks.arguments import as_dtype, show
from trivet.ops.checks.operands import ForeignOperandError
from trivet.ops.creation import conversion
from trivet.ops.elementwise import arithmetic, comparison, logic
from trivet.ops.elementwise.function import FUNCTIONS, Binary, Elementwise
from trivet.ops.elementwise.in_place import augmented
from trivet.ops.indexing import subscripts
from trivet.ops.reduce import products, reductions
from trivet.ops.shape import manipulation
from trivet.types.errors import TrivetTypeError, TrivetValueError


def _operator(function: Binary, reflection: str) -> Callable[[Tensor, Any], Any]:
    general = FUNCTIONS[function.__name__] if hasattr(function, "__wrapped__") else function

    def method(x: Any, other: Any) -> Any:
        try:
            return general(x, other)
        except ForeignOperandError:
            if _has_own(other, reflection) or reflection in ("__eq__", "__ne__"):
                return NotImplemented
            raise

    return general.of_two(method) if isinstance(general, Elementwise) else method


def _has_own(other: object, name: str) -> bool:
    """Whether a class outside Python's own, none of which knows tensors, defines this operator."""
    return any(name in vars(cls) for cls in type(other).__mro__ if cls.__module__ != "builtins")


_power = _operator(arithmetic.pow, "__rpow__")


def _power_without_modulus(x: Tensor, other: Any, modulus: None = None) -> Any:
    if modulus is not None:
        raise TrivetTypeError(f"pow: takes no modulus, got {show(modulus)}; write x ** y % modulus")
    return _power(x, other)


def _ufunc(x: Tensor, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Tensor:
    """NumPy hands over `array + tensor` as a call of its ufunc. Any other call is refused."""
    function = _BY_UFUNC.get(ufunc)
    if function and method == "__call__" and not options and type(operands[0]) is not Tensor:
        return function(*operands)
    name = function.__name__ if function else ufunc.__name__
    if "out" in options:
        raise TrivetTypeError(
            f"{name}: a NumPy array cannot be updated in place with a tensor; pass x.numpy()"
        )
    raise TrivetTypeError(
        f"{name}: NumPy's ufuncs take no tensors; call trivet's function, or pass x.numpy()"
    )


def _reflected(function: Binary) -> Callable[[Tensor, Any], Tensor]:
    return lambda x, other: function(other, x)


def _as_numpy_method(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With a positional `axis`, and the options that `np.mean(x)` and its kin pass on."""
    name = function.__name__
    takes_dtype = name in ("sum", "prod")

    @functools.wraps(function, updated=())
    def method(
        x: Tensor, axis: Any = None, *, keepdims: bool = False, out: None = None, **options: Any
    ) -> Tensor:
        if out is not None:
            raise TrivetTypeError(f"{name}: there is no `out`; assign the result")
        if not options:
            return function(x, axis=axis, keepdims=keepdims)
        if not takes_dtype and (dtype := options.pop("dtype", None)) is not None:
            x = conversion.convert(name, x, x.device, as_dtype(name, dtype, x.device))
        if "ddof" in options:
            if "correction" in options:
                raise TrivetValueError(f"{name}: takes ddof or correction, got both")
            options["correction"] = options.pop("ddof")
        return function(x, axis=axis, keepdims=keepdims, **options)

    return method


def _reshape(x: Tensor, *shape: ShapeLike, copy: bool | None = None) -> Tensor:
    """`reshape`, with the shape as one argument or as several."""
    sizes: Any = shape[0] if len(shape) == 1 else shape
    return manipulation.reshape(x, sizes, copy=copy)


def _namespace(x: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The `trivet` module, on every backend."""
    if not isinstance(api_version, str | None) or api_version not in (None, *_API_VERSIONS):
        raise TrivetValueError(
            f"__array_namespace__: api_version must be None or one of {', '.join(_API_VERSIONS)}, "
            f"got {show(api_version)}"
        )
    return sys.modules["trivet"]


def _copy(x: Tensor) -> Tensor:
    """A tensor with the same values that shares nothing with this one."""
    return primitives.copy(x)


def _contains(x: Tensor, value: Operand) -> bool:
    return bool(reductions.any(comparison.matches("contains", x, value)))


_ARITHMETIC: dict[str, Binary] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "matmul": products.matmul,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}
# Each with the operator that Python tries when the operands are swapped.
_COMPARISONS: dict[str, tuple[Binary, str]] = {
    "eq": (comparison.equal, "eq"),
    "ne": (comparison.not_equal, "ne"),
    "lt": (comparison.less, "gt"),
    "le": (comparison.less_equal, "ge"),
    "gt": (comparison.greater, "lt"),
    "ge": (comparison.greater_equal, "le"),
}
_BY_UFUNC = {
    getattr(np, f.__name__): f
    for f in (*_ARITHMETIC.values(), *[f for f, _ in _COMPARISONS.values()])
}
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin", "mean", "var", "std", "any", "all")

METHODS: dict[str, object] = {
    **{f"__{name}__": _operator(f, f"__r{name}__") for name, f in _ARITHMETIC.items()},
    **{f"__r{name}__": _reflected(f) for name, f in _ARITHMETIC.items()},
    **{f"__i{name}__": augmented(f, FUNCTIONS.get(f.__name__)) for name, f in _ARITHMETIC.items()},
    **{name: _as_numpy_method(getattr(reductions, name)) for name in _REDUCTIONS},
    **{f"__{name}__": _operator(f, f"__{swap}__") for name, (f, swap) in _COMPARISONS.items()},
    "__pow__": _power_without_modulus,
    "__neg__": arithmetic.negative,
    "__pos__": arithmetic.positive,
    "__abs__": arithmetic.abs,
    "__invert__": logic.bitwise_invert,
    "__getitem__": library_views.reading(subscripts.getitem),
    "__setitem__": library_views.writing(subscripts.setitem),
    "__iter__": subscripts.iterate,
    "__contains__": _contains,
    "__bool__": reading.to_bool,
    "__int__": reading.to_int,
    "__float__": reading.to_float,
    "__complex__": reading.to_complex,
    "__index__": reading.to_index,
    "__array_namespace__": _namespace,
    "__array__": reading.to_array,
    "__array_ufunc__": _ufunc,
    "__repr__": reading.to_text,
    "__format__": reading.to_format,
    "__dlpack__": sharing.to_dlpack,
    "__dlpack_device__": sharing.dlpack_device,
    "__reduce__": pickling.reduce_tensor,
    "__copy__": _copy,
    "__deepcopy__": lambda x, memo: _copy(x),
    "T": property(manipulation.transpose),
    "mT": property(manipulation.last_two_swapped),
    "numpy": reading.to_numpy,
    "tolist": reading.tolist,
    "item": reading.item,
    "copy": _copy,
    "to_device": conversion.to_device,
    "astype": conversion.astype,
    "reshape": _reshape,
}

for _name, _method in METHODS.items():
    setattr(Tensor, _name, _method)
for _name in spellings.METHODS:
    setattr(Tensor, _name, spellings.MissingMethod(_name))
