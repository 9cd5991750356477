"""Cross entropy over classes."""

from __future__ import annotations

import math
from typing import Literal, get_args

from trivet.core import primitives
from trivet.core.op import composite, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import Indices, Tensor
from trivet.core.tracking import is_tracked
from trivet.nn.exponentials import log_softmax, shifted_and_log_total, softmax
from trivet.nn.labels import as_labels, checked_labels
from trivet.nn.operands import as_choice, as_floats, as_fraction, check_shape, wide_kind
from trivet.nn.rules import backward_of
from trivet.ops.checks.arguments import as_int, check_ndim
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isfinite
from trivet.ops.indexing.gathers import gather_along_axis
from trivet.ops.indexing.indices import pick
from trivet.ops.reduce import reductions
from trivet.types.errors import IndexCheck, TrivetValueError
from trivet.types.layout import along, without

Reduction = Literal["mean", "sum", "none"]
REDUCTIONS = get_args(Reduction)

_NAMES = ("logits", "weight", "target")


def cross_entropy(
    logits: Tensor,
    target: Indices,
    /,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-likelihood of `target`, with classes on axis 1 (axis 0 of a vector).

    `target` holds class numbers, or is a float tensor of probabilities with the shape of `logits`.
    `weight` weighs the classes. The mean leaves out the targets that equal `ignore_index`.

    Unlike in PyTorch, a class at `-inf` costs nothing if its probability or weight is 0, and an
    ignored position gets a zero gradient whatever its logits are.

    >>> round(tv.nn.cross_entropy(tv.zeros((2, 4)), [3, -100]).item(), 4)  # log(4)
    1.3863
    """
    soft = target if type(target) is Tensor and target.dtype.is_float else None
    logits, weight, soft = as_floats("cross_entropy", _NAMES, 1, logits, weight, soft)
    check_ndim("cross_entropy", logits, 1)
    axis = min(logits.ndim - 1, 1)
    classes, shape = logits._shape[axis], without(logits._shape, (axis,))
    if not classes:
        raise TrivetValueError(f"cross_entropy: logits of shape {logits.shape} have no classes")
    check_shape("cross_entropy", "weight", weight, (classes,))
    ignore_index = as_int("cross_entropy", ignore_index, "ignore_index")
    as_choice("cross_entropy", reduction, "reduction", REDUCTIONS)
    smoothing = as_fraction("cross_entropy", label_smoothing, "label_smoothing")
    weight = None if weight is None else wide(weight)
    if soft is not None:
        check_shape("cross_entropy", "a target of probabilities", soft, logits._shape)
        chances = wide(soft) * (1 - smoothing) + smoothing / classes
        losses = _expected_loss(logits, chances, weight, axis)
        return reduced(losses, losses.size, reduction, logits)
    check = IndexCheck("cross_entropy", axis, classes)
    labels = as_labels("cross_entropy", target, logits, check)
    check_shape("cross_entropy", "target", labels, shape)
    return _labelled_loss(logits, labels, weight, check, ignore_index, smoothing, reduction)


def reduced(losses: Tensor, count: Tensor | int, reduction: str, logits: Tensor) -> Tensor:
    if reduction != "none":
        losses = reductions.sum(losses)
    if reduction == "mean":
        losses = losses / count
    return primitives.cast(losses, logits.dtype)


@composite(
    lambda logits, labels, *rest: (labels._shape if rest[-1] == "none" else (), logits._kind)
)
def _labelled_loss(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    check: IndexCheck,
    ignore_index: int,
    smoothing: float,
    reduction: str,
) -> Tensor:
    """`nn.cross_entropy` along `check.axis`. Labels are unchecked, and `weight` is no half type."""
    counts = labels != ignore_index
    labels = checked_labels(where(counts, labels, 0), check)
    losses = _cross_entropy(logits, labels, check.axis)
    shares = counts
    if weight is not None:
        shares = where(counts, pick(weight, labels), 0)
        losses = _weighted(losses, shares)
    if smoothing:
        # What an ignored position holds must not reach the gradient.
        counted = where(_beside_classes(counts, check.axis), logits, 0)
        uniform = _expected_loss(counted, smoothing / check.size, weight, check.axis)
        losses = (1 - smoothing) * losses + uniform
    count = reductions.sum(shares, dtype=losses.dtype)
    return reduced(where(counts, losses, 0), count, reduction, logits)


def _weighted(terms: Tensor, weights: Tensor) -> Tensor:
    """Their product, in which a class of no weight counts for nothing even if it is masked."""
    return where((weights == 0) & (abs(terms) == math.inf), 0, terms) * weights


def _expected_loss(
    logits: Tensor, chances: Tensor | float, weight: Tensor | None, axis: int
) -> Tensor:
    if weight is not None:
        chances = chances * primitives.reshape(weight, along(axis, logits.ndim, weight.size))
    if logits.dtype.is_half and logits.device.backend.deferred:
        # A fusing backend would store all of `log_softmax`, in float32, but here only the totals.
        shifted, log_total = shifted_and_log_total(wide(logits), axis)
        logs = shifted - log_total
    else:
        logs = log_softmax(wide(logits), axis)
    terms = _weighted(logs, chances) if isinstance(chances, Tensor) else logs * chances
    return -reductions.sum(terms, axis=axis)


def _beside_classes(x: Tensor, axis: int) -> Tensor:
    return primitives.reshape(x, (*x._shape[:axis], 1, *x._shape[axis:]))


@composite(lambda logits, labels, axis: (labels._shape, wide_kind(logits)))
def _cross_entropy(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """Each position's loss, in float32 for the half types. The labels are in range."""
    shifted, log_total = shifted_and_log_total(wide(logits), axis)
    chosen = gather_along_axis(shifted, _beside_classes(labels, axis), axis, None)
    return primitives.reshape(log_total - chosen, labels._shape)


@backward_of("cross_entropy", lambda g, logits, *_: like_first(logits))
def _cross_entropy_backward(g: Tensor, logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """In the dtype of `logits`. A position where `g` is 0 gets zeros, whatever its logits are."""
    flow = _beside_classes(g, axis)
    is_idle = flow == 0
    if is_tracked(g):  # a further derivative needs the true chances, where there are any
        is_idle = is_idle & ~isfinite(reductions.max(logits, axis=axis, keepdims=True))
    chances = softmax(where(is_idle, 0, wide(logits)), axis)
    classes = primitives.positions(logits._shape, axis, labels._kind)
    excess = where(classes == _beside_classes(labels, axis), chances - 1, chances)
    return primitives.cast(excess * flow, logits.dtype)
