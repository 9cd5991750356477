"""`einsum`, which plans its steps from the subscripts and the shapes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from trivet.core import primitives
from trivet.core.primitives import wide
from trivet.core.tensor import DTypeLike, Operand, Tensor
from trivet.ops.checks.arguments import as_dtype, as_int, broadcast_together, possible_shape, show
from trivet.ops.checks.operands import in_common_dtype
from trivet.ops.creation.conversion import beside
from trivet.ops.reduce.contractions import arranged, dot, matrix_diagonal, sum_in_dtype
from trivet.ops.reduce.products import matmul
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Axes, Shape, other_axes

__all__ = ["einsum"]

# A letter, or the position of an axis under an ellipsis, counted from its end.
Label = str | int
Labels = tuple[Label, ...]
Sizes = dict[Label, int]
# It changes the list of operands in place. The last step leaves only one.
Step = Callable[[list[Tensor]], None]

_LETTERS = sorted(string.ascii_letters)


def einsum(
    subscripts: str | Operand,
    /,
    *operands: Operand,
    dtype: DTypeLike | None = None,
    optimize: bool | Literal["greedy", "optimal"] = False,
) -> Tensor:
    """Products summed over the labels that the output lacks, with NumPy's subscripts.

    Operands are always multiplied in pairs, in an order that keeps the intermediates small, so
    `optimize` changes nothing. The result is never a view. `dtype` is what they are cast to first.
    In place of a string, a list of numbers may follow each operand, and one more give the output.

    >>> x = tv.asarray([[1, 2], [3, 4]])
    >>> tv.einsum("ij,jk->ki", x, x).tolist(), tv.einsum("ii", x).tolist()
    ([[7, 15], [10, 22]], 5)
    """
    if not (isinstance(optimize, (bool, str)) and optimize in (False, True, "greedy", "optimal")):
        raise TrivetValueError(
            f"einsum: optimize must be a bool, 'greedy' or 'optimal', got {show(optimize)}"
        )
    if not isinstance(subscripts, str):
        subscripts, operands = _from_lists(subscripts, *operands)
    if not operands:
        raise TrivetValueError("einsum: needs at least one tensor")
    tensors = in_common_dtype("einsum", operands)
    if dtype is not None:
        wanted = as_dtype("einsum", dtype, tensors[0].device)
        tensors = [beside("einsum", x, x, wanted) for x in tensors]
    kind = tensors[0]._kind
    steps, axes, shape = _plan(subscripts, tuple([x._shape for x in tensors]))
    if any(0 in x._shape for x in tensors):
        return primitives.zeros(shape, kind)
    if len(tensors) == 1 and tensors[0].size == math.prod(shape):  # only its axes are moved
        tensors = [primitives.copy(tensors[0])]
    for step in steps:
        step(tensors)
    return arranged(primitives.cast(tensors[0], kind.dtype), axes, shape)


def _from_lists(*arguments: Any) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and operands for `operand, labels, ..., operand, labels[, labels]`."""
    paired = len(arguments) // 2 * 2
    lists = [*arguments[1:paired:2], *arguments[paired:]]
    if not paired or not all(isinstance(labels, list | tuple | range) for labels in lists):
        raise TrivetTypeError(
            "einsum: needs a string of subscripts first, or a list of labels after each operand"
        )
    texts = ["".join(map(_letter, labels)) for labels in lists]
    return "->".join([",".join(texts[: paired // 2]), *texts[paired // 2 :]]), arguments[:paired:2]


def _letter(label: object) -> str:
    if label is ...:
        return "..."
    number = as_int("einsum", label, "a label")
    if not 0 <= number < len(_LETTERS):
        raise TrivetValueError(f"einsum: a label must be from 0 to 51, got {number}")
    return _LETTERS[number]


@functools.lru_cache(maxsize=1024)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[Step], Axes, Shape]:
    """The steps, and the permutation and the shape that make the result of what they leave."""
    terms, output = _parse(subscripts, shapes)
    sizes = _sizes(terms, shapes)
    shape = possible_shape("einsum", tuple(sizes[label] for label in output))
    # Leaving out the axes of size 1 is all that broadcasting takes.
    terms = [tuple(a for a, n in zip(term, own) if n != 1) for term, own in zip(terms, shapes)]
    steps = [_plan_alone(terms, position, output, sizes) for position in range(len(terms))]
    while len(terms) > 1:
        steps.append(_plan_product(terms, _best_pair(terms, output, sizes), output, sizes))
    return steps, tuple(terms[0].index(label) for label in output if sizes[label] != 1), shape


def _parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels]:
    """A label for each axis of each operand, and of the result."""
    inputs, arrow, written = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(shapes):
        raise TrivetValueError(
            f"einsum: {subscripts!r} is for {len(texts)} operands, got {len(shapes)}"
        )
    terms = []
    for position, (text, shape) in enumerate(zip(texts, shapes)):
        terms.append(_labels(text, len(shape) - len(text.replace("...", ""))))
        if len(terms[-1]) != len(shape):
            raise TrivetValueError(
                f"einsum: {text!r} does not fit operand {position}, of shape {shape}"
            )
    given = [label for term in terms for label in term]
    hidden = len({label for label in given if isinstance(label, int)})
    if not arrow:
        single = [label for label in given if isinstance(label, str) and given.count(label) == 1]
        written = "..." + "".join(sorted(single))
    output = _labels(written, hidden)
    if hidden and "..." not in written:
        raise TrivetValueError(
            f"einsum: the output {written!r} needs '...' for the inputs' axes under it"
        )
    for label in output:
        if label not in given:
            raise TrivetValueError(f"einsum: the output's label {label!r} is in no operand")
        if output.count(label) > 1:
            raise TrivetValueError(f"einsum: the output repeats the label {label!r}")
    return terms, output


def _labels(text: str, hidden: int) -> Labels:
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise TrivetValueError(
            f"einsum: subscripts are letters and at most one '...', got {text!r}"
        )
    return (*before, *range(-hidden if ellipsis else 0, 0), *after)


def _sizes(terms: Sequence[Labels], shapes: Sequence[Shape]) -> Sizes:
    hidden = [
        tuple(size for label, size in zip(term, shape) if isinstance(label, int))
        for term, shape in zip(terms, shapes)
    ]
    batch = broadcast_together("einsum", *hidden)
    sizes: Sizes = dict(enumerate(batch, -len(batch)))
    for term, shape in zip(terms, shapes):
        for label, size in zip(term, shape):
            known = sizes.get(label, 1)
            own = shape[term.index(label)]  # within an operand nothing broadcasts
            if size != own or (size != known and 1 not in (size, known)):
                other = own if size != own else known
                raise TrivetValueError(f"einsum: label {label!r} has sizes {other} and {size}")
            sizes[label] = known if size == 1 else size
    return sizes


def _count(labels: Iterable[Label], sizes: Sizes) -> int:
    return math.prod(sizes[label] for label in labels)


def _needed(terms: Sequence[Labels], output: Labels, *positions: int) -> set[Label]:
    """The labels of the output, and of the terms other than these."""
    return set(output).union(*[term for at, term in enumerate(terms) if at not in positions])


def _plan_alone(terms: list[Labels], position: int, output: Labels, sizes: Sizes) -> Step:
    """Take one operand's diagonals, and sum over the labels that it alone has. Updates `terms`."""
    term, needed = terms[position], _needed(terms, output, position)
    shape, diagonals = tuple(sizes[label] for label in term), []
    while repeated := [label for label in term if term.count(label) > 1]:
        pair = tuple(axis for axis, label in enumerate(term) if label == repeated[0])[:2]
        diagonals.append(other_axes(pair, len(term)) + pair)
        term = tuple(term[axis] for axis in diagonals[-1][:-1])
    summed = tuple(axis for axis, label in enumerate(term) if label not in needed)
    terms[position] = tuple(label for label in term if label in needed)

    def step(tensors: list[Tensor]) -> None:
        x = primitives.reshape(tensors[position], shape)
        for axes in diagonals:
            x = matrix_diagonal(primitives.permute(x, axes), 0)
        tensors[position] = sum_in_dtype(wide(x), summed) if summed else wide(x)

    return step


def _best_pair(terms: Sequence[Labels], output: Labels, sizes: Sizes) -> tuple[int, int]:
    """Greedily: the product that frees the most memory, and of those the one of least work."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        left, right = set(terms[pair[0]]), set(terms[pair[1]])
        kept = (left | right) & _needed(terms, output, *pair)
        growth = _count(kept, sizes) - _count(left, sizes) - _count(right, sizes)
        return left.isdisjoint(right), growth, _count(left | right, sizes)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


def _plan_product(terms: list[Labels], pair: tuple[int, int], output: Labels, sizes: Sizes) -> Step:
    """Replace two operands by their product, which goes last. Updates `terms`."""
    needed = _needed(terms, output, *pair)
    right, left = terms.pop(pair[1]), terms.pop(pair[0])
    # Shared labels keep the larger operand's order, so that it is the other that gets copied.
    larger = max(left, right, key=lambda term: _count(term, sizes))
    shared = [label for label in larger if label in left and label in right]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in term if label not in shared] for term in (left, right))
    terms.append((*batch, *rows, *columns))
    shape = possible_shape("einsum", tuple(sizes[label] for label in terms[-1]))

    def arrangement(term: Labels, *groups: list[Label]) -> tuple[Axes, Shape]:
        """The batch axes first, and then one axis for each group."""
        groups = (*[[label] for label in batch], *groups)
        axes = tuple(term.index(label) for group in groups for label in group)
        return axes, tuple(_count(group, sizes) for group in groups)

    multiply: Callable[[Tensor, Tensor], Tensor] = matmul if inner else operator.mul
    of_left, of_right = arrangement(left, rows, inner), arrangement(right, inner, columns)
    if inner and not (rows or columns):
        multiply, of_left, of_right = dot, arrangement(left, inner), arrangement(right, inner)

    def step(tensors: list[Tensor]) -> None:
        b, a = arranged(tensors.pop(pair[1]), *of_right), arranged(tensors.pop(pair[0]), *of_left)
        tensors.append(primitives.reshape(multiply(a, b), shape))

    return step
