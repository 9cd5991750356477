"""Augmented assignments. Where torch's in-place call would be wrong, a new tensor is the answer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet.backend import DType
from trivet_torch.casting import casts_itself
from trivet_torch.elementwise import as_real, with_number
from trivet_torch.transfer import TO_TORCH
from trivet_torch.unsigned import SIGNED, Binary, signed

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

_NUMBERS, _INTEGERS = ("signed", "unsigned", "float", "complex"), ("signed", "unsigned")
# torch's updates, and the categories of dtype that each serves.
_UPDATES: dict[str, tuple[Binary, tuple[str, ...]]] = {
    "add": (Tensor.add_, _NUMBERS),
    "subtract": (Tensor.sub_, _NUMBERS),
    "multiply": (Tensor.mul_, _NUMBERS),
    "divide": (Tensor.div_, ("float", "complex")),
    "pow": (Tensor.pow_, ("float",)),
    "bitwise_and": (Tensor.bitwise_and_, ("bool", *_INTEGERS)),
    "bitwise_or": (Tensor.bitwise_or_, ("bool", *_INTEGERS)),
    "bitwise_xor": (Tensor.bitwise_xor_, ("bool", *_INTEGERS)),
    "bitwise_left_shift": (Tensor.bitwise_left_shift_, _INTEGERS),
    "bitwise_right_shift": (Tensor.bitwise_right_shift_, _INTEGERS),
}
_CASTING = ("add", "subtract", "multiply", "divide")


def writing(write: Callable[..., Any]) -> Callable[..., Any]:
    """torch refuses a write to a tensor made in its inference mode, except in that mode."""
    in_inference = torch.inference_mode()(write)
    return lambda x, *args: (in_inference if x.is_inference() else write)(x, *args)


def native_call(backend: TorchBackend, name: str, other: DType, dtype: DType) -> Binary | None:
    """The update of a tensor of `dtype` by one of `other`."""
    write, categories = _UPDATES.get(name, (None, ()))
    if write is None or dtype.category not in categories:
        return None
    update, own = _corrected(backend, name, write, dtype), TO_TORCH[dtype]
    if other is dtype:
        return writing(update)
    if name in _CASTING and casts_itself(name, (dtype, other), dtype):
        return writing(lambda a, b: write(a, b) if b.ndim else update(a, b.to(own)))
    return writing(lambda a, b: update(a, b.to(own)))


def _corrected(backend: TorchBackend, name: str, write: Binary, dtype: DType) -> Binary:
    """torch's `write`, or what stands in for it where it is wrong or missing for this dtype."""
    if TO_TORCH[dtype] in SIGNED:
        if name == "bitwise_right_shift":
            return backend.bitwise_right_shift  # type: ignore[no-any-return]
        return functools.partial(_through, signed, write)
    if name == "pow":
        return functools.partial(_power, backend)
    if name == "divide" and backend.device.type != "cpu":
        return lambda a, b: write(a, backend._resident(b))
    if name in ("add", "subtract") and dtype.is_complex:
        return with_number(
            lambda a, b: _through(as_real, write, a, backend._resident(b)),
            1 if name == "add" else -1,
            Tensor.add_,
        )
    return write


def _through(view: Callable[[Tensor], Tensor], write: Binary, a: Tensor, b: Tensor) -> Tensor:
    write(view(a), view(b))
    return a


def _power(backend: TorchBackend, a: Tensor, b: Tensor) -> Tensor:
    exponent = b.item() if b.is_cpu and not b.ndim else None
    if exponent == 2:
        return a.mul_(a)
    if exponent in (1, -1):
        return a if exponent > 0 else a.reciprocal_()
    return a.pow_(b) if a.is_cpu and exponent not in (3, 0.5, -0.5) else backend.pow(a, b)
