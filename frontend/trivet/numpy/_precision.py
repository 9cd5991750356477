"""Functions that NumPy works out in float64, under a narrower default float."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

import trivet as tv
from trivet import DType, Tensor
from trivet.ops.checks.arguments import as_dtype
from trivet.ops.checks.operands import has_double
from trivet.types.defaults import chosen_float

P = ParamSpec("P")
R = TypeVar("R")

_MOST_SEARCHED = 32


def rounded_at_the_end(body: Callable[P, R]) -> Callable[P, R]:
    """Work in NumPy's dtypes, and give the result the one that the default calls for.

    Rounding the operands first would lose the differences between large integers.
    """

    @functools.wraps(body)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if chosen_float() is None:
            return body(*args, **kwargs)
        with tv.default_dtype(tv.float64):
            result = body(*args, **kwargs)
        given = set(dtypes_in([*args, *kwargs.values()]))

        def rounded(x: Any) -> Any:
            if type(x) is not Tensor:
                return x
            return x.astype(x.device.promotion(x.dtype, given), copy=False)

        return tv.tree_map(rounded, result)  # type: ignore[no-any-return]

    return call


def needs_double(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call has float64 or asks for integers, so that the default must round nothing.

    The default stays where it gives `dtype=float` its meaning, and for a function of the user's.
    """
    given = (*args, *kwargs.values())
    if any(x is float or x is complex or (callable(x) and type(x) is not type) for x in given):
        return False
    # A list of arrays, as `concatenate` takes, is short. One of numbers is not worth a search.
    listed = [item for x in given if type(x) in (list, tuple) for item in x[:_MOST_SEARCHED]]
    asked = dtypes_in([kwargs.get("dtype")])
    return has_double([*given, *listed]) or any(dtype.is_integer for dtype in asked)


def dtypes_in(arguments: Iterable[Any]) -> Iterator[DType]:
    """Those that the arguments have or name. Python's numbers have none."""
    for x in arguments:
        if type(x) in (list, tuple):
            yield from dtypes_in(x)
        elif type(x) not in (int, float) and x is not None:
            with contextlib.suppress(TypeError):
                own = x if isinstance(x, type) else getattr(x, "dtype", x)
                yield as_dtype("", own, tv.get_backend())
