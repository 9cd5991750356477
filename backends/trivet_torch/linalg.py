"""Matrix factorisations, dot products and norms."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_torch import precision
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.dimensions import FEW, MOST_DIMENSIONS
from trivet_torch.probes import lies_within, surely_finite

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

Factorisation = Callable[..., tuple[Tensor, ...]]

# On the CPU torch's norm adds one term after another, so it gets no more than this many at a time.
_BLOCK = 1024
# Over adjacent real elements it keeps several running sums, each of which may take a block.
_LANES = 4
# Squares are made this many at a time, if their sums are then a small part of that.
_PIECE, _LEAST_STEP = 1 << 19, 16
# Below these norms, squares that underflowed could have mattered.
_LEAST_NORMS = {torch.float32: 2.0**-40, torch.float64: 2.0**-450}
_ZERO = torch.zeros((), dtype=torch.float32, device="cpu")  # taken sooner than a number
_LARGEST = sys.float_info.max
# cuSOLVER's default method is fast on batches up to this size, and inaccurate on large matrices.
_LARGEST_FOR_JACOBI = 32


def _guarded(factorise: Factorisation) -> Factorisation:
    """Without TF32, with the error that the frontend expects, and with no lazy conjugates."""

    def guarded(x: Tensor, *args: Any) -> tuple[Tensor, ...]:
        try:
            if x.is_cpu and precision.is_full_on_cpu():
                results = factorise(x, *args)
            else:
                with precision.ON_CPU if x.is_cpu else precision.ON_CUDA[torch.float32]:
                    results = factorise(x, *args)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise np.linalg.LinAlgError from error
        return tuple(map(Tensor.resolve_conj, results)) if x.is_complex() else results

    return guarded


def _direct_method(name: str) -> Factorisation:
    """For one matrix on the CPU, reading the status takes less than torch's own look at it."""
    raising, with_status = getattr(torch.linalg, name), getattr(torch.linalg, f"{name}_ex")

    def method(x: Tensor, *others: Tensor) -> tuple[Tensor]:
        if x.ndim > 2 or not x.is_cpu:
            return (raising(x, *others),)
        result, status = with_status(x, *others)
        if status.item():
            raise np.linalg.LinAlgError
        return (result,)

    return method


def _det(x: Tensor) -> tuple[Tensor]:
    product = torch.linalg.det(x)
    if not lies_within(product.abs(), math.ulp(0), _LARGEST):
        # Perhaps it left the range only along the way.
        sign, logarithm = _slogdet(x)
        product = torch.where(product.isfinite() & (product != 0), product, sign * logarithm.exp())
    return (product,)


def _slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    sign, logarithm = torch.linalg.slogdet(x)
    return sign.add_(_ZERO), logarithm  # a singular matrix can have the sign -0.0


def _qr(x: Tensor, complete: bool) -> Any:
    return torch.linalg.qr(x, "complete" if complete else "reduced")


def _svd(x: Tensor, mode: str) -> Any:
    driver = "gesvd" if x.is_cuda and max(x.shape[-2:]) > _LARGEST_FOR_JACOBI else None
    if mode == "values":
        return (torch.linalg.svdvals(x, driver=driver),)
    return torch.linalg.svd(x, mode == "full", driver=driver)


_pseudoinverse = _guarded(lambda x, rtol: (torch.linalg.pinv(x, rtol=rtol),))


def _pinv(x: Tensor, rtol: float) -> Any:
    try:
        return _pseudoinverse(x, rtol) if 0 <= rtol < 1 and surely_finite(x) else NotImplemented
    except np.linalg.LinAlgError:  # the definition words it, and what is not finite
        return NotImplemented


def _column_turns(vectors: Tensor, nearly: float) -> Any:
    if vectors.is_cpu and vectors.numel() <= FEW:  # NumPy's calls take half as long
        return from_numpy_backend("column_turns", vectors, nearly)
    if vectors.ndim > MOST_DIMENSIONS:
        return NotImplemented
    sizes = vectors.abs()
    is_large = sizes >= sizes.amax(-2, keepdim=True) * nearly
    leads = is_large.view(torch.uint8).max(-2, keepdim=True).indices
    return vectors.gather(-2, leads).sgn_().conj_physical_()


def _eig(x: Tensor, vectors: bool) -> Any:
    x = x if x.is_cpu else x.clone()  # CUDA works in place on a matrix that lies by columns
    return torch.linalg.eig(x) if vectors else (torch.linalg.eigvals(x),)


def _eigenvalue_order(values: Tensor) -> Any:
    if values.is_cpu:  # NumPy sorts complex numbers in one call
        return from_numpy_backend("eigenvalue_order", values)
    if values.ndim > MOST_DIMENSIONS:
        return NotImplemented
    order = values.imag.argsort(stable=True)
    return order.gather(-1, values.real.gather(-1, order).argsort(stable=True))


