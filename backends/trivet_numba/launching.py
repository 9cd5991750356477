"""Launches of one kernel or of many in a row, and the bound on the code that stays loaded."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence

from trivet.backend import Scalar
from trivet_numba import threads
from trivet_numba.backlog import BACKLOG
from trivet_numba.compiler import Address

_MOST_LOADED = 4096
_NO_MORE_STEPS = bytes(8)


class _Generation:
    """Loaded code, by its key. All of it goes once it is full and no running launch holds it."""

    def __init__(self) -> None:
        self.addresses: dict[Hashable, Address] = {}
        self.token = object()
        """It stands for the generation, without keeping the code."""


_generation = _Generation()


class Code:
    """A kernel that can be loaded, and the form of its arguments.

    `scalars` has a `struct` code for each. A `flag` is a buffer, and the byte to put there first.
    """

    def __init__(
        self,
        key: Hashable,
        load: Callable[[], Address],
        addresses: int,
        scalars: str,
        sizes: int,
        flag: tuple[int, int] = (-1, 0),
    ) -> None:
        self.key, self.load, self.addresses, self.scalars = key, load, addresses, scalars
        self._pack = _packer(addresses, scalars)
        self._pack_rest = struct.Struct(f"3q{sizes}q").pack
        self._form = struct.pack("5q", addresses, len(scalars), sizes, *flag)
        self.linked: tuple[object, bytes] = None, b""
        """A generation's token, and what every step of this kernel begins with in that."""

    def link(self, generation: _Generation) -> bytes:
        if (address := generation.addresses.get(self.key)) is None:
            address = generation.addresses.setdefault(self.key, self.load())
        head = struct.pack("Q", address) + self._form
        self.linked = generation.token, head
        return head

    def bind(self, rows: int, rows_in_a_task: int, parts: int, sizes: Sequence[int]) -> Steps:
        """A task takes so many of the rows, and one part of each."""
        rest = self._pack_rest(rows, rows_in_a_task, -(-rows // rows_in_a_task) * parts, *sizes)
        return Steps(((self, rest),), self._pack)


def _packer(addresses: int, scalars: str) -> Callable[..., bytes]:
    return struct.Struct(f"q{addresses}Q{scalars}").pack


class Steps:
    """A launch. For each step it has the code, and the rest of `threads.Head` with the sizes."""

    __slots__ = ("_linked", "_pack", "steps")

    def __init__(self, steps: Sequence[tuple[Code, bytes]], pack: Callable[..., bytes]) -> None:
        self.steps, self._pack = steps, pack
        self._linked: tuple[object, bytes] = None, b""

    def __call__(self, addresses: list[int], scalars: list[Scalar], _: object = None) -> None:
        generation = _generation  # which keeps the code loaded until the call returns
        token, steps = self._linked
        if token is not generation.token:
            generation, steps = self._link()
        arguments = self._pack(len(addresses), *addresses, *scalars)
        if not (BACKLOG.holder and BACKLOG.add(steps, arguments, generation)):
            threads.team().run(steps, arguments)

    def _link(self) -> tuple[_Generation, bytes]:
        global _generation
        generation = _generation
        if len(generation.addresses) >= _MOST_LOADED:
            generation = _generation = _Generation()
        pieces: list[bytes] = []
        for code, rest in self.steps:
            token, head = code.linked
            if token is not generation.token:
                head = code.link(generation)
            pieces += head, rest
        steps = b"".join(pieces) + _NO_MORE_STEPS
        self._linked = generation.token, steps
        return generation, steps


def chain(launches: Sequence[Steps]) -> Steps:
    """One launch for all of these in order, which takes their addresses and scalars, joined."""
    steps = [step for launch in launches for step in launch.steps]
    addresses = sum([code.addresses for code, _ in steps])
    return Steps(steps, _packer(addresses, "".join([code.scalars for code, _ in steps])))
