"""Each comparison of a trial, offered for review before it counts as a failure."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from trivet_conformance.oracle import Array


class Finding(NamedTuple):
    what: str
    """Its name, which is the same on every device."""
    actual: Any
    expected: Any
    """None if `actual` is right or wrong as a whole, as a shape or a Python value is."""
    wrong: Array

    @property
    def is_of_an_input(self) -> bool:
        return self.what.startswith("the storage of")


Review = Callable[[Finding], Array]
"""It gives the elements that are still wrong."""

_review: ContextVar[Review | None] = ContextVar("review", default=None)


@contextlib.contextmanager
def reviewed_by(review: Review) -> Iterator[None]:
    token = _review.set(review)
    try:
        yield
    finally:
        _review.reset(token)


def still_wrong(what: str, actual: Any, expected: Any, wrong: Array) -> Array:
    review = _review.get()
    return wrong if review is None else review(Finding(what, actual, expected, wrong))
