"""From `einsum`'s subscripts and shapes to the steps that compute it."""

from __future__ import annotations

import functools
import itertools
import math
import string
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from trivet.ops.checks.arguments import broadcast_together, possible_shape
from trivet.types.errors import TrivetValueError
from trivet.types.layout import Axes, Shape

# A letter, or the position of an axis under an ellipsis, counted from its end.
Label = str | int
Labels = tuple[Label, ...]
Sizes = dict[Label, int]


class Preparation(NamedTuple):
    """What is done to one operand alone, in this order."""

    shape: Shape
    """Without axes of size 1, which is all that broadcasting takes."""
    diagonals: tuple[Axes, ...]
    """Each permutes two axes of one label to the end, where their diagonal replaces them."""
    summed: Axes


class Factor(NamedTuple):
    """An operand of a product: its place in the list, and how it is permuted and then reshaped."""

    position: int
    axes: Axes
    shape: Shape


class Product(NamedTuple):
    """Takes two operands from the list, and appends their product in this shape."""

    method: Literal["multiply", "dot", "matmul"]
    left: Factor
    right: Factor
    shape: Shape


class Plan(NamedTuple):
    preparations: tuple[Preparation, ...]
    products: tuple[Product, ...]
    axes: Axes
    """The permutation of the last product into the result."""
    shape: Shape


@functools.lru_cache(maxsize=1024)
def plan(subscripts: str, shapes: tuple[Shape, ...]) -> Plan:
    terms, output = _parse(subscripts, shapes)
    sizes = _sizes(terms, shapes)
    shape = possible_shape("einsum", tuple(sizes[label] for label in output))
    terms = [tuple(a for a, n in zip(term, own) if n != 1) for term, own in zip(terms, shapes)]
    preparations, products = [], []
    for position, term in enumerate(terms):
        preparation, terms[position] = _prepare(term, _needed(terms, output, position), sizes)
        preparations.append(preparation)
    while len(terms) > 1:
        pair = _best_pair(terms, output, sizes)
        product, labels = _product(terms, pair, _needed(terms, output, *pair), sizes)
        products.append(product)
        terms = [*[term for position, term in enumerate(terms) if position not in pair], labels]
    axes = tuple(terms[0].index(label) for label in output if sizes[label] != 1)
    return Plan(tuple(preparations), tuple(products), axes, shape)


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


def _prepare(term: Labels, needed: set[Label], sizes: Sizes) -> tuple[Preparation, Labels]:
    shape = tuple(sizes[label] for label in term)
    diagonals = []
    while repeated := [label for label in term if term.count(label) > 1]:
        pair = [axis for axis, label in enumerate(term) if label == repeated[0]][:2]
        axes = (*[axis for axis in range(len(term)) if axis not in pair], *pair)
        diagonals.append(axes)
        term = tuple(term[axis] for axis in axes[:-1])
    summed = tuple(axis for axis, label in enumerate(term) if label not in needed)
    kept = tuple(label for label in term if label in needed)
    return Preparation(shape, tuple(diagonals), summed), kept


def _best_pair(terms: Sequence[Labels], output: Labels, sizes: Sizes) -> tuple[int, int]:
    """Greedily: the product that frees the most memory, and of those the one of least work."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        left, right = set(terms[pair[0]]), set(terms[pair[1]])
        kept = (left | right) & _needed(terms, output, *pair)
        growth = _count(kept, sizes) - _count(left, sizes) - _count(right, sizes)
        return left.isdisjoint(right), growth, _count(left | right, sizes)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


def _product(
    terms: Sequence[Labels], pair: tuple[int, int], needed: set[Label], sizes: Sizes
) -> tuple[Product, Labels]:
    left, right = terms[pair[0]], terms[pair[1]]
    # Shared labels keep the larger operand's order, so that it is the other that gets copied.
    larger = max(left, right, key=lambda term: _count(term, sizes))
    shared = [label for label in larger if label in left and label in right]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in term if label not in shared] for term in (left, right))
    labels = (*batch, *rows, *columns)
    shape = possible_shape("einsum", tuple(sizes[label] for label in labels))

    def factor(position: int, *groups: list[Label]) -> Factor:
        groups = (*[[label] for label in batch], *groups)
        axes = tuple(terms[position].index(label) for group in groups for label in group)
        return Factor(position, axes, tuple(_count(group, sizes) for group in groups))

    if inner and not (rows or columns):
        return Product("dot", factor(pair[0], inner), factor(pair[1], inner), shape), labels
    factors = factor(pair[0], rows, inner), factor(pair[1], inner, columns)
    return Product("matmul" if inner else "multiply", *factors, shape), labels
