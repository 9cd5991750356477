"""From a seed to a short failing program, or to nothing."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import NamedTuple

import trivet as tv
from trivet_conformance.fuzz.checking import Call, devices_by_mode, expect, verify
from trivet_conformance.fuzz.program import Program
from trivet_conformance.fuzz.reference import INVALID
from trivet_conformance.fuzz.shrinking import shrink
from trivet_conformance.fuzz.writer import random_program
from trivet_conformance.oracle import REAL_DTYPES


class Failure(NamedTuple):
    seed: int
    device: str
    mode: str
    program: Program
    error: Exception

    def __str__(self) -> str:
        """A script that fails in the same way."""
        problem = "".join(traceback.format_exception_only(self.error)).splitlines()
        heading = [f"Seed {self.seed} fails on {self.device}, {self.mode}:", *problem]
        comment = "".join(f"# {line}\n" for line in heading)
        return comment + self.program.script(self.device, self.mode)


class Fuzzer:
    """Runs programs on a device as they are, compiled, and if it fuses, with that switched off."""

    def __init__(self, device: tv.Device | str) -> None:
        self._devices = devices_by_mode(device)
        self.device = self._devices["plain"]
        self._dtypes = set(map(str, REAL_DTYPES)) & set(map(str, self.device.dtypes))

    def run(self, seed: int) -> Failure | None:
        program = random_program(seed, self._dtypes)
        calls = _calls(program)
        for mode in self._devices:
            if error := self._error(program, calls, mode):
                return self._shrunk(Failure(seed, str(self.device), mode, program, error))
        return None

    def _error(self, program: Program, calls: Sequence[Call], mode: str) -> Exception | None:
        try:
            verify(program.function(), calls, self._devices[mode], mode, program.differentiated)
        except tv.UnsupportedError as error:  # a subexpression may promote to a missing dtype
            return error if len(self._dtypes) == len(REAL_DTYPES) else None
        except Exception as error:
            return error
        return None

    def _shrunk(self, failure: Failure) -> Failure:
        def still_fails(program: Program) -> bool:
            nonlocal failure
            try:
                calls = _calls(program)
            except INVALID:
                return False
            error = self._error(program, calls, failure.mode)
            if error is None or type(error) is not type(failure.error):
                return False
            failure = failure._replace(program=program, error=error)
            return True

        shrink(failure.program, still_fails)
        return failure


def _calls(program: Program) -> list[Call]:
    return expect(program.function(), list(program.inputs.values()), program.differentiated)
