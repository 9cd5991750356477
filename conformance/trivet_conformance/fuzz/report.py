"""A run of the fuzzer in the terminal."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from trivet_conformance.fuzz.campaign import Fuzzer

_MOST_FAILURES = 5  # more would mostly be the same fault, and each takes a while to shrink


def fuzz_with_progress(
    device: str, seed: int, programs: int, seconds: int | None, kinds: Sequence[str]
) -> tuple[int, int]:
    """Print each failure as it is found, and count the programs that ran and those that failed."""
    fuzzer, started = Fuzzer(device), time.monotonic()
    total = programs if seconds is None else seconds
    ran = failed = 0
    done = 0.0
    *columns, _ = Progress.get_default_columns()
    console = Console(stderr=True)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, redirect_stdout=False
    ) as progress:
        task = progress.add_task(device, total=total)
        while done < total and failed < _MOST_FAILURES:
            if failure := fuzzer.run(seed + ran, kinds[(seed + ran) % len(kinds)]):
                failed += 1
                progress.stop()
                print(failure, flush=True)
                progress.start()
            ran += 1
            done = ran if seconds is None else time.monotonic() - started
            progress.update(task, completed=done, description=f"{device}, {ran} programs")
    return ran, failed
