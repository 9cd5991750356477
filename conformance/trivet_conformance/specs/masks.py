"""Triangles and diagonals."""

from __future__ import annotations

import operator

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import BOOL, Array, Shape
from trivet_conformance.spec import Function, Spec, everywhere, gives, refuses
from trivet_conformance.specs._errors import needs_matrices, not_a_tensor

_DIAGONALS = (0, 0, 1, -1, 2, -3, 30, -2000, 2**70, -(2**70))


def _kept(keeps: Function, shape: Shape, k: int) -> Array:
    rows, columns = np.indices(shape[-2:])
    return np.broadcast_to(keeps(columns - rows, k), shape)


def _mask(name: str, keeps: Function, by_diagonal: dict[int, list[str]]) -> Spec:
    """`by_diagonal` draws some masks of 3 by 4, with `#` for True."""

    def sample(draw: Draw) -> Call:
        return Call(draw.shape(2), k=draw.pick(*_DIAGONALS))

    drawn = {
        f"diagonal-{k}": gives(Call((3, 4), k=k), [[c == "#" for c in row] for row in rows], bool)
        for k, rows in by_diagonal.items()
    }
    text = f"{name}: k must be an integer, got float"
    return Spec(
        name,
        lambda shape, k: ~_kept(keeps, shape, k),
        everywhere(sample, 10, dtypes=[BOOL], layouts=["contiguous"], values=["ordinary"]),
        {
            **drawn,
            **needs_matrices(name, (3,)),
            "fractional-diagonal": refuses(Call((3, 4), k=0.5), TypeError, text),
        },
    )


def _triangle(name: str, keeps: Function, by_diagonal: dict[int, list[list[int]]]) -> Spec:
    def reference(x: Array, k: int) -> Array:
        return np.where(_kept(keeps, x.shape, k), x, np.zeros_like(x))

    x = tensor([[1, 2, 3, 4], [5, 6, 7, 8]], "int32")
    drawn = {f"diagonal-{k}": gives(Call(x, k=k), rows, "int32") for k, rows in by_diagonal.items()}
    return Spec(
        name,
        reference,
        everywhere(lambda draw: Call(draw.tensor(2), k=draw.pick(*_DIAGONALS))),
        {**drawn, **not_a_tensor(name), **needs_matrices(name, counting(3))},
    )


SPECS = [
    _mask(
        "tril_mask",
        operator.le,
        {-1: ["####", ".###", "..##"], 0: [".###", "..##", "...#"], 1: ["..##", "...#", "...."]},
    ),
    _mask(
        "triu_mask",
        operator.ge,
        {-1: ["....", "....", "#..."], 0: ["....", "#...", "##.."], 1: ["#...", "##..", "###."]},
    ),
    _mask(
        "diag_mask",
        operator.eq,
        {-1: ["####", ".###", "#.##"], 0: [".###", "#.##", "##.#"], 1: ["#.##", "##.#", "###."]},
    ),
    _triangle(
        "tril", operator.le, {1: [[1, 2, 0, 0], [5, 6, 7, 0]], -1: [[0, 0, 0, 0], [5, 0, 0, 0]]}
    ),
    _triangle(
        "triu",
        operator.ge,
        {
            2: [[0, 0, 3, 4], [0, 0, 0, 8]],
            -1: [[1, 2, 3, 4], [5, 6, 7, 8]],
            9: [[0, 0, 0, 0], [0, 0, 0, 0]],
        },
    ),
]
