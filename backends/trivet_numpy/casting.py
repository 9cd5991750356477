"""Elementwise calls that cast their operands as they go, and so make no copy of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend import DType, quiet
from trivet_numpy.pieces import in_pieces
from trivet_numpy.silence import silent

Native = Callable[..., Any]


def by_ufunc(ufunc: np.ufunc, operands: Sequence[DType], dtype: DType) -> Native:
    """NumPy casts a buffer's worth at a time. Naming the loop slows a call, so it is avoided."""
    loop = (dtype.numpy,) * len(operands)
    with contextlib.suppress(TypeError):  # NumPy finds no loop by itself
        if ufunc.resolve_dtypes((*[own.numpy for own in operands], None))[:-1] == loop:
            return silent(ufunc)
    signature = (*loop, None)
    return lambda *arrays: quiet().run(ufunc, *arrays, signature=signature, casting="unsafe")


def by_pieces(function: Native, dtype: DType) -> Native:
    return lambda *arrays: quiet().run(in_pieces, function, dtype.numpy, *arrays)


def where(choices: Sequence[DType], dtype: DType) -> Native | None:
    """NumPy's `where` takes no dtype, so it serves only where it promotes as trivet does."""
    a, b = [own.numpy for own in choices]
    has_bfloat16 = "V" in (a.kind, b.kind)
    return None if has_bfloat16 or np.promote_types(a, b) != dtype.numpy else np.where
