"""Operands that may be tensors, arrays or Python numbers, brought to one device and dtype."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import describe
from trivet.ops.checks.promotion import promote_all
from trivet.ops.creation.conversion import beside
from trivet.types.device import Device
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError
from trivet.types.scalars import Scalar

Settled = Tensor | Scalar


class ForeignOperandError(TrivetTypeError):
    """An operand of a type that trivet does not know, which may have its own operators."""


def settle(operation: str, operands: Sequence[object], anchor: Tensor | None) -> list[Settled]:
    """The operands as Python numbers and as tensors on the device of `anchor`."""
    if anchor is None:
        got = " and ".join(map(describe, operands))
        raise TrivetTypeError(f"{operation}: needs a Tensor, got {got}; convert with asarray")
    settled: list[Settled] = []
    for operand in operands:
        if isinstance(operand, Tensor | np.ndarray | np.generic | list | tuple | range):
            settled.append(beside(operation, operand, anchor))
        elif isinstance(operand, int | float | complex):
            settled.append(operand)
        else:
            raise ForeignOperandError(
                f"{operation}: an operand must be a tensor, an array or a number, "
                f"got {describe(operand)}"
            )
    return settled


def first_tensor(operands: Sequence[object]) -> Tensor | None:
    return next((operand for operand in operands if isinstance(operand, Tensor)), None)


def promoted(operands: Sequence[Settled], device: Device) -> DType:
    given = [operand.dtype for operand in operands if isinstance(operand, Tensor)]
    return promote_all(given, [o for o in operands if not isinstance(o, Tensor)], device)
