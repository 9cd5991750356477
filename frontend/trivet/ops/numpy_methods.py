"""What Tensor has of ndarray, and the hooks for NumPy's own functions.

All of it hands on to `trivet.numpy`, which is imported at first use to keep `import trivet` quick.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from trivet.core.tensor import Tensor

# Each is the function of its name, with the tensor first.
_FUNCTIONS = (
    "argpartition", "argsort", "choose", "cumprod", "cumsum", "diagonal", "dot", "nonzero",
    "put", "ravel", "repeat", "round", "searchsorted", "squeeze", "swapaxes", "take", "trace",
)  # fmt: skip
# These differ from any function, and are defined in `trivet.numpy._methods`.
_OWN = (
    "__array_function__", "__array_ufunc__", "__divmod__", "__rdivmod__", "__round__", "clip",
    "compress", "conj", "conjugate", "fill", "flatten", "partition", "sort", "tobytes", "transpose",
    "view",
)  # fmt: skip


@functools.cache
def function_of(name: str) -> Any:
    return getattr(importlib.import_module("trivet.numpy"), name)


@functools.cache
def method_of(name: str) -> Any:
    return getattr(importlib.import_module("trivet.numpy._methods"), name.strip("_"))


def _handing_on(name: str, find: Callable[[str], Any]) -> Callable[..., Any]:
    def method(x: Tensor, /, *args: Any, **options: Any) -> Any:
        return find(name)(x, *args, **options)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"NumPy's `ndarray.{name}`."
    return method


def with_options(name: str, plain: Callable[..., Any], count: int) -> Callable[..., Any]:
    """`plain` for a call with `count` arguments after the tensor, and else NumPy's method."""

    @functools.wraps(plain, updated=())
    def method(x: Tensor, /, *args: Any, **options: Any) -> Any:
        # Only the layer knows NumPy's codes for dtypes, such as "f4".
        is_plain = len(args) == count and not (options or (args and type(args[0]) is str))
        result = plain(x, *args) if is_plain else method_of(name)(x, *args, **options)
        if x._is_scalar and type(result) is Tensor:
            result._is_scalar = True
        return result

    return method


NUMPY_METHODS: dict[str, object] = {
    **{name: _handing_on(name, function_of) for name in _FUNCTIONS},
    **{name: _handing_on(name, method_of) for name in _OWN},
    **{
        name: property(_handing_on(name, method_of), _handing_on(f"set_{name}", method_of))
        for name in ("flat", "imag", "real")
    },
    "itemsize": property(lambda x: x.dtype.itemsize, doc="The bytes that one element takes."),
}
