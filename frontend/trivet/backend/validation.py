"""What is checked of a backend before it is used."""

from __future__ import annotations

import inspect
import re
from typing import Any

from trivet.backend.protocol import PRIMITIVES, Backend
from trivet.types.dtypes import DType

_METHODS = {
    name: method
    for name, method in vars(Backend).items()
    if inspect.isfunction(method) and not name.startswith("_")
}


def name_problem(name: object) -> str | None:
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name):
        return None
    return f"a name is made of letters, digits, '_', '.' and '-', got {name!r}"


def problem_of(backend: Any) -> str | None:
    """Why a class, or an instance, is no backend."""
    if missing := [name for name in PRIMITIVES if not _implements(backend, name)]:
        return f"it lacks the primitives {', '.join(missing)}"
    if Backend not in (backend if isinstance(backend, type) else type(backend)).__mro__:
        return "it must derive from trivet.backend.Backend"
    if wrong := list(filter(None, [_signature_problem(backend, name) for name in _METHODS])):
        return "; ".join(wrong)
    if not isinstance(backend, type) and (
        others := [dtype for dtype in backend.dtypes if not isinstance(dtype, DType)]
    ):
        return f"its dtypes must be trivet's, such as trivet.float32, got {others[0]!r}"
    return None


def _implements(backend: Any, primitive: str) -> bool:
    method = getattr(backend, primitive, None)
    return callable(method) and not getattr(method, "__isabstractmethod__", False)


def _signature_problem(backend: Any, name: str) -> str | None:
    """The frontend passes arguments by position, so only their number matters."""
    method, declared = getattr(backend, name), _METHODS[name]
    if method is declared or not (inspect.isfunction(method) or inspect.ismethod(method)):
        return None  # compiled code need not say what it takes
    wanted = declared.__code__.co_varnames[: declared.__code__.co_argcount]
    if inspect.ismethod(method) or not (
        isinstance(backend, type) and inspect.getattr_static(backend, name) is method
    ):
        wanted = wanted[1:]  # no `self` is passed to it
    signature = inspect.signature(method, follow_wrapped=False)
    try:
        signature.bind(*wanted)
    except TypeError:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return f"{name} must take ({', '.join(wanted)}), but takes {inspect.Signature(bare)}"
    return None
