"""Which cases, and which elements of their results, a `Gap` covers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import INEXACT_PRIMITIVES, OVERRIDES, Gap
from trivet_conformance.distortions import is_subnormal
from trivet_conformance.model import Behaviour, Step, arrays_in, map_arrays
from trivet_conformance.oracle import BOOL, COMPLEXES, DTYPES, FLOATS, Array, cast, precise

LARGE = 64
TINY = 2**-10

_KINDS: dict[str, Callable[[Array], Any]] = {
    "nan": lambda x: np.isnan(precise(x)),
    "infinite": lambda x: np.isinf(precise(x)),
    "zero": lambda x: precise(x) == 0,
    "subnormal": lambda x: is_subnormal(x) if x.dtype in FLOATS else np.zeros(x.shape, bool),
    "tiny": lambda x: (abs(precise(x)) < TINY) & (precise(x) != 0),
    "large": lambda x: (abs(precise(x)) >= LARGE) & np.isfinite(precise(x)),
    "negative": lambda x: np.signbit(precise(x)) & ~np.isnan(precise(x)),
}
_ELEMENTWISE_PRIMITIVES = (
    *INEXACT_PRIMITIVES, "negative", "abs", "add", "subtract", "multiply", "floor_divide",
    "remainder", "maximum", "minimum", "less", "less_equal", "equal", "floor", "where", "cast",
    "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift",
)  # fmt: skip
# A wrong element is taken to be each of these in turn, so that whatever depends on it changes.
_WRONG_VALUES = (math.nan, 0, 1, -3, math.inf)


def names(gap: Gap, function: str) -> bool:
    """Whether the gap has this function, by its full name or by the part after the last dot."""
    spellings = function, function.rpartition(".")[2]
    return any(fnmatchcase(name, glob) for glob in gap.functions.split() for name in spellings)


def covered(gap: Gap, function: str, args: Sequence[Any]) -> Array:
    """The elements of a call's result that are in the gap, or else one flag for all of them."""
    if not names(gap, function):
        return np.asarray(False)
    operands = [x for x in arrays_in(args) if x.dtype in DTYPES]
    named = [dtype for dtype in args if isinstance(dtype, np.dtype | tv.DType)]
    dtypes = {dtype.name for dtype in [*named, *[x.dtype for x in operands]]}
    if gap.dtypes and not any(dtype.name in dtypes for dtype in gap.dtypes):
        return np.asarray(False)
    if not gap.values:
        return np.asarray(True)
    masks = [_holds(x, gap.values.split()) for x in operands]
    if is_elementwise(function):
        return np.asarray(np.any(np.broadcast_arrays(False, *masks), axis=0))
    return np.asarray(any(mask.any() for mask in masks))


def is_elementwise(function: str) -> bool:
    name = function.rpartition(".")[2]
    return name in _ELEMENTWISE_PRIMITIVES or (name in OVERRIDES and OVERRIDES[name].is_elementwise)


def _holds(x: Array, kinds: Sequence[str]) -> Array:
    parts = (x.real, x.imag) if x.dtype in COMPLEXES else (x,)
    return np.asarray(np.any([_KINDS[kind](part) for kind in kinds for part in parts], axis=0))


def spoiling(gap: Gap) -> Iterator[Behaviour]:
    """Ways for the model's primitives to be wrong just where the gap says."""

    def giving(value: float) -> Behaviour:
        def behaviour(step: Step) -> Any:
            if not (mask := covered(gap, step.name, step.args)).any():
                return step.run()

            def spoil(x: Array) -> Array:
                return np.where(mask, ~x if x.dtype == BOOL else cast(np.array(value), x.dtype), x)

            return map_arrays(spoil, step.run())

        return behaviour

    return map(giving, _WRONG_VALUES)
