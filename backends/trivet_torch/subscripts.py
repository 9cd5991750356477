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


def _view(x: Tensor, key: Any) -> Any:
    """The view, None if the key is one element's, or `NotImplemented` where torch is not NumPy."""
    entries = key if type(key) is tuple else (key,)
    is_element, has_ellipsis = len(entries) == x.ndim, False
    for entry in entries:
        if type(entry) is slice:
            is_element = False
            if (entry.start or 0) < _LEAST_BOUND or (entry.stop or 0) < _LEAST_BOUND:
                return NotImplemented
            if entry.step is not None and not 0 < entry.step <= _GREATEST_STEP:
                return NotImplemented
        elif entry is None:
            is_element = False
        elif entry is ...:
            if has_ellipsis:  # torch takes any number of them
                return NotImplemented
            is_element, has_ellipsis = False, True
    return None if is_element else x[key]


def _getitem(x: Tensor, key: Any) -> Any:
    if (view := _view(x, key)) is not None:
        return view
    if x.dtype is torch.bfloat16:  # which torch does not lend to NumPy
        return x[key].clone()
    return torch.from_numpy(np.asarray(x.numpy()[key]))


def _setitem(x: Tensor, key: Any, value: Tensor) -> Any:
    if (view := _view(x, key)) is None:
        if x.dtype is not torch.bfloat16:
            x.numpy()[key] = value.numpy()
            return None
        view = x[key]
    return view if view is NotImplemented else _copy(view, value)


OVERRIDES: dict[str, Callable[..., Any]] = {"getitem": _getitem, "setitem": _setitem}
