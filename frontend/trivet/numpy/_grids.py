"""The objects that make arrays from a subscript: `mgrid`, `ogrid`, `r_` and `c_`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import named, tensor, weak
from trivet.numpy._ranges import arange, grid_of, linspace
from trivet.numpy._shapes import with_ndim
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = ["c_", "mgrid", "ogrid", "r_"]


class _Subscripted:
    def __init__(self, name: str, body: Callable[..., Any], **options: Any) -> None:
        self._body = named(name, functools.partial(body, **options))

    def __getitem__(self, key: Any) -> Any:
        return self._body(key)


def _bounds(run: Any) -> tuple[Any, Any, Any]:
    if not isinstance(run, slice) or run.stop is None:
        raise TrivetTypeError(f"needs slices that have a stop, got {run!r}")
    return 0 if run.start is None else run.start, run.stop, 1 if run.step is None else run.step


def _line(run: slice, dtype: Any = None) -> Tensor:
    """The numbers that a slice stands for. An imaginary step is their count, the stop included."""
    start, stop, step = _bounds(run)
    if isinstance(step, complex | np.complexfloating):
        line: Tensor = linspace(start, stop, int(abs(complex(step))), dtype=dtype)
        return line
    return arange(start, stop, step, dtype=dtype)


def _grid(key: Any, sparse: bool) -> Any:
    if not isinstance(key, tuple):
        return _line(key)
    numbers = [weak(abs(number)) for run in key for number in _bounds(run)]
    return grid_of([_line(run, tv.result_type(*numbers)) for run in key], sparse)


def _directive(text: str, defaults: tuple[int, ...]) -> tuple[int, ...]:
    try:
        given = tuple(map(int, text.split(",")))
    except ValueError:
        raise TrivetValueError(
            f"a directive is 'axis', 'axis,ndmin' or 'axis,ndmin,place', got {text!r}"
        ) from None
    return (*given, *defaults[len(given) :])[:3]


def _concatenated(key: Any, defaults: tuple[int, ...]) -> Tensor:
    """The directive's `place` is where an item's own axes go among those that `ndmin` adds."""
    items = list(key) if isinstance(key, tuple) else [key]
    has_directive = bool(items) and isinstance(items[0], str)
    axis, ndmin, place = _directive(items.pop(0), defaults) if has_directive else defaults
    if any(isinstance(item, str) for item in items):
        raise TrivetValueError("a directive must come first")
    given = [_line(item) if isinstance(item, slice) else weak(item) for item in items]
    dtype, parts = tv.result_type(*given), []
    for item in given:
        x = tensor(item, dtype)
        added = max(ndmin - x.ndim, 0)
        first = place % (added + 1)
        own = range(added, added + x.ndim)
        parts.append(tv.moveaxis(with_ndim(x, ndmin), own, range(first, first + x.ndim)))
    return tv.concat(parts, axis=axis)


mgrid = _Subscripted("mgrid", _grid, sparse=False)
ogrid = _Subscripted("ogrid", _grid, sparse=True)
r_ = _Subscripted("r_", _concatenated, defaults=(0, 1, -1))
c_ = _Subscripted("c_", _concatenated, defaults=(-1, 2, 0))
