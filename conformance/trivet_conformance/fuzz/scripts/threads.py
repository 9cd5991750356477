"""Scripts whose threads share a table, with a row or a column for each.

A thread writes only to its own part and to its own tensor, and reads only those and tensors that
nobody writes to. So what it reads does not depend on how the threads take turns.
"""

from __future__ import annotations

import random

from trivet_conformance.fuzz.scripts.phrases import Lines, Writer, block

_SHARED_ROWS = 3


class ThreadWriter(Writer):
    large_share = 0.5

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.count = rng.randint(2, 4)
        self.has_rows = self.chance(0.75)
        self.part = "table[k]" if self.has_rows else "table[:, k]"

    def lines(self) -> Lines:
        shape = f"({self.count}, width)" if self.has_rows else f"(width, {self.count})"
        kinds = {
            self.write: 3, self.read_around_a_write: 3, self.reading: 1, self.compiled: 3,
            self.gradient: 1.5, self.bad_index: 1,
        }  # fmt: skip
        kinds = {kind: weight * self.pick(0.1, 1, 3) for kind, weight in kinds.items()}
        turn = self.some(kinds, 1, 2)
        for condition in self.rng.sample(
            ["k == 0", "k % 2", "turn % 3 == 0"], self.pick(0, 0, 1, 2)
        ):
            turn += block(f"if {condition}", self.some(kinds, 1, 2))
        work = [
            f"row = {self.part}",
            f"own = {self.pick('owned[k]', self.tensor('(width,)'))}",
            "@xp.compile",
            *block("def advance(by)", self.function_body(self.pick("row", "own", self.part))),
            *block(f"for turn in range({self.pick(6, 12, 25)})", turn),
            "read((row, own))",
        ]
        return [
            self.width(),
            f"table = {self.tensor(shape)}{self.pick('', ' + 1')}",
            f"shared = {self.tensor(f'({_SHARED_ROWS}, width)')}",
            "pending = shared[0] * 2 - shared[1]",
            f"owned = [shared[2] + k for k in range({self.count})]",
            f"good = {self.indices(_SHARED_ROWS, 2)}",
            f"bad = {self.indices(_SHARED_ROWS, 2, bad=True)}",
            "@xp.compile",
            *block("def update(x, by)", self.function_body("x")),
            "slope = xp.grad(lambda w, by: xp.sum(w * w * by + w))",
            "fast_slope = xp.compile(slope)",
            *block("def work(read, k)", work),
            f"read.in_threads(work, {self.count})",
            "read((table, shared, pending, owned))",
        ]

    def function_body(self, x: str) -> Lines:
        write = self.pick(f"{x}[...] += by", f"{x}[...] = ({x} * 3 + by) % 11", f"{x}[::2] -= 1")
        return [f"before = {x} * 1", write, f"return {self.pick('before', f'{x} + pending')}"]

    def mine(self) -> str:
        return self.pick(self.part, self.part, "row", "own")

    def operand(self) -> str:
        return self.pick("pending", f"shared[turn % {_SHARED_ROWS}]", "shared[good][1]", "own % 5")

    def write(self) -> Lines:
        x, y = self.mine(), self.operand()
        key = self.pick("::2", "1", "good")
        within = f"table[k, {key}]" if self.has_rows else f"table[{key}, k]"
        return [
            self.pick(
                f"{x} += 1",
                f"{x} += {y}",
                f"{x}[...] = ({self.mine()} * 3 + {y}) % 11",
                f"{x}[1:] = {x}[:-1]",
                f"{x}[good] += 2",
                f"{x}[{x} > 3] = -2",
                f"{within} {self.pick('=', '+=')} turn",
                f"own = (own + {y}) % 7",
            )
        ]

    def read_around_a_write(self) -> Lines:
        x = self.mine()
        before = self.pick(f"{x} * 1", f"{x} + {self.operand()}", f"xp.max({x})", f"{x}[good]")
        write = self.pick([f"{x} += 1"], self.write(), self.compiled())
        return [f"before = {before}", *write, "read(before)"]

    def reading(self) -> Lines:
        x = self.pick(self.mine(), self.operand())
        return [self.pick(self.read(x), self.read(x), f"xp.evaluate({x})")]

    def compiled(self) -> Lines:
        by = self.pick(self.operand(), "1.0", "float(turn)")
        call = self.pick(f"update({self.mine()}, {by})", f"advance({by})")
        return [self.pick(call, f"read({call})")]

    def gradient(self) -> Lines:
        x = self.mine()
        found = f"{self.pick('slope', 'fast_slope')}({self.pick(x, 'pending')}, {self.operand()})"
        return [self.pick(f"read({found})", f"{x}[...] = {found} % 11")]

    def bad_index(self) -> Lines:
        """The error must come to this thread, and to no other."""
        x = self.pick("shared", self.mine())
        if self.chance(0.3):
            body = [f"own[:{_SHARED_ROWS}][bad] = 5", "own[0].item()"]
        else:
            found = "shared[bad]" if x == "shared" else f"{x}[:{_SHARED_ROWS}][bad]"
            body = [f"found = {found} + 1", "read((found, found))", "found.tolist()"]
        return [*block("try", body), *block("except IndexError", ["read('caught')"])]
