"""Lookups by token or class number. Unlike an index, such a number is never negative."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.op import composite, define_rule
from trivet.core.tensor import Indices, Tensor
from trivet.nn.operands import check_float
from trivet.ops.checks.arguments import as_int, check_tensor, possible_shape
from trivet.ops.elementwise.choice import where
from trivet.ops.indexing.indices import as_index_array, on_device
from trivet.ops.reduce import reductions
from trivet.transforms.autodiff.cotangents import Picks
from trivet.types.errors import IndexCheck, TrivetIndexError, TrivetValueError


class _LabelCheck(IndexCheck):
    """Checks labels whose negative values were lowered by `size`, to put them out of range."""

    # Backends keep tables by check, where a plain one with the same fields must not stand in.
    def __eq__(self, other: object) -> bool:
        return type(other) is _LabelCheck and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return ~super().__hash__()

    def error(self, index: int) -> TrivetIndexError:
        return super().error(index + self.size if index < 0 else index)


def as_labels(operation: str, labels: object, x: Tensor, check: IndexCheck) -> Tensor:
    """Integers beside `x`, with their signs. They are not yet known to be in range."""
    picks = as_index_array(operation, labels, x)
    if not isinstance(picks, Tensor) and picks.size:
        least, greatest = x.device.default_int.limits
        for extreme in (int(picks.min()), int(picks.max())):
            if not least <= extreme <= greatest:
                raise check.error(extreme)
    return on_device(picks, x, None)[0]


def _as_indices(labels: Tensor, check: IndexCheck) -> Tensor:
    """The labels in the form that a `_LabelCheck` is for."""
    if labels.dtype.category != "signed":
        return labels
    labels = primitives.cast(labels, labels.device.default_int)
    return where(labels < 0, labels - check.size, labels)


@composite(lambda table, labels, *_: (labels._shape + table._shape[1:], table._kind))
def _embedding(table: Tensor, labels: Tensor, check: IndexCheck, padding: int | None) -> Tensor:
    """`table[labels]`, where a negative label is bad too. `padding` only concerns gradients."""
    return primitives.gather(table, [_as_indices(labels, check)], 0, (_LabelCheck(*check),))


def checked_labels(labels: Tensor, check: IndexCheck) -> Tensor:
    """The labels as default integers that are safe to index with."""
    return _embedding(
        primitives.iota(check.size, primitives.index_kind(labels)), labels, check, None
    )


def embedding(indices: Indices, weight: Tensor, /, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `indices` names. Row `padding_idx` gets no gradient.

    >>> tv.nn.embedding([2, 0], tv.asarray([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]])).tolist()
    [[4.0, 5.0], [0.0, 1.0]]
    """
    check_float("embedding", weight, "weight")
    if len(weight._shape) != 2:
        raise TrivetValueError(f"embedding: weight must be 2-D, got shape {weight.shape}")
    check = IndexCheck("embedding", 0, weight._shape[0])
    labels = as_labels("embedding", indices, weight, check)
    possible_shape("embedding", labels._shape + weight._shape[1:])
    if padding_idx is not None:
        padding_idx = as_int("embedding", padding_idx, "padding_idx")
        if not -check.size <= padding_idx < check.size:
            raise check.error(padding_idx)
        padding_idx %= check.size
    return _embedding(weight, labels, check, padding_idx)


def _picked_rows(g: Tensor, labels: Tensor, check: IndexCheck, padding: int | None) -> Picks:
    if padding is not None:
        g = where((labels == padding)[..., None], 0, g)
    if labels.device.backend.defers_index_errors:  # the lookup may not have refused a negative one
        labels, check = _as_indices(labels, check), _LabelCheck(*check)
    return Picks(g, [labels], 0, (check,))


define_rule(_embedding, table=_picked_rows)


def one_hot(indices: Tensor, /, num_classes: int = -1) -> Tensor:
    """Integers with a new last axis: 1 at each index, else 0. -1 classes means as many as needed.

    >>> tv.nn.one_hot(tv.asarray([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    check_tensor("one_hot", indices, "indices")
    as_index_array("one_hot", indices, indices)
    count = as_int("one_hot", num_classes, "num_classes")
    if count == -1 and indices.size:
        count = max(int(reductions.max(indices)) + 1, 0)
    if count < 0:
        raise TrivetValueError(
            f"one_hot: num_classes must be given and not negative for indices of shape "
            f"{indices.shape}, got {count}"
        )
    possible_shape("one_hot", (*indices._shape, count))
    labels = checked_labels(indices, IndexCheck("one_hot", indices.ndim, count))
    classes = primitives.iota(count, labels._kind)
    return primitives.cast(primitives.reshape(labels, (*labels._shape, 1)) == classes, labels.dtype)
