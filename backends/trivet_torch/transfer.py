"""Dtypes and arrays, between trivet's host form and torch's."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trivet.backend import DTYPES, DType, from_numpy
from trivet_torch.dimensions import FEW

TO_TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in DTYPES}
FROM_TORCH = {native: dtype for dtype, native in TO_TORCH.items()}
HALVES = frozenset({torch.float16, torch.bfloat16})
HOST = torch.device("cpu")
_CACHE_LINE = 64  # bytes, to which torch aligns its own memory and NumPy does not


def upload(array: NDArray[Any], device: torch.device, donate: bool) -> Tensor:
    dtype = from_numpy(array.dtype)
    assert dtype is not None
    is_private = donate
    # torch copies on all its threads, but NumPy is quicker to start.
    if not _can_wrap(array) or (not donate and device == HOST and array.size <= FEW):
        array, is_private = np.array(array, dtype.numpy), True
    if dtype.name == "bfloat16":
        x = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        x = torch.from_numpy(array.view(dtype.numpy))  # NumPy has two uint64s; torch knows one
    if device == HOST:
        # Products of half types take a sixth longer if their loads straddle cache lines.
        is_slow = array.size > FEW and x.dtype in HALVES and x.data_ptr() % _CACHE_LINE
        return x if is_private and not is_slow else x.clone()
    return x.to(device, non_blocking=is_private)


def _can_wrap(array: NDArray[Any]) -> bool:
    """Whether torch takes this memory as it is, and can write each element on its own."""
    flags = array.flags
    return (
        (flags.c_contiguous or flags.f_contiguous)
        and flags.writeable
        and flags.aligned
        and array.dtype.isnative
        and all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    )


def download(x: Tensor) -> NDArray[Any]:
    if x.is_cpu and x.numel() <= FEW and x.dtype is not torch.bfloat16:
        return x.numpy().copy("K")
    x = x.to(HOST, copy=True)
    if x.dtype is torch.bfloat16:
        return x.view(torch.int16).numpy().view(FROM_TORCH[x.dtype].numpy)
    return x.numpy()


class GpuExport:
    """A DLPack producer on any GPU. torch's own refuses unless that is the current device."""

    def __init__(self, x: Tensor) -> None:
        self._x, self.__dlpack_device__ = x, x.__dlpack_device__

    def __dlpack__(self, **options: Any) -> Any:
        with torch.cuda.device(self._x.device):
            return self._x.__dlpack__(**options)
