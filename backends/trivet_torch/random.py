"""Threefry-2x32. The host borrows NumPy's, which has unsigned shifts and cheaper calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet_numpy.support import PARITY, ROTATIONS
from trivet_torch.borrowing import from_numpy_backend
from trivet_torch.unsigned import signed

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

_CHUNK = 1 << 21  # blocks: enough to outlast a launch, and few enough for a GPU's cache


def _as_int32(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31


def _encrypt(key0: Tensor, key1: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The blocks for counters of one shape, all in int32."""
    schedule = (key0, key1, key0 ^ key1 ^ PARITY)
    a, b = low + key0, high + key1
    spare = torch.empty_like(b)
    for step, rotations in enumerate(ROTATIONS, 1):
        for rotation in rotations:
            a += b
            torch.bitwise_right_shift(b, 32 - rotation, out=spare)
            spare &= (1 << rotation) - 1  # drop the copies of the sign
            torch.add(spare, b, alpha=1 << rotation, out=b)
            b ^= a
        a += schedule[step % 3]
        b += schedule[(step + 1) % 3] + step
    return a, b


def fill_blocks(blocks: Tensor, key0: Tensor, key1: Tensor, first: int) -> None:
    """Fill rows of two words, for the counters from `first`, which is a multiple of a chunk."""
    counting = torch.arange(min(len(blocks), _CHUNK), dtype=torch.int32, device=blocks.device)
    for start in range(0, len(blocks), _CHUNK):
        chunk = blocks[start : start + _CHUNK]
        high, low = map(_as_int32, divmod(first + start, 2**32))
        lows = counting[: len(chunk)] + low
        chunk[:, 0], chunk[:, 1] = _encrypt(key0, key1, lows, torch.full_like(lows, high))


def _random_words(key: Tensor, stream: int, count: int) -> Tensor:
    blocks = torch.empty(((count + 1) // 2, 2), dtype=torch.int32, device=key.device)
    key0, key1 = signed(key)
    fill_blocks(blocks, key0, key1, stream << 32)
    return blocks.view(-1)[:count].view(torch.uint32)


def _threefry(key0: Tensor, key1: Tensor, low: Tensor, high: Tensor, is_second: Tensor) -> Tensor:
    low, high = torch.broadcast_tensors(signed(low), signed(high))  # type: ignore[no-untyped-call]
    a, b = _encrypt(signed(key0), signed(key1), low, high)
    return torch.where(is_second, b, a).view(torch.uint32)


_ON_DEVICE: dict[str, Callable[..., Any]] = {"random_words": _random_words, "threefry": _threefry}


_ON_HOST = (
    "threefry", "random_words", "random_fractions", "random_flags", "random_integers",
    "random_normals",
)  # fmt: skip


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    def either(name: str) -> Callable[..., Any]:
        on_device: Any = _ON_DEVICE.get(name, lambda *_: NotImplemented)
        return lambda *args: (
            from_numpy_backend(name, *args) if backend.on_host else on_device(*args)
        )

    names = _ON_HOST if backend.on_host else _ON_DEVICE
    return {name: either(name) for name in names}
