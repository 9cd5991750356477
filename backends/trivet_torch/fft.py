"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    return {}
