"""Integers that note what is done with them, so that one plan serves many sizes and offsets.

The planner runs on a `Symbol` as on an int. Arithmetic gives an expression. A comparison gives its
answer for the example at hand, and becomes a guard: the plan holds wherever all the guards do.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

Terms = dict["Variable", int]

_serials = itertools.count()


class Variable:
    """A number that a plan computes before it runs, and the range that its guards allow."""

    def __init__(self, name: str, template: str, operands: tuple[Any, ...], example: int) -> None:
        self.name, self.template, self.operands, self.example = name, template, operands, example
        self.least: float = -math.inf
        self.greatest: float = math.inf
        self.excluded: set[int] = set()

    @property
    def is_fixed(self) -> bool:
        return self.least == self.greatest

    def guards(self) -> Iterator[str]:
        if self.is_fixed:
            yield f"{self.name} == {self.example}"
            return
        if self.least > -math.inf:
            yield f"{self.name} >= {self.least}"
        if self.greatest < math.inf:
            yield f"{self.name} <= {self.greatest}"
        for value in sorted(self.excluded):
            if self.least <= value <= self.greatest:
                yield f"{self.name} != {value}"


class Symbols:
    """The variables of one plan, each after those that it is computed from."""

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.variables: dict[str, Variable] = {}

    def variable(self, template: str, operands: tuple[Any, ...], example: int) -> Variable:
        text = template.format(*map(spelled, operands))
        if text not in self.variables:
            name = f"s{len(self.variables)}"
            self.variables[text] = Variable(name, template, operands, example)
        return self.variables[text]

    def symbol(self, template: str, operands: tuple[Any, ...], example: int) -> Any:
        return _linear(self, {self.variable(template, operands, example): 1}, 0)

    def lines(self, needed: set[Variable]) -> list[str]:
        """Code that computes these variables, and returns None if a guard fails."""
        backwards = []
        for variable in reversed(self.variables.values()):
            guards = " and ".join(variable.guards())
            if guards or variable in needed:
                operands = [spelled(operand, needed) for operand in variable.operands]
                backwards += [f"if not ({guards}): return None"] * bool(guards)
                backwards.append(f"{variable.name} = {variable.template.format(*operands)}")
        return backwards[::-1]


def _linear(owner: Symbols, terms: Terms, constant: int) -> Any:
    """A symbol, or an int if nothing in it can vary."""
    free, example = {}, 0
    for variable, factor in terms.items():
        if variable.is_fixed:
            constant += factor * variable.example
        elif factor:
            free[variable] = factor
            example += factor * variable.example
    return Symbol(owner, free, constant, example + constant) if free else constant


def simplest(number: Any) -> Any:
    """The number, as an int if guards have since fixed it."""
    is_symbol = type(number) is Symbol
    return _linear(number.owner, number.terms, number.constant) if is_symbol else number


def pinned(item: Any) -> Any:
    """The item with ints for its symbols, which guards then hold to those."""
    if isinstance(item, tuple):
        return tuple.__new__(type(item), map(pinned, item))
    return int(item) if type(item) is Symbol else item


def example_of(number: Any) -> Any:
    return number.example if type(number) is Symbol else number


def spelled(number: Any, needed: set[Variable] | None = None) -> str:
    """An expression for the number. Its variables are added to `needed`."""
    if type(number := simplest(number)) is not Symbol:
        return f"({number})" if number < 0 else str(number)
    if needed is not None:
        needed.update(number.terms)
    parts = sorted(v.name if f == 1 else f"{f} * {v.name}" for v, f in number.terms.items())
    parts += [str(number.constant)] * bool(number.constant)
    return parts[0] if parts[0].isidentifier() and len(parts) == 1 else f"({' + '.join(parts)})"


def _comparison(test: Callable[[Any, Any], bool]) -> Any:
    def compare(self: Symbol, other: Any) -> Any:
        if not isinstance(other, int | float | Symbol):
            return NotImplemented
        if type(other) is float:
            return test(int(self), other)
        difference = self - other
        answer = test(example_of(difference), 0)
        if type(difference) is Symbol:
            difference.keep_signs({sign for sign in (-1, 0, 1) if test(sign, 0) == answer})
        return answer

    return compare


def _nonlinear(function: Callable[[Any, Any], Any], template: str) -> tuple[Any, Any]:
    """An operator and its reflection."""

    def apply(owner: Symbols, a: Any, b: Any) -> Any:
        a, b = simplest(a), simplest(b)
        if type(a) is float or type(b) is float:
            return function(*[int(n) if type(n) is Symbol else n for n in (a, b)])
        example = function(example_of(a), example_of(b))
        is_known = Symbol not in (type(a), type(b))
        return example if is_known else owner.symbol(template, (a, b), example)

    return (lambda a, b: apply(a.owner, a, b)), (lambda b, a: apply(b.owner, a, b))


class Symbol:
    """A constant plus a sum of variables times factors."""

    __slots__ = ("constant", "example", "owner", "terms")

    def __init__(self, owner: Symbols, terms: Terms, constant: int, example: int) -> None:
        self.owner, self.terms, self.constant, self.example = owner, terms, constant, example

    def keep_signs(self, signs: set[int]) -> None:
        """Guard that its sign stays among these."""
        if len(self.terms) == 1:
            ((variable, factor),) = self.terms.items()
        else:
            rest = self - self.constant
            variable, factor = self.owner.variable("{}", (rest,), rest.example), 1
        signs = signs if factor > 0 else {-sign for sign in signs}
        below, remainder = divmod(-self.constant, factor)  # where it passes through zero
        above = below + bool(remainder)
        if -1 not in signs:
            variable.least = max(variable.least, above if 0 in signs else below + 1)
        if 1 not in signs:
            variable.greatest = min(variable.greatest, below if 0 in signs else above - 1)
        if signs == {-1, 1} and not remainder:
            variable.excluded.add(below)

    def __add__(self, other: Any) -> Any:
        if type(other) is not Symbol:
            if isinstance(other, int):
                return _linear(self.owner, self.terms, self.constant + other)
            return int(self) + other
        terms = self.terms.copy()
        for variable, factor in other.terms.items():
            terms[variable] = terms.get(variable, 0) + factor
        return _linear(self.owner, terms, self.constant + other.constant)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other := simplest(other), int):
            terms = {variable: factor * other for variable, factor in self.terms.items()}
            return _linear(self.owner, terms, self.constant * other)
        return self._product(other) if type(other) is Symbol else int(self) * other

    def __floordiv__(self, other: Any) -> Any:
        if self._divides_by(other := simplest(other)):
            terms = {variable: factor // other for variable, factor in self.terms.items()}
            return _linear(self.owner, terms, self.constant // other)
        return self._quotient(other)

    def __mod__(self, other: Any) -> Any:
        other = simplest(other)
        return self.constant % other if self._divides_by(other) else self._remainder(other)

    def _divides_by(self, other: Any) -> bool:
        return type(other) is int and not any(factor % other for factor in self.terms.values())

    def __truediv__(self, other: Any) -> float:
        """A float is never symbolic, so the ratio is fixed."""
        if type(other) is float:
            return int(self) / other
        common = math.gcd(self.example, example_of(other))
        top, bottom = self.example // common, example_of(other) // common
        int(self * bottom - other * top)
        return float(top / bottom)

    def __rtruediv__(self, other: float) -> float:
        return other / int(self)

    def __index__(self) -> int:
        """Whatever needs a true int fixes the value."""
        if type(difference := self - self.example) is Symbol:
            difference.keep_signs({0})
        return self.example

    def __hash__(self) -> int:
        """Unlike an int's, so that a cache never fixes a symbol by comparing it with a key."""
        return hash((self.owner.serial, self.example))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> int:
        return int(self.owner.symbol("({}).bit_length()", (self,), self.example.bit_length()))

    def __repr__(self) -> str:
        return spelled(self)

    __radd__, __rmul__ = __add__, __mul__
    _product, _ = _nonlinear(operator.mul, "{} * {}")
    _quotient, __rfloordiv__ = _nonlinear(operator.floordiv, "{} // {}")
    _remainder, __rmod__ = _nonlinear(operator.mod, "{} % {}")
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
