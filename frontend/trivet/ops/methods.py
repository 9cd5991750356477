"""Attaches Tensor's operators and methods, which are the functions of the other modules."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from trivet.core import library_views, primitives
from trivet.core.tensor import Operand, ShapeLike, Tensor, scalar_like
from trivet.interop import reading, sharing
from trivet.ops import pickling, spellings
from trivet.ops.checks.arguments import as_dtype, is_torch_tensor, show
from trivet.ops.checks.operands import ForeignOperandError
from trivet.ops.creation import conversion
from trivet.ops.elementwise import arithmetic, comparison, logic
from trivet.ops.elementwise.function import FUNCTIONS, Binary, Elementwise
from trivet.ops.elementwise.in_place import augmented
from trivet.ops.indexing import subscripts
from trivet.ops.numpy_methods import NUMPY_METHODS, function_of, with_options
from trivet.ops.reduce import products, reductions
from trivet.ops.shape import manipulation
from trivet.ops.shape.in_place import set_shape
from trivet.types.errors import TrivetTypeError, TrivetValueError


def _operator(function: Binary, reflection: str) -> Callable[[Tensor, Any], Any]:
    general = FUNCTIONS[function.__name__] if hasattr(function, "__wrapped__") else function

    is_product = reflection == "__rmul__"

    def method(x: Any, other: Any) -> Any:
        if is_product and _repeats(x, other):
            return NotImplemented
        try:
            return general(x, other)
        except ForeignOperandError:
            # Torch would decline too, and Python would then name both types "Tensor".
            may_answer = _has_own(other, reflection) and not is_torch_tensor(other)
            if may_answer or reflection in ("__eq__", "__ne__"):
                return NotImplemented
            raise

    return general.of_two(method) if isinstance(general, Elementwise) else method


def _repeats(x: Tensor, other: object) -> bool:
    """Whether their product is Python's repetition, as in `[0] * labels.max()`."""
    return x._is_scalar and x.dtype.is_integer and isinstance(other, list | tuple | str | bytes)


def _has_own(other: object, name: str) -> bool:
    """Whether a class outside Python's own, none of which knows tensors, defines this operator."""
    return any(name in vars(cls) for cls in type(other).__mro__ if cls.__module__ != "builtins")


_power = _operator(arithmetic.pow, "__rpow__")


def _power_without_modulus(x: Tensor, other: Any, modulus: None = None) -> Any:
    if modulus is not None:
        raise TrivetTypeError(f"pow: takes no modulus, got {show(modulus)}; write x ** y % modulus")
    return _power(x, other)


def _reflected(function: Binary) -> Callable[[Tensor, Any], Tensor]:
    def general(other: Any, x: Any) -> Any:
        is_repetition = function is arithmetic.multiply and _repeats(x, other)
        return NotImplemented if is_repetition else function(other, x)

    if hasattr(function, "__wrapped__"):
        return FUNCTIONS[function.__name__].of_two(general, is_reflected=True)
    return lambda x, other: general(other, x)


def _as_numpy_method(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With a positional `axis`. A call with more of NumPy's options goes to `trivet.numpy`."""
    name = function.__name__
    takes_dtype = name in ("sum", "prod")
    own_options = {"correction", "ddof"} if name in ("mean", "var", "std") else {"dtype"}

    @functools.wraps(function, updated=())
    def method(
        x: Tensor, axis: Any = None, *more: Any, keepdims: bool = False, **options: Any
    ) -> Tensor:
        if not (more or options):
            result = function(x, axis=axis, keepdims=keepdims)
        elif more or not options.keys() <= own_options or type(options.get("dtype")) is str:
            options |= {} if keepdims is False else {"keepdims": keepdims}
            return function_of(name)(x, axis, *more, **options)  # type: ignore[no-any-return]
        else:
            if not takes_dtype and (dtype := options.pop("dtype", None)) is not None:
                x = conversion.convert(name, x, x.device, as_dtype(name, dtype, x.device))
            if "ddof" in options:
                if "correction" in options:
                    raise TrivetValueError(f"{name}: takes ddof or correction, got both")
                options["correction"] = options.pop("ddof")
            result = function(x, axis=axis, keepdims=keepdims, **options)
        result._is_scalar = not result._shape
        return result

    return method


def matmul(x1: Operand, x2: Operand) -> Tensor:
    """The operator, by which two vectors give a scalar."""
    result = products.matmul(x1, x2)
    result._is_scalar = not result._shape
    return result


def _reshape(x: Tensor, *shape: ShapeLike, order: str = "C", copy: bool | None = None) -> Tensor:
    """`reshape`, with the shape as one argument or as several."""
    sizes: Any = shape[0] if len(shape) == 1 else shape
    if type(order) is not str:
        raise TrivetTypeError(f"reshape: order must be 'C', 'F' or 'A', got {show(order)}")
    if order != "C":
        return function_of("reshape")(x, sizes, order, copy=copy)  # type: ignore[no-any-return]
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
    return scalar_like(primitives.copy(x), x)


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
    "matmul": matmul,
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
    "__trunc__": reading.to_int,
    "__hash__": reading.to_hash,
    "is_integer": reading.is_integer,
    "__array_namespace__": _namespace,
    "__array__": reading.to_array,
    "__repr__": reading.to_text,
    "__str__": reading.to_string,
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
    "item": with_options("item", reading.item, 0),
    "copy": with_options("copy", _copy, 0),
    "to_device": conversion.to_device,
    "astype": with_options("astype", conversion.astype, 1),
    "reshape": _reshape,
}

for _name, _method in (METHODS | NUMPY_METHODS).items():
    setattr(Tensor, _name, _method)
for _name in spellings.METHODS:
    setattr(Tensor, _name, spellings.MissingMethod(_name))
Tensor.shape = vars(Tensor)["shape"].setter(set_shape)  # type: ignore[method-assign]
