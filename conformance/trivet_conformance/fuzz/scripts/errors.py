"""Scripts that make bad calls, catch the errors, and go on working and reading.

All tensors have one shape and every name is bound from the start, so a statement is valid wherever
it stands, and whatever was skipped before it.
"""

from __future__ import annotations

import functools
import random

from trivet_conformance.fuzz.scripts.phrases import Lines, Writer, block

_ROWS = 4
_CAUGHT = "(IndexError, ValueError, TypeError, OverflowError, KeyError)"


class ErrorWriter(Writer):
    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.names = [f"v{number}" for number in range(rng.randint(2, 5))]
        self.in_function = False

    def lines(self) -> Lines:
        lines = [
            self.width(),
            *[f"{name} = {self.tensor(f'({_ROWS}, width)')}" for name in self.names],
            f"good = {self.indices(_ROWS, _ROWS)}",
            f"bad = {self.indices(_ROWS, _ROWS, bad=True)}",
            f"at = {self.indices(_ROWS, _ROWS)}",
        ]
        kinds = {self.attempt: 4, self.work: 3, self.reading: 2, self.change_indices: 1}
        if self.chance(0.5):
            lines += self.function()
            kinds[self.calls] = 3
        return [*lines, *self.some(kinds, 4, 10), *map(self.read, self.names * 2)]

    def name(self) -> str:
        return self.pick(*self.names)

    def target(self) -> str:
        """A name to bind. A function has just one of its own."""
        return "y" if self.in_function else self.name()

    def value(self) -> str:
        a, b = self.name(), self.name()
        return self.pick(
            f"{a} + {b}",
            f"{a} * {b} % 11",
            f"{a} - 1",
            f"{a} * 0",
            f"{a}[::-1] + {b}[0]",
            f"xp.where({a} > 0, {b}, 2)",
            f"{a} - xp.{self.pick('max', 'min')}({b}, axis={self.pick(0, 1, None)}, keepdims=True)",
            f"xp.cumulative_sum({a} % 3, axis={self.pick(0, 1)})",
            f"xp.concat([{a}[:1], {b}[1:]], axis=0)",
            f"xp.matmul({a}[:, :3] % 5, {b}[:3] % 5)",
            f"xp.sort({a}, axis=0)",
            f"{a}[good]",
            f"{a}[xp.astype({b}[:, 0], xp.int32) % {_ROWS}]",
        )

    def work(self) -> Lines:
        a, b = self.name(), self.name()
        return [
            self.pick(
                f"{self.target()} = {self.value()}",
                f"{self.target()} = {self.value()}",
                f"{self.target()} = {a}[{self.pick('::-1', ':, ::-1')}]",
                f"{a}[...] = {self.value()}",
                f"{a}[...] = {self.pick(0, 5)}",
                f"{a}[...] += {self.pick('1', b)}",
                f"{a}[{self.pick('0', '1:3', ':, 1')}] {self.pick('=', '+=')} 3",
                f"{a}[1] = {b}[2]",
                f"xp.evaluate({a}, {b})",
            )
        ]

    def reading(self) -> Lines:
        a = self.name()
        if self.chance(0.2):
            return [f"read.in_threads(lambda read, k: {self.read(a)}, 1)"]
        return [self.read(self.pick(a, a, f"{a}[0, 0]", self.value()))]

    def change_indices(self) -> Lines:
        """Indices that have passed a check may be bad at the next, and the other way round."""
        return [self.pick("at[1] = 7", "at[::-1][0] = -9", "at += 3", "at[...] = good", "at %= 4")]

    def risky_indices(self) -> str:
        computed = f"xp.astype({self.name()}[:, 0], xp.int32) % {_ROWS + 2}"
        if self.in_function:
            return self.pick("at", "at", "at", "at + 1", computed)
        on_host = str(self.places(_ROWS, _ROWS, bad=True))
        return self.pick("bad", "bad", "at", "at", "good + 3", computed, on_host)

    def lookup(self) -> Lines:
        a, b, at = self.name(), self.name(), self.risky_indices()
        options = [f"{a}[{at}]", f"{a}[{at}]", f"({self.value()})[{at}]"]
        if not at.startswith("["):
            options += [
                f"xp.take({a}, {at}, axis=0)",
                f"xp.take_along_axis({a}, ({at})[:, None], axis=0)",
                f"xp.index_put({a}, {at}, {b} % 5, reduce={self.pick('add', 'max')!r})",
            ]
        found, into = self.pick(*options), self.name()
        return [
            self.pick(
                f"{self.target()} = {found}",
                f"{self.target()} = {found} + {b}",
                f"{into}[...] {self.pick('=', '+=')} {found}",
                f"{into}[1] = {found}[0]",
                found,
            )
        ]

    def bad_write(self) -> Lines:
        a = self.name()
        write = (
            f"{a}[{self.risky_indices()}] {self.pick('=', '=', '+=')} {self.pick(7, f'{a} + 1')}"
        )
        return [write] if self.in_function else [write, f"{a}[0, 0].item()"]

    def other_error(self) -> Lines:
        a, b = self.name(), self.name()
        return [
            self.pick(
                f"{self.target()} = {a} + {b}[:3]",
                f"{a}[...] += {b}[:3]",
                f"{a}[:2] = {b}[:3]",
                f"{a}[{_ROWS}] = 1",
                f"{self.target()} = {a} & {b}",
                f"{self.target()} = xp.reshape({a}, ({_ROWS + 1}, width))",
                f"xp.astype({a}, xp.int8) + 300",
                f"xp.broadcast_to({a}[0], {a}.shape)[1] = 2",
                "{}['key']",
            )
        ]

    def waiting_read(self) -> Lines:
        return [f"read({self.name()}[0, 0].item())"]

    def attempt(self, depth: int = 0) -> Lines:
        faults = {self.lookup: 5.0, self.bad_write: 1.5, self.other_error: 1.5}
        around = {self.work: 4.0, self.lookup: 0.5}
        if not self.in_function:
            around |= {self.waiting_read: 2, self.reading: 1}
        if depth == 0:
            around[functools.partial(self.attempt, 1)] = 0.7
        body = [*self.some(around, 0, 2), *self.some(faults, 1, 1), *self.some(around, 0, 2)]
        work = functools.partial(self.some, {self.work: 1}, 0, 2)
        notes = [] if self.in_function else ["read('caught')"]
        if self.chance(0.15):
            return block(f"with contextlib.suppress{_CAUGHT}", body)
        lines = block("try", body)
        # An error that passes an inner block is caught by the outer one, or by the caller.
        may_pass = depth > 0 or self.in_function
        if is_caught := not may_pass or self.chance(0.7):
            caught = self.pick("IndexError", _CAUGHT) if may_pass else _CAUGHT
            lines += block(f"except {caught}", [*notes, *work()])
            lines += block("else", work()) * self.chance(0.2)
        return lines + block("finally", work()) * (not is_caught or self.chance(0.4))

    def function(self) -> Lines:
        self.in_function = True
        kinds = {self.work: 2, self.attempt: 3, self.lookup: 1.5, self.bad_write: 0.3}
        body = self.some({**kinds, self.change_indices: 0.7}, 1, 4)
        self.in_function = False
        return ["@xp.compile", *block("def step(v0, at)", ["y = v0 + 1", *body, "return y"])]

    def calls(self) -> Lines:
        """Good indices come first, so that a bad one meets a replay."""
        runs = [
            [self.pick("good", "good", "at")] * self.pick(0, 3, 3),
            self.pick(["bad"], ["at"], ["bad", "bad"]),
            ["good"],
        ]
        call = [
            *block("try", [f"read(step({self.name()}, places))"]),
            *block(f"except {_CAUGHT}", ["read('caught')"]),
            *map(self.read, self.names),
        ]
        return block(f"for places in [{', '.join(name for run in runs for name in run)}]", call)
