"""A base class for a backend that is not finished yet."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from trivet.backend import PRIMITIVES, Backend
from trivet_numpy.backend import NumPyBackend

A = TypeVar("A")

_NUMPY = NumPyBackend("cpu")
_LENT = [name for name in PRIMITIVES if name not in ("from_host", "to_host")]


class HostFallback(Backend[A]):
    """Every primitive by way of `to_host`, NumPy and `from_host`, until a subclass has its own."""

    @classmethod
    def borrowed(cls) -> list[str]:
        """The primitives that still run on NumPy."""
        return [name for name in _LENT if getattr(cls, name) is getattr(HostFallback, name)]


def _on_the_host(name: str) -> Callable[..., Any]:
    hints = list(getattr(Backend, name).__annotations__.values())

    def primitive(self: Backend[Any], *arguments: Any) -> Any:
        given = list(arguments)
        for position, (argument, hint) in enumerate(zip(arguments, hints)):
            if hint == "A":
                given[position] = self.to_host(argument)
            elif hint == "Sequence[A]":
                given[position] = [self.to_host(array) for array in argument]
        result = np.asarray(getattr(_NUMPY, name)(*given))
        return self.from_host(result, result.flags.writeable)

    return primitive


for _name in (*_LENT, "real", "imag", "make_complex"):
    setattr(HostFallback, _name, _on_the_host(_name))
abc.update_abstractmethods(HostFallback)  # type: ignore[type-abstract]
