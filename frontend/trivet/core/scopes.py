"""A context variable that is set for one call, whenever Ctrl-C may come."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def call_with(variable: ContextVar[T], value: T, function: Callable[[], R]) -> R:
    # Unlike `reset` in a `finally`, leaving a context cannot be interrupted.
    context = copy_context()
    context.run(variable.set, value)
    return context.run(function)
