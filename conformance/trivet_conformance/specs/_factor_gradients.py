"""Factorisations with their signs settled as trivet documents, so that they have derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.oracle import Array
from trivet_conformance.spec import Function


def _leading_signs(columns: Array) -> Array:
    """Of complex numbers, the phases."""
    if not columns.size:
        return np.ones((*columns.shape[:-2], 1, columns.shape[-1]))
    leads = np.abs(columns) >= 0.99 * np.abs(columns).max(-2, keepdims=True)
    return np.asarray(np.sign(np.take_along_axis(columns, leads.argmax(-2, keepdims=True), -2)))


def eigh(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(x)
    return values, vectors / _leading_signs(vectors)


def eig(x: Array) -> tuple[Array, Array]:
    values, vectors = (part.astype(complex) for part in np.linalg.eig(x))
    order = np.argsort(values)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return np.take_along_axis(values, order, -1), vectors / _leading_signs(vectors)


def svd(x: Array, **_: Any) -> tuple[Array, Array, Array]:
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    signs = _leading_signs(u if x.shape[-2] < x.shape[-1] else vh.mT.conj())
    return u / signs, s, vh * signs.mT


def qr(x: Array, **_: Any) -> tuple[Array, Array]:
    q, r = np.linalg.qr(x)
    signs = np.sign(r.diagonal(0, -2, -1))[..., None, :]
    return q * signs, r / signs.mT


def reduced(factorise: Function) -> Function:
    """Without the vectors that only complete a basis, which are anyone's choice."""

    def leading_parts(x: tv.Tensor, **options: Any) -> tuple[tv.Tensor, ...]:
        left, *middle, right = factorise(x, **options)
        count = min(x.shape[-2:])
        return left[..., :count], *middle, right[..., :count, :]

    return leading_parts
