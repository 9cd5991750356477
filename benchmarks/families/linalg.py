"""Factorisations, norms and contractions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..workload import Array, Draw, Spelling, Workload

Inputs = Callable[[Draw], tuple[Array, ...]]


def _matrix(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(1, 1)),)


def _two_matrices(draw: Draw) -> tuple[Array, ...]:
    shape = draw.shape(1, 1)
    return draw.floats(*shape), draw.floats(*shape)


def _definite(draw: Draw) -> tuple[Array, ...]:
    """Well conditioned, with no element of a factor near zero, and a third of the usual side."""
    side = draw.shape(1, 1)[0] // 3
    return (np.eye(side, dtype=np.float32) * 2 + 1 / side,)


def _system(draw: Draw) -> tuple[Array, ...]:
    (a,) = _definite(draw)
    return a, draw.floats(len(a), 8) + 4


def _small_matrices(draw: Draw) -> tuple[Array, ...]:
    count = math.prod(draw.shape(1)) // 160
    return (draw.floats(count, 4, 4) + np.eye(4, dtype=np.float32) * 8,)


def _general(draw: Draw) -> tuple[Array, ...]:
    side = draw.shape(1, 1)[0] // 4
    return (draw.floats(side, side) + np.diag(np.arange(side, dtype=np.float32) + 4),)


def _symmetric(draw: Draw) -> tuple[Array, ...]:
    (x,) = _general(draw)
    return (x + x.T,)


def _heads(draw: Draw) -> tuple[Array, ...]:
    heads, length, width = draw.shape(1, 12, 12)
    return draw.floats(heads, length, width), draw.floats(heads, length, width)


def _torch_norm(torch: Any, x: Any) -> Any:
    """In one call, torch's CPU sum of many more squares is wrong by over a thousandth."""
    norm = torch.linalg.vector_norm
    return norm(norm(x, dim=1) if x.is_cpu and x.numel() > 10**7 else x)


def _row(name: str, inputs: Inputs, spelling: Spelling, torch: Spelling | None = None) -> Workload:
    """For a function that the libraries spell alike."""
    return Workload(
        name,
        inputs,
        trivet=spelling,
        numpy=spelling,
        torch=torch or spelling,
        jax=lambda jax, *arrays: spelling(jax.numpy, *arrays),
        rtol=2e-3,
    )


WORKLOADS = [
    _row("solve", _system, lambda xp, a, b: xp.linalg.solve(a, b)),
    _row("inv", _definite, lambda xp, x: xp.linalg.inv(x)),
    _row("cholesky", _definite, lambda xp, x: xp.linalg.cholesky(x)),
    _row("det of 4 x 4 matrices", _small_matrices, lambda xp, x: xp.linalg.det(x)),
    _row("slogdet", _definite, lambda xp, x: xp.linalg.slogdet(x)[1]),
    _row("qr", _definite, lambda xp, x: abs(xp.linalg.qr(x)[1])),
    _row("svd", _general, lambda xp, x: xp.linalg.svd(x)[1]),
    _row("svdvals", _general, lambda xp, x: xp.linalg.svdvals(x)),
    _row("eigh", _symmetric, lambda xp, x: xp.linalg.eigh(x)[0]),
    _row("eigvals", _general, lambda xp, x: abs(xp.linalg.eigvals(x)).max()),
    _row("pinv", _definite, lambda xp, x: xp.linalg.pinv(x).max()),
    _row("matrix_power", _definite, lambda xp, x: xp.linalg.matrix_power(x, 5)),
    _row("vector_norm", _matrix, lambda xp, x: xp.linalg.vector_norm(x), _torch_norm),
    _row("vector_norm of rows", _matrix, lambda xp, x: xp.linalg.vector_norm(x, axis=1)),
    _row("vector_norm of columns", _matrix, lambda xp, x: xp.linalg.vector_norm(x, axis=0)),
    _row("trace", _matrix, lambda xp, x: xp.linalg.trace(x), lambda torch, x: x.trace()),
    _row("vecdot", _two_matrices, lambda xp, a, b: xp.linalg.vecdot(a, b)),
    _row(
        "tensordot",
        _heads,
        lambda xp, a, b: xp.tensordot(a, b, axes=([0, 2], [0, 2])),
        lambda torch, a, b: torch.tensordot(a, b, ([0, 2], [0, 2])),
    ),
    _row("einsum of heads", _heads, lambda xp, a, b: xp.einsum("hqd,hkd->hqk", a, b)),
    _row("einsum of rows", _two_matrices, lambda xp, a, b: xp.einsum("ij,ij->i", a, b)),
]
