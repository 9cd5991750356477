"""Native calls for elementwise composites."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from trivet_torch.unsigned import binary, on_bits

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    return {
        "not_equal": binary(torch.ne),
        "isnan": torch.isnan,
        "isinf": torch.isinf,
        "isfinite": torch.isfinite,
        "square": lambda x: backend.multiply(x, x),
        "logical_not": torch.logical_not,
        "bitwise_invert": on_bits(torch.bitwise_not),
    }
