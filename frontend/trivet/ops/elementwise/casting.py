"""Which operands can go to a backend as they are, for it to cast them as it works."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from trivet.core.overrides import find_override
from trivet.core.tensor import Tensor
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType

# By category of dtype, the Python numbers that take it.
SCALAR_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "signed": (bool, int),
    "unsigned": (bool, int),
    "float": (bool, int, float),
    "complex": (bool, int, float, complex),
}


def are_single_casts(given: Sequence[object], dtype: DType) -> bool:
    """Whether these are all kinds that the `cast` primitive alone takes to `dtype`."""
    return dtype is not dtypes.bfloat16 and all(
        type(part) is Kind and (dtype.is_complex or not part.dtype.is_complex) for part in given
    )


def with_casts(
    native: Callable[..., Any], key: Sequence[object], kind: Kind, *, casts_itself: bool
) -> Callable[..., Any] | None:
    """`native` for operands of these kinds and Python types as they come, if it can be had."""
    dtype, cast = kind.dtype, kind.backend.cast
    casts = [part is not kind and part not in SCALAR_TYPES["complex"] for part in key]
    if any(casts) and not are_single_casts(list(itertools.compress(key, casts)), dtype):
        return None
    if casts_itself or not any(casts):
        return native
    if len(key) == 1:
        return lambda x: native(cast(x, dtype))
    if len(key) == 2:
        first, last = casts
        return lambda a, b: native(cast(a, dtype) if first else a, cast(b, dtype) if last else b)
    return lambda *given: native(*[cast(x, dtype) if c else x for x, c in zip(given, casts)])


def casting_override(
    name: str, operands: Sequence[object], kind: Kind
) -> Callable[..., Any] | None:
    """The backend's call that casts operands as it goes, and so makes no copy of them."""
    if native := find_override(f"{name}_casting", kind):
        given = [operand._kind for operand in operands if isinstance(operand, Tensor)]
        if any(part is not kind for part in given) and are_single_casts(given, kind.dtype):
            return functools.partial(native, kind.dtype)
    return None
