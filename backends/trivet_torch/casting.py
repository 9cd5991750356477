"""Operands of two dtypes. Where torch promotes as trivet does, it casts them itself, and on a GPU
does so inside the kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet.backend import DType
from trivet_torch.transfer import TO_TORCH
from trivet_torch.unsigned import SIGNED

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "equal": torch.eq,
    "less": torch.lt,
    "less_equal": torch.le,
    "where": torch.where,
}
_PLAIN = [own for own in TO_TORCH.values() if own not in SIGNED and not own.is_complex]
_COMMON = {(a, b): torch.promote_types(a, b) for a, b in itertools.permutations(_PLAIN, 2)}


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    def casting(name: str, function: Callable[..., Tensor]) -> Callable[..., Any]:
        refused = torch.bool if name == "subtract" else None
        common = {pair: own for pair, own in _COMMON.items() if refused not in pair}

        def call(dtype: DType, *operands: Tensor) -> Any:
            a, b, wanted = operands[-2], operands[-1], TO_TORCH[dtype]
            # torch would let a tensor with no axes count for less.
            if common.get((a.dtype, b.dtype)) is wanted and a.ndim and b.ndim:
                return function(*operands)
            a, b = [x if x.dtype is wanted else x.to(wanted) for x in (a, b)]
            return getattr(backend, name)(*operands[:-2], a, b)

        return call

    return {f"{name}_casting": casting(name, function) for name, function in _FUNCTIONS.items()}
