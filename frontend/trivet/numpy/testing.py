"""NumPy's assertions, given host copies: some would take a tensor for a single number."""

from __future__ import annotations

import functools
from typing import Any

import numpy.testing

from trivet.numpy._host import to_host

__all__ = list(numpy.testing.__all__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(numpy.testing, name)
    if not (name.startswith("assert_") and name.endswith("equal")):
        return found
    return functools.wraps(found)(lambda *args, **kwargs: found(*to_host(args), **to_host(kwargs)))
