"""What all the writes through indices share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input
from trivet_conformance.oracle import (
    BOOL,
    COMPLEXES,
    FLOATS,
    INEXACT,
    INTEGERS,
    Array,
    Shape,
    cast,
    precise,
)
from trivet_conformance.spec import Sweep
from trivet_conformance.values import SUMMABLE, factors

REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def updates(draw: Draw, shape: Shape, reduce: str | None = None) -> Any:
    """Values that broadcast to `shape`: a tensor, or now and then an array or a number."""
    values = draw.array(draw.pick(shape, draw.broadcastable(shape)))
    values = factors(values, shape) if reduce == "mul" else values
    return draw.pick(draw.other(values), draw.other(values), Input(values), values, 1)


def reducing(sample: Callable[[str, Draw], Call]) -> list[Sweep]:
    """Sweeps of each reduction, from a sampler that takes its name first."""
    return [
        Sweep(f"{reduce}{suffix}", partial(sample, reduce), count, dtypes, values=SUMMABLE)
        for reduce in REDUCTIONS
        for suffix, count, dtypes in [
            ("", 5, (BOOL, *INTEGERS)),
            ("-floats", 4, FLOATS),
            ("-pairs", 2, COMPLEXES),
        ]
        if reduce in ("add", "mul") or dtypes != COMPLEXES
    ]


def index_put(x: Array, key: Any, values: Any, reduce: str | None = None) -> Any:
    """A copy of `x` after `x[key] = values`, or after combining them by `reduce`."""
    places = np.arange(x.size).reshape(x.shape)[key]
    values = np.broadcast_to(cast(values, x.dtype), places.shape).ravel()
    places = places.ravel()

    def combined(ufunc: np.ufunc, old: Array, new: Any) -> Array:
        result = old.flatten()
        ufunc.at(result, places, new)
        return result.reshape(x.shape)

    if reduce is None:
        # NumPy does not promise which of several assignments to one place wins.
        last = combined(np.maximum, np.full(x.shape, -1), np.arange(places.size))
        return np.where(last < 0, x, values[last]) if values.size else x.copy()
    if x.dtype not in INEXACT:
        return combined(REDUCTIONS[reduce], x, values)
    result = combined(REDUCTIONS[reduce], precise(x), precise(values))
    steps = combined(np.add, np.zeros(x.shape), 1)
    if reduce == "add":
        magnitude = combined(np.add, tolerances.sizes(x), tolerances.sizes(values))
        whole = tolerances.are_whole(x, values)
        return tolerances.summed(result, x.dtype, steps, magnitude, whole=whole)
    if reduce == "mul":
        error = tolerances.product_drift(steps, result, x.dtype)
        return tolerances.of_products(tolerances.accumulated(result, x.dtype, error))
    return tolerances.either_zero(result, x.dtype)
