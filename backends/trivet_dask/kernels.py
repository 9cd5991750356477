"""The work on one chunk is the NumPy backend's, so that the two give the same answers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import DType, from_numpy, tensor_of
from trivet_numpy.support import NumPyBackend

Function = Callable[..., Any]

NUMPY: Any = NumPyBackend("cpu")
COMPLEX_FOR = {tv.float32: tv.complex64, tv.float64: tv.complex128}
PART_OF = {whole: part for part, whole in COMPLEX_FOR.items()}


def primitive(name: str, *constants: Any) -> Callable[..., Any]:
    """A primitive as a function of chunks, which come before the constants. It pickles by name."""
    return functools.partial(_primitive, name, constants)


def _primitive(name: str, constants: tuple[Any, ...], *chunks: Any) -> Any:
    return getattr(NUMPY, name)(*chunks, *constants)


def on_numpy(chunk: Any) -> tv.Tensor:
    """A tensor on the chunk's own memory, to be read only."""
    dtype = from_numpy(chunk.dtype)
    assert dtype is not None
    return tensor_of("dask", chunk, chunk.shape, dtype, "numpy")


@functools.cache
def _native(name: str, dtype: DType, count: int) -> Any:
    if dtype.is_complex:
        return NUMPY.elementwise(name, (dtype,) * count, dtype, False)
    return NUMPY.overrides.get(name)


def elementwise_composite(name: str, dtype: DType, *chunks: Any) -> Any:
    """The NumPy backend's call, or the definition where that declines these values."""
    native = _native(name, dtype, len(chunks))
    if native is None or (result := native(*chunks)) is NotImplemented:
        return getattr(tv, name)(*map(on_numpy, chunks)).numpy()
    return result


def row_major(chunk: Any) -> Any:
    """A sum's order follows layout and alignment, which a trip between workers may change."""
    return np.require(chunk, requirements=["C", "A"])


def in_order(name: str, constants: tuple[Any, ...], chunk: Any) -> Any:
    return getattr(NUMPY, name)(row_major(chunk), *constants)


def fold(ufunc: np.ufunc, *parts: Any) -> Any:
    return functools.reduce(ufunc, parts)


def converted(chunk: Any, dtype: DType) -> Any:
    return chunk.astype(dtype.numpy, copy=False)


def widened(dtype: DType) -> DType:
    return tv.float32 if dtype.is_half else dtype


def doubled(dtype: DType) -> DType:
    """The dtype for a sum over any number of chunks."""
    return tv.complex128 if dtype.is_complex else tv.float64 if dtype.is_float else dtype
