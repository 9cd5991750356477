"""`x[key]` and `x[key] = value` for basic keys on the host, by NumPy's rules.

NumPy reads or writes one element of torch's memory sooner than torch does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trivet_torch.updates import writing

_LEAST_BOUND = -(2**62)  # torch warns of a slice with a number below this
_GREATEST_STEP = 2**31  # with a greater one, torch's sizes and strides may overflow

_copy = writing(Tensor.copy_)


def _on_numpy(x: Tensor) -> Any:
    """NumPy's array on the memory of `x`, which keeps it, since making one costs half a read."""
    array = getattr(x, "_trivet_on_numpy", None)
    if array is None:
        array = x._trivet_on_numpy = x.numpy()  # type: ignore[attr-defined]
    return array


def _is_element(x: Tensor, key: Any) -> bool | None:
    """Whether the key has an integer for each axis, or None if torch would misread it."""
    entries = key if type(key) is tuple else (key,)
    is_element = len(entries) == x.ndim
    for entry in entries:
        if type(entry) is slice:
            start, stop, step = entry.start, entry.stop, entry.step
            if (start and start < _LEAST_BOUND) or (stop and stop < _LEAST_BOUND):
                return None
            if step is not None and not 0 < step <= _GREATEST_STEP:
                return None
            is_element = False
        elif entry is None or entry is ...:
            if entries.count(...) > 1:  # torch takes any number of them
                return None
            is_element = False
    return is_element


def _getitem(x: Tensor, key: Any) -> Any:
    if not (is_element := _is_element(x, key)):
        return NotImplemented if is_element is None else x[key]
    if x.dtype is torch.bfloat16:  # which torch does not lend to NumPy
        return x[key].clone()
    return torch.from_numpy(np.asarray(_on_numpy(x)[key]))


def _setitem(x: Tensor, key: Any, value: Tensor) -> Any:
    if (is_element := _is_element(x, key)) is None:
        return NotImplemented
    if is_element and x.dtype is not torch.bfloat16:
        _on_numpy(x)[key] = value.numpy()
    else:
        _copy(x[key], value)
    return None


OVERRIDES: dict[str, Callable[..., Any]] = {"getitem": _getitem, "setitem": _setitem}
