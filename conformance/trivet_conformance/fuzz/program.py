"""A program is lines of Python, which run on trivet and on the reference alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trivet_conformance.fuzz.inputs import Input, data, indices

Function = Callable[..., None]  # takes a namespace, what to call with each result, and the inputs

HELPERS: Mapping[str, Any] = {"np": np, "data": data, "indices": indices}


def names_in(step: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\bv\d+\b", step)))


@dataclass(frozen=True)
class Program:
    """If it is `differentiated`, what it reads makes a loss, whose derivatives are checked."""

    inputs: Mapping[str, Input]
    steps: tuple[str, ...]
    differentiated: bool = False

    def __str__(self) -> str:
        body = "".join(f"\n    {step}" for step in self.steps or ["pass"])
        return f"def program({', '.join(['xp', 'read', *self.inputs])}):{body}"

    def function(self) -> Function:
        scope = dict(HELPERS)
        exec(str(self), scope)
        function: Function = scope["program"]
        return function

    def script(self, device: str, mode: str) -> str:
        """A file that checks this program, and raises if trivet gets it wrong."""
        check = "check" if mode in ("plain", "compiled", "unfused") else "check_nest"
        inputs = [tuple(entry) for entry in self.inputs.values()]
        option = ", differentiated=True" if self.differentiated else ""
        return (
            "import numpy as np\n"
            f"from trivet_conformance.fuzz import {check}, data, indices\n\n{self}\n\n"
            f"{check}(program, {inputs}, {device!r}, {mode!r}{option})\n"
        )
