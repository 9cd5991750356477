"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trivet_torch.dimensions import fold
from trivet_torch.elementwise import as_real
from trivet_torch.unsigned import like, signed

_BLOCK = 256


class Scan(NamedTuple):
    native: Callable[..., Tensor]
    combine_into: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, x: Tensor, axis: int, on_host: bool) -> Tensor:
        is_exact = not (x.is_floating_point() or x.is_complex())
        if on_host or is_exact:  # the CPU keeps a float32 total in float64
            bits = signed(x)
            return like(self.native(bits, axis, dtype=bits.dtype), x.dtype)
        return self._in_blocks(fold(x, axis, axis + 1)).reshape(x.shape)

    def _in_blocks(self, x: Tensor) -> Tensor:
        """Scan the middle of three axes, where a GPU would add a long one element by element."""
        outer, length, inner = x.shape
        if length <= _BLOCK:
            return self._repeatably(x)
        if spare := -length % _BLOCK:
            x = torch.nn.functional.pad(x, (0, 0, 0, spare))
        blocks = self._repeatably(x.reshape(-1, _BLOCK, inner)).reshape(outer, -1, _BLOCK, inner)
        carried = self._in_blocks(blocks[:, :-1, -1])
        self.combine_into(blocks[:, 1:], carried.unsqueeze(2))
        return blocks.flatten(1, 2)[:, :length]

    def _repeatably(self, x: Tensor) -> Tensor:
        outer, _, inner = x.shape
        if inner > 1:
            return self.native(x, 1)
        # CUDA scans a lone vector in an order that depends on timing, so it gets a twin.
        rows = x.squeeze(2).expand(max(outer, 2), -1)
        return self.native(rows, 1)[:outer].unsqueeze(2)


def _add_into(total: Tensor, term: Tensor) -> Tensor:
    return as_real(total).add_(as_real(term))


cumsum = Scan(torch.cumsum, _add_into)
cumprod = Scan(torch.cumprod, Tensor.mul_)
