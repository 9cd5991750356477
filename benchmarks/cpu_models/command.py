"""The command line, which checks each row and then times it."""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
from collections.abc import Iterator, Sequence

import numpy as np
import torch

import trivet as tv

from ..command import _print as print_table
from ..comparison import WrongResultError
from ..timing import ROUNDS, Timed, do_nothing, in_turns, wait_until_idle
from . import peaks
from .peers import PEERS, operations
from .workloads import WORKLOADS, Call, Decoding, Workload, make

_CHECKED_CALLS = 3  # a later loss depends on every gradient, and on the optimizer's state
_TOLERANCES = {tv.float32: 1e-4, tv.bfloat16: 0.1}


def checked_calls(name: str, workload: Workload, peers: Sequence[str]) -> dict[str, Call]:
    """The call of each library that can run the row, once its results prove near torch's."""
    offered = {"trivet": workload.in_trivet()} | {peer: PEERS[peer](workload) for peer in peers}
    calls = {library: call for library, call in offered.items() if call}
    results = {
        library: np.array([call() for _ in range(_CHECKED_CALLS)])
        for library, call in calls.items()
    }
    expected = results["torch"]
    allowed = _TOLERANCES[getattr(workload, "dtype", tv.float32)] * np.linalg.norm(expected)
    for library, found in results.items():
        if found.shape != expected.shape or not np.linalg.norm(found - expected) <= allowed:
            raise WrongResultError(f"{name}: {library} and torch give different results")
    return calls


def _seconds_alone(call: Call) -> float:
    wait_until_idle()
    return Timed(call, do_nothing).batch(1)


def _share(workload: Workload, ours: float, best_peer: float, peak: peaks.Peaks) -> str:
    """A peer that passes the measured peak in this row sets a new one."""
    if isinstance(workload, Decoding):
        work, most, unit = workload.bytes_read(), peak.bytes, "GB/s"
    else:
        work, most, unit = operations(workload), peak.operations, "GFLOP/s"
    return f"{work / ours / 1e9:.0f} {unit}, {work / ours / max(most, work / best_peer):.0%}"


def _table(names: list[str], options: argparse.Namespace, peak: peaks.Peaks) -> Iterator[list[str]]:
    libraries = list(dict.fromkeys(["trivet", "torch", *options.peer]))
    times = [f"{library} ms" for library in libraries]
    yield ["workload", *times, "speedup on the best", "trivet's share of peak"]
    speedups = []
    for name in names:
        workload = make(name, options.seed, is_tiny=options.tiny)
        calls = checked_calls(name, workload, libraries[1:])
        turns = [[functools.partial(_seconds_alone, c)] * options.rounds for c in calls.values()]
        ours, *theirs = medians = in_turns(turns)
        speedups.append(min(theirs) / ours)
        cells = {library: f"{seconds * 1e3:,.1f}" for library, seconds in zip(calls, medians)}
        times = [cells.get(library, "-") for library in libraries]
        yield [name, *times, f"{speedups[-1]:.2f}x", _share(workload, ours, min(theirs), peak)]
    mean = statistics.geometric_mean(speedups)
    yield ["geometric mean", *[""] * len(libraries), f"{mean:.2f}x", ""]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.cpu_models",
        description="Time whole models beside eager torch. A speedup below 1 is a loss for trivet.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("-b", "--backend", default="numba", help="the device to time, which must be a CPU")
    add("-k", default="", metavar="TEXT", help="only the rows whose name contains this, or a|b")
    add("--peer", action="append", choices=PEERS, default=[], help="a further library to time")
    add("--rounds", type=int, default=ROUNDS, help="how many runs the median is taken of")
    add("--seed", type=int, default=0, help="decides the weights and the inputs")
    add("--tiny", action="store_true", help="models of a few hundred weights, for tests")
    options = parser.parse_args(arguments)
    names = [name for name in WORKLOADS if any(text in name for text in options.k.split("|"))]
    if not names:
        parser.error(f"no row's name contains {options.k!r}; they are {list(WORKLOADS)}")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    try:
        with tv.use_backend(options.backend) as device:
            if device.name != "cpu":
                parser.error(f"the peers run on the CPU, and {device} does not")
            peak = peaks.measure(options.tiny)
            print(
                f"{device}, seed {options.seed}; torch {torch.__version__} on "
                f"{torch.get_num_threads()} threads; peaks of {peak.operations / 1e9:.0f} GFLOP/s "
                f"and {peak.bytes / 1e9:.1f} GB/s\n"
            )
            print_table(_table(names, options, peak))
    except (tv.TrivetError, WrongResultError, ModuleNotFoundError) as error:
        sys.exit(str(error))
