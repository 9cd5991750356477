"""The NumPy backend's overrides on torch's host memory, for where they are the faster."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from trivet_numpy.support import NumPyBackend


def from_numpy_backend(name: str, *args: Any) -> Any:
    """Run the override of this name. No tensor may be bfloat16, which NumPy cannot borrow."""
    arrays = [arg.numpy() if type(arg) is Tensor else arg for arg in args]
    result = NumPyBackend.overrides[name](*arrays)
    return tuple(map(_as_tensor, result)) if type(result) is tuple else _as_tensor(result)


def _as_tensor(result: Any) -> Any:
    if type(result) is not np.ndarray:
        return torch.from_numpy(np.asarray(result)) if isinstance(result, np.generic) else result
    return torch.from_numpy(result.copy() if min((0, *result.strides)) < 0 else result)
