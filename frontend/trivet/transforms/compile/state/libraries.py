"""What is known of code that cannot be watched, or need not be.

Any other Python code is watched like the user's. Any other compiled code cannot be guarded.
"""

from __future__ import annotations

import builtins
import enum
import sys
import types
from typing import Any

from trivet.core.tensor import Tensor

# Their Python code keeps no state that changes a result, so it runs unwatched.
_TRUSTED = {"trivet", "numpy", "ml_dtypes", "abc", "contextlib", "copy", "dataclasses", "typing"}
_TRUSTED_FUNCTIONS = {("functools", "wraps"), ("functools", "update_wrapper")}

# Their compiled code reads only its arguments, and changes nothing else.
_PURE = _TRUSTED | {
    "_abc", "_bisect", "_collections", "_contextvars", "_functools", "_heapq", "_operator",
    "_struct", "_typing", "_weakref", "array", "builtins", "cmath", "collections", "functools",
    "itertools", "math", "operator", "re", "types", "weakref",
}  # fmt: skip

_IMPURE_MODULES = ("numpy.random", "numpy.testing", "numpy.ctypeslib", "trivet.numpy.random")
_IMPURE = {
    "builtins": {
        "__import__", "breakpoint", "compile", "eval", "exec", "globals", "id", "input", "open",
        "print",
    },
    "_contextvars": {"copy_context"},
    "contextlib": {"chdir", "redirect_stderr", "redirect_stdout"},
    "numpy": {
        "datetime64", "fromfile", "fromregex", "genfromtxt", "get_printoptions", "geterr", "load",
        "loadtxt", "may_share_memory", "memmap", "open_memmap", "save", "savetxt", "savez",
        "savez_compressed", "set_printoptions", "seterr", "shares_memory",
    },
    "trivet": {
        "from_dlpack", "load", "profile", "register_backend", "save", "set_backend",
        "set_default_dtype", "synchronize",
    },
}  # fmt: skip

IMPURE_ATTRIBUTES = frozenset({
    "__closure__", "__globals__", "__subclasses__", "cache_clear", "cache_info", "f_back",
    "f_globals", "f_locals", "dump", "tofile",
})  # fmt: skip
NUMPY_ATTRIBUTES = frozenset({"dtype", "imag", "ndim", "real", "shape", "size"})
"""NumPy's functions look for these on any object."""


class Sight(enum.IntFlag):
    """What some functions can see without naming it."""

    NAMES_ONLY = 0
    EVERY_ATTRIBUTE = enum.auto()
    EXACT_TYPE = enum.auto()
    """Whether a number is a float or a stand-in for one."""
    PRINTED_VALUE = enum.auto()
    """All that a `SimpleNamespace` holds, as when it is printed or compared."""


SIGHT_OF_ATTRIBUTE = {
    **dict.fromkeys([
        "__delattr__", "__dict__", "__getattribute__", "__getstate__", "__match_args__",
        "__reduce__", "__reduce_ex__", "__setattr__", "format", "format_map",
    ], Sight.EVERY_ATTRIBUTE),
    **dict.fromkeys(["__eq__", "__repr__", "count", "index", "remove"], Sight.PRINTED_VALUE),
    **dict.fromkeys(["__array__", "__array_ufunc__"], Sight.EXACT_TYPE),
}  # fmt: skip

_SIGHTS = {
    "builtins": {
        **dict.fromkeys(
            ["delattr", "dir", "getattr", "hasattr", "locals", "setattr", "vars"],
            Sight.EVERY_ATTRIBUTE,
        ),
        **dict.fromkeys(["ascii", "format", "repr", "str"], Sight.PRINTED_VALUE),
        "type": Sight.EXACT_TYPE,
    },
    "copy": dict.fromkeys(["copy", "deepcopy", "replace"], Sight.EVERY_ATTRIBUTE),
    "dataclasses": dict.fromkeys(["asdict", "astuple", "replace"], Sight.EVERY_ATTRIBUTE),
    "operator": dict.fromkeys(["attrgetter", "methodcaller"], Sight.EVERY_ATTRIBUTE),
}


def _package(module: object) -> str:
    is_known = type(module) is str and not module.startswith(_IMPURE_MODULES)
    return str(module).partition(".")[0] if is_known else ""


def is_trusted(module: object) -> bool:
    """Whether the Python code of the module with this name runs unwatched."""
    return _package(module) in _TRUSTED


def module_name(namespace: dict[str, Any]) -> str | None:
    """None for globals that only bear a module's name, as those of a doctest do."""
    name = namespace.get("__name__")
    module = sys.modules.get(name) if type(name) is str else None
    return name if module is not None and vars(module) is namespace else None


def is_trusted_function(function: types.FunctionType) -> bool:
    module = module_name(function.__globals__)
    return is_trusted(module) or (module, function.__code__.co_name) in _TRUSTED_FUNCTIONS


def is_exported(function: types.FunctionType) -> bool:
    """Whether a trusted function is its library's own, and not made around one of the user's."""
    if not function.__closure__:
        return True
    owners = (sys.modules[function.__module__], Tensor) if is_trusted(function.__module__) else ()
    return any(value is function for owner in owners for value in list(vars(owner).values()))


def module_of(cls: type) -> str:
    """Empty for an extension's class that claims to be built in, as Python lets it by default."""
    is_own = any(cls in list(filter(callable, vars(m).values())) for m in (builtins, types))
    return cls.__module__ if cls.__module__ != "builtins" or is_own else ""


def is_pure(module: object, name: str = "") -> bool:
    """Whether what the module calls `name` can be left out of a replay."""
    package = _package(module)
    return package in _PURE and name not in _IMPURE.get(package, ())


def sight_of(module: object, name: str) -> Sight:
    return _SIGHTS.get(_package(module), {}).get(name, Sight.NAMES_ONLY)


def is_native(cls: type) -> bool:
    """Whether compiled code defines the class, so that its instances may hold what has no name."""
    members: list[Any] = list(vars(cls).values())
    return not cls.__flags__ & _HEAP_TYPE or any(
        (type(member) is types.BuiltinMethodType and member.__self__ is cls)
        or (type(member) in _NATIVE_METHODS and member.__objclass__ is cls)
        for member in members
    )


_HEAP_TYPE = 1 << 9
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)
