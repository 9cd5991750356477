"""Keeps a user's `torch.autocast` block, which would change dtypes, from reaching torch's calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from trivet.backend import PRIMITIVES

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

# Every primitive and override is shielded but these frequent ones, which call nothing that autocast
# is registered for. The shield would cost them a twentieth of a small call.
UNAFFECTED = frozenset({
    "from_host", "to_host", "full", "copy", "duplicate", "cast", "reshape", "permute", "broadcast",
    "slice", "write_slice", "write_broadcast", "negative", "abs", "add", "subtract", "multiply",
    "divide", "square", "maximum", "minimum", "equal", "not_equal", "less", "less_equal", "where",
    "floor", "sqrt", "sin", "cos", "tanh", "bitwise_and", "bitwise_or", "bitwise_xor",
})  # fmt: skip


def shield(backend: TorchBackend) -> None:
    """Make the backend's primitives and overrides run with autocast off, in their thread alone."""
    for name in set(PRIMITIVES) - UNAFFECTED:
        setattr(backend, name, shielded(getattr(backend, name)))
    for name in backend.overrides.keys() - UNAFFECTED:
        backend.overrides[name] = shielded(backend.overrides[name])


def shielded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` with autocast off."""
    is_autocasting = torch._C._is_any_autocast_enabled

    def without_autocast(*args: Any) -> Any:
        if not is_autocasting():
            return function(*args)
        with torch._C._DisableAutocast():
            return function(*args)

    return without_autocast
