"""How torch and DLPack number the devices."""

from __future__ import annotations

import torch
from torch.utils.dlpack import DLDeviceType


def current_gpu() -> int:
    """This thread's current GPU. Choosing one starts CUDA, so asking need not."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]


def dlpack_device(device: torch.device) -> tuple[int, int]:
    if device.type == "cpu":
        return int(DLDeviceType.kDLCPU), 0
    # torch calls AMD's GPUs `cuda` too.
    return int(DLDeviceType.kDLROCM if torch.version.hip else DLDeviceType.kDLCUDA), device.index
