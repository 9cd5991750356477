"""The arithmetic that a function does on its float arguments, repeated on the host."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from trivet.types.symbolic import Symbolic, plain

if TYPE_CHECKING:
    from trivet.transforms.compile.tracer import Tracer


class _Operation(NamedTuple):
    function: Callable[..., Any]
    operands: list[tuple[int | None, Any]]
    """The slot of each, or None and a constant."""
    result_type: type
    answer: str | None
    """What the trace was told, unless the result is a varying number with the next slot."""


class Numbers:
    """A straight-line program whose first slots hold the float arguments."""

    def __init__(self, tracer: Tracer, floats: Sequence[float]) -> None:
        self._tracer = tracer
        self.arguments = [Symbolic(tracer, slot, value) for slot, value in enumerate(floats)]
        self._count = len(floats)
        self.may_be_summed = False
        """Whether they may have gone to the built-in `sum`, which treats stand-ins otherwise."""
        self.operations: list[_Operation] = []
        self._results: dict[tuple[object, str], Any] = {}

    def derive(
        self, function: Callable[..., Any], operands: Sequence[Any], result: Any, varies: bool
    ) -> Any:
        """Log an operation, once however often it is repeated, and give what stands for it."""
        places = [(o._symbol.slot, None) if self.owns(o) else (None, plain(o)) for o in operands]
        key = function, repr((places, varies))
        if key not in self._results:
            varies = varies and type(result) in (float, complex)
            answer = None if varies else repr(result)
            self.operations.append(_Operation(function, places, type(result), answer))
            self._results[key] = Symbolic(self._tracer, self._count, result) if varies else result
            self._count += varies
        return self._results[key]

    def fix(self, number: Symbolic) -> Any:
        """The plain number, for which alone the trace then holds."""
        return self.derive(operator.pos, [number], plain(number), varies=False)

    def owns(self, item: object) -> bool:
        return type(item) is Symbolic and item._symbol.tracer is self._tracer


def compute(operations: Sequence[_Operation], floats: list[float]) -> list[Any] | None:
    """The number in each slot, or None if the function would take another way with these."""
    numbers: list[Any] = floats.copy()
    try:
        for function, operands, result_type, answer in operations:
            result = function(*[fixed if at is None else numbers[at] for at, fixed in operands])
            if type(result) is not result_type:
                return None
            if answer is None:
                numbers.append(result)
            elif repr(result) != answer:
                return None
    except (ArithmeticError, ValueError):
        return None  # a new trace raises it, at its place among the function's writes
    return numbers
