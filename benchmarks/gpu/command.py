"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import trivet as tv
from trivet_conformance.processes import usable_cores

from ..workload import SIZES
from . import checks, timings
from .journal import Journal, Record
from .parts import Part, Settings
from .report import report

PARTS: dict[str, Part] = {
    "conformance": checks.Conformance(),
    "tests": checks.TESTS,
    "fuzzer": checks.FUZZER,
    "large": timings.LARGE,
    "small": timings.SMALL,
    "first-calls": timings.FIRST_CALLS,
    "models": timings.MODELS,
}
FAILED, INCOMPLETE, INTERRUPTED = 1, 3, 130

_MOST_SECONDS = 460  # which leaves 20 of eight minutes for the start and the end


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description="Check and time trivet on a GPU.",
        epilog=f"The exit status is {FAILED} if a check failed, and otherwise {INCOMPLETE} if a "
        "job was not reached. A missed target is reported, and is no failure.",
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add("--resume", action="store_true", help="do only the jobs that the last run did not reach")
    add("--out", type=Path, default=Path("build/gpu"), help="for results (default: %(default)s)")
    add("--seconds", type=float, default=_MOST_SECONDS, help="a part (default: %(default)s)")
    add("-k", action="append", default=[], metavar="TEXT", help="only jobs with this in their name")
    add("-j", "--jobs", type=int, default=usable_cores(), help="processes (default: %(default)s)")
    add("--device", default="cuda", help="such as cuda:1, or cpu for Triton's interpreter")
    add("--size", choices=SIZES, help="of all timed inputs, to try the command out")
    add("--seed", type=int, default=17, help="of inputs and programs (default: %(default)s)")
    add("--commit", help="to mark the results with (default: what git describes)")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = (parser := _parser()).parse_args(arguments)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    if not (0 < options.seconds <= 1e6 and options.jobs > 0 and options.seed >= 0):
        parser.error("--seconds and --jobs must be above 0, and --seed not below")
    # Unless told, JAX takes most of the GPU's memory and leaves none for the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    settings = Settings(options.device, options.size, options.seed, options.k)
    try:
        origin = _origin(settings, options.commit)
    except tv.TrivetError as error:
        sys.exit(f"{error}\nWithout a GPU, try the command out with --device cpu --size tiny.")
    journals = {name: Journal(options.out / f"{name}.jsonl") for name in options.parts or PARTS}
    for journal in journals.values() if options.resume else ():
        if changed := [key for key, now in origin.items() if journal.heading.get(key, now) != now]:
            sys.exit(f"cannot resume {journal.path}: it has another {' and '.join(changed)}")
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        ran = [j for name, j in journals.items() if _run(name, j, origin, settings, options)]
    except KeyboardInterrupt:
        return INTERRUPTED
    if not ran:
        sys.exit(f"no job's name contains {' or '.join(map(repr, options.k))}")
    if any(journal.texts("failures") for journal in ran):
        return FAILED
    return INCOMPLETE * any(journal.not_reached for journal in ran)


def _run(
    name: str,
    journal: Journal,
    origin: dict[str, Any],
    settings: Settings,
    options: argparse.Namespace,
) -> bool:
    """Whether the part has any chosen job. If not, its earlier results stay."""

    def note(record: Record) -> None:
        journal.add(record)
        failures = record.get("failures", [])
        print(f"[{name}] {record['job']}", *failures, sep="\nFAILED ", file=sys.stderr, flush=True)

    part, deadline = PARTS[name], time.monotonic() + options.seconds
    if not (chosen := list(filter(settings.chooses, part.jobs(settings)))):
        return False
    earlier = journal.heading.get("jobs", []) if options.resume else []
    jobs = list(dict.fromkeys([*earlier, *chosen]))
    journal.start({**origin, "jobs": jobs}, keep_records=options.resume)
    waiting, seconds = [j for j in journal.not_reached if j in chosen], deadline - time.monotonic()
    try:
        if waiting and seconds > 0:
            with _time_limit(seconds):
                part.run(waiting, settings, options.jobs, note)
    finally:
        print(f"## {name}\n\n{report(name, journal)}", flush=True)
        if journal.not_reached:
            print(f"{journal.path} lists every job. Add --resume to go on with the rest.\n")
    return True


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """End the block as Ctrl-C would, which every part must be ready for anyway."""
    is_up = False

    def interrupt(*_: object) -> None:
        nonlocal is_up
        is_up = True
        raise KeyboardInterrupt

    handler = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except KeyboardInterrupt:
        if not is_up:
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def _origin(settings: Settings, commit: str | None) -> dict[str, Any]:
    """All that results must have in common to stand in one table."""
    with tv.use_backend(settings.triton) as device:
        cuda = importlib.import_module("torch").cuda
        model = (
            "Triton's interpreter" if device.name == "cpu" else cuda.get_device_name(device.name)
        )
    versions = {"Python": platform.python_version()}
    for name in "numpy", "torch", "triton", "jax":
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {
        "commit": commit or _commit(),
        "device": model,
        "versions": versions,
        "seed": settings.seed,
        "size": settings.size,
    }


def _commit() -> str:
    command = ["git", "-C", str(checks.ROOT), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
