"""Cross entropy between two classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.oracle import Array, Shape, precise
from trivet_conformance.spec import Example, gives, scenario
from trivet_conformance.specs._networks import (
    near,
    needs_floats,
    on_any_shape,
    ones,
    perhaps,
    refuses_value,
    spec,
)


def _loss(terms: tuple[Array, Array], x: Array, weight: Array | None, reduction: str) -> Near:
    factor = (1 if weight is None else precise(weight)) / precise(
        x.size if reduction == "mean" else 1
    )
    losses, sizes = (terms[0] + terms[1]) * factor, (abs(terms[0]) + abs(terms[1])) * abs(factor)
    if reduction == "none":
        return near(losses, x.dtype, 8, sizes)
    mean_of_nothing = math.nan if reduction == "mean" and not x.size else 0
    return near(losses.sum() + mean_of_nothing, x.dtype, 8 + x.size, sizes.sum())


def _of_chances(x: Array, target: Array, weight: Array | None, reduction: str) -> Near:
    p, t = precise(x), precise(target)
    terms = -t * np.maximum(np.log(p), -100), (t - 1) * np.maximum(np.log1p(-p), -100)
    return _loss(terms, x, weight, reduction)


def _of_logits(x: Array, target: Array, weight: Any, reduction: str, pos_weight: Any) -> Near:
    z, t = precise(x), precise(target)
    positive = t if pos_weight is None else t * precise(pos_weight)
    return _loss(
        (positive * np.logaddexp(0, -z), (1 - t) * np.logaddexp(0, z)), x, weight, reduction
    )


def _chances(draw: Draw, shape: Shape) -> Array:
    return np.asarray(draw.rng.uniform(0.05, 0.95, shape)).astype(draw.dtype)


def _predictions(draw: Draw, *, are_logits: bool) -> Call:
    shape = draw.shape()
    x = draw.main(draw.array(shape) if are_logits else _chances(draw, shape))
    options: dict[str, Any] = {"reduction": draw.pick("mean", "sum", "none")}
    if are_logits:
        options["pos_weight"] = perhaps(draw, shape[-1:])
    weight = perhaps(draw, draw.broadcastable(shape))
    return Call(x, draw.other(_chances(draw, shape)), weight, **options)


def _errors(name: str, first: str) -> dict[str, Example]:
    return {
        "target-that-broadcasts": refuses_value(
            name, "target must have shape (2, 1), got (2,)", ones(2, 1), ones(2)
        ),
        "long-weight": refuses_value(
            name, "shape (3,) does not broadcast to (2,)", ones(2), ones(2), ones(3)
        ),
        **needs_floats(name, ones(1), first=first),
    }


def _has_finite_slopes(x: tv.Tensor) -> bool:
    return bool(tv.all(tv.isfinite(tv.grad(tv.nn.binary_cross_entropy)(x, tv.ones_like(x)))))


SPECS = [
    spec(
        "binary_cross_entropy",
        _of_chances,
        on_any_shape(lambda draw: _predictions(draw, are_logits=False), ["ordinary"]),
        {
            "certain-and-impossible": gives(
                Call(tensor([0, 1, 1.5, -1]), ones(4), reduction="none"),
                [100, 0, math.nan, math.nan],
            ),
            "slopes-when-certain": scenario(_has_finite_slopes, True, tensor([0, 1])),
            **_errors("binary_cross_entropy", "x"),
        },
    ),
    spec(
        "binary_cross_entropy_with_logits",
        _of_logits,
        on_any_shape(lambda draw: _predictions(draw, are_logits=True)),
        {
            "far-out": gives(Call(tensor([3e38, -3e38]), ones(2), reduction="none"), [0, 3e38]),
            **_errors("binary_cross_entropy_with_logits", "logits"),
        },
        composite="softplus",
    ),
]
