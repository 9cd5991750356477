"""What objects hold besides their attributes, and when two values are the same.

An expression here is source code, in which `{0}` is the object. It gives the object's parts. A
snapshot evaluates it and a guard is written with it, so the two cannot disagree.
"""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import gc
import operator
import re
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trivet.transforms.compile.state.libraries import is_native
from trivet.transforms.custom_ops import Kernels
from trivet.types.device import Device, Kind
from trivet.types.dtypes import DType

MISSING: Any = object()
"""The value of a name that is not set."""

_EXACT = frozenset({types.NoneType, types.EllipsisType, bool, int, str, bytes})
_ATOMS = _EXACT | {float, complex, range, types.NotImplementedType}


class Constant:
    """Marks trivet's own objects whose insides change no result."""


_CONSTANTS = (
    Constant, Device, DType, Kernels, Kind, re.Pattern, types.CodeType, types.GenericAlias,
    types.UnionType,
    types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.ClassMethodDescriptorType,
)  # fmt: skip
# Python has no public name for these parts of named tuples, caches and abstract classes.
_CONSTANT_CLASS_NAMES = frozenset({"_tuplegetter", "_lru_list_elem", "_abc_data"})

_REFERENTS = ("gc.get_referents({0})",)
_ARRAY = ("np.ndarray.tobytes({0}), {0}.shape, {0}.strides, {0}.dtype, {0}.flags.writeable",)
DICT_KEYS = "dict.keys({0})"
DICT_VALUES = "dict.values({0})"
_ORDERED_KEYS = "collections.OrderedDict.keys({0})"
KEYS = (DICT_KEYS, _ORDERED_KEYS)
BUFFERS = (np.ndarray, bytearray, array.array, memoryview)

# The methods are the base's, since those of a subclass are watched when they run.
PARTS: dict[type, tuple[str, ...]] = {
    object: (),
    tuple: ("tuple.__iter__({0})",),
    list: ("list.__iter__({0})",),
    dict: (DICT_KEYS, DICT_VALUES),
    collections.OrderedDict: (_ORDERED_KEYS, "collections.OrderedDict.values({0})"),
    collections.defaultdict: (DICT_KEYS, DICT_VALUES, "{0}.default_factory,"),
    collections.deque: ("collections.deque.__iter__({0})", "{0}.maxlen,"),
    set: ("set.__iter__({0})",),
    frozenset: ("frozenset.__iter__({0})",),
    slice: ("{0}.start, {0}.stop, {0}.step",),
    np.ndarray: _ARRAY,
    bytearray: ("bytearray.hex({0}),",),
    array.array: ("{0}.tobytes(), {0}.typecode",),
    memoryview: ("{0}.tobytes(), {0}.format, {0}.shape",),
    int: ("int.__index__({0}),",),
    float: ("float.hex({0}),",),
    str: ("str.__str__({0}),",),
    types.SimpleNamespace: (),
    threading.local: (),
    contextvars.ContextVar: ("{0}.get(MISSING), value_or_default({0})",),
    weakref.ref: ("weakref.ref.__call__({0}),",),
    types.MethodType: ("{0}.__self__, {0}.__func__",),
    types.BuiltinMethodType: ("{0}.__self__, {0}.__name__",),
    types.MethodWrapperType: ("{0}.__self__, {0}.__name__",),
    functools.partial: ("{0}.func, {0}.args, {0}.keywords",),
    type(functools.cache(int)): ("cache_entries({0})",),
    property: ("{0}.fget, {0}.fset, {0}.fdel",),
    staticmethod: ("{0}.__func__,",),
    classmethod: ("{0}.__func__,",),
    **dict.fromkeys([operator.itemgetter, operator.attrgetter, operator.methodcaller], _REFERENTS),
    **dict.fromkeys(map(type, [{}.keys(), {}.values(), {}.items(), vars(int)]), _REFERENTS),
}

IMMUTABLE = (float, tuple, frozenset, slice, types.MethodType, types.BuiltinMethodType)
"""Programs do not tell two equal ones apart, so their identity is not guarded."""


def native_base(cls: type) -> type:
    """The class that decides what an instance holds besides its attributes."""
    if "n_fields" in vars(cls):  # a named tuple in compiled code, such as `sys.float_info`
        return tuple
    bases = (base for base in cls.__mro__ if base.__module__ != "typing")
    return next(base for base in bases if base in PARTS or is_native(base))


def slots_of(cls: type) -> dict[str, Any]:
    """The descriptor of each of an instance's slots."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    }


def attributes_of(cls: type) -> str | None:
    """The expression for an instance's dictionary, if it has one."""
    if issubclass(cls, threading.local):
        return "threading.local.__getattribute__({0}, '__dict__')"
    if not cls.__dictoffset__:
        return None
    is_intercepted = type(cls.__getattribute__) is types.FunctionType
    return "object.__getattribute__({0}, '__dict__')" if is_intercepted else "{0}.__dict__"


def is_constant(cls: type) -> bool:
    """Whether its instances are guarded by their identity alone."""
    is_unnamed = cls.__name__ in _CONSTANT_CLASS_NAMES
    return issubclass(cls, _CONSTANTS) or is_unnamed or cls.__module__ == "typing"


def is_atom(value: object) -> bool:
    """Whether it is an immutable value that refers to nothing that could change."""
    cls = type(value)
    if cls is tuple:
        return all(map(is_atom, value))  # type: ignore[call-overload]
    is_scalar = issubclass(cls, np.generic) and cls is not np.void and not cls.__dictoffset__
    return cls in _ATOMS or is_scalar or issubclass(cls, np.dtype) or value is MISSING


def is_same(a: Any, b: Any) -> bool:
    """Whether they are one object, or atoms with the same type and bits."""
    if a is b:
        return True
    if (cls := type(a)) is not type(b):
        return False
    if cls is tuple:
        return are_same(a, b)
    if cls in _EXACT or issubclass(cls, np.dtype):
        return bool(a == b)
    if cls is range:
        return repr(a) == repr(b)
    if not is_atom(a) or a is MISSING:
        return False
    a, b = np.asarray(a), np.asarray(b)  # -0.0 equals 0.0, and NaN equals nothing
    return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())


def are_same(values: Iterable[Any], saved: Sequence[Any]) -> bool:
    values = tuple(values)
    if len(values) != len(saved):
        return False
    return all(map(operator.is_, values, saved)) or all(map(is_same, values, saved))


def slot_value(slot: Any, owner: object) -> Any:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return MISSING


def value_or_default(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return MISSING


def cache_entries(cached: Any) -> list[Any]:
    """The function, keys and results of an `lru_cache`, in an order that a hit does not change."""
    held = gc.get_referents(cached)
    return sorted((x for x in held if type(x) is not type and x is not vars(cached)), key=id)


NAMESPACE: dict[str, Any] = {
    "MISSING": MISSING,
    **{module.__name__: module for module in (collections, gc, threading, weakref)},
    **{f.__name__: f for f in (is_same, are_same, slot_value, value_or_default, cache_entries)},
    "np": np,
}
"""The names that expressions may use."""


@functools.cache
def evaluator(expression: str) -> Callable[[Any, Any], Iterable[Any]]:
    """The expression as a function of `{0}` and `{1}`."""
    source = f"lambda owner, key: ({expression.format('owner', 'key')})"
    return eval(source, NAMESPACE.copy())  # type: ignore[no-any-return]
