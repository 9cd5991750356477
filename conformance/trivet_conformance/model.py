"""A stand-in for a device, on NumPy, that shows what a deviation of its primitives leads to.

It has no overrides, so each function runs as its definition. Nothing is held to its results alone:
they only tell where, and how far, a result moves when primitives deviate.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet.backend import OVERRIDES, PRIMITIVES, Backend, DType
from trivet_conformance.findings import Finding, reviewed_by
from trivet_conformance.oracle import Array, default_int, holding

_MOVES = (
    "from_host", "to_host", "full", "iota", "copy", "bitcast", "where", "reshape", "permute",
    "broadcast", "slice", "write_slice", "concat", "gather", "real", "imag", "make_complex",
)  # fmt: skip


class Step(NamedTuple):
    """One call of a primitive, or of a capability such as an FFT."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]

    @property
    def operands(self) -> list[Array]:
        return list(arrays_in(self.args))

    @property
    def computes(self) -> bool:
        """Whether it does more than move values."""
        return self.args[3] is not None if self.name == "scatter" else self.name not in _MOVES

    def run(self) -> Any:
        return self.function(*self.args)


Behaviour = Callable[[Step], Any]
"""How the model takes a step. `Step.run` is the right way."""


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray | np.generic):
        yield np.asarray(value)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from arrays_in(item)


def map_arrays(change: Callable[[Array], Array], value: Any) -> Any:
    if isinstance(value, tuple | list) and list(arrays_in(value)):
        return tuple(map_arrays(change, item) for item in value)
    return change(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def findings_on_model(trial: Any, device: tv.Device, behaviour: Behaviour) -> dict[str, Finding]:
    """What a trial compares, by name, up to any error. The model has the device's dtypes."""
    model = _model(device.dtypes)
    findings: dict[str, Finding] = {}

    def record(finding: Finding) -> Array:
        findings.setdefault(finding.what, finding)
        return np.zeros_like(finding.wrong)

    def run() -> None:
        with (
            tv.use_backend(model),
            holding(dtype.numpy for dtype in device.dtypes),
            reviewed_by(record),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            contextlib.suppress(Exception),
        ):
            trial.check()

    vars(model.backend)["behaviour"] = behaviour
    try:
        contextvars.Context().run(run)  # The device's own trial may be under way.
    finally:
        vars(model.backend)["behaviour"] = Step.run
    return findings


@functools.cache
def _model(dtypes: tuple[DType, ...]) -> tv.Device:
    with tv.use_backend("numpy") as reference:
        host = reference.backend

    def primitive(name: str) -> Callable[..., Any]:
        if name in ("argmax", "argsort"):
            return lambda *args: getattr(host, name)(*args).astype(default_int())
        return lambda *args: getattr(host, name)(*args)

    def stepping(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: backend.behaviour(Step(name, function, args))

    names = *PRIMITIVES, "real", "imag", "make_complex"
    members = {name: staticmethod(stepping(name, primitive(name))) for name in names}
    capabilities = {
        name: stepping(name, call)
        for name, call in host.overrides.items()
        if not OVERRIDES[name].has_definition
    }
    traits = {"dtypes": dtypes, "overrides": capabilities, "__init__": lambda self: None}
    backend = type("Model", (Backend,), members | traits)()
    return tv.Device("model", "cpu", backend)
