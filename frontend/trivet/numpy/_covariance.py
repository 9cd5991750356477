"""Covariance and correlation."""

from __future__ import annotations

from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import anywhere
from trivet.numpy._calls import ArrayLike, function, tensor
from trivet.numpy._precision import rounded_at_the_end
from trivet.numpy._reductions import average
from trivet.types import dtypes
from trivet.types.errors import TrivetRuntimeError, TrivetTypeError, TrivetValueError

__all__ = ["corrcoef", "cov"]


def _variables(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: Any) -> Tensor:
    """A matrix with a row for each variable."""
    parts = [tensor(part) for part in (m, y) if part is not None]
    for position, part in enumerate(parts):
        if part.ndim > 2:
            raise TrivetValueError(f"needs at most 2 dimensions, got shape {part.shape}")
        if part.ndim < 2:
            parts[position] = tv.reshape(part, (1, -1))
        elif not rowvar and (position == 0 or len(part) != 1):  # NumPy keeps a single row of `y`.
            parts[position] = part.T
    x = tv.concat(parts) if len(parts) > 1 and len(parts[0]) else parts[0]
    return tensor(x, tv.result_type(x, x.device.widest_float) if dtype is None else dtype)


def _checked_weights(weights: ArrayLike, name: str, x: Tensor) -> Tensor:
    weights = tensor(weights, x.device.widest_float)
    if name == "fweights" and anywhere(weights != tv.round(weights)):
        raise TrivetTypeError("fweights must be whole numbers")
    if weights.shape != x.shape[1:]:
        raise TrivetRuntimeError(f"{name} must have shape {x.shape[1:]}, got {weights.shape}")
    if anywhere(weights < 0):
        raise TrivetValueError(f"{name} cannot be negative")
    return weights


@function
@rounded_at_the_end
def cov(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False,
    ddof: int | None = None, fweights: ArrayLike | None = None, aweights: ArrayLike | None = None,
    *, dtype: Any = None,
) -> Tensor:  # fmt: skip
    """The covariance matrix of the variables in the rows, or without `rowvar` in the columns."""
    if ddof is not None and ddof != int(ddof):
        raise TrivetValueError(f"ddof must be a whole number, got {ddof}")
    x, ddof = _variables(m, y, rowvar, dtype), int(not bias) if ddof is None else int(ddof)
    weights = None if fweights is None else _checked_weights(fweights, "fweights", x)
    lost: Tensor | int = ddof
    if aweights is not None:
        reliabilities = _checked_weights(aweights, "aweights", x)
        weights = reliabilities if weights is None else weights * reliabilities
        lost = ddof * tv.sum(weights * reliabilities) / tv.sum(weights)
    x = x - tensor(average(x, 1, weights, keepdims=True), x.dtype)
    weighted = x if weights is None else x * weights
    products = x @ (tv.conj(weighted) if x.dtype.is_complex else weighted).T
    total = tensor(x.shape[1]) if weights is None else tv.sum(weights)
    result = products / tensor(tv.maximum(total - lost, 0), dtypes.part_of(products.dtype))
    return tv.reshape(result, ()) if len(x) == 1 else result


@function
@rounded_at_the_end
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: Any = None
) -> Tensor:
    """Pearson's correlation of each pair of the variables that `cov` takes."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spreads = tv.sqrt(tv.real(tv.linalg.diagonal(covariance)))
    result = covariance / spreads[:, None] / spreads
    bounded = tv.clip(tv.real(result), -1, 1)
    return bounded + 1j * tv.clip(tv.imag(result), -1, 1) if result.dtype.is_complex else bounded
