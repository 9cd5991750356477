"""What generators that write a kernel as Python source have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from trivet.fusion.kernel import Instruction, Kernel, Number, Size

_SHORT_NAMES = {"coordinate": "axis", "affine": "index", "load": "x", "reduce": "total"}


def spell_number(number: Number) -> str:
    return f"n{number.position}" if isinstance(number, Size) else str(number)


class Writer:
    """The lines of a function's body, and a name for each instruction's value."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.lines: list[str] = []
        self.depth = 1
        self.names = [
            f"{_SHORT_NAMES.get(op, op).removeprefix('bitwise_')}_{position}"
            for position, (op, *_) in enumerate(kernel.instructions)
        ]

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header)
        self.depth += 1
        yield
        self.depth -= 1

    def operands(self, instruction: Instruction) -> list[str]:
        return [self.names[arg] for arg in instruction.args]

    def affine(self, instruction: Instruction, zero: str) -> str:
        factors, constant = instruction.detail
        terms = zip(self.operands(instruction), factors)
        products = [x if factor == 1 else f"{x} * {spell_number(factor)}" for x, factor in terms]
        return " + ".join(
            (products or [zero]) + [spell_number(constant)] * isinstance(constant, Size)
        )

    def below(self, instruction: Instruction) -> str:
        (index,), (size, holds) = self.operands(instruction), instruction.detail
        return f"{index} {'<' if holds else '>='} {spell_number(size)}"
