"""NumPy calls that give no floating-point warnings."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend import quiet

_raising = contextvars.Context()
_raising.run(np.seterr, all="ignore", invalid="raise", under="raise")
strict = _raising.copy
"""Like `quiet`, but an invalid operation or an underflow raises `FloatingPointError`."""

_raising_all = contextvars.Context()
_raising_all.run(np.seterr, all="raise")
strictest = _raising_all.copy
"""Like `strict`, and an overflow or a division by zero raises too."""


def silent(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` without warnings. A fixed number of operands is quicker to pass on."""
    count = function.nin if isinstance(function, np.ufunc) else None
    if count == 1:
        return lambda x: quiet().run(function, x)
    if count == 2:
        return lambda a, b: quiet().run(function, a, b)
    return lambda *operands: quiet().run(function, *operands)
