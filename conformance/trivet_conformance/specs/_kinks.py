"""Derivatives where finite differences cannot tell: repeats, kinks, ties and singular points."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.spec import Function
from trivet_conformance.specs._derivatives import (
    assigned,
    curve_of,
    slope_of,
    slopes_of,
    weighted_sum,
)


def _scattered(reduce: Any) -> Function:
    return lambda x, updates: weighted_sum(tv.scatter(x, [0, 0, 1], updates, reduce=reduce))


LOOKUPS = {
    "select-from-broadcast": slope_of(
        lambda x: tv.mean(tv.select(tv.broadcast_to(x, (2, 3)), [2, 1])), [5, 6, 7], [0, 0.5, 0.5]
    ),
    "gather-from-broadcast": slope_of(
        lambda x: tv.mean(
            tv.gather(tv.broadcast_to(x, (2, 3)), [[2, 0], [2, 2]], axis=1, batch_dims=1)
        ),
        [5, 6, 7],
        [0.25, 0, 0.75],
    ),
    "repeated-indices": slope_of(
        lambda x: weighted_sum(x[tv.asarray([2, 0, 2, -1])]), [5, 6, 7], [10, 0, 1101]
    ),
    "overwritten-element": slopes_of(
        lambda x, y: assigned(x, 1, y), [[1, 2, 3], 4], [[1, 0, 100], 10]
    ),
    "losing-duplicates": slopes_of(
        lambda x, y: assigned(x, tv.asarray([2, 0, -1]), y),
        [[1, 2, 3], [4, 5, 6]],
        [[0, 10, 0], [0, 1, 100]],
    ),
    "losing-duplicates-in-a-long-vector": slope_of(
        lambda y: tv.scatter(tv.zeros(50, dtype=y.dtype), tv.asarray([49, 3, -1, 3]), y),
        [1, 2, 3, 4],
        [0, 0, 1, 1],
    ),
    "overwritten-infinity": slope_of(lambda x: assigned(x * 2, 0, 0) ** 2, [inf, 1], [0, 800]),
}

KINKS = {
    "ties-of-max": slope_of(
        lambda x: tv.max(x, axis=1), [[7, 1, 7], [0, 3, 2]], [[0.5, 0, 0.5], [0, 1, 0]]
    ),
    "ties-of-min": slope_of(tv.min, [[-inf, 1], [-inf, -inf]], [[1 / 3, 0], [1 / 3, 1 / 3]]),
    "ties-of-maximum": slopes_of(tv.maximum, [[1, 2, 3], 2], [[0, 0.5, 1], 1.5]),
    "ties-of-minimum": slopes_of(tv.minimum, [[1, 2, 3], 2], [[1, 0.5, 0], 1.5]),
    "ties-of-scatter-max": slopes_of(
        _scattered("max"), [[2, 5], [2, 2, 1]], [[1 / 3, 10], [1 / 3, 1 / 3, 0]]
    ),
    "ties-of-sort-stay-in-order": slope_of(
        lambda x: weighted_sum(tv.sort(x)), [2, 1, 2], [10, 1, 100]
    ),
    "abs-at-0": slope_of(tv.abs, [-2, -0.0, 0, 2], [-1, 0, 0, 1]),
    **{
        f"norm-{order}-at-0": slope_of(
            lambda x, order=order: tv.linalg.vector_norm(x, ord=order), [0, 0], [0, 0]
        )
        for order in (2, 1, 0, 0.5, 1.5, 3, -1, inf, -inf)
    },
    "norm-beside-a-0": slope_of(lambda x: tv.linalg.vector_norm(x, ord=0.5), [0, 4], [0, 1]),
    "norm-is-curved-at-a-0": curve_of(
        lambda x: tv.linalg.vector_norm(x) ** 2, [0, 3, 4], [2, 2, 2]
    ),
    "norm-of-huge-numbers": slope_of(tv.linalg.vector_norm, [3e30, 4e30], [0.6, 0.8]),
    "norm-of-tiny-numbers": slope_of(tv.linalg.vector_norm, [3e-30, 4e-30], [0.6, 0.8]),
    "matrix-norm-at-0": slope_of(tv.linalg.matrix_norm, [[0, 0]], [[0, 0]]),
    "hypot-at-0": slopes_of(tv.hypot, [0, 0], [0, 0]),
    "std-of-equal-values": slope_of(tv.std, [2, 2], [0, 0]),
    "clip-at-bounds": slope_of(lambda x: tv.clip(x, 0, 2), [-1, 0, 1, 2, 3], [0, 1, 1, 1, 0]),
    "clip-at-its-only-least": slope_of(lambda x: tv.clip(x, 0), [-1, 0, 1], [0, 1, 1]),
    "clip-at-its-only-greatest": slope_of(lambda x: tv.clip(x, max=0), [-1, 0, 1], [1, 1, 0]),
    "clip-by-its-bounds": slopes_of(tv.clip, [[-1, 0, 2, 3, 4], 0, 2], [[0, 1, 1, 0, 0], 1, 2]),
    "power-0": slope_of(lambda x: x**0, [0, 2, -inf], [0, 0, 0]),
    "powers-of-0": slope_of(lambda x: x ** tv.arange(4, dtype=x.dtype), [0] * 4, [0, 1, 0, 0]),
    "powers-of-0-twice": curve_of(
        lambda x: x ** tv.arange(4, dtype=x.dtype), [0] * 4, [0, 0, 2, 0]
    ),
    "bool-exponents-again-and-again": slope_of(
        lambda x: sum(x ** tv.asarray([False, True]) for _ in range(3)), [0, 5], [0, 3]
    ),
    "exponent-of-0": slope_of(lambda x: 0**x, [0, 2], [0, 0]),
    "where-blocks-an-infinity": slope_of(
        lambda x: tv.sqrt(tv.where(x > 0, x, tv.zeros_like(x))), [-9, 16], [0, 0.125]
    ),
    "odd-functions-at-0": slope_of(
        lambda x: tv.sinh(x) + tv.asinh(x) + tv.atanh(x) + tv.asin(x) + tv.tan(x), [0, -0.0], [5, 5]
    ),
    "logaddexp-at-infinities": slopes_of(
        tv.logaddexp, [[-inf, -inf, 1e30], [0, -inf, 0]], [[0, 0.5, 1], [1, 0.5, 0]]
    ),
    "max-of-nan": slope_of(tv.max, [1, nan], [0, 1]),
}

SINGULAR_POINTS = {
    "zeros-in-prod": slope_of(
        lambda x: tv.prod(x, axis=1), [[2, 0, 3], [0, 5, 0]], [[0, 6, 0], [0, 0, 0]]
    ),
    "zeros-in-prod-twice": curve_of(tv.prod, [0, 5, 0], [5, 0, 5]),
    "zeros-in-cumulative-prod": slope_of(tv.cumulative_prod, [2, 0, 3, 0, 7], [1, 8, 0, 0, 0]),
    "zeros-in-scatter-mul": slopes_of(_scattered("mul"), [[2, 0], [0, 3, 0]], [[0, 0], [6, 0, 0]]),
    "singular-det": slope_of(tv.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "singular-det-in-a-batch": slope_of(
        tv.linalg.det, [[[0, 0], [0, 0]], [[0, 1], [2, 3]]], [[[0, 0], [0, 0]], [[3, -2], [-1, 0]]]
    ),
    "singular-det-twice": curve_of(tv.linalg.det, np.zeros((2, 2, 2)), [[[1, -1], [-1, 1]]] * 2),
    "det-of-one-zero-twice": curve_of(lambda x: tv.linalg.det(x) ** 2, [[0]], [[2]]),
    "pinv-of-the-identity": slope_of(tv.linalg.pinv, np.eye(3), -np.ones((3, 3))),
    "equal-eigenvalues": slope_of(lambda x: tv.linalg.eigh(x)[0], np.eye(3), np.eye(3)),
    "equal-singular-values": slope_of(lambda x: tv.linalg.svd(x)[1], np.eye(2, 3), np.eye(2, 3)),
}
