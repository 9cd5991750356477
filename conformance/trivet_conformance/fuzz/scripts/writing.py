"""From a seed and a kind to a valid script."""

from __future__ import annotations

import contextlib
import random

from trivet_conformance.fuzz.reference import INVALID
from trivet_conformance.fuzz.scripts.checking import reference_log
from trivet_conformance.fuzz.scripts.errors import ErrorWriter
from trivet_conformance.fuzz.scripts.loops import LoopWriter
from trivet_conformance.fuzz.scripts.phrases import Writer
from trivet_conformance.fuzz.scripts.script import Script
from trivet_conformance.fuzz.scripts.state import StateWriter
from trivet_conformance.fuzz.scripts.threads import ThreadWriter

WRITERS: dict[str, type[Writer]] = {
    "errors": ErrorWriter,
    "threads": ThreadWriter,
    "state": StateWriter,
    "loops": LoopWriter,
}


def random_script(seed: int, kind: str) -> Script:
    """It has one right answer where bad indices raise at the call, and one where they wait."""
    rng = random.Random(f"{kind}/{seed}")
    while True:
        script = Script("\n".join(WRITERS[kind](rng).lines()))
        with contextlib.suppress(*INVALID):
            for defers in (True, False):
                reference_log(script.function(), defers_index_errors=defers)
            return script
