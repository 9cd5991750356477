"""What is checked of a backend before it is used."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trivet.backend.overrides import OVERRIDES
from trivet.backend.protocol import PRIMITIVES, Backend
from trivet.types.dtypes import DType

_METHODS = {
    name: method
    for name, method in vars(Backend).items()
    if inspect.isfunction(method) and not name.startswith("_")
}
_SUCCESSORS = {
    "concat_casting": "override concat_mixed(parts, axis, dtype)",
    "cumsum_casting": "override cumsum_widening(x, axis, dtype)",
    "write_converted": "override write_broadcast, which now casts too",
    "bincount": "override counted_bins(x, weights, length)",
    "read_masked": "override counted_rows(x, mask)",
    "true_coordinates": "override counted_nonzero(mask)",
    "extremes|run_starts|run_lengths|squared_deviations": "delete it",
    "sigmoid_backward": "override logistic_backward(g, x)",
    r"complex_\w+|\w+_(casting|in_place)": "return the call from the method `elementwise`",
}
"""What to do about the override names of earlier releases."""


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
    problems = [_method_problem(backend, name) for name in _METHODS]
    if isinstance(overrides := backend.overrides, Mapping):
        problems += [_override_problem(*entry) for entry in overrides.items()]
    elif not isinstance(backend, type):  # a class may leave them to its instances
        return f"its overrides must be a mapping of names to calls, got {type(overrides).__name__}"
    if any(problems):
        return "; ".join(filter(None, problems))
    if not isinstance(backend, type) and (
        others := [dtype for dtype in backend.dtypes if not isinstance(dtype, DType)]
    ):
        return f"its dtypes must be trivet's, such as trivet.float32, got {others[0]!r}"
    return None


def _implements(backend: Any, primitive: str) -> bool:
    method = getattr(backend, primitive, None)
    return callable(method) and not getattr(method, "__isabstractmethod__", False)


def _override_problem(name: Any, call: Any) -> str | None:
    if (contract := OVERRIDES.get(name)) is None:
        return f"there is no override {name!r}{_advice(str(name))}"
    if not callable(call):
        return f"the override {name} must be callable, got {type(call).__name__}"
    return _signature_problem(f"the override {name}", call, list(contract.signature.parameters))


def _advice(name: str) -> str:
    from difflib import get_close_matches  # here, so that `import trivet` does not pay for it

    if name in _METHODS:
        return ": write it as a method"
    for pattern, step in _SUCCESSORS.items():
        if re.fullmatch(pattern, name) and not get_close_matches(name, OVERRIDES, 1, 0.9):
            return f" any more: {step}"
    nearest = get_close_matches(name, OVERRIDES, 1)
    return f": the nearest is {nearest[0]!r}" if nearest else " in trivet.backend.OVERRIDES"


def _method_problem(backend: Any, name: str) -> str | None:
    method, declared = getattr(backend, name), _METHODS[name]
    if method is declared or not (inspect.isfunction(method) or inspect.ismethod(method)):
        return None  # only Python's functions show whether they are passed `self`
    wanted = declared.__code__.co_varnames[: declared.__code__.co_argcount]
    if inspect.ismethod(method) or not (
        isinstance(backend, type) and inspect.getattr_static(backend, name) is method
    ):
        wanted = wanted[1:]  # no `self` is passed to it
    return _signature_problem(name, method, wanted)


def _signature_problem(name: str, call: Any, wanted: Sequence[str]) -> str | None:
    """The frontend passes arguments by position, so only their number matters."""
    try:
        signature = inspect.signature(call, follow_wrapped=False)
    except (TypeError, ValueError):
        return None  # compiled code need not say what it takes
    try:
        signature.bind(*wanted)
    except TypeError:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return f"{name} must take ({', '.join(wanted)}), but takes {inspect.Signature(bare)}"
    return None
