"""NumPy calls that give no floating-point warnings."""

from collections.abc import Callable
from typing import Any

from trivet.backend import quiet


def silent(function: Callable[..., Any]) -> Any:
    """`function` without warnings, in a form that also serves as a method."""
    return staticmethod(lambda *operands: quiet().run(function, *operands))
