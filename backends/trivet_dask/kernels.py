"""The work on one chunk is the NumPy backend's, so that the two give the same answers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import DType
from trivet_numpy.backend import NumPyBackend

NUMPY: Any = NumPyBackend("cpu")
COMPLEX_FOR = {tv.float32: tv.complex64, tv.float64: tv.complex128}
PART_OF = {whole: part for part, whole in COMPLEX_FOR.items()}


def primitive(name: str, *constants: Any) -> Callable[..., Any]:
    """A primitive as a function of chunks, which come before the constants. It pickles by name."""
    return functools.partial(_primitive, name, constants)


def _primitive(name: str, constants: tuple[Any, ...], *chunks: Any) -> Any:
    return getattr(NUMPY, name)(*chunks, *constants)


def on_numpy(chunk: Any) -> tv.Tensor:
    return tv.asarray(chunk, device="numpy")


def elementwise_composite(name: str, *chunks: Any) -> Any:
    """The NumPy backend's override, or the definition where that declines these values."""
    native = NUMPY.overrides.get(name)
    if native is None or (result := native(*chunks)) is NotImplemented:
        return getattr(tv, name.removeprefix("complex_"))(*map(on_numpy, chunks)).numpy()
    return result


def row_major(chunk: Any) -> Any:
    """The order of a sum follows the order in memory, which a trip between workers may change."""
    return np.asarray(chunk, order="C")


def converted(chunk: Any, dtype: DType) -> Any:
    return chunk.astype(dtype.numpy, copy=False)


def widened(dtype: DType) -> DType:
    return tv.float32 if dtype.is_half else dtype


def doubled(dtype: DType) -> DType:
    """The dtype for a sum over any number of chunks."""
    return tv.complex128 if dtype.is_complex else tv.float64 if dtype.is_float else dtype
