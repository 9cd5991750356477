"""Scripts that change Python state around and inside compiled functions.

A function that changes state must run every time, which hides what its replay would have missed.
So most functions only read, and calls come in runs that are long enough to replay.
"""

from __future__ import annotations

import random
from typing import NamedTuple

from trivet_conformance.fuzz.scripts.phrases import Lines, Writer, block
from trivet_conformance.fuzz.scripts.places import PLACES, SOURCES, VARIABLE, Place

# The numbers of one group are equal.
_NUMBERS = (
    ("0", "0.0", "-0.0", "False"),
    ("1", "1.0", "True"),
    ("2", "2.0", "np.float32(2)", "np.int8(2)"),
    ("3", "3.0"),
    ("0.5", "np.float32(0.5)"),
)
_CAUGHT = "(IndexError, KeyError, ValueError)"
_ROW = "(width,)"


class _Holder(NamedTuple):
    name: str
    place: Place
    has_tensor: bool
    is_global: bool


class StateWriter(Writer):
    large_share = 0.1

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self.holders = [
            _Holder(
                f"s{number}", place, place.holds_anything and self.chance(0.3), self.chance(0.4)
            )
            for number, place in enumerate(rng.choices(PLACES, k=rng.randint(1, 4)))
        ]
        self.source_setup, self.draw = [text.replace("$", "source") for text in self.pick(*SOURCES)]
        self.groups = {holder.name: self.pick(*_NUMBERS) for holder in self.holders}
        objects = [holder.name for holder in self.holders if holder.place is not VARIABLE]
        self.passed = "".join(f", {name}" for name in objects if self.chance(0.3))
        self.first_result = self.pick("", "", "[0]", "['y']")
        self.is_pure = self.chance(0.65)

    def lines(self) -> Lines:
        lines = [
            *[f"global {holder.name}" for holder in self.holders if holder.is_global],
            self.width(),
            *[f"{x} = {self.tensor(_ROW, self.pick('float32', 'int32'))}" for x in ("x0", "x1")],
            f"total = {self.tensor(_ROW)}",
            f"good = {self.indices(3, 2)}",
            f"bad = {self.indices(3, 2, bad=True)}",
            "buffer = np.ones(width, 'float32')",
            "options = {}",
            "layers = []",
            *self.source_setup.splitlines(),
        ]
        for holder in self.holders:
            lines += self.spelled(holder.place.setup, holder, self.new_value(holder)).splitlines()
        lines += [*self.function(), *self.calls()]
        for _ in range(self.rng.randint(2, 6)):
            lines += [*self.some({self.change: 5, self.other_change: 2}, 1, 2), *self.calls()]
        state = [*map(self.current, self.holders), "total", "options", "layers", "buffer[0]"]
        return [*lines, *[f"read({value})" for value in [*state, self.draw]]]

    def spelled(self, text: str, holder: _Holder, value: str = "") -> str:
        return text.replace("$", holder.name).replace("{}", value)

    def current(self, holder: _Holder) -> str:
        return self.spelled(self.pick(*holder.place.reads), holder)

    def new_value(self, holder: _Holder) -> str:
        """Half of the numbers equal the one before, and most of those have another type."""
        if holder.has_tensor:
            return self.pick(self.tensor(_ROW), self.tensor(_ROW, "int32"), "total", "x0 * 2")
        if self.chance(0.5):
            self.groups[holder.name] = self.pick(*_NUMBERS)
        return self.pick(*self.groups[holder.name])

    def stored(self, holder: _Holder, value: str) -> Lines:
        return [self.spelled(self.pick(*holder.place.writes), holder, value)]

    def change(self) -> Lines:
        holder = self.pick(*self.holders)
        if holder.has_tensor and self.chance(0.3):
            return [f"{self.current(holder)}[1:] += 1"]
        return self.stored(holder, self.new_value(holder))

    def other_change(self) -> Lines:
        return [
            self.pick(
                f"buffer[{self.pick(':', '-1')}] += 1",
                f"options['gain'] = {self.pick(*self.pick(*_NUMBERS))}",
                "options.clear()",
                f"layers.append({self.tensor(_ROW)})",
                "layers.reverse()",
                "total[...] = 1",
                "total = total + 1",
                f"read({self.draw})",
            )
        ]

    # The statements of the function, which works on a tensor `y`.

    def use(self) -> Lines:
        holder = self.pick(*self.holders)
        value = self.current(holder)
        plain = [f"y = y {self.pick('+', '-', '*', '*')} {value}"]
        if holder.has_tensor:
            return self.pick(plain, plain, [f"y = y + {value}[::-1]"])
        return self.pick(
            plain,
            plain,
            [f"y = y * ({value} + rate)"],
            [f"y = y * math.copysign(1, {value})"],
            block(f"if {self.pick(value, f'{value} > 1', f'type({value}) is int')}", ["y = y + 5"]),
            block(f"for _ in range(int({value}) % 4)", ["y = y + y"]),
        )

    def other_use(self) -> Lines:
        return self.pick(
            ["y = y + xp.asarray(buffer)"],
            ["y = y * options.get('gain', 3)"],
            ["y = y * rate"],
            block("for layer in layers", ["y = y * 2 + layer"]),
            ["total[...] += xp.astype(y, xp.float32) % 7"],
            ["y = y + total"],
        )

    def effect(self) -> Lines:
        holder = self.pick(*self.holders)
        now = self.current(holder)
        if holder.has_tensor:
            value = self.pick("y % 7", f"{now} + 1", "x", "total")
        else:
            value = self.pick(f"({now} + 1) % 5", "rate", self.new_value(holder))
        draw = [f"y = y + {self.draw}"]
        others = ["buffer[0] += 1", "options['gain'] = rate", "layers[:] = [y % 3]", "read(y)"]
        return self.pick(*[self.stored(holder, value)] * 2, draw, [self.pick(*others)])

    def fault(self) -> Lines:
        return self.pick(
            ["y = y + x[:3][at][0]"],
            ["y = y + x[:3][at][0]"],
            ["y = y * options['gain']"],
            block("if len(layers) == 1", ["raise ValueError"]),
        )

    def passing_change(self) -> Lines:
        """State is as before once the call is over, unless an error comes in between."""
        holder = self.pick(*self.holders)
        before, after = self.pick(
            (["layers.append(x)"], ["layers.pop()"]),
            (["buffer[0] += 1"], ["buffer[0] -= 1"]),
            (
                [f"old = {self.current(holder)}", *self.stored(holder, self.new_value(holder))],
                self.stored(holder, "old"),
            ),
        )
        between = self.some({self.use: 1, self.other_use: 1, self.fault: 2}, 1, 2)
        if self.chance(0.3):
            return [*before, *block("try", between), *block("finally", after)]
        return [*before, *between, *after]

    def attempt(self) -> Lines:
        kinds = {self.use: 2, self.other_use: 2, self.effect: 0 if self.is_pure else 2}
        body = [*self.some(kinds, 0, 1), *self.fault(), *self.some(kinds, 0, 1)]
        if self.chance(0.2):
            return block(f"with contextlib.suppress{_CAUGHT}", body)
        lines = block("try", body)
        if is_caught := self.chance(0.7):
            lines += block(f"except {_CAUGHT}", self.some(kinds, 1, 2))
        return lines + block("finally", self.some(kinds, 1, 1)) * (
            not is_caught or self.chance(0.3)
        )

    def function(self) -> Lines:
        kinds = {self.use: 5, self.other_use: 2, self.attempt: 1, self.fault: 0.3}
        kinds[self.passing_change] = 0.7
        body = [*self.some(kinds, 1, 4), *self.use()]
        if not self.is_pure:
            body = [*self.some({self.effect: 1}, 0, 1), *body, *self.effect()]
        scopes = [
            f"{'global' if holder.is_global else 'nonlocal'} {holder.name}"
            for holder in self.holders
            if holder.place is VARIABLE
        ]
        value = self.current(self.pick(*self.holders))
        result = {"": "y", "[0]": f"y, {value}", "['y']": f"dict(y=y, value={value})"}
        body = [*scopes, "y = x", *body, f"return {result[self.first_result]}"]
        parameters = f"x, at, rate{self.passed}"
        return self.pick(
            ["@xp.compile", *block(f"def step({parameters})", body)],
            [
                *block(f"def helper({parameters})", body),
                "step = xp.compile(lambda *arguments: helper(*arguments))",
            ],
            [
                *block("class Step", block(f"def __call__(self, {parameters})", body)),
                "step = xp.compile(Step())",
            ],
            [
                *block(
                    "class Owner", ["@xp.compile", *block(f"def step(self, {parameters})", body)]
                ),
                "step = Owner().step",
            ],
        )

    def calls(self) -> Lines:
        x = self.pick("x0", "x0", "x0 + turn", "x1")
        at = self.pick("good", "good", "good", "bad if turn == 2 else good")
        rate = self.pick("2.0", "2.0", "2.0", "2", "turn / 2")
        call = [f"out = step({x}, {at}, {rate}{self.passed})", "read(out)"]
        if self.chance(0.2):  # which shows whether a result shares memory as it should
            call.append(f"out{self.first_result}[:1] = 9")
        call = block("try", call)
        call += block(f"except {_CAUGHT}", ["read('caught')"])
        return block(f"for turn in range({self.pick(1, 3, 4)})", call)
