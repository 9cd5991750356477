"""Operands that may be tensors, arrays or Python numbers, brought to one device and dtype."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import describe, torch_advice
from trivet.ops.creation.conversion import beside
from trivet.types import dtypes
from trivet.types.defaults import chosen_float, scoped_float
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError
from trivet.types.scalars import NUMBERS, Scalar

Settled = Tensor | Scalar
_DOUBLES = (dtypes.float64, dtypes.complex128)
_ARRAYS, _SPELLINGS = (Tensor, np.ndarray, np.generic), (DType, np.dtype, type, str)


class ForeignOperandError(TrivetTypeError):
    """An operand of a type that trivet does not know, which may have its own operators."""


def settle(operation: str, operands: Sequence[object], anchor: Tensor | None) -> list[Settled]:
    """The operands as Python numbers and as tensors on the device of `anchor`."""
    if anchor is None:
        got = " and ".join(map(describe, operands))
        raise TrivetTypeError(
            f"{operation}: needs a Tensor, got {got}; convert with asarray{torch_advice(*operands)}"
        )
    settled: list[Settled] = []
    for operand in operands:
        if isinstance(operand, (list, tuple)) and chosen_float() and has_double(operands):
            convert = functools.partial(beside, operation, operand, anchor)
            settled.append(call_with(scoped_float, None, convert))
        elif isinstance(operand, (Tensor, np.ndarray, np.generic, list, tuple, range)):
            settled.append(beside(operation, operand, anchor))
        elif isinstance(operand, NUMBERS):
            settled.append(operand)
        else:
            advice = torch_advice(operand) and f"; convert it with asarray{torch_advice(operand)}"
            raise ForeignOperandError(
                f"{operation}: an operand must be a tensor, an array or a number, "
                f"got {describe(operand)}{advice}"
            )
    return settled


def has_double(operands: Iterable[object]) -> bool:
    """Whether one has or names float64 parts, beside which no default may round Python's floats."""
    named = [x.dtype if isinstance(x, _ARRAYS) else x for x in operands]
    return any(isinstance(x, _SPELLINGS) and x in _DOUBLES for x in named)


def first_tensor(operands: Sequence[object]) -> Tensor | None:
    return next((operand for operand in operands if isinstance(operand, Tensor)), None)


def promoted(operands: Sequence[Settled | DType], device: Device) -> DType:
    """The common dtype. A Python number counts only where it is of a higher kind than the rest."""
    given = [x._kind.dtype if isinstance(x, Tensor) else x for x in operands]
    # Floats first: int8 and uint8 each fit float16, but their common int16 does not.
    ordered = sorted([x for x in given if isinstance(x, DType)], key=lambda x: not x.is_inexact)
    dtype = functools.reduce(dtypes.promote, ordered, dtypes.bool)
    for number in given:
        if isinstance(number, complex) and dtype.is_inexact:
            dtype = dtypes.complex_for(dtype)
        elif not (dtype.is_inexact or isinstance(number, DType)):
            own = device.scalar_dtype(number)
            dtype = own if own.is_inexact or dtype.is_bool else dtype
    return device.promotion(dtype, ordered)


def comparable(operands: Sequence[Settled | DType], device: Device) -> DType:
    """The common dtype for a comparison, in which no default float rounds an integer."""
    return call_with(scoped_float, None, lambda: promoted(operands, device))


def in_common_dtype(operation: str, operands: Sequence[Any]) -> list[Tensor]:
    """The operands as tensors of their promoted dtype. One of them must be a tensor already."""
    for x in operands:
        if type(x) is not Tensor or x._kind is not operands[0]._kind:
            break
    else:
        return list(operands)
    anchor = first_tensor(operands)
    settled = settle(operation, operands, anchor)
    assert anchor is not None
    dtype = promoted(settled, anchor.device)
    return [beside(operation, x, anchor, dtype) for x in settled]
