"""Elementwise work a piece at a time, so that no temporary is as large as the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any

PIECE = 1 << 16  # elements whose temporaries fit the cache


def in_pieces(function: Callable[..., Array], dtype: np.dtype[Any], *operands: Array) -> Array:
    """`function` of operands that are cast to `dtype`, as its result is. It may decline."""
    given = []
    for x in operands:
        if x.size > PIECE:
            break
        given.append(x if x.dtype is dtype else x.astype(dtype))
    else:
        return function(*given)
    given = [x if x.ndim else x.astype(dtype) for x in operands]
    varying = [at for at, x in enumerate(operands) if x.ndim]
    with np.nditer(
        [*[given[at] for at in varying], None],
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[dtype] * (len(varying) + 1),
        casting="unsafe",
        buffersize=PIECE,
    ) as pieces:
        for *parts, out in pieces:
            for at, part in zip(varying, parts):
                given[at] = part
            if (result := function(*given)) is NotImplemented:
                return result
            out[...] = result
        return pieces.operands[-1]
