"""What trivet adds to the library that it wraps, beside what it may add."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import trivet as tv
from trivet.backend import array_of

from .comparison import measure
from .contenders import Contender
from .workload import Draw, Workload

_ELEMENTWISE_CALL, _OTHER_CALL = 1e-6, 3e-6  # seconds
_SHARE = 0.05
_TRIES = 3

_ELEMENTWISE = tuple(
    f"trivet.ops.{family}"
    for family in ("arithmetic", "comparison", "logic", "mathematics", "rounding", "trigonometry")
)


def _allowed_for(frame: FrameType) -> float:
    module = frame.f_globals["__name__"]
    if module == "trivet.core.tensor":  # `x.shape` and its like
        return 0
    if (
        module in ("trivet.ops.methods", "trivet.ops.elementwise.in_place")
        and "function" in frame.f_locals
    ):
        module = frame.f_locals["function"].__module__
    return _ELEMENTWISE_CALL if module in _ELEMENTWISE else _OTHER_CALL


def allowances(workload: Workload, own: Contender, draw: Draw) -> list[float]:
    """The seconds that each of the workload's calls into trivet may add."""
    inputs, on_host = workload.inputs(draw), workload.host_inputs
    operands = *inputs[:on_host], *map(own.upload, inputs[on_host:])
    found: list[float] = []
    entered = None

    def watch(frame: FrameType, event: str, _: Any) -> None:
        nonlocal entered
        if event == "return" and frame is entered:
            entered = None
        elif event == "call" and not entered and frame.f_globals["__name__"].startswith("trivet."):
            entered = frame
            found.append(_allowed_for(frame))

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        workload.trivet(tv, *operands)
    finally:
        sys.setprofile(previous)
    return [seconds for seconds in found if seconds]


def table(
    workloads: dict[str, Workload],
    own: Contender,
    library: Contender,
    seed: int,
    size: str,
    seconds: float,
) -> Iterator[list[str]]:
    """A row is over its limit only if it is so each time, since noise alone can exceed 5%."""
    times = [f"{own.name} us", f"{library.name} us"]
    yield ["workload", "calls", *times, "added us", "allowed us", "verdict"]
    # Where an input lies in memory can change a time by a tenth, so both work on the same.
    lend = None if tv.get_backend().backend.deferred else lambda x: array_of("lend", x, x.device)
    within = 0
    for label, workload in workloads.items():
        calls = allowances(workload, own, Draw(seed, size, workload.name))
        # What trivet adds to calls shows only beside the same calls.
        same_calls: dict[str, Any] = dict(workload.call_for_call)
        judged = dataclasses.replace(workload, **same_calls)
        for _ in range(_TRIES):
            draw = Draw(seed, size, workload.name)
            ours, theirs = measure(judged, [own, library], draw, seconds, lend).values()
            allowed = max(sum(calls), _SHARE * theirs)
            if is_within := ours - theirs <= allowed:
                break
        within += is_within
        figures = [f"{time * 1e6:,.1f}" for time in (ours, theirs, ours - theirs, allowed)]
        yield [label, str(len(calls)), *figures, "within" if is_within else "over"]
    yield ["within the limit", "", "", "", "", "", f"{within} of {len(workloads)}"]
