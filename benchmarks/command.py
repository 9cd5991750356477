"""The command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import trivet as tv

from . import (
    cold_start,
    comparison,
    compiled_models,
    growth,
    host_time,
    models,
    overhead,
    small_calls,
    small_loops,
    staging,
)
from .contenders import PEERS, Contender, trivet_on, wrapped_library
from .families import labelled
from .workload import COMPILE_MODES, SIZES


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time trivet beside other libraries. A speedup below 1 is a loss for trivet.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("-b", "--backend", default="numpy", help="the device to time")
    add("--size", choices=SIZES, default="medium", help="2 kB, 80 kB, 24 MB or 200 MB of input")
    add("--seed", type=int, default=0, help="decides the inputs' sizes and values")
    add(
        "-k",
        action="append",
        default=[],
        metavar="TEXT",
        help="only the rows whose name contains this, or a|b; a further -k narrows them",
    )
    add("--peer", action="append", choices=PEERS, default=[], help="a further library to time")
    add("--seconds", type=float, default=0.5, help="time spent on each library in each row")
    add("--chart", type=Path, metavar="FILE", help="also draw the speedups, as .svg or .png")
    modes = parser.add_mutually_exclusive_group().add_argument
    modes("--first-call", action="store_true", help="time and peak memory with empty caches")
    modes("--host-time", action="store_true", help="Triton's time in Python, beside torch's")
    modes(
        "--guards", action="store_true", help="the share of tv.compile's guards in a model's step"
    )
    modes("--growth", action="store_true", help="programs of one length and of ten times that")
    modes("--scan", action="store_true", help="the time to compile a short and a long loop")
    modes("--checkpoint", action="store_true", help="a deep network's memory with and without it")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    # Unless told, JAX takes most of the GPU's memory and leaves none for the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        with tv.use_backend(options.backend) as device:
            names = dict.fromkeys([wrapped_library(device), *options.peer])
            _run(device, [trivet_on(device), *[PEERS[name](device) for name in names]], options)
    except (tv.TrivetError, comparison.WrongResultError, ModuleNotFoundError) as error:
        sys.exit(str(error))


def _run(device: tv.Device, contenders: list[Contender], options: argparse.Namespace) -> None:
    def is_chosen(label: str) -> bool:
        return all(any(text in label for text in texts.split("|")) for texts in options.k)

    workloads = {label: workload for label, workload in labelled().items() if is_chosen(label)}
    calls = [call for call in small_calls.CALLS if is_chosen(call.name)]
    loops = [label for label in small_loops.labels() if is_chosen(label)]
    times_import = is_chosen("overhead: import")
    has_torch = any(contender.name == "torch" for contender in contenders)
    model_rows = [row for row in models.ROWS if has_torch and is_chosen(row)]
    if options.first_call:
        labels = [label for label in (*workloads, cold_start.LENGTHS) if is_chosen(label)]
        names = [contender.name for contender in contenders]
        return _print(cold_start.table(labels, device, names, options.seed, options.size))
    if options.growth:
        return _print(growth.table(device, options.size))
    if options.scan:
        return _print(staging.scan_table(device, options.size))
    if options.checkpoint:
        return _print(staging.checkpoint_table(device, options.size))
    if options.guards:
        return _print(
            compiled_models.guards_table(device, options.seed, options.size, options.seconds)
        )
    if options.host_time:
        decodes = is_chosen(models.DECODING)
        return _print(
            host_time.table(workloads, decodes, options.seed, options.size, options.seconds)
        )
    if not (workloads or model_rows or calls or loops or times_import):
        sys.exit(f"no row's name contains {' and '.join(map(repr, options.k))}")

    versions = {
        c.library.__name__: c.library.__version__ for c in contenders if c.library is not tv
    }
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items())
    title = f"{device}, {options.size} inputs, seed {options.seed}; {libraries}"
    print(title, end="\n\n")
    settings = options.seed, options.size, options.seconds
    if workloads:
        speedups: comparison.Speedups = {}
        _print(comparison.table(workloads, contenders, *settings, speedups))
        if options.chart:
            from . import chart

            chart.draw(speedups, title, options.chart)
    if model_rows:
        _print(models.table(model_rows, device, *settings))
    for mode in [name for name in options.peer if name in COMPILE_MODES and model_rows]:
        _print(compiled_models.table(model_rows, mode, device, *settings))
    if calls:
        _print(overhead.table(calls, device, contenders[:2], options.seed, options.seconds))
    if loops:
        _print(small_loops.table(loops, device, contenders[:2], options.seed, options.seconds))
    if times_import:
        print(f"import trivet: {overhead.import_seconds() * 1e3:.1f} ms on top of NumPy")
    return None


def _print(rows: Iterator[list[str]]) -> None:
    """A Markdown table, a row at a time."""
    header = next(rows)
    widths = [max(len(header[0]), 40), *[max(len(cell), 10) for cell in header[1:]]]

    def show(row: list[str]) -> None:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        print(f"| {' | '.join(cells)} |", flush=True)

    show(header)
    show(["-" * widths[0], *["-" * (width - 1) + ":" for width in widths[1:]]])
    for row in rows:
        show(row)
    print()
