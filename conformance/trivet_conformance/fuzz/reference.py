"""The part of trivet's API that programs use, in plain NumPy.

It raises wherever the answer is not determined to the bit, such as for a sum that rounds. That is
the whole definition of a valid program, for the writer and for the shrinker.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet_conformance import oracle
from trivet_conformance.oracle import FLOAT32, FLOATS, HALVES, Array, DType, Shape, working

_COMBINERS = {"add": np.add, "max": np.maximum, "min": np.minimum}
_VIEWS = {"permute_dims", "reshape", "flip", "broadcast_to"}


class UndeterminedError(Exception):
    """Backends may rightly differ here."""


INVALID = (UndeterminedError, ArithmeticError, LookupError, NameError, TypeError, ValueError)


class Host(np.ndarray[Any, Any]):
    """An array whose operators promote and round as trivet's, and give row-major results."""

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        operands = tuple(map(_plain, operands))
        *given, dtype = oracle.loop_dtypes(ufunc, *operands)
        result = _cast(ufunc(*[working(_cast(x, d)) for x, d in zip(operands, given)]), dtype)
        if "out" not in options:
            return _fresh(result)
        (target,) = options["out"]
        if result.shape != target.shape:
            raise ValueError("an operator in place cannot broadcast its target")
        target[...] = result
        return target

    def __getitem__(self, key: Any) -> Any:
        result = _plain(self)[_plain(key)]
        # An empty view shares no memory, but may be read-only.
        is_view = not result.size or np.may_share_memory(result, _plain(self))
        return result.view(Host) if is_view else _fresh(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        _plain(self)[_plain(key)] = np.array(_as_element(_plain(value), self.dtype))


def _plain(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return type(x)(map(_plain, x))
    return x.view(np.ndarray) if isinstance(x, Host) else x


def _fresh(x: Any) -> Host:
    """Row-major, as a result of trivet's is where it matters: to whether `reshape` is a view."""
    return np.array(x, order="C").view(Host)


def _as_element(value: Any, dtype: DType) -> Any:
    if oracle.common_dtype(np.empty(0, dtype), value) != dtype:
        raise TypeError(f"the value does not fit {dtype}")
    return _cast(value, dtype)


def _cast(x: Any, dtype: DType) -> Any:
    if oracle.is_python_number(x):
        if not oracle.fits(x, dtype):
            raise OverflowError(f"{x} does not fit {dtype}")
        return oracle.cast(x, dtype)
    if dtype in HALVES and not np.array_equal(x.astype(FLOAT32), working(x), equal_nan=True):
        raise UndeterminedError("this cast may round twice")
    is_small = x.dtype in FLOATS and dtype in oracle.SIGNED and np.all(abs(working(x)) < 127)
    return working(x).astype(dtype) if is_small else oracle.cast(x, dtype)


def _denominator(x: Array) -> float:
    return next((unit for unit in (1, 4, 16, 64, 1024) if not np.any(x * unit % 1)), np.inf)


def _check_exact(units: float, dtype: DType) -> None:
    if not units < 2.0 ** np.finfo(dtype).nmant:
        raise UndeterminedError("this sum depends on its order")


def _addends(x: Array) -> Array:
    """`x` in the dtype that it is summed in, if no sum of its elements rounds there."""
    x = working(x)
    if x.dtype in FLOATS:
        _check_exact(abs(x).sum(dtype=float) * _denominator(x), x.dtype)
    return x


def _summed(function: Callable[..., Any], x: Array, **options: Any) -> Any:
    total = function(_addends(x), **options)
    return total.astype(x.dtype) if x.dtype in HALVES else total


def _matmul(a: Array, b: Array) -> Any:
    dtype = oracle.common_dtype(a, b)
    a, b = working(_cast(a, dtype)), working(_cast(b, dtype))
    if dtype in FLOATS:
        _check_exact((abs(a) @ abs(b)).max(initial=0) * _denominator(a) * _denominator(b), a.dtype)
    return (a @ b).astype(dtype)


def _selected(function: Callable[..., Any], x: Array, **options: Any) -> Any:
    return function(working(x), **options).astype(x.dtype)


def _where(condition: Array, a: Any, b: Any) -> Any:
    dtype = oracle.common_dtype(a, b)
    return np.where(condition, _cast(a, dtype), _cast(b, dtype))


def _concat(parts: Sequence[Array], axis: int) -> Array:
    dtype = oracle.common_dtype(*parts)
    return np.concat([_cast(part, dtype) for part in parts], axis=axis)


def _index_put(x: Array, key: Any, values: Any, reduce: str) -> Any:
    values = np.broadcast_to(_as_element(values, x.dtype), x[key].shape)
    if reduce == "add":
        _addends(np.concat([x.ravel(), values.ravel()]))
    result = np.array(working(x))
    _COMBINERS[reduce].at(result, key, np.array(working(values)))
    return result.astype(x.dtype)


def _mask(excludes: Callable[..., Any], shape: Shape, k: int) -> Array:
    rows, columns = np.indices(shape[-2:])
    return np.broadcast_to(excludes(columns - rows, k), shape)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "astype": _cast,
    "where": _where,
    "concat": _concat,
    "index_put": _index_put,
    "matmul": _matmul,
    "sort": functools.partial(_selected, np.sort),
    "sum": functools.partial(_summed, np.sum),
    "cumulative_sum": functools.partial(_summed, np.cumsum),
    "max": functools.partial(_selected, np.max),
    "min": functools.partial(_selected, np.min),
    "argmax": lambda x, **options: np.argmax(working(x), **options),
    "argmin": lambda x, **options: np.argmin(working(x), **options),
    "tril_mask": functools.partial(_mask, np.greater),
    "triu_mask": functools.partial(_mask, np.less),
    "diag_mask": functools.partial(_mask, np.not_equal),
}


class Reference:
    """The namespace. With `complex_step`, float64 is complex, and carries a slope along."""

    def __init__(self, *, complex_step: bool) -> None:
        self.float64 = oracle.COMPLEX128 if complex_step else oracle.FLOAT64

    def asarray(self, x: Array) -> Host:
        return _fresh(x.astype(self.float64) if x.dtype == oracle.FLOAT64 else x)

    def evaluate(self, *arrays: Host) -> None:
        """NumPy has nothing pending."""

    def __getattr__(self, name: str) -> Any:
        if name in map(str, oracle.REAL_DTYPES):
            return np.dtype(name)
        function = _FUNCTIONS.get(name) or getattr(np, name)
        if isinstance(function, np.ufunc):
            return function

        def call(*arguments: Any, **options: Any) -> Any:
            result = function(*_plain(arguments), **options)
            return result.view(Host) if name in _VIEWS and result.ndim else _fresh(result)

        return call
