"""The ways in which the model's primitives deviate, for each declaration."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from trivet_conformance.model import Behaviour, Step, map_arrays
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOAT32,
    HALVES,
    INEXACT,
    Array,
    DType,
    float_limits,
    from_parts,
    part_dtype,
    precise,
    working,
)
from trivet_conformance.tolerances import HALF_FUNCTION_ULPS, ulp

Change = Callable[[Array], Array]
Errors = Mapping[str, Mapping[DType, float]]
"""Ulps by primitive and dtype."""

_ERROR_PATTERNS = 32
_SCATTER_ORDERS = 4


def _by_part(change: Change, dtypes: Collection[DType] = INEXACT) -> Change:
    def changed(x: Array) -> Array:
        if x.dtype not in INEXACT or part_dtype(x.dtype) not in dtypes:
            return x
        return from_parts(change(x.real), change(x.imag)) if x.dtype in COMPLEXES else change(x)

    return changed


def is_subnormal(x: Array) -> Array:
    sizes = np.abs(working(x))
    found: Array = (sizes > 0) & (sizes < float(float_limits(x.dtype).smallest_normal))
    return found


def flushing(dtypes: Collection[DType]) -> Change:
    return _by_part(lambda x: np.where(is_subnormal(x), x * x.dtype.type(0), x), dtypes)


clearing_zero_signs = _by_part(lambda x: np.where(x == 0, x.dtype.type(0), x))
flipping_zero_signs = _by_part(lambda x: np.where(x == 0, -x, x))


def _changing(change: Change, names: Collection[str], operands: bool, results: bool) -> Behaviour:
    def behaviour(step: Step) -> Any:
        if step.name not in names or not (step.computes or step.name == "from_host"):
            return step.run()
        result = step.function(*map_arrays(change, step.args)) if operands else step.run()
        return map_arrays(change, result) if results else result

    return behaviour


def in_some_primitives(change: Change, names: Collection[str]) -> Iterator[Behaviour]:
    """A device may make the change in all of these primitives, or only in some."""
    if not names:
        return
    groups = [{*names}, *[{name} for name in names], *[{*names} - {name} for name in names]]
    for group in filter(None, dict.fromkeys(map(frozenset, groups))):
        for operands, results in ((True, True), (False, True), (True, False)):
            yield _changing(change, group, operands, results)


def in_the_inputs(change: Change) -> Behaviour:
    """As an override sees it, which has none of the definition's steps."""
    return _changing(change, ["from_host"], False, True)


def error_of(errors: Errors, name: str, dtype: DType) -> float:
    """The declared ulps, or 0. A half type is computed in float32, and has its share of that."""
    own = errors.get(name, {})
    if dtype in own or dtype not in HALVES or FLOAT32 not in own:
        return own.get(dtype, 0)
    share = own[FLOAT32] * float(float_limits(FLOAT32).eps) / float(float_limits(dtype).eps)
    ulps = math.ceil(0.5 + share)
    return ulps if name == "divide" or ulps > HALF_FUNCTION_ULPS else 0


def erring(errors: Errors, directions: Callable[[Array], Any]) -> Behaviour:
    """Every result is as far off as is declared, but does not cross zero."""

    def behaviour(step: Step) -> Any:
        result = step.run()
        if step.name not in errors or not (ulps := error_of(errors, step.name, result.dtype)):
            return result
        exact = precise(result)
        moved = exact + directions(exact) * math.ceil(ulps) * ulp(exact, result.dtype)
        keeps_its_sign = np.sign(moved) == np.sign(exact)
        return np.where(keeps_its_sign, moved, exact * 0).astype(float).astype(result.dtype)

    return behaviour


def towards_zero(x: Array) -> Any:
    return -np.sign(x)


def with_errors(errors: Errors) -> Iterator[Behaviour]:
    """All results too large, all too small, and then each off in its own direction."""
    rng = np.random.default_rng(0)
    yield erring(errors, np.sign)
    yield erring(errors, towards_zero)
    for _ in range(_ERROR_PATTERNS):
        yield erring(errors, lambda x: rng.choice([-1, 1], x.shape))


def followed_by(behaviour: Behaviour, change: Change) -> Behaviour:
    return lambda step: map_arrays(change, behaviour(step)) if step.computes else behaviour(step)


def is_float_accumulation(step: Step) -> bool:
    return (
        step.name == "scatter" and step.args[3] in ("add", "mul") and step.args[0].dtype in INEXACT
    )


def scattering_in_any_order() -> Iterator[Behaviour]:
    rng = np.random.default_rng(0)

    def behaviour(step: Step) -> Any:
        if not is_float_accumulation(step):
            return step.run()
        x, indices, updates, reduce, _ = step.args
        totals, order = working(np.array(x)), rng.permutation(len(updates))
        step.run()  # for its errors
        key = tuple(index.astype(np.intp)[order] for index in indices)
        (np.add if reduce == "add" else np.multiply).at(totals, key, working(updates)[order])
        return totals.astype(x.dtype)

    return iter([behaviour] * _SCATTER_ORDERS)
