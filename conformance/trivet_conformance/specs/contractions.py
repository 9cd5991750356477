"""Sums of products over paired axes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import COMPLEX64, DTYPES, INTEGERS, Array, Shape, common_dtype
from trivet_conformance.spec import (
    Example,
    Function,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._normwise import double, real_dtype


def _contracted(contract: Function, *operands: Array) -> Any:
    dtype = common_dtype(*operands)
    if dtype.kind in "biu":
        return np.array(contract(*[x.astype(dtype) for x in operands]))
    wide = [double(x.astype(dtype)) for x in operands]
    terms = contract(*[np.ones(x.shape) for x in wide])
    error = tolerances.drift(
        2 * (terms + len(wide)), contract(*map(np.abs, wide)), real_dtype(dtype)
    )
    return tolerances.accumulated(contract(*wide), dtype, error)


def _vecdot(a: Array, b: Array, axis: int) -> Any:
    return _contracted(functools.partial(np.vecdot, axis=axis), a, b)


def _tensordot(a: Array, b: Array, axes: Any) -> Any:
    return _contracted(functools.partial(np.tensordot, axes=axes), a, b)


def _einsum(subscripts: str, *operands: Array) -> Any:
    return _contracted(functools.partial(np.einsum, subscripts), *operands)


def _operands(draw: Draw, first: Shape, *others: Shape) -> list[Any]:
    dtype = draw.pick(draw.dtype, draw.dtype, draw.dtype, draw.pick(*DTYPES))
    return [
        draw.main(draw.array(first)),
        *[draw.other(draw.array(shape, dtype)) for shape in others],
    ]


def _vecdot_call(draw: Draw) -> Call:
    shape = draw.shape(1)
    axis = draw.pick(*range(-len(shape), 0))
    other = draw.pick(shape, shape[axis:], (2, *shape), (shape[axis], *[1] * (-axis - 1)))
    return Call(*_operands(draw, shape, other), axis=axis)


def _tensordot_call(draw: Draw) -> Call:
    a, b, axes = draw.pick(
        ((2, 3, 4), (3, 4, 5), 2),
        ((5, 37), (37,), 1),
        ((2, 3), (4,), 0),
        ((), (), 0),
        ((2, 3, 4), (4, 5, 2), ((-1, 0), [0, 2])),
        ((3, 2), (3, 2), (0, 0)),
        ((2, 0), (0, 3), 1),
    )
    return Call(*_operands(draw, a, b), axes=axes)


_EINSUMS: list[tuple[Any, ...]] = [
    ("ij,jk->ik", (3, 37), (37, 5)),
    ("ij,jk", (3, 4), (4, 5)),
    ("ba", (2, 3)),
    ("aB", (2, 3)),
    ("ij->ij", (2, 3)),
    ("ij->", (5, 7)),
    ("ii", (4, 4)),
    ("iji->ji", (3, 2, 3)),
    ("iii->i", (3, 3, 3)),
    ("iijj,j->i", (2, 2, 3, 3), (3,)),
    ("i,j->ji", (3,), (4,)),
    ("ij,ij->j", (5, 3), (5, 3)),
    ("ij,ji", (5, 3), (3, 5)),
    ("ij,ij->ij", (2, 3), (1, 3)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ij,kl->ik", (2, 3), (4, 5)),
    (",i", (), (3,)),
    ("", ()),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...j, j -> ...i", (2, 3, 1, 4), (4,)),
    ("...ii->...i", (2, 3, 3)),
    ("...i,...i->...", (3,), (3,)),
    ("bhqd,bhkd->bqhk", (2, 3, 4, 5), (2, 3, 2, 5)),
    ("ab,cd,bc,d->a", (2, 3), (4, 5), (3, 4), (5,)),
    ("i,i,i->", (5,), (5,), (5,)),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("ij,j->i", (0, 1), (3,)),
]


def _einsum_call(draw: Draw) -> Call:
    subscripts, *shapes = draw.pick(*_EINSUMS)
    return Call(subscripts, *_operands(draw, *shapes))


def _largest_intermediate(matrix: tv.Tensor, vector: tv.Tensor) -> int:
    with tv.profile() as profile:
        tv.evaluate(tv.einsum("ij,jk,kl,l->i", matrix, matrix, matrix, vector, optimize="greedy"))
    # A fusing backend may make a product with a vector as a sum.
    products = [each for each in profile.kernels if {"matmul", "sum"} & {*each.operations}]
    return max(each.bytes_written for each in products)


def _bad_einsum(text: str, subscripts: str, *shapes: Shape) -> Example:
    return refuses(
        Call(subscripts, *[counting(*shape) for shape in shapes]), ValueError, f"einsum: {text}"
    )


_FINITE = ("ordinary", "ties")

SPECS = [
    Spec(
        "vecdot",
        _vecdot,
        [
            *everywhere(_vecdot_call, 30, values=_FINITE),
            Sweep("wrapping", _vecdot_call, 4, INTEGERS, values=("ties",)),
        ],
        {
            "conjugates-the-first": gives(
                Call(tensor([1 + 2j], COMPLEX64), tensor([3j], COMPLEX64)), 6 + 3j, COMPLEX64
            ),
            "float16-small-addends": gives(
                Call(tensor([0.5] * 6000, "float16"), tensor([1] * 6000, "float16")),
                3000,
                "float16",
            ),
            "vectors-do-not-broadcast": refuses(
                Call(counting(2, 3), counting(1)),
                ValueError,
                "vecdot: axis -1 differs in shapes (2, 3) and (1,)",
            ),
            "batches-differ": refuses(
                Call(counting(2, 3), counting(4, 3)),
                ValueError,
                "vecdot: the other axes of shapes (2, 3) and (4, 3) do not broadcast",
            ),
            "not-a-tensor": refuses(
                Call(counting(1), [1]),
                TypeError,
                "vecdot: x2 must be a Tensor, got list; convert it with asarray",
            ),
        },
        composite="dot conjugated_dot",
    ),
    Spec(
        "tensordot",
        _tensordot,
        [Sweep("any", _tensordot_call, 21, shapes=("odd",), values=_FINITE)],
        {
            "too-many-axes": refuses(
                Call(counting(2), counting(2, 2)),
                ValueError,
                "tensordot: cannot pair 2 axes of shapes (2,) and (2, 2)",
            ),
            "sizes-differ": refuses(
                Call(counting(2, 3), counting(1, 2), axes=1),
                ValueError,
                "tensordot: axes (1,) of shape (2, 3) do not match axes (0,) of shape (1, 2)",
            ),
        },
    ),
    Spec(
        "einsum",
        _einsum,
        [Sweep("any", _einsum_call, 2 * len(_EINSUMS), shapes=("odd",), values=_FINITE)],
        {
            "python-number": gives(Call("i,->i", counting(3), 2), [0, 2, 4]),
            "a-chain-starts-at-its-vector": scenario(
                _largest_intermediate, 4 * 20, counting(20, 20), counting(20)
            ),
            "operand-count": _bad_einsum("'i,i' is for 2 operands, got 1", "i,i", (2,)),
            "too-few-labels": _bad_einsum(
                "'i' does not fit operand 0, of shape (2, 3)", "i", (2, 3)
            ),
            "too-many-labels": _bad_einsum(
                "'...ij' does not fit operand 0, of shape (2,)", "...ij", (2,)
            ),
            "not-a-letter": _bad_einsum(
                "subscripts are letters and at most one '...', got 'i.'", "i.", (2, 2)
            ),
            "sizes-differ": _bad_einsum("label 'i' has sizes 2 and 3", "i,i", (2,), (3,)),
            "diagonal-does-not-broadcast": _bad_einsum("label 'i' has sizes 1 and 3", "ii", (1, 3)),
            "batches-differ": _bad_einsum(
                "shapes (2,) and (3,) do not broadcast together", "...,...", (2,), (3,)
            ),
            "unknown-output": _bad_einsum("the output's label 'j' is in no operand", "i->j", (2,)),
            "repeated-output": _bad_einsum("the output repeats the label 'i'", "i->ii", (2,)),
            "dropped-ellipsis": _bad_einsum(
                "the output 'i' needs '...' for the inputs' axes under it", "...i->i", (2, 3)
            ),
            "no-subscripts": refuses(
                Call(3, counting(2)),
                TypeError,
                "einsum: needs a string of subscripts first, "
                "or a list of labels after each operand",
            ),
            "lists": gives(Call(counting(2, 3), [..., 0], counting(3), [0], [...]), [5, 14]),
            "lists-sort-the-output": gives(Call(counting(1, 2), [30, 4]), [[0], [1]]),
            "label-too-high": refuses(
                Call(counting(2), [52]), ValueError, "einsum: a label must be from 0 to 51, got 52"
            ),
            "dtype": gives(Call("i->", counting(100, dtype="int8"), dtype=tv.int32), 4950, "int32"),
        },
    ),
]
