"""Operands of two dtypes. Where torch promotes as trivet does, it casts them itself, and on a GPU
does so inside the kernel."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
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
_IN_PLACE: dict[str, Binary] = {
    "add": Tensor.add_,
    "subtract": Tensor.sub_,
    "multiply": Tensor.mul_,
    "divide": Tensor.div_,
}
_PLAIN = frozenset(own for own in TO_TORCH.values() if own not in SIGNED and not own.is_complex)
# torch's common dtypes, for the pairs that its functions take.
_COMMON = {pair: torch.promote_types(*pair) for pair in itertools.permutations(_PLAIN, 2)}
_SUBTRACTED = {pair: dtype for pair, dtype in _COMMON.items() if torch.bool not in pair}


def _cumsum(dtype: DType, x: Tensor, axis: int) -> Tensor:
    """Of integers or bools."""
    sums = x.to(dtype=TO_TORCH[dtype])
    signed(sums).cumsum_(axis)
    return sums


def _concat(backend: TorchBackend, dtype: DType, parts: list[Tensor], axis: int) -> Tensor:
    wanted, given = TO_TORCH[dtype], [part.dtype for part in parts]
    if _PLAIN.issuperset(given) and functools.reduce(torch.promote_types, given) is wanted:
        return torch.cat(parts, axis)
    return backend.concat([part.to(dtype=wanted) for part in parts], axis)


def overrides(backend: TorchBackend) -> dict[str, Callable[..., Any]]:
    def casting(name: str, function: Callable[..., Tensor]) -> Callable[..., Any]:
        common = _SUBTRACTED if name == "subtract" else _COMMON

        def call(dtype: DType, *operands: Tensor) -> Any:
            a, b, wanted = operands[-2], operands[-1], TO_TORCH[dtype]
            # torch would let a tensor with no axes count for less.
            if common.get((a.dtype, b.dtype)) is wanted and a.ndim and b.ndim:
                return function(*operands)
            a = a if a.dtype is wanted else a.to(dtype=wanted)
            b = b if b.dtype is wanted else b.to(dtype=wanted)
            return getattr(backend, name)(*operands[:-2], a, b)

        return call

    def logical(name: str, function: Binary) -> Callable[..., Any]:
        def call(dtype: DType, a: Tensor, b: Tensor) -> Any:
            if dtype.is_bool and a.ndim and b.ndim and a.dtype in _PLAIN and b.dtype in _PLAIN:
                return function(a, b)
            return getattr(backend, name)(a.to(TO_TORCH[dtype]), b.to(TO_TORCH[dtype]))

        return call

    def in_place(name: str, write: Binary) -> Callable[..., Any]:
        common = _SUBTRACTED if name == "subtract" else _COMMON

        def call(dtype: DType, a: Tensor, b: Tensor) -> Any:
            if common.get((a.dtype, b.dtype)) is a.dtype and b.ndim and not a.is_inference():
                return write(a, b)
            return backend.overrides[f"{name}_in_place"](a, b.to(a.dtype))

        return call

    return {
        "concat_casting": functools.partial(_concat, backend),
        "cumsum_casting": _cumsum,
        **{f"{name}_casting": casting(name, f) for name, f in _FUNCTIONS.items()},
        **{f"{name}_casting": logical(name, f) for name, f in _LOGICAL.items()},
        **{f"{name}_in_place_casting": in_place(name, f) for name, f in _IN_PLACE.items()},
    }
