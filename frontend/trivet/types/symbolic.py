"""Floats that may differ at each call of a compiled function."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from trivet.transforms.compile.tracer import Tracer


def _forward(function: Callable[..., Any]) -> Any:
    def method(self: Symbolic, *others: Any) -> Any:
        if all(type(other) in (Symbolic, float, int, bool, complex) for other in others):
            return derived(self, function, self, *others)
        is_tensor = hasattr(others[0], "_kind")  # whose own operators can take a varying float
        return NotImplemented if is_tensor else function(float(self), *others)

    return method


def _backward(function: Callable[[Any, Any], Any]) -> Any:
    return _forward(lambda self, other: function(other, self))


def _added_to(self: Symbolic, other: Any) -> Any:
    # From Python 3.12 on, `sum` adds true floats more accurately than `+` does.
    if type(other) in (int, float) and other == 0 and self._symbol.tracer.is_active:
        self._symbol.tracer.numbers.may_be_summed = True
    return _backward(operator.add)(self, other)


class Symbol(NamedTuple):
    tracer: Tracer
    slot: int
    value: Any


def plain(item: Any) -> Any:
    """The present value of a varying float, unseen by the trace. All else stays as it is."""
    return item._symbol.value if type(item) is Symbolic else item


def derived(
    number: Symbolic, function: Callable[..., Any], *operands: Any, varies: bool = True
) -> Any:
    """`function(*operands)`, which is symbolic again if it `varies` and is inexact."""
    result, tracer = function(*map(plain, operands)), number._symbol.tracer
    if not tracer.is_active:
        return result
    return tracer.numbers.derive(function, operands, result, varies)


def fixed(number: Symbolic) -> Any:
    """The plain number, for which alone the trace then holds."""
    return derived(number, operator.pos, number, varies=False)


class Symbolic:
    """A Python float that may differ at each call of a compiled function.

    Arithmetic on it is repeated at each call. Anything else gives a plain answer, and the trace
    then serves only calls with the same answer. It passes `isinstance(x, float)`, but is no
    subclass, since C code would read the value of one unseen. It has no name of its own that a
    program might look for, as in `getattr(rate, "value", rate)`.
    """

    __slots__ = ("_symbol",)

    def __init__(self, tracer: Tracer, slot: int, value: Any) -> None:
        self._symbol = Symbol(tracer, slot, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(plain(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(plain(self), name):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        if name in ("real", "imag"):
            return derived(self, operator.attrgetter(name), self)
        return getattr(fixed(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(fixed(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        numbers = [fixed(given) if type(given) is Symbolic else given for given in inputs]
        return getattr(ufunc, method)(*numbers, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (fixed(self),)

    def __hash__(self) -> int:
        return hash(fixed(self))

    def __repr__(self) -> str:
        return repr(fixed(self))

    def __format__(self, specification: str) -> str:
        return format(fixed(self), specification)

    __float__ = fixed
    __add__, __radd__ = _forward(operator.add), _added_to
    __sub__, __rsub__ = _forward(operator.sub), _backward(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _backward(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _backward(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _backward(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _backward(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _backward(operator.pow)
    __divmod__, __rdivmod__ = _forward(divmod), _backward(divmod)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __neg__, __pos__, __abs__ = _forward(operator.neg), _forward(operator.pos), _forward(abs)
    __bool__, __int__, __round__ = _forward(bool), _forward(int), _forward(round)
    __floor__, __ceil__, __trunc__ = _forward(math.floor), _forward(math.ceil), _forward(math.trunc)
