"""Pickles of tensors and devices. They name the two `restore` functions, which must stay here."""

from __future__ import annotations

import copyreg
from typing import Any

from numpy.typing import NDArray

from trivet.backend.registry import resolve_device
from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.core.tracking import refuse_tracked
from trivet.ops.creation.conversion import asarray
from trivet.types.device import Device


def restore_device(name: str) -> Device:
    return resolve_device(name)


def restore_tensor(values: NDArray[Any], device: Device, is_scalar: bool = False) -> Tensor:
    x = asarray(values, device=device)
    x._is_scalar = is_scalar
    return x


def reduce_tensor(x: Tensor) -> tuple[Any, ...]:
    refuse_tracked("pickle", x)
    return restore_tensor, (primitives.to_host(x), x.device, x._is_scalar)


copyreg.pickle(Device, lambda device: (restore_device, (str(device),)))
