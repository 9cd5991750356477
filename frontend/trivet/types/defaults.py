"""The default float, as the process and each thread or task have chosen it."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass

from trivet.types.dtypes import DType


@dataclass(slots=True)
class ProcessDefaults:
    float: DType | None = None


process = ProcessDefaults()
scoped_float: ContextVar[DType | None] = ContextVar("trivet.default_dtype")
"""Where it is set, even to None, it hides the choice of the process."""


def chosen_float() -> DType | None:
    """The default float, or None for each device's widest."""
    return scoped_float.get(process.float)
