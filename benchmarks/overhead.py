"""What trivet adds to small calls, and to a program's start."""

from __future__ import annotations

import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import trivet as tv

from .comparison import check
from .contenders import PEERS, Contender, evaluating
from .small_calls import HOST_OPERANDS, OPERANDS, Call, Case
from .timing import ROUNDS, in_turns, seconds_per_item
from .workload import Draw

# At the default half second there are 4,608 shapes, more than a cache of 4,096 entries holds.
_SHAPES_PER_SECOND = 1024 * ROUNDS
_ONE_SHAPE = Case(rows=3, columns=4, length=12)
_CHECKED = _ONE_SHAPE, Case(rows=7, columns=5, length=35)
_IMPORT = (
    "import time, numpy; start = time.perf_counter(); import trivet; "
    "print(time.perf_counter() - start)"
)


def distinct_cases(count: int, seed: int) -> list[Case]:
    """The smallest matrices and vectors, shuffled, but for those that the checks have used."""
    shapes = (
        (rows, size // rows)
        for size in itertools.count(4)
        for rows in range(2, size // 2 + 1)
        if size % rows == 0 and all((rows, size // rows) != case.shape for case in _CHECKED)
    )
    lengths = (n for n in itertools.count(2) if all(n != case.length for case in _CHECKED))
    cases = [Case(*shape, n) for shape, n in itertools.islice(zip(shapes, lengths), count)]
    return [cases[index] for index in np.random.default_rng(seed).permutation(count)]


def _operand(name: str, cases: Sequence[Case], contender: Contender, seed: int) -> list[Any]:
    """The operand of this name for each case, with the same values for every contender."""
    draw = Draw(seed, "tiny", name)
    if name in HOST_OPERANDS:
        return [HOST_OPERANDS[name](draw, case) for case in cases]
    return [contender.upload(OPERANDS[name](draw, case)) for case in cases]


def _checked_result(call: Call, contender: Contender, seed: int) -> Any:
    def results(of: Contender) -> list[Any]:
        operands = [_operand(name, _CHECKED, of, seed) for name in call.operands]
        return [call.spellings[of.name](of.library, *each) for each in zip(*operands)]

    for result, expected in zip(results(contender), results(PEERS["numpy"](tv.get_backend()))):
        found = np.asarray(result) if isinstance(result, float) else contender.download(result)
        check(call.name, contender, found, np.asarray(expected))
    return result


def _rounds(
    call: Callable[..., Any],
    idle: Callable[..., Any],
    arguments: list[tuple[Any, ...]],
    contender: Contender,
) -> list[Callable[[], float]]:
    """Each round has arguments of its own. The time of `idle`, the harness's, is taken off."""

    def net_seconds(own: list[tuple[Any, ...]]) -> float:
        # The first pass brings the arguments into the processor's cache for the other two.
        *_, harness, total = [seconds_per_item(f, own, contender.wait) for f in (idle, idle, call)]
        return total - harness

    return [functools.partial(net_seconds, arguments[turn::ROUNDS]) for turn in range(ROUNDS)]


def table(
    calls: list[Call], device: tv.Device, contenders: Sequence[Contender], seed: int, seconds: float
) -> Iterator[list[str]]:
    """Each call at shapes and offsets that it never meets twice, and then at one shape."""
    own, library = contenders
    cases = distinct_cases(max(ROUNDS, round(seconds * _SHAPES_PER_SECOND)), seed)

    @functools.cache
    def operand(name: str, contender: Contender) -> list[Any]:
        return _operand(name, [_ONE_SHAPE, *cases], contender, seed)

    def rounds(call: Call, contender: Contender) -> list[list[Callable[[], float]]]:
        result = _checked_result(call, contender, seed)
        work, idle = call.spellings[contender.name], lambda *_: result
        if contender is own:
            work, idle = evaluating(work, device), evaluating(idle, device)
        operands = [operand(name, contender) for name in call.operands]
        repeated, *new = [(contender.library, *each) for each in zip(*operands)]
        return [_rounds(work, idle, each, contender) for each in (new, [repeated] * len(new))]

    times = [f"{own.name} us", f"{library.name} us", "added us"]
    yield [f"call at {len(cases):,} new shapes", *times, f"one shape: {times[0]}", *times[1:]]
    added = []
    for call in calls:
        row = []
        for entries in zip(rounds(call, own), rounds(call, library)):
            ours, theirs = in_turns(entries)
            row += [ours, theirs, ours - theirs]
        added.append(row[2::3])
        yield [call.name, *[f"{time * 1e6:.2f}" for time in row]]
    for label, summary in ("median", np.median), ("most", np.max):
        new, repeated = [f"{time * 1e6:.2f}" for time in summary(added, axis=0)]
        yield [label, "", "", new, "", "", repeated]


def import_seconds() -> float:
    """The time of `import trivet`, from bytecode, in a new process that has imported NumPy."""
    command = [sys.executable, "-c", _IMPORT]
    with tempfile.TemporaryDirectory() as cache:
        caching = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        _, *times = [float(subprocess.check_output(command, env=caching)) for _ in range(6)]
    return statistics.median(times)
