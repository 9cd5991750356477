"""Index expressions. Views become arithmetic on these, so they cost no memory traffic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trivet.fusion.plan.subscripts import Picks, Run
from trivet.types.layout import Shape, row_major


@dataclass(eq=False)
class Variable:
    """An axis of a kernel's space."""

    size: int


@dataclass(frozen=True)
class Lookup:
    """A position that another value of the kernel supplies, known to be below `size`."""

    use: Any
    size: int


@dataclass(frozen=True)
class Division:
    """The quotient of an index by a size, or with `is_modulo` the remainder."""

    index: Affine
    size: int
    is_modulo: bool


Atom = Variable | Lookup | Division


@dataclass(frozen=True)
class Affine:
    """A constant plus a sum of atoms times factors."""

    terms: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    @staticmethod
    def of(atom: Atom) -> Affine:
        return Affine(((atom, 1),))

    @property
    def variable(self) -> Variable | None:
        """The variable, if that is all there is."""
        if len(self.terms) != 1 or self.constant:
            return None
        atom, factor = self.terms[0]
        return atom if isinstance(atom, Variable) and factor == 1 else None

    @property
    def nesting(self) -> int:
        inner = [atom.index.nesting + 1 for atom, _ in self.terms if isinstance(atom, Division)]
        return max(inner, default=0)

    def parts(self) -> Iterator[Affine]:
        """This expression and all those inside it."""
        yield self
        for atom, _ in self.terms:
            if isinstance(atom, Division):
                yield from atom.index.parts()

    def bounds(self) -> tuple[int, int]:
        least = greatest = self.constant
        for atom, factor in self.terms:
            ends = [0, atom.size - 1]
            if isinstance(atom, Division) and not atom.is_modulo:
                ends = [bound // atom.size for bound in atom.index.bounds()]
            least += min(end * factor for end in ends)
            greatest += max(end * factor for end in ends)
        return least, greatest

    def divided(self, size: int) -> tuple[Affine, Affine]:
        """The quotient and the remainder, without a division wherever the ranges allow."""
        low = Affine(tuple(term for term in self.terms if term[1] % size), self.constant)
        least, greatest = low.bounds()
        carry = least // size
        if greatest // size != carry:
            return Affine.of(Division(self, size, False)), Affine.of(Division(self, size, True))
        high = tuple((atom, factor // size) for atom, factor in self.terms if factor % size == 0)
        return Affine(high, carry), Affine(low.terms, self.constant - carry * size)

    def replaced(self, variable: Variable, by: Affine) -> Affine:
        """With an expression in place of a variable, and the divisions that are still needed."""
        atoms = []
        for atom, _ in self.terms:
            if isinstance(atom, Division):
                atoms.append(atom.index.replaced(variable, by).divided(atom.size)[atom.is_modulo])
            else:
                atoms.append(by if atom is variable else Affine.of(atom))
        return combine(atoms, [factor for _, factor in self.terms], self.constant)


Index = tuple[Affine, ...]
ZERO = Affine()


def combine(index: Iterable[Affine], factors: Iterable[int], constant: int = 0) -> Affine:
    """The sum of the expressions times their factors."""
    terms: dict[Atom, int] = {}
    work = list(zip(index, factors))
    while work:
        for expression, scale in work:
            constant += expression.constant * scale
            for atom, factor in expression.terms:
                terms[atom] = terms.get(atom, 0) + factor * scale
        # `i // n * n + i % n` is `i`: a reshape of memory that is in order anyway.
        work = []
        for atom in list(terms):
            if isinstance(atom, Division) and atom.is_modulo:
                quotient = Division(atom.index, atom.size, False)
                if terms.get(quotient) == terms[atom] * atom.size:
                    del terms[quotient]
                    work.append((atom.index, terms.pop(atom)))
    return Affine(tuple(term for term in terms.items() if term[1]), constant)


def reshape_index(index: Index, shape: Shape, source: Shape) -> Index:
    """Where element `index` of a reshaped value lies in its source."""
    if [size for size in shape if size != 1] == [size for size in source if size != 1]:
        moving = (expression for expression, size in zip(index, shape) if size != 1)
        return tuple(ZERO if size == 1 else next(moving) for size in source)
    flat = combine(index, row_major(shape).strides)
    result = [ZERO] * len(source)
    slowest, *others = [axis for axis, size in enumerate(source) if size != 1]
    for axis in reversed(others):
        flat, result[axis] = flat.divided(source[axis])
    result[slowest] = flat
    return tuple(result)


def broadcast_index(index: Index, source: Shape) -> Index:
    own = index[len(index) - len(source) :]
    return tuple(ZERO if size == 1 else expression for expression, size in zip(own, source))


def slice_index(index: Index, picks: Picks) -> Index:
    moving = iter(index)
    return tuple(
        combine([next(moving)], [pick.step], pick.start)
        if isinstance(pick, Run)
        else Affine((), pick)
        for pick in picks
    )
