"""Writes a random program, trying each step on the reference as it goes."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Collection

import numpy as np

from trivet_conformance.fuzz.checking import arguments_for, expect
from trivet_conformance.fuzz.inputs import Input
from trivet_conformance.fuzz.program import Program
from trivet_conformance.fuzz.reference import INVALID
from trivet_conformance.fuzz.steps import EXACT_STEPS, SMOOTH_STEPS, STATEMENTS, Scope, Step
from trivet_conformance.oracle import REAL_DTYPES, Array

_MAX_SIZE, _MAX_NDIM = 600_000, 6
_MAX_SMOOTH_VALUE = 1000  # past this, rounding hides a wrong derivative


@np.errstate(all="ignore")
def random_program(
    seed: int, dtypes: Collection[str] = tuple(map(str, REAL_DTYPES)), divides: bool = True
) -> Program:
    """A valid program whose tensors all have these dtypes. Every fourth one is differentiated.

    Unless it `divides`, it has no quotient of floats that must be exact.
    """
    rng = random.Random(seed)
    differentiated = seed % 4 == 3 and "float64" in dtypes
    while True:
        program = _Writer(rng, dtypes, differentiated, divides).program()
        with contextlib.suppress(*INVALID):  # the steps were tried on the first call's inputs only
            expect(program.function(), list(program.inputs.values()), differentiated)
            return program


class _Writer:
    def __init__(
        self, rng: random.Random, dtypes: Collection[str], differentiated: bool, divides: bool
    ) -> None:
        self.rng = rng
        self.allowed = dtypes
        # Each program favours a few dtypes and kinds of step, so that those meet each other often.
        favoured = ["float64"] if differentiated else [*rng.choices(sorted(dtypes), k=3), "float32"]
        kinds = SMOOTH_STEPS if differentiated else EXACT_STEPS
        self.weights = {kind: weight * rng.choice([0.2, 1, 3]) for kind, weight in kinds.items()}
        self.scope = Scope(rng, favoured, differentiated, divides)
        self.steps: list[str] = []

    def program(self) -> Program:
        scope, rng = self.scope, self.rng
        inputs = {
            f"v{number}": Input(scope.shape(), rng.choice(scope.dtypes))
            for number in range(rng.randint(1, 3))
        }
        point = arguments_for(list(inputs.values()), scope.differentiated)
        scope.tensors.update(zip(inputs, map(scope.xp.asarray, point)))
        length = rng.randint(4, 12 if scope.differentiated or scope.is_large else 30)
        for number in range(len(inputs), len(inputs) + length):
            (kind,) = rng.choices(list(self.weights), list(self.weights.values()))
            with contextlib.suppress(*INVALID):
                self._add(kind, f"v{number}")
            if len(scope.tensors) > 3 and scope.chance(0.5):
                self._run(f"del {rng.choice(list(scope.tensors)[:-1])}")
        if scope.chance(0.5):
            self._run(f"xp.evaluate({', '.join(scope.tensors)})")
        self.steps += [f"read({name})" for name in reversed(scope.tensors)]
        return Program(inputs, tuple(self.steps), scope.differentiated)

    def _add(self, kind: Step, name: str) -> None:
        scope = self.scope
        usable = [x for x, tensor in scope.tensors.items() if tensor.ndim and tensor.size]
        line = kind(scope, self.rng.choice(usable[-3:]))
        self._run(line if kind in STATEMENTS else f"{name} = {line}")

    def _run(self, statement: str) -> None:
        before, after = self.scope.tensors, self.scope.after(statement)
        if all(x is before.get(name) or self._is_wanted(x) for name, x in after.items()):
            self.scope.tensors = after
            self.steps.append(statement)

    def _is_wanted(self, x: Array) -> bool:
        if x.size > _MAX_SIZE or x.ndim > _MAX_NDIM:
            return False
        if self.scope.differentiated:
            return bool(np.all(abs(np.asarray(x)) < _MAX_SMOOTH_VALUE))
        return str(x.dtype) in self.allowed
