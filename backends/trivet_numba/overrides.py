"""The composites and elementwise calls, each sent to NumPy or to the tape as suits its work."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from trivet.backend import (
    PRIMITIVES,
    Box,
    DType,
)
from trivet.fusion import (
    OPENED,
    SPARSE_RATIO,
    Lazy,
    any_mode,
    is_profiling,
    reported_call,
)
from trivet_numba.layers.overrides import LayerOverrides
from trivet_numba.positions import true_positions
from trivet_numba.routing import (
    LIBRARY,
    Array,
    RoutingBackend,
    is_pending,
    joint_size,
)
from trivet_numpy.support import UFUNCS

_ARRAYS = Lazy, np.ndarray, np.generic

# The NumPy backend's overrides that serve large arrays too. The other composites then fuse.
_BORROWED = frozenset({
    "column_turns", "convolve_vectors", "counted_bins",
    "counted_nonzero", "counted_repeat", "counted_unique", "cumprod_backward",
    "eigenvalue_order", "grouped", "interpolate", "isin", "partition", "partition_order",
    "prod_backward", "run_numbers", "searchsorted", "sort", "topk_indices",
    "true_positions",
})  # fmt: skip
# The ufuncs whose definitions loop on values, and so cannot fuse.
_LOOPING = ("gcd", "lcm")
# Those of which `FusingBackend` has an elementwise form.
_FUSED = ("threefry", "signbit", "copysign")
# Those that are left to their definitions, whose casts fuse.
_LEFT_OUT = ("concat_mixed", "cumsum_widening", "conj_in_place")
# For those that make much from little, which argument is the result's length or shape.
_RESULT_SIZES = {
    **dict.fromkeys(("arange", "ramp", "eye", "frequencies"), 0),
    **dict.fromkeys(("tile", "random_flags", "random_fractions"), 2),
    **dict.fromkeys(("random_integers", "random_normals"), 2),
}


class OverridingBackend(RoutingBackend):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        borrowed = {
            name: self._borrowed(name, native)
            for name, native in LIBRARY.overrides.items()
            if name not in _LEFT_OUT
        }
        self.overrides = borrowed | {
            **{
                name: self._opened(self.composites.opened(name), borrowed.get(name))
                for name in OPENED
            },
            **{name: functools.partial(self._fused_override, name) for name in _FUSED},
            **LayerOverrides(self).by_name(),
            "roll": self._roll,
            "pad": self._pad,
            "repeat": self._repeat,
            "counted_rows": self._counted_rows,
            "count_true": self._count_true,
            "getitem": self._getitem,
            "setitem": self._setitem,
            "vector_matmul": self.matmul,
            "random_words": self._random_words,
            "write_broadcast": self._write_broadcast,
            "write_masked_in_place": self._write_masked_in_place,
        }

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """Small ufuncs and small updates are NumPy's. The rest is left to fuse."""
        native = LIBRARY.elementwise(name, operands, dtype, in_place)
        if dtype.is_complex:
            if in_place:
                return None
            at_once = native and functools.partial(self.call_library, name, native)
            formula = super().elementwise(name, operands, dtype, in_place)
            # NumPy multiplies for a whole exponent, which is more exact than the formula.
            return self._opened(formula, at_once) if formula and name != "pow" else at_once
        if native is None:
            return None
        if name in UFUNCS:
            return self._borrowed(name, native)
        if name not in PRIMITIVES or len(operands) != 2 or (in_place and operands[1] is not dtype):
            return None
        primitive = getattr(self, name)
        if not in_place:
            cast_a, cast_b = [own is not dtype for own in operands]
            return lambda a, b: primitive(
                self.cast(a, dtype) if cast_a else a, self.cast(b, dtype) if cast_b else b
            )

        if name == "pow":
            return None
        recorded: Any = super().elementwise(name, operands, dtype, in_place)

        def update(a: Array, b: Array) -> Array:
            if type(a) is not Lazy:
                if type(b) is not Lazy and not (any_mode() and is_profiling()):
                    return native(a if a.base is None else self._writable(a), b)
                if not is_pending(b):
                    return reported_call(name, native, (self._writable(a), self.for_library(b)))
                return primitive(a, b)
            if self.records(a) or (type(b) is Lazy and self.records(b)):
                return recorded(a, self.lazy(b))
            source = self.for_library(b)
            reported_call(name, native, (self._writable(a), source))
            return a

        return update

    def _opened(
        self, recorded: Callable[..., Any], if_small: Callable[..., Any] | None
    ) -> Callable[..., Any]:
        """A composite that is one entry of the tape, unless its work suits NumPy."""

        def override(*args: Any) -> Any:
            x = args[0]
            is_recorded = type(x) is Lazy and (
                is_pending(x) or prod(x.shape) >= self.least_recorded
            )
            if not (is_recorded or self.is_plainly_small(args)):
                arrays = [argument for argument in args if isinstance(argument, _ARRAYS)]
                size = joint_size(arrays)
                is_recorded = not self.suits_library(arrays, size, self.least_recorded)
            if is_recorded:
                return recorded(*self.operands(args))
            return if_small(*args) if if_small else NotImplemented

        return override

    def _borrowed(self, name: str, native: Callable[..., Any]) -> Callable[..., Any]:
        """One of the NumPy backend's calls, for the work that suits it."""
        if name in _BORROWED or name in _LOOPING or name.startswith(("fft_", "linalg_")):
            return functools.partial(self.call_library, name, native)
        return functools.partial(self._if_small, name, native)

    def _if_small(self, name: str, native: Callable[..., Any], *args: Any) -> Any:
        if (position := _RESULT_SIZES.get(name)) is None and self.is_plainly_small(args):
            return self.from_library(native(*args))
        arrays = [argument for argument in args if isinstance(argument, _ARRAYS)]
        if position is not None:
            made = args[position]
            size = made if type(made) is int else prod(made)
        else:
            size = joint_size(arrays)
        # Positions that wait are index arithmetic, and those in memory are not.
        limit = self.least_recorded if name == "arange" else self.threshold
        if not self.suits_library(arrays, size, limit):
            return NotImplemented
        return self.call_library(name, native, *args)

    def _counted_rows(self, x: Array, mask: Array) -> Any:
        size = prod(x.shape)
        if not (size and mask.shape) or self.suits_library((x, mask), size, self.least_recorded):
            return self.call_library("counted_rows", LIBRARY.overrides["counted_rows"], x, mask)
        with self.recorder.lock:
            counted = self.masks.counted(mask := self.lazy(mask))
            picked = counted.trues * (size // prod(mask.shape))
            if picked >= min(self.least_recorded, size // SPARSE_RATIO) or is_pending(x):
                return counted.trues, self.masks.select(self.lazy(x), mask, counted.trues)
            if counted.positions is None:
                found = self.call_library("true_positions", true_positions, mask, counted.trues)
                counted.positions = np.unravel_index(found, mask.shape)
            rows = self.call_library("counted_rows", operator.getitem, x, counted.positions)
            return counted.trues, rows

    def _count_true(self, mask: Array) -> Any:
        return self.count_true(mask) if type(mask) is Lazy else int(np.count_nonzero(mask))

    def _write_masked_in_place(self, x: Array, mask: Array, values: Array) -> Any:
        name, size = "write_masked_in_place", prod(values.shape)
        if type(x) is not Lazy or (
            values.shape and self.suits_library((x, mask, values), size, self.threshold)
        ):
            native, sources = LIBRARY.overrides[name], self.for_library([mask, values])
            written = reported_call(name, native, [self._writable(x), *sources])
            return x if type(x) is Lazy and written is not NotImplemented else written
        return self.write_masked_in_place(x, self.lazy(mask), self.lazy(values))

    def _write_broadcast(self, x: Array, box: Box, value: Array) -> Any:
        if type(x) is Lazy and not self._suits_writing_at_once(x, box, value):
            return NotImplemented
        return self._write_at_once(LIBRARY.overrides["write_broadcast"], x, box, value)

    def _fused_override(self, name: str, *operands: Array) -> Any:
        if self.suits_library(operands, joint_size(operands), self.threshold):
            return self.call_library(name, LIBRARY.overrides[name], *operands)
        return getattr(self, name)(*map(self.lazy, operands))

    def _repeat(self, x: Array, counts: Array, axis: int, total: int) -> Any:
        """With one count, its definition is a broadcast, which fuses."""
        if type(counts) is int and prod(x.shape) * counts >= self.threshold:
            return NotImplemented
        return self.call_library("repeat", LIBRARY.overrides["repeat"], x, counts, axis, total)

    def _pad(self, x: Array, *how: Any) -> Any:
        """NumPy is the quicker for this alone, but its definition fuses with the work around it."""
        if is_pending(x) and prod(x.shape) >= self.threshold:
            return NotImplemented
        return self.call_library("pad", LIBRARY.overrides["pad"], x, *how)

    def _roll(self, x: Array, *how: Any) -> Any:
        if self.suits_library((x,), prod(x.shape), self.least_recorded):
            return self.call_library("roll", LIBRARY.overrides["roll"], x, *how)
        return self.roll(self.lazy(x), *how)

    def _random_words(self, key: Array, stream: int, count: int) -> Any:
        if self.suits_library((key,), count, self.threshold):
            native = LIBRARY.overrides["random_words"]
            return self.call_library("random_words", native, key, stream, count)
        return self.random_words(self.lazy(key), stream, count)
