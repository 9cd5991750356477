"""From a seed to a short failing program, or to nothing."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable
from typing import NamedTuple

import trivet as tv
from trivet_conformance.fuzz import checking, nesting
from trivet_conformance.fuzz.program import Program
from trivet_conformance.fuzz.reference import INVALID
from trivet_conformance.fuzz.scripts import checking as script_checking
from trivet_conformance.fuzz.scripts.script import Script
from trivet_conformance.fuzz.scripts.writing import WRITERS, random_script
from trivet_conformance.fuzz.shrinking import shrink
from trivet_conformance.fuzz.writer import random_program
from trivet_conformance.oracle import REAL_DTYPES

KINDS = ("tensors", "transforms", *WRITERS)

_RUNS_TO_SEE_A_RACE_AGAIN = 4
# A script that has lost a statement may not compile, or may lack an attribute.
_INVALID_WHEN_SHRUNK = (*INVALID, SyntaxError, AttributeError)


class Failure(NamedTuple):
    seed: int
    device: str
    mode: str
    program: Program | Script
    error: Exception
    kind: str = "tensors"

    def __str__(self) -> str:
        """A script that fails in the same way."""
        problem = "".join(traceback.format_exception_only(self.error)).splitlines()
        heading = f"Seed {self.seed} of kind {self.kind} fails on {self.device}, {self.mode}:"
        comment = "".join(f"# {line}\n" for line in [heading, *problem])
        return comment + self.program.script(self.device, self.mode)


class Fuzzer:
    """Runs programs on a device as they are, compiled, and if it fuses, with that switched off."""

    def __init__(self, device: tv.Device | str) -> None:
        self._devices = checking.devices_by_mode(device)
        self.device = self._devices["plain"]
        self._dtypes = set(map(str, REAL_DTYPES)) & set(map(str, self.device.dtypes))
        divides = "divide" not in self.device.deviations.ulps
        self._program = functools.partial(random_program, dtypes=self._dtypes, divides=divides)

    def run(self, seed: int, kind: str = "tensors") -> Failure | None:
        if kind not in KINDS:
            raise ValueError(f"a program's kind is one of {', '.join(KINDS)}, got {kind!r}")
        program: Program | Script
        if kind == "tensors":
            program, modes = self._program(seed), list(self._devices)
        elif kind == "transforms":
            program = self._program(2 * seed + 1)  # every second is differentiated
            modes = [nesting.random_nest(seed, program.differentiated)]
        else:  # a script compiles what it wants to
            program, modes = (
                random_script(seed, kind),
                [m for m in self._devices if m != "compiled"],
            )
        verify = self._verifier(program, runs=1)
        for mode in modes:
            if error := self._error(verify, mode):
                return self._shrunk(Failure(seed, str(self.device), mode, program, error, kind))
        return None

    def _verifier(self, program: Program | Script, runs: int) -> Callable[[str], None]:
        """What checks a program in a mode. This raises if the program is not valid."""
        devices = self._devices
        if isinstance(program, Script):
            logs = script_checking.expect(program.function(), self.device)
            runs = runs if program.has_threads else 1
            return lambda mode: script_checking.verify(
                program.function(), logs, devices[mode], runs
            )
        function, differentiated = program.function(), program.differentiated
        calls = checking.expect(function, list(program.inputs.values()), differentiated)

        def verify(mode: str) -> None:
            if mode in devices:
                return checking.verify(function, calls, devices[mode], mode, differentiated)
            return nesting.verify(function, calls, self.device, mode, differentiated)

        return verify

    def _error(self, verify: Callable[[str], None], mode: str) -> Exception | None:
        try:
            verify(mode)
        except tv.UnsupportedError as error:  # a subexpression may promote to a missing dtype
            return error if len(self._dtypes) == len(REAL_DTYPES) else None
        except Exception as error:
            return error
        return None

    def _shrunk(self, failure: Failure) -> Failure:
        def still_fails(program: Program | Script) -> bool:
            nonlocal failure
            try:
                verify = self._verifier(program, _RUNS_TO_SEE_A_RACE_AGAIN)
            except _INVALID_WHEN_SHRUNK:
                return False
            error = self._error(verify, failure.mode)
            # An error that a script had caught, and should not have met, explains more than that.
            is_uncovered = isinstance(program, Script) and isinstance(error, tv.TrivetError)
            if error is None or not (is_uncovered or type(error) is type(failure.error)):
                return False
            failure = failure._replace(program=program, error=error)
            return True

        if isinstance(failure.error, TimeoutError):  # stuck threads may hold the device's locks
            return failure
        if isinstance(failure.program, Script):
            shrink(failure.program, still_fails, Script.simpler)
        else:
            shrink(failure.program, still_fails)
        return failure
