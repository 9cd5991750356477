"""When work runs. No program needs these functions to be right; timing does."""

from __future__ import annotations

from typing import Any

from trivet.backend.registry import open_devices
from trivet.core.batches import Batch
from trivet.core.bind import reraise, unwrap
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_tensor
from trivet.types.device import Device

__all__ = ["evaluate", "synchronize"]


def evaluate(*tensors: Tensor) -> None:
    """Start the pending work of these tensors, without waiting for it.

    Tensors that are evaluated together can share kernels.

    >>> x = tv.arange(4.0)
    >>> tv.evaluate(x + 1, x * 2)
    """
    arrays: dict[Device, list[Any]] = {}
    for x in tensors:
        check_tensor("evaluate", x, "each argument")
        array = unwrap(x)
        while type(array) is Batch:
            array = array.stacked._array
        arrays.setdefault(x._kind.device, []).append(array)
    for device, group in arrays.items():
        try:
            device.backend.evaluate(group)
        except Exception as error:
            reraise(error, device)


def synchronize() -> None:
    """Wait for the work started on every device, and raise an index error that is due.

    That is one from a call of this thread, or of a thread that has ended, if no read has raised it.

    >>> tv.synchronize()
    """
    for device in open_devices():
        try:
            device.backend.synchronize()
        except Exception as error:
            reraise(error, device)
