"""Fourier transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet.backend import Axes, Shape

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

_MOST_AXES = 7  # that MKL transforms in one call


def _in_groups(
    transform: Callable[..., Tensor], x: Tensor, lengths: Shape, axes: Axes, norm: str
) -> Tensor:
    for start in range(0, len(axes), _MOST_AXES):
        x = transform(
            x, lengths[start : start + _MOST_AXES], axes[start : start + _MOST_AXES], norm
        )
    return x


def _complex(
    transform: Callable[..., Tensor], x: Tensor, lengths: Shape, axes: Axes, norm: str
) -> tuple[Tensor]:
    return (_in_groups(transform, x, lengths, axes, norm).resolve_conj(),)


def _from_real(x: Tensor, lengths: Shape, axes: Axes, norm: str) -> tuple[Tensor]:
    x = torch.fft.rfftn(x, lengths[-_MOST_AXES:], axes[-_MOST_AXES:], norm)
    return (_in_groups(torch.fft.fftn, x, lengths[:-_MOST_AXES], axes[:-_MOST_AXES], norm),)


def _to_real(
    backend: TorchBackend, x: Tensor, lengths: Shape, axes: Axes, norm: str
) -> tuple[Tensor]:
    length, axis = lengths[-1], axes[-1]
    x = _in_groups(torch.fft.ifftn, x, lengths[:-1], axes[:-1], norm)
    if not backend.on_host:
        # cuFFT's result is undefined unless the terms that are their own conjugates are real.
        x = x.clone() if len(axes) == 1 else x
        x.select(axis, 0).imag.zero_()
        if length % 2 == 0 and length // 2 < x.shape[axis]:
            x.select(axis, length // 2).imag.zero_()
    return (torch.fft.irfft(x, length, axis, norm),)


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    return {
        "fft_fftn": functools.partial(_complex, torch.fft.fftn),
        "fft_ifftn": functools.partial(_complex, torch.fft.ifftn),
        "conj_in_place": Tensor.conj_physical_,
        "fft_rfftn": _from_real,
        "fft_irfftn": functools.partial(_to_real, backend),
    }
