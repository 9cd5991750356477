"""Operands of two dtypes. Where torch promotes as trivet does, it casts them itself, and on a GPU
does so inside the kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet.backend import DType
from trivet_torch.transfer import TO_TORCH
from trivet_torch.unsigned import SIGNED, Binary, signed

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
_LOGICAL: dict[str, Binary] = {
    "bitwise_and": torch.logical_and,
    "bitwise_or": torch.logical_or,
    "bitwise_xor": torch.logical_xor,
}
_PLAIN = frozenset(own for own in TO_TORCH.values() if own not in SIGNED and not own.is_complex)


def _promotes_to(wanted: torch.dtype, given: Sequence[torch.dtype]) -> bool:
    return _PLAIN.issuperset(given) and functools.reduce(torch.promote_types, given) is wanted


def casts_itself(name: str, operands: Sequence[DType], dtype: DType) -> bool:
    """Whether torch's function computes in `dtype`, if no operand is 0-d."""
    given = [TO_TORCH[own] for own in operands]
    is_refused = name == "subtract" and torch.bool in given
    return not is_refused and _promotes_to(TO_TORCH[dtype], given)


def native_call(
    backend: TorchBackend, name: str, operands: Sequence[DType], dtype: DType
) -> Callable[..., Tensor] | None:
    """The call for real operands, some of which are yet to be cast to `dtype`."""
    if name in _LOGICAL and dtype.is_bool and all(TO_TORCH[own] in _PLAIN for own in operands):
        function: Callable[..., Tensor] = _LOGICAL[name]
    elif name in _FUNCTIONS and casts_itself(name, operands[-2:], dtype):
        function = _FUNCTIONS[name]
    else:
        return None
    primitive, wanted = getattr(backend, name), TO_TORCH[dtype]

    def call(*arrays: Tensor) -> Any:
        a, b = arrays[-2], arrays[-1]
        if a.ndim and b.ndim:  # torch would let a tensor with no axes count for less
            return function(*arrays)
        a = a if a.dtype is wanted else a.to(dtype=wanted)
        b = b if b.dtype is wanted else b.to(dtype=wanted)
        return primitive(*arrays[:-2], a, b)

    return call


def cumsum_widening(x: Tensor, axis: int, dtype: DType) -> Tensor:
    """Running sums of integers or bools."""
    sums = x.to(dtype=TO_TORCH[dtype])
    signed(sums).cumsum_(axis)
    return sums


def concat_mixed(backend: TorchBackend, parts: list[Tensor], axis: int, dtype: DType) -> Tensor:
    wanted = TO_TORCH[dtype]
    if _promotes_to(wanted, [part.dtype for part in parts]):
        return torch.cat(parts, axis)
    return backend.concat([part.to(dtype=wanted) for part in parts], axis)
