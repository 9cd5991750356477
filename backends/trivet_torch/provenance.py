"""Hands the doubts of each call's operands on to its results, where indices are checked late."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

from trivet.backend import PRIMITIVES, Box, Checks
from trivet.backend.verdicts import NO_DOUBTS, Doubts, Verdict, join, scatter_verdict
from trivet_torch.index_record import IndexRecord
from trivet_torch.indices import Reporter

Function = Callable[..., Any]

METHODS = (*PRIMITIVES, "real", "imag", "make_complex")
"""The backend's methods that `following` wraps, as it does the overrides."""

_DOUBTS, _IS_SHARED = "_trivet_doubts", "_trivet_is_shared"


def doubts_of(x: object) -> Doubts:
    return getattr(x, _DOUBTS, NO_DOUBTS)


def doubts_among(operands: Iterable[Any]) -> Doubts:
    doubts = NO_DOUBTS
    for operand in operands:
        own = doubts_among(operand) if type(operand) is list else getattr(operand, _DOUBTS, None)
        if own and own is not doubts:
            doubts = join(doubts, own) if doubts else own
    return doubts


def set_doubts(x: Tensor, doubts: Doubts) -> None:
    setattr(x, _DOUBTS, doubts)


def hand_on(doubts: Doubts, result: Any, record: IndexRecord) -> None:
    if isinstance(result, Tensor):
        if result.numel():
            setattr(result, _DOUBTS, doubts)
    elif isinstance(result, tuple | list):
        for part in result:
            hand_on(doubts, part, record)
    elif result is not None and result is not NotImplemented:
        record.verify(doubts)  # a count or a truth value is a read


def mark_shared(x: Tensor) -> None:
    setattr(x.untyped_storage(), _IS_SHARED, True)


def _verify_if_shared(target: Tensor, doubts: Doubts, record: IndexRecord) -> None:
    """Another library would read what is written, and never learn that it has failed."""
    if doubts and hasattr(target.untyped_storage(), _IS_SHARED):
        record.verify(doubts)


def following(
    name: str, function: Function, record: IndexRecord, in_place: bool = False
) -> Function:
    """The backend's call of this name, with results that inherit their doubts."""
    if name == "to_host":
        return _reading(function, record)
    if name in ("gather", "gather_along_axis"):
        return _looking_up(function, record)
    if name == "scatter":
        return _scattering(function, record)
    if name in ("write_slice", "write_broadcast"):
        return _assigning(function, record)
    if in_place or name in ("write_masked_in_place", "conj_in_place"):
        function = _updating(function, record)

    def derive(*operands: Any) -> Any:
        doubts = doubts_among(operands)
        result = function(*operands)
        if doubts:
            hand_on(doubts, result, record)
        return result

    return derive


def _reading(to_host: Function, record: IndexRecord) -> Function:
    def read(x: Tensor) -> Any:
        if doubts := doubts_of(x):
            record.verify(doubts)
        return to_host(x)

    return read


def _looking_up(gather: Function, record: IndexRecord) -> Function:
    def look_up(x: Tensor, indices: Any, axis: int, checks: Any) -> Any:
        reporter = Reporter(record, Verdict())
        result = gather(x, indices, axis, checks, reporter)
        doubts = doubts_among((x, indices))
        if reporter.is_used:
            doubts = join(doubts, frozenset([reporter.verdict]))
        hand_on(doubts, result, record)
        return result

    return look_up


def _scattering(scatter: Function, record: IndexRecord) -> Function:
    def write(x: Tensor, indices: Any, updates: Tensor, reduce: Any, checks: Checks) -> Tensor:
        added = doubts_of(updates)
        _verify_if_shared(x, doubts_among((indices, updates)), record)
        reporter = Reporter(record, scatter_verdict(added, checks))
        scatter(x, indices, updates, reduce, checks, reporter)
        if reporter.is_used:
            added = frozenset([reporter.verdict])
        set_doubts(x, join(doubts_among((x, indices)), added))
        _verify_if_shared(x, added, record)
        return x

    return write


def _assigning(write_slice: Function, record: IndexRecord) -> Function:
    def write(x: Tensor, box: Box, value: Tensor) -> Any:
        old, new = doubts_of(x), doubts_of(value)
        _verify_if_shared(x, new, record)
        result = write_slice(x, box, value)
        if old or new:
            set_doubts(result, new if _covers(box, x) else join(old, new))
        return result

    return write


def _covers(box: Box, x: Tensor) -> bool:
    lengths = [1 if isinstance(e, int) else len(range(n)[e]) for e, n in zip(box, x.shape)]
    return lengths == list(x.shape)


def _updating(in_place: Function, record: IndexRecord) -> Function:
    def update(*operands: Any) -> Any:
        _verify_if_shared(operands[0], doubts_among(operands), record)
        return in_place(*operands)

    return update
