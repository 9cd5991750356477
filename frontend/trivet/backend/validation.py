"""What is checked of a backend before it is used."""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from trivet.backend.overrides import OVERRIDES
from trivet.backend.protocol import PRIMITIVES, Backend
from trivet.types.deviations import INEXACT_PRIMITIVES, VALUE_KINDS, Gap, LargestShape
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
    problems += _declaration_problems(backend)
    if any(problems):
        return "; ".join(filter(None, problems))
    if not isinstance(backend, type) and (
        others := [dtype for dtype in backend.dtypes if not isinstance(dtype, DType)]
    ):
        return f"its dtypes must be trivet's, such as trivet.float32, got {others[0]!r}"
    return None


def _declaration_problems(backend: Any) -> Iterator[str]:
    checks = {
        "flushes_subnormals": _flushing_problems,
        "ulps": _ulps_problems,
        "loses_zero_signs": _flag_problems,
        "unordered_scatter": _flag_problems,
        "largest_shape": _shape_problems,
        "known_gaps": _gap_problems,
    }
    for name, check in checks.items():
        # A property has its value only once the device is open.
        if not inspect.isdatadescriptor(value := getattr(backend, name)) and not isinstance(
            value, functools.cached_property
        ):
            yield from (f"{name} {problem}" for problem in check(value))


def _are_dtypes(dtypes: Any) -> bool:
    return isinstance(dtypes, Collection) and all(isinstance(dtype, DType) for dtype in dtypes)


def _are_floats(dtypes: Any) -> bool:
    return _are_dtypes(dtypes) and all(dtype.is_float for dtype in dtypes)


def _flag_problems(flag: Any) -> Iterator[str]:
    if not isinstance(flag, bool):
        yield f"must be True or False, got {flag!r}"


def _flushing_problems(flushed: Any) -> Iterator[str]:
    if not isinstance(flushed, bool) and not _are_floats(flushed):
        yield f"must be True, False or a list of trivet's float dtypes, got {flushed!r}"


def _ulps_problems(ulps: Any) -> Iterator[str]:
    if not isinstance(ulps, Mapping):
        yield f"must be a mapping such as {{'exp': 40}}, got {ulps!r}"
        return
    for name, stated in ulps.items():
        if name not in INEXACT_PRIMITIVES:
            yield f"cannot be stated for {name!r}, only for {', '.join(INEXACT_PRIMITIVES)}"
        if isinstance(stated, Mapping) and not _are_floats(stated):
            yield f"of {name} must have trivet's float dtypes as keys, got {list(stated)}"
        for error in stated.values() if isinstance(stated, Mapping) else [stated]:
            if type(error) is bool or not (isinstance(error, int | float) and 0 < error < math.inf):
                yield f"of {name} must be a finite number above 0, got {error!r}"


def _shape_problems(largest: Any) -> Iterator[str]:
    if not isinstance(largest, LargestShape | None):
        yield f"must be a trivet.backend.LargestShape, got {largest!r}"
    elif not all(limit is None or (type(limit) is int and limit > 0) for limit in largest or ()):
        yield f"must have integers above 0 as its limits, got {largest!r}"


def _gap_problems(gaps: Any) -> Iterator[str]:
    if not isinstance(gaps, Mapping):
        yield f"must be a mapping of gaps to reasons, got {type(gaps).__name__}"
        return
    for gap in gaps:
        if isinstance(gap, str):
            continue
        if not isinstance(gap, Gap):
            yield f"must have a trivet.backend.Gap or a glob as each key, got {gap!r}"
        elif not (isinstance(gap.functions, str) and gap.functions.split()):
            yield f"must name functions in a string such as 'sin cos', got {gap.functions!r}"
        elif not _are_dtypes(gap.dtypes):
            yield f"of {gap.functions} must have a list of trivet's dtypes, got {gap.dtypes!r}"
        elif not (isinstance(gap.values, str) and set(gap.values.split()) <= set(VALUE_KINDS)):
            kinds = ", ".join(VALUE_KINDS)
            yield f"of {gap.functions} has the values {gap.values!r}, but the kinds are {kinds}"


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
