"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import (
    FLOAT32,
    FLOAT64,
    Array,
    precise,
)
from trivet_conformance.spec import (
    Gradient,
    Sampler,
    Spec,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import axis_errors, needs_matrices
from trivet_conformance.specs._matrices import (
    INF,
    about,
    invertible,
    matrix_spec,
    near_in_real_dtype,
    not_finite,
)
from trivet_conformance.specs._normwise import (
    CONVERTED_DTYPES,
    double,
    normwise,
    real_dtype,
)


def _norm(sizes: Array, axis: Any, order: float) -> Array:
    """In extended precision, and scaled for hosts that have none."""
    if order == 0:
        return np.asarray(np.sum(sizes != 0, axis, keepdims=True), FLOAT64)
    dominant = (
        sizes.max(axis, keepdims=True, initial=0)
        if order > 0
        else sizes.min(axis, keepdims=True, initial=INF)
    )
    if math.isinf(order):
        return np.asarray(dominant)
    scale = precise(np.where((dominant > 0) & (dominant < INF), dominant, 1))
    return np.asarray(np.sum((sizes / scale) ** order, axis, keepdims=True) ** (1 / order) * scale)


def _vector_norm(x: Array, axis: Any, keepdims: bool, ord: float) -> Any:
    norms = _norm(np.abs(double(x)), axis, ord)
    count = x.size // max(norms.size, 1)
    norms = norms.reshape(np.sum(np.zeros(x.shape), axis, keepdims=keepdims).shape)
    return normwise(norms, real_dtype(x.dtype), 2 + math.log2(count + 1), norms)


def _norm_call(*orders: float) -> Sampler:
    def sample(draw: Draw) -> Call:
        x = draw.tensor()
        return Call(
            x, axis=draw.axes(len(x.shape)), keepdims=draw.pick(False, True), ord=draw.pick(*orders)
        )

    return sample


def _matrix_norm(x: Array, keepdims: bool, ord: Any) -> Any:
    if x.size:
        return near_in_real_dtype(x, np.linalg.matrix_norm(double(x), keepdims=keepdims, ord=ord))
    return np.zeros(x.shape[:-2] + (1, 1) * keepdims, real_dtype(x.dtype))


def _matrix_norm_call(draw: Draw) -> Call:
    smallest = () if draw.traits.shape == "empty" else (-1, -2, -INF)
    order = draw.pick("fro", "nuc", 1, 2, INF, *smallest)
    return Call(invertible(draw, square=False), keepdims=draw.pick(False, True), ord=order)


_LONG = 3_000_000


SPECS = [
    Spec(
        "linalg.vector_norm",
        _vector_norm,
        [
            *everywhere(_norm_call(2), 14, name="euclidean", dtypes=CONVERTED_DTYPES),
            *everywhere(
                _norm_call(0, 1, 3, 1.5, -1, -2, INF, -INF),
                16,
                dtypes=CONVERTED_DTYPES,
                values=("ordinary", "ties", "special"),
            ),
        ],
        {
            **axis_errors("vector_norm", several=True),
            "huge": about(Call(tensor([3e30, 4e30])), 5e30),
            "tiny": about(Call(tensor([3e-30, 4e-30])), 5e-30),
            "subnormal": gives(Call(tensor(np.array([3, 4]) * 2.0**-149)), 5 * 2.0**-149),
            "tiny-beside-ordinary": gives(
                Call(tensor([[3, 4], [0, 0], [0, 2.0**-100]]), axis=1), [5, 0, 2.0**-100]
            ),
            "huge-float64": about(Call(tensor([3e300, 4e300], FLOAT64)), 5e300, FLOAT64),
            "huge-cubes": about(Call(tensor([3e30, 4e30, 5e30]), ord=3), 6e30),
            "long": scenario(
                lambda: tv.linalg.vector_norm(tv.full(_LONG, 0.1, dtype=tv.float32)),
                normwise(0.1 * math.sqrt(_LONG), FLOAT32, 16),
                heavy=True,
            ),
            "ord-not-a-number": refuses(
                Call(counting(2), ord="fro"),
                TypeError,
                "vector_norm: ord must be a real number, got str",
            ),
        },
        composite="euclidean_norm",
        gradient=Gradient(count=3),
    ),
    matrix_spec(
        "matrix_norm",
        _matrix_norm,
        _matrix_norm_call,
        {
            **needs_matrices("matrix_norm", counting(3)),
            **not_finite("matrix_norm", ord=2),
            "huge": about(Call(tensor([[3e30], [4e30]])), 5e30),
            "unknown-ord": refuses(
                Call(counting(2, 2), ord=3),
                ValueError,
                "matrix_norm: ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, got 3",
            ),
        },
    ),
]
