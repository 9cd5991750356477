"""Augmented assignments. Where torch's in-place call would be wrong, a new tensor is the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet_torch.elementwise import as_real, with_number
from trivet_torch.unsigned import SIGNED, Binary

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

_COMPLEX = (torch.complex64, torch.complex128)


def writing(write: Callable[..., Any]) -> Any:
    """torch refuses a write to a tensor made in its inference mode, except in that mode."""
    in_inference = torch.inference_mode()(write)
    return lambda x, *args: (in_inference if x.is_inference() else write)(x, *args)


def _by_dtype(
    write: Binary, for_unsigned: Binary | None = None, for_complex: Binary | None = None
) -> Any:
    """By default the unsigned dtypes go as signed ones, and the complex ones as they are."""

    def on_signed(a: Tensor, b: Tensor) -> Tensor:
        write(a.view(SIGNED[a.dtype]), b.view(SIGNED[a.dtype]))
        return a

    others = dict.fromkeys(SIGNED, for_unsigned or on_signed)
    others |= dict.fromkeys(_COMPLEX, for_complex or write)
    return writing(lambda a, b: others.get(a.dtype, write)(a, b))


def overrides(backend: TorchBackend) -> dict[str, Binary]:
    def by_parts(write: Binary, sign: int) -> Binary:
        def on_parts(a: Tensor, b: Tensor) -> Tensor:
            write(as_real(a), as_real(backend._resident(b)))
            return a

        return with_number(on_parts, sign, Tensor.add_)

    def power(a: Tensor, b: Tensor) -> Tensor:
        exponent = b.item() if b.is_cpu and not b.ndim else None
        if exponent == 2:
            return a.mul_(a)
        if exponent in (1, -1):
            return a if exponent > 0 else a.reciprocal_()
        return a.pow_(b) if a.is_cpu and exponent not in (3, 0.5, -0.5) else backend.pow(a, b)

    return {
        "add_in_place": _by_dtype(Tensor.add_, for_complex=by_parts(Tensor.add_, 1)),
        "subtract_in_place": _by_dtype(Tensor.sub_, for_complex=by_parts(Tensor.sub_, -1)),
        "multiply_in_place": _by_dtype(Tensor.mul_),
        "divide_in_place": writing(lambda a, b: a.div_(backend._resident(b))),
        "pow_in_place": writing(power),
        "bitwise_and_in_place": _by_dtype(Tensor.bitwise_and_),
        "bitwise_or_in_place": _by_dtype(Tensor.bitwise_or_),
        "bitwise_xor_in_place": _by_dtype(Tensor.bitwise_xor_),
        "bitwise_left_shift_in_place": _by_dtype(Tensor.bitwise_left_shift_),
        "bitwise_right_shift_in_place": _by_dtype(
            Tensor.bitwise_right_shift_, backend.bitwise_right_shift
        ),
    }
