"""What every function of this layer does around its few lines: operands, devices, `out`, errors."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

import trivet as tv
from trivet import Tensor, get_backend
from trivet.core.scopes import call_with
from trivet.core.tensor import Operand
from trivet.numpy._precision import needs_double
from trivet.types import dtypes
from trivet.types.defaults import chosen_float, scoped_float
from trivet.types.errors import TrivetTypeError, TrivetValueError

P = ParamSpec("P")
R = TypeVar("R")

ArrayLike: TypeAlias = Operand
"""A tensor, a NumPy array, a number, or nested lists of those."""

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""By NumPy's name, such as `hstack` or `linalg.norm`."""

_NAME = re.compile(r"^[\w.]+: ")
# A 0-d result of these is an array in NumPy, which `+=` changes. That of any other is a scalar.
_GIVE_ARRAYS = {
    "apply_along_axis", "apply_over_axes", "array", "asanyarray", "asarray", "asarray_chkfinite",
    "astype", "block", "broadcast_arrays", "broadcast_to", "copy", "empty", "empty_like",
    "expand_dims", "from_dlpack", "fromfunction", "full", "full_like", "genfromtxt", "load",
    "loadtxt", "moveaxis", "ndarray", "ones", "ones_like", "pad", "permute_dims", "piecewise",
    "require", "reshape", "resize", "roll", "select", "squeeze", "tensordot", "tile", "transpose",
    "trim_zeros", "vectorize", "view", "where", "zeros", "zeros_like",
}  # fmt: skip
_SEQUENCES = (list, tuple, collections.deque)
_WEAK = frozenset({Tensor, bool, int, float, complex})
_FROM_USER = "_is_from_callback"


def function(body: Callable[P, R]) -> Callable[P, R]:
    """Declare NumPy's function of this name, in the namespace that its module stands for."""
    namespace = body.__module__.removeprefix("trivet.numpy.").partition(".")[0]
    prefix = "" if namespace.startswith("_") else f"{namespace}."
    FUNCTIONS[prefix + body.__name__] = declared = named(body.__name__, body)
    return declared


def alias(name: str, body: Callable[P, R]) -> Callable[P, R]:
    """Declare a top-level function whose body has another name."""
    FUNCTIONS[name] = declared = named(name, body)
    return declared


def users(callback: Any) -> Callable[..., Any]:
    """A function of the user's, whose errors keep their own text."""
    if not callable(callback):
        raise TrivetTypeError(f"needs a function, got {type(callback).__name__}")

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return callback(*args, **kwargs)
        except tv.TrivetError as error:
            vars(error)[_FROM_USER] = True
            raise

    return call


def named(name: str, body: Callable[P, R]) -> Callable[P, R]:
    """`body`, run on the device of its first tensor, with errors that name the user's call."""

    gives_scalars = name not in _GIVE_ARRAYS
    settle = _as_scalars if gives_scalars else _as_arrays

    @functools.wraps(body)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if chosen_float() and needs_double(args, kwargs):
            return call_with(scoped_float, None, functools.partial(call, *args, **kwargs))
        try:
            first = args[0] if args else None
            if type(first) is not Tensor:
                first = _first_tensor((*args, *kwargs.values()))
            if first is None or first._kind.device is get_backend():
                result = body(*args, **kwargs)
            else:
                with tv.use_backend(first._kind.device):
                    result = body(*args, **kwargs)
        except tv.TrivetError as error:
            if error.args and type(error.args[0]) is str and _FROM_USER not in vars(error):
                error.args = (f"{name}: {_NAME.sub('', error.args[0])}", *error.args[1:])
            raise
        if isinstance(result, Tensor) and (result._shape or result._is_scalar is gives_scalars):
            return result
        return settle(result, (*args, *kwargs.values()))  # type: ignore[no-any-return]

    call.__name__ = call.__qualname__ = name
    return call


def _as_scalars(result: Any, given: tuple[Any, ...]) -> Any:
    """Mark the 0-d results as scalars, but none that the caller passed in, such as `out`."""
    if type(result) is Tensor:
        if not (result._shape or _is_among(result, given)):
            result._is_scalar = True
    elif isinstance(result, tuple):
        for part in result:
            _as_scalars(part, given)
    return result


def _is_among(x: Tensor, given: tuple[Any, ...]) -> bool:
    for arg in given:  # noqa: SIM110  (a generator costs as much as a small product)
        if arg is x or (type(arg) is tuple and _is_among(x, arg)):
            return True
    return False


def _as_arrays(result: Any, given: tuple[Any, ...]) -> Any:
    is_scalar = type(result) is Tensor and result._is_scalar
    return tv.asarray(result, copy=True) if is_scalar else result


def _first_tensor(args: Iterable[Any]) -> Tensor | None:
    for arg in args:
        if type(arg) is Tensor:
            return arg
        if type(arg) in _SEQUENCES and (found := _first_tensor(_ends(arg))) is not None:
            return found
    return None


def _ends(items: Any) -> Any:
    """A long list of numbers is not searched."""
    return items if len(items) <= 32 else (items[0], items[-1])


def tensor(x: ArrayLike, dtype: Any = None) -> Tensor:
    """`x` as a tensor. Tensors inside lists are stacked on their device, with their gradients."""
    if type(x) is Tensor:
        return x if dtype is None or dtype is x._kind.dtype else tv.asarray(x, dtype=dtype)
    if isinstance(x, _SEQUENCES) and _holds_tensor(x):
        return tv.stack([tensor(part, dtype) for part in x])
    return tv.asarray(x, dtype=dtype)


def _holds_tensor(items: Any) -> bool:
    kinds = set(map(type, items))
    if Tensor in kinds:
        return True
    is_nested = list in kinds or tuple in kinds
    return is_nested and any(_holds_tensor(x) for x in items if type(x) in (list, tuple))


def weak(x: ArrayLike) -> Any:
    """A tensor, or a Python number that will take the dtype of the other operand."""
    return x if type(x) in _WEAK else tensor(x)


def floating(x: ArrayLike) -> Tensor:
    """`x` as a tensor of floats or complex numbers. Integers and bools take the default float."""
    x = tensor(x)
    return x if x.dtype.is_inexact else tv.astype(x, float)


def target(x: object, name: str = "out") -> Tensor:
    """An argument that is written to, and so cannot be converted."""
    if not isinstance(x, Tensor):
        advice = "; convert it with asarray first" if isinstance(x, np.ndarray) else ""
        raise TrivetTypeError(f"{name} must be a Tensor, got {type(x).__name__}{advice}")
    return x


def into(out: Tensor | None, result: Tensor) -> Tensor:
    """The result, written to `out` if there is one."""
    if out is None:
        return result
    if target(out).shape != result.shape:
        raise TrivetValueError(f"out must have shape {result.shape}, got {out.shape}")
    if not dtypes.can_hold_kind(out.dtype, result.dtype):
        raise TrivetTypeError(f"a result of {result.dtype} cannot be written to {out.dtype}")
    out[...] = result
    return out
