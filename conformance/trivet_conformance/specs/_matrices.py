"""Matrices to draw, and what the specs of `trivet.linalg` share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    Shape,
)
from trivet_conformance.spec import (
    Example,
    Function,
    Gradient,
    Sampler,
    Spec,
    Sweep,
    refuses,
)
from trivet_conformance.specs import _factor_gradients
from trivet_conformance.specs._normwise import (
    CONVERTED_DTYPES,
    LIBRARY_DTYPES,
    inexact,
    normwise,
    real_dtype,
)

NAN, INF = math.nan, math.inf

_SIDES = {"odd": (2, 3, 5, 9), "block": (35,), "one": (1,), "empty": (0, 3)}


def matrix_shape(draw: Draw, *, square: bool) -> Shape:
    side = draw.pick(*_SIDES[draw.traits.shape])
    batch = draw.pick((), (3,), (2, 1, 2))
    if draw.traits.shape == "empty" and side:
        batch = (0, *batch)
    elif draw.traits.layout == "broadcast":  # of the batch, not of the rows
        batch = (2, *batch)
    return (
        *batch,
        *((side, side) if square else draw.pick((side, side), (side + 4, side), (side, side + 3))),
    )


def small_numbers(draw: Draw, shape: Shape) -> Array:
    """Numbers of size at most 2, which are whole for an integer dtype."""
    if draw.dtype.kind == "i":
        return draw.rng.integers(-2, 2, shape, endpoint=True).astype(FLOAT64)
    real, imag = draw.rng.uniform(-1, 1, (2, *shape))
    noise: Array = real + 1j * imag if draw.dtype.kind == "c" else real
    return noise


def matrix_input(draw: Draw, values: Array) -> Input:
    return draw.main(values.astype(draw.dtype))


def dominant(draw: Draw, *, square: bool = True) -> Array:
    """Well conditioned, with a positive definite matrix in either triangle."""
    shape = matrix_shape(draw, square=square)
    return small_numbers(draw, shape) + (3 * max(shape[-2:]) + 2) * np.eye(shape[-2], shape[-1])


def invertible(draw: Draw, *, square: bool = True) -> Input:
    """Its rows are shuffled, so that it needs pivoting. Unless it is whole, its size is about 1."""
    x = dominant(draw, square=square)
    x = x if draw.dtype.kind == "i" else x / (3 * max(x.shape[-2:]) + 2)
    return matrix_input(draw, x[..., list(draw.permutation(x.shape[-2])), :])


def _sweeps(sample: Sampler, reference: Function | None = None) -> list[Sweep]:
    common: dict[str, Any] = {"values": ("ordinary",), "reference": reference}
    return [
        Sweep("any", sample, 14, CONVERTED_DTYPES, **common),
        Sweep(
            "degenerate", sample, 4, LIBRARY_DTYPES, ("empty", "empty", "empty", "one"), **common
        ),
    ]


def longer_side(x: Array) -> int:
    return max(*x.shape[-2:], 1)


def near_in_dtype(x: Array, values: Any) -> Any:
    return normwise(values, inexact(x.dtype), longer_side(x))


def near_in_real_dtype(x: Array, values: Any) -> Any:
    return normwise(values, real_dtype(x.dtype), longer_side(x))


def about(call: Call, values: Any, dtype: DType = FLOAT32) -> Example:
    return Example(call, normwise(values, dtype, 2))


def shape_errors(name: str, *args: Any, square: bool = True) -> dict[str, Example]:
    text = f"{name}: needs 2 or more dimensions, got shape (3,)"
    errors = {"vector": refuses(Call(counting(3), *args), LinAlgError, text)}
    if square:
        text = f"{name}: needs square matrices, got shape (2, 3)"
        errors["not-square"] = refuses(Call(counting(2, 3), *args), LinAlgError, text)
    return errors


def not_finite(name: str, **options: Any) -> dict[str, Example]:
    text = f"{name}: the matrix holds NaN or an infinity"
    return {
        f"holds-{bad}": refuses(
            Call(tensor([np.eye(2), [[1, 0], [bad, 1]]]), **options), LinAlgError, text
        )
        for bad in (NAN, INF)
    }


def _two_factors(draw: Draw) -> Call:
    """Their product keeps its rank, full or not, as they move."""
    rows, inner, columns = draw.pick((3, 3, 3), (4, 2, 2), (2, 2, 5), (4, 2, 3), (3, 1, 4))
    left, right = np.eye(rows, inner) * 3, np.eye(inner, columns) * 3
    return Call(
        *[matrix_input(draw, x + small_numbers(draw, (2, *x.shape))) for x in (left, right)]
    )


_GRADIENTS = {
    "eig": Gradient(reference=_factor_gradients.eig, function=tv.linalg.eig, count=2),
    "eigh": Gradient(reference=_factor_gradients.eigh, function=tv.linalg.eigh, count=2),
    **{
        name: Gradient(
            reference=getattr(_factor_gradients, name),
            function=_factor_gradients.reduced(getattr(tv.linalg, name)),
            count=3,
        )
        for name in ("qr", "svd")
    },
    "pinv": Gradient(
        _two_factors,
        lambda a, b: np.linalg.pinv(a @ b, rtol=1e-2),
        lambda a, b: tv.linalg.pinv(a @ b, rtol=1e-2),
        count=3,
    ),
    "matrix_norm": Gradient(count=8),
}


def matrix_spec(
    name: str,
    reference: Function,
    sample: Sampler,
    examples: dict[str, Example],
    function: Function | None = None,
    composite: str | None = None,
) -> Spec:
    gradient = _GRADIENTS.get(name, Gradient(count=2))
    return Spec(
        f"linalg.{name}",
        reference,
        _sweeps(sample),
        examples,
        function,
        composite=composite,
        gradient=gradient,
    )


# The first has NaN beside a zero pivot, which libraries take in different ways.
SPOILED = tensor([[[0, NAN], [0, 1]], [[1, 0], [0, -1]], [[INF, 0], [0, 1]]])
NANS = np.full((2, 2), NAN)
