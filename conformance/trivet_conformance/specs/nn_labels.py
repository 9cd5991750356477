"""Functions of token and class numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near, bad_index
from trivet_conformance.inputs import Call, Input, tensor
from trivet_conformance.oracle import INTEGERS, Array, Shape, precise
from trivet_conformance.spec import Example, Sweep, gives, refuses, scenario
from trivet_conformance.specs._networks import (
    log_shares,
    near,
    needs_floats,
    on_own_shapes,
    ones,
    spec,
)
from trivet_conformance.values import VALUES


def _labels(draw: Draw, shape: Shape, size: int) -> Array:
    return np.asarray(draw.rng.integers(min(size, 128), size=shape), draw.pick(*INTEGERS))


def _lookup(draw: Draw) -> Call:
    labels = _labels(draw, draw.pick((), (9,), (2, 5), (0, 2)), 7)
    return Call(draw.pick(draw.other(labels), Input(labels), labels), draw.main(draw.array((7, 3))))


def _cross_entropy(
    logits: Array,
    target: Array,
    weight: Array | None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Near:
    axis = min(logits.ndim - 1, 1)
    logs, gaps = log_shares(np.moveaxis(precise(logits), axis, -1), -1)
    classes = logs.shape[-1]
    weights = np.ones(classes) if weight is None else precise(weight)
    if target.dtype in INTEGERS:
        counts = target != ignore_index
        chances = (target[..., None] == np.arange(classes)) & counts[..., None]
        total = (chances * weights).sum()
    else:
        chances, counts = np.moveaxis(precise(target), axis, -1), np.ones(logs.shape[:-1], bool)
        total = counts.sum()
    factors = chances * precise(1 - label_smoothing) + label_smoothing / classes
    factors = factors * weights * counts[..., None] / (total if reduction == "mean" else 1)
    axes = -1 if reduction == "none" else None
    magnitude = (abs(factors) * (1 + gaps - logs)).sum(axes)
    return near(-(factors * logs).sum(axes), logits.dtype, classes + counts.size, magnitude)


def _classification(draw: Draw, *, soft: bool) -> Call:
    shape = draw.pick((5, 7), (7,), (2, 3, 5), (3, 1031))
    axis = min(len(shape) - 1, 1)
    options = {
        "reduction": draw.pick("mean", "sum", "none"),
        "label_smoothing": draw.pick(0, 0, 0.25),
    }
    weight = draw.other(draw.rng.uniform(0.5, 2, shape[axis]).astype(draw.dtype))
    if soft:
        target = draw.rng.random(shape).astype(draw.dtype)
    else:
        target = _labels(draw, shape[:axis] + shape[axis + 1 :], shape[axis])
        if target.ndim:  # a label that is ignored need not be a class
            target.flat[-1] = options["ignore_index"] = draw.pick(127, int(target.flat[0] == 0))
    return Call(
        draw.main(draw.array(shape)), draw.other(target), draw.pick(None, weight), **options
    )


def _bad_labels(name: str, call: Callable[[Any], Call], axis: int) -> dict[str, Example]:
    """For a `call` of two labels among five classes."""

    def with_one(label: int, dtype: str) -> Example:
        error = bad_index(name, label, axis, 5, may_wait=True)
        return Example(call(tensor([1, label], dtype)), error)

    text = f"{name}: indices must be integers, got a tensor of bool"
    return {
        "label-at-the-size": with_one(5, "int64"),
        "label-negative": with_one(-1, "int64"),
        "label-negative-and-narrow": with_one(-128, "int8"),
        "label-past-32-bits": with_one(2**32 + 1, "int64"),
        "label-that-wraps-to-minus-one": with_one(2**64 - 1, "uint64"),
        "label-not-an-integer": refuses(call(ones(2, dtype="bool")), IndexError, text),
    }


def _slopes_with_padding(weight: tv.Tensor) -> Any:
    return tv.grad(lambda weight: tv.sum(tv.nn.embedding([2, 0, 2, 1], weight, -2)))(weight)


def _int32_one_hot(labels: tv.Tensor, count: int = -1) -> tv.Tensor:
    """The default integer depends on the device."""
    return tv.astype(tv.nn.one_hot(labels, count), tv.int32)


_NO_LABELS = tensor([], "int32")

SPECS = [
    spec(
        "embedding",
        lambda labels, weight: weight.take(labels.astype(int), 0),
        on_own_shapes(_lookup, values=tuple(VALUES)),
        {
            "padding-gets-no-gradient": scenario(
                _slopes_with_padding, np.array([[1], [0], [2]], "float32"), ones(3, 1)
            ),
            "label-in-a-list": Example(
                Call([2**70], ones(5, 2)), bad_index("embedding", 2**70, 0, 5, may_wait=False)
            ),
            "vector": refuses(
                Call([0], ones(3)), ValueError, "embedding: weight must be 2-D, got shape (3,)"
            ),
            **_bad_labels("embedding", lambda labels: Call(labels, ones(5, 2)), 0),
        },
    ),
    spec(
        "one_hot",
        lambda labels, count: (labels[..., None] == np.arange(count)).astype("int32"),
        [
            Sweep(
                "any",
                lambda draw: Call(
                    draw.main(draw.rng.integers(5, size=draw.shape()).astype(draw.dtype)), 5
                ),
                dtypes=INTEGERS,
                shapes=("odd", "0d", "empty", "block"),
                values=("ordinary",),
            )
        ],
        {
            "counts-the-classes": gives(
                Call(tensor([2, 0], "uint8")), [[0, 0, 1], [1, 0, 0]], "int32"
            ),
            "nothing-to-count": refuses(
                Call(_NO_LABELS),
                ValueError,
                "one_hot: num_classes must be given and not negative "
                "for indices of shape (0,), got -1",
            ),
            **_bad_labels("one_hot", lambda labels: Call(labels, 5), 1),
        },
        function=_int32_one_hot,
        gradient=None,
    ),
    spec(
        "cross_entropy",
        _cross_entropy,
        [
            *on_own_shapes(lambda draw: _classification(draw, soft=False), 12),
            *on_own_shapes(lambda draw: _classification(draw, soft=True), 4, name="soft"),
        ],
        {
            "masked-classes": gives(Call(tensor([[-math.inf, 1e4], [0, -1e4]]), [1, 1]), 5e3),
            "all-ignored": gives(Call(ones(2, 3), [-100, -100]), math.nan),
            "no-rows": gives(Call(ones(0, 3), _NO_LABELS, reduction="sum"), 0),
            "sum-past-float16": gives(
                Call(tensor([[0, 1000]] * 99, "float16"), [0] * 99), 1000, "float16"
            ),
            "other-rows": refuses(
                Call(ones(2, 3), [0]),
                ValueError,
                "cross_entropy: target must have shape (2,), got (1,)",
            ),
            "unknown-reduction": refuses(
                Call(ones(3), 0, reduction="avg"),
                ValueError,
                "cross_entropy: reduction must be 'mean' or 'sum' or 'none', got 'avg'",
            ),
            **_bad_labels("cross_entropy", lambda labels: Call(ones(2, 5), labels), 1),
            **needs_floats("cross_entropy", 0, first="logits"),
        },
        composite="cross_entropy labelled_loss",
    ),
]
