"""Cross entropy between two classes, element by element."""

from __future__ import annotations

from trivet.core.op import composite, define_rule, like_first
from trivet.core.primitives import wide
from trivet.core.tensor import Tensor
from trivet.nn.activations import softplus
from trivet.nn.losses import REDUCTIONS, Reduction, reduced
from trivet.nn.operands import as_choice, as_floats, check_shape
from trivet.ops.checks.arguments import check_broadcasts_to
from trivet.ops.elementwise.arithmetic import maximum
from trivet.ops.elementwise.mathematics import log, log1p

# These two keep the loss and its gradient finite at a probability of 0 or 1.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12
# Past this, `softplus(x)` rounds to `x` in every dtype.
_LINEAR_FROM = 40.0


def _checked(
    operation: str, names: tuple[str, ...], reduction: str, *operands: Tensor | None
) -> tuple[Tensor, ...]:
    """The predictions, the target and any weights, in their common dtype."""
    x, target, *weights = floats = as_floats(operation, names, 2, *operands)
    check_shape(operation, "target", target, x._shape)
    for weight in weights:
        if weight is not None:
            check_broadcasts_to(operation, weight._shape, x._shape)
    as_choice(operation, reduction, "reduction", REDUCTIONS)
    return floats


def _weighed(losses: Tensor, weight: Tensor | None, reduction: str, like: Tensor) -> Tensor:
    return reduced(losses if weight is None else losses * wide(weight), like.size, reduction, like)


def binary_cross_entropy(
    x: Tensor, target: Tensor, /, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """`-(target * log(x) + (1 - target) * log(1 - x))`, for probabilities `x` and `target`.

    No logarithm counts for less than -100. An `x` outside 0 to 1 gives NaN. `weight` broadcasts.

    >>> chances, target = tv.asarray([1.0, 0.0]), tv.ones(2)
    >>> tv.nn.binary_cross_entropy(chances, target).item()
    50.0
    """
    names = ("x", "target", "weight")
    x, target, weight = _checked("binary_cross_entropy", names, reduction, x, target, weight)
    return _weighed(_binary_cross_entropy(wide(x), wide(target)), weight, reduction, x)


def _logs(x: Tensor) -> tuple[Tensor, Tensor]:
    return maximum(log(x), _LEAST_LOG), maximum(log1p(-x), _LEAST_LOG)


@composite(like_first)
def _binary_cross_entropy(x: Tensor, target: Tensor) -> Tensor:
    """Each element's loss, with logarithms of at least -100. Neither operand has a half type."""
    of_true, of_false = _logs(x)
    return 0 - (target * of_true + (1 - target) * of_false)  # which is never -0


def _to_target(g: Tensor, x: Tensor) -> Tensor:
    of_true, of_false = _logs(x)
    return g * (of_false - of_true)


define_rule(
    _binary_cross_entropy,
    x=lambda g, x, target: g * (x - target) / maximum((1 - x) * x, _LEAST_VARIANCE),
    target=_to_target,
)


def binary_cross_entropy_with_logits(
    logits: Tensor,
    target: Tensor,
    /,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(logits)`, accurate for logits of any finite size.

    `pos_weight` broadcasts, and weighs only the term of the positive class.

    >>> logits, target = tv.asarray([1000.0, -1000.0]), tv.ones(2)
    >>> tv.nn.binary_cross_entropy_with_logits(logits, target, reduction="none").tolist()
    [0.0, 1000.0]
    """
    logits, target, weight, pos_weight = _checked(
        "binary_cross_entropy_with_logits", ("logits", "target", "weight", "pos_weight"),
        reduction, logits, target, weight, pos_weight,
    )  # fmt: skip
    x, chance = wide(logits), wide(target)
    positive = chance if pos_weight is None else chance * wide(pos_weight)
    # Neither term is negative, so nothing cancels when a prediction is nearly right.
    if_true, if_false = softplus(-x, threshold=_LINEAR_FROM), softplus(x, threshold=_LINEAR_FROM)
    return _weighed(positive * if_true + (1 - chance) * if_false, weight, reduction, logits)
