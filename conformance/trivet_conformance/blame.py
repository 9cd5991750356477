"""Naming a broken primitive once, in place of every failure that follows from it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import trivet as tv
from trivet.backend import PRIMITIVES
from trivet_conformance.generator import Case
from trivet_conformance.results import Outcome, Result
from trivet_conformance.runner import run_case

_WATCHED = (*PRIMITIVES, "real", "imag", "make_complex")


class _Avoided(BaseException):
    """Not an `Exception`, which a backend or a case might catch."""


def primitives_called(case: Case, device: tv.Device, avoid: Collection[str] = ()) -> list[str]:
    """Run a case to see what it calls. It stops short of a call to one of `avoid`."""
    called: dict[str, None] = {}

    def spy(name: str, primitive: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if is_watching:
            called[name] = None
            if name in avoid:
                raise _Avoided
        return primitive(*args, **kwargs)

    backend, is_watching = device.backend, True
    attributes = vars(backend)
    shadowed = {name: attributes[name] for name in _WATCHED if name in attributes}
    attributes |= {name: functools.partial(spy, name, getattr(backend, name)) for name in _WATCHED}
    try:
        with contextlib.suppress(_Avoided):
            # A new device, since the frontend remembers the methods of one that it has used.
            run_case(case, tv.Device(device.backend_name, device.name, backend))
    finally:
        is_watching = False  # for a spy that the backend has kept
        for name in _WATCHED:
            del attributes[name]
        attributes |= shadowed
    return list(called)


def broken_primitives(results: Sequence[Result]) -> list[str]:
    """A few primitives whose own cases fail, and which account for all such failures."""
    unexplained = [r for r in results if r.outcome is Outcome.FAILED and r.primitive]
    broken: list[str] = []
    while unexplained:
        suspects = dict.fromkeys(result.primitive for result in unexplained)
        broken.append(max(suspects, key=lambda name: sum(_meets(r, name) for r in unexplained)))
        unexplained = [result for result in unexplained if not _meets(result, broken[-1])]
    return broken


def blamed(result: Result, broken: Sequence[str]) -> Result:
    """A failure is only blocked if it may be a broken primitive's doing."""
    cause = next((name for name in broken if name in result.calls), None)
    if result.outcome is not Outcome.FAILED or cause is None or result.primitive in broken:
        return result
    return result._replace(outcome=Outcome.BLOCKED, blocked_by=f"Backend.{cause}")


def unblamed(result: Result) -> Result:
    """Undo `blamed`. A case that was blocked without being run stays so."""
    is_blamed = result.outcome is Outcome.BLOCKED and result.calls
    return result._replace(outcome=Outcome.FAILED, blocked_by="") if is_blamed else result


def _meets(result: Result, primitive: str) -> bool:
    return primitive == result.primitive or primitive in result.calls
