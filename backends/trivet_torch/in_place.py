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

_COMPLEX = frozenset({torch.complex64, torch.complex128})


def writing(write: Callable[..., Any]) -> Any:
    """torch refuses a write to a tensor made in its inference mode, except in that mode."""
    in_inference = torch.inference_mode()(write)
    return lambda x, *args: (in_inference if x.is_inference() else write)(x, *args)


def overrides(backend: TorchBackend) -> dict[str, Binary]:
    def updating(write: Binary, for_unsigned: Binary, for_complex: Binary | None = None) -> Binary:
        others = dict.fromkeys(SIGNED, for_unsigned)
        others |= dict.fromkeys(_COMPLEX, for_complex) if for_complex else {}
        in_inference = torch.inference_mode()(write)
        return lambda a, b: others.get(a.dtype, in_inference if a.is_inference() else write)(a, b)

    def on_bits(write: Binary, for_complex: Binary | None = None) -> Binary:
        guarded = writing(write)

        def on_signed(a: Tensor, b: Tensor) -> Tensor:
            guarded(a.view(SIGNED[a.dtype]), b.view(SIGNED[a.dtype]))
            return a

        return updating(write, on_signed, for_complex)

    def by_parts(write: Binary, sign: int) -> Binary:
        def on_parts(a: Tensor, b: Tensor) -> Tensor:
            write(as_real(a), as_real(backend._resident(b)))
            return a

        return writing(with_number(on_parts, sign, Tensor.add_))  # type: ignore[no-any-return]

    def power(a: Tensor, b: Tensor) -> Tensor:
        exponent = b.item() if b.is_cpu and not b.ndim else None
        if exponent == 2:
            return a.mul_(a)
        if exponent in (1, -1):
            return a if exponent > 0 else a.reciprocal_()
        return a.pow_(b) if a.is_cpu and exponent not in (3, 0.5, -0.5) else backend.pow(a, b)

    return {
        "add_in_place": on_bits(Tensor.add_, by_parts(Tensor.add_, 1)),
        "subtract_in_place": on_bits(Tensor.sub_, by_parts(Tensor.sub_, -1)),
        "multiply_in_place": on_bits(Tensor.mul_),
        "divide_in_place": writing(lambda a, b: a.div_(backend._resident(b))),
        "pow_in_place": writing(power),
        "bitwise_and_in_place": on_bits(Tensor.bitwise_and_),
        "bitwise_or_in_place": on_bits(Tensor.bitwise_or_),
        "bitwise_xor_in_place": on_bits(Tensor.bitwise_xor_),
        "bitwise_left_shift_in_place": on_bits(Tensor.bitwise_left_shift_),
        "bitwise_right_shift_in_place": updating(
            Tensor.bitwise_right_shift_, backend.bitwise_right_shift
        ),
    }
