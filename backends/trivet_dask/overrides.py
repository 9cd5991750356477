"""Composites with a better chunked form than their definition, transforms and factorisations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import Axes, Shape
from trivet_dask import bins, lookups, random, reductions, scans
from trivet_dask.chunks import chunk_bytes
from trivet_dask.elementwise import apply, from_host
from trivet_dask.evaluation import to_host
from trivet_dask.kernels import (
    COMPLEX_FOR,
    NUMPY,
    PART_OF,
    elementwise_composite,
    on_numpy,
    row_major,
)
from trivet_dask.nodes import Node

_PREDICATES = ("not_equal", "isnan", "isinf", "isfinite")
_FOR_BOTH = (
    *_PREDICATES, "round", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
    "log2", "log10",
)  # fmt: skip
_FOR_REAL = ("ceil", "trunc", "signbit", "copysign", "hypot", "logaddexp")
_FOR_COMPLEX = (
    "add", "subtract", "multiply", "divide", "negative", "conj", "equal", "abs", "sqrt", "exp",
    "log", "pow",
)  # fmt: skip
_FACTORISATIONS = ("solve", "inv", "det", "slogdet", "cholesky", "qr", "svd", "eigh", "eig")


def _elementwise(name: str, *operands: Node) -> Node:
    dtype = operands[0].dtype
    function = functools.partial(elementwise_composite, name, dtype)
    if name in (*_PREDICATES, "signbit", "equal"):
        return apply(name, function, tv.bool, *operands)
    return apply(name, function, PART_OF[dtype] if name == "abs" else dtype, *operands)


def _sorted(axis: int, descending: bool, chunk: Any) -> Any:
    return tv.sort(on_numpy(chunk), axis=axis, descending=descending).numpy()


def _sort(x: Node, axis: int, descending: bool) -> Any:
    if not x.nbytes:
        return NotImplemented
    function = functools.partial(_sorted, axis, descending)
    return scans.along("sort", x, axis, x.shape[axis], x.dtype, function)


def _transformed(name: str, length: int, axis: int, norm: str, chunk: Any) -> Any:
    return NUMPY.overrides[name](row_major(chunk), (length,), (axis,), norm)[0]


def _transform(name: str, x: Node, lengths: Shape, axes: Axes, norm: str) -> tuple[Node]:
    """One axis at a time. A real transform is along the last: first going in, last coming back."""
    others = "fft_ifftn" if name in ("fft_ifftn", "fft_irfftn") else "fft_fftn"
    steps = list(zip([others] * (len(axes) - 1) + [name], lengths, axes))
    for kind, length, axis in steps if name == "fft_irfftn" else reversed(steps):
        size = length // 2 + 1 if kind == "fft_rfftn" else length
        dtype = (PART_OF if kind == "fft_irfftn" else COMPLEX_FOR).get(x.dtype, x.dtype)
        function = functools.partial(_transformed, kind, length, axis, norm)
        x = scans.along(kind.removeprefix("fft_"), x, axis, size, dtype, function)
    return (x,)


def _factorise(name: str, *arguments: Any) -> tuple[Node, ...]:
    """In the calling process, and at the call, since it may fail on the values."""
    size = max([argument.nbytes for argument in arguments if isinstance(argument, Node)])
    if size > chunk_bytes():
        raise tv.UnsupportedError(
            f"{name.removeprefix('linalg_')}: dask:cpu factorises only what fits dask's "
            f"array.chunk-size of {chunk_bytes():,} bytes, got {size:,}"
        )
    results = NUMPY.overrides[name](*[to_host(a) if isinstance(a, Node) else a for a in arguments])
    return tuple([from_host(np.asarray(result), True) for result in results])


def _each(function: Callable[..., Any], prefix: str, *names: str) -> dict[str, Callable[..., Any]]:
    return {prefix + name: functools.partial(function, prefix + name) for name in names}


ON_COMPLEX = _each(_elementwise, "", *_FOR_BOTH, *_FOR_COMPLEX)
"""The elementwise functions of complex operands of one dtype."""

OVERRIDES: dict[str, Callable[..., Any]] = {
    **_each(_elementwise, "", *_FOR_BOTH, *_FOR_REAL),
    **_each(_transform, "fft_", "fftn", "ifftn", "rfftn", "irfftn"),
    **_each(_factorise, "linalg_", *_FACTORISATIONS),
    "counted_bins": bins.counted_bins,
    "counted_rows": lookups.counted_rows,
    "random_words": random.random_words,
    "sort": _sort,
    "topk_indices": reductions.topk_indices,
    "true_positions": lookups.true_positions,
    **_each(reductions.spread, "", "variance", "std"),
}