def _dot(a: Tensor, b: Tensor) -> Any:
    if a.dtype not in _LEAST_NORMS or max(a.ndim, b.ndim) > MOST_DIMENSIONS:
        return NotImplemented
    return (a * b).sum(-1)


def _cross(a: Tensor, b: Tensor, axis: int) -> Any:
    """torch's own fuses a product into the subtraction, and so `cross(a, a)` is not zero."""
    if not a.is_cpu or a.dtype is torch.bfloat16:
        return NotImplemented
    return from_numpy_backend("cross", a, b, axis)


def _norm_in_blocks(x: Tensor, axes: Axes) -> Tensor:
    for axis in reversed(axes):
        most = _BLOCK * _LANES if x.stride(axis) == 1 and not x.is_complex() else _BLOCK
        while (length := x.shape[axis]) > most:
            block = length // -(-length // most)  # a long rest would be a second walk over memory
            blocks, rest = x.tensor_split([length - length % block], axis)
            norms = torch.linalg.vector_norm(
                torch.unflatten(blocks, axis, (-1, block)), 2, axis + 1
            )
            x = torch.cat([norms, torch.linalg.vector_norm(rest, 2, axis, keepdim=True)], axis)
        x = torch.linalg.vector_norm(x, 2, axis)
    return x


def _long_norm(x: Tensor, axes: Axes) -> Tensor:
    if len(axes) == x.ndim and x.is_contiguous():
        return _norm_in_blocks(x.view(-1), (0,))
    axis, step = axes[0], _PIECE * x.shape[axes[0]] // x.numel()
    if len(axes) > 1 or x.stride(axis) == 1 or x.is_complex() or step < _LEAST_STEP:
        return _norm_in_blocks(x, axes)
    # torch's norm is vectorised only along adjacent elements, and its sum is in any direction.
    parts = torch.split(x, step, axis)
    buffer, sums = torch.empty_like(parts[0]), []
    for part in parts:
        squares = torch.mul(part, part, out=buffer.narrow(axis, 0, part.shape[axis]))
        sums.append(squares.sum(axis))
    return torch.stack(sums).sum(0).sqrt_()


def _scaled_norm(x: Tensor, axes: Axes) -> Tensor:
    x = x.abs() if x.is_complex() else x
    largest = torch.linalg.vector_norm(x, math.inf, axes, keepdim=True)
    exponent = torch.frexp(largest.nan_to_num(1.0, 1.0)).exponent
    limit = round(-math.log2(torch.finfo(x.dtype).tiny))
    scale = torch.exp2(exponent.clamp(-limit, limit).to(x.dtype))
    return _norm_in_blocks(x / scale, axes) * scale.squeeze(axes)


def _euclidean_norm(backend: TorchBackend, x: Tensor, axes: Axes) -> Any:
    ndim, size = x.ndim, x.numel()
    if not (axes and size) or ndim >= MOST_DIMENSIONS:
        return NotImplemented
    if not backend.on_host:  # scaling everything costs less than waiting to see if it is needed
        return _scaled_norm(x, axes)
    norm = torch.linalg.vector_norm(x, 2, axes) if size <= _BLOCK else _long_norm(x, axes)
    return norm if lies_within(norm, _LEAST_NORMS[norm.dtype], _LARGEST) else NotImplemented


def _diagonal(backend: TorchBackend, x: Tensor, offset: int) -> Tensor:
    return backend.copy(x.diagonal(offset, -2, -1))


_FACTORISATIONS: dict[str, Factorisation] = {
    "linalg_solve": _direct_method("solve"),
    "linalg_inv": _direct_method("inv"),
    "linalg_det": _det,
    "linalg_slogdet": _slogdet,
    "linalg_cholesky": _direct_method("cholesky"),
    "linalg_qr": _qr,
    "linalg_svd": _svd,
    "linalg_eigh": lambda x, vectors: (
        torch.linalg.eigh(x) if vectors else (torch.linalg.eigvalsh(x),)
    ),
    "linalg_eig": _eig,
}


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    return {
        **{name: _guarded(factorise) for name, factorise in _FACTORISATIONS.items()},
        "column_turns": _column_turns,
        "eigenvalue_order": _eigenvalue_order,
        # A GPU must wait in `to_host`, which raises index errors, and needs `_svd`'s method.
        **({"surely_finite": surely_finite, "pinv": _pinv} if backend.on_host else {}),
        "cross": _cross,
        "dot": _dot,
        "trace": lambda x, offset: x.diagonal(offset, -2, -1).sum(-1),
        "euclidean_norm": functools.partial(_euclidean_norm, backend),
        "matrix_diagonal": functools.partial(_diagonal, backend),
    }
