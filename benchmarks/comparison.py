"""The table of workloads by libraries."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from .contenders import Contender
from .timing import Timed, seconds_per_call
from .workload import Array, Draw, Workload


class WrongResultError(Exception):
    """A library's result is not the expected one, so its time would mean nothing."""


def measure(
    workload: Workload, contenders: Sequence[Contender], draw: Draw, seconds: float
) -> list[float]:
    """Each contender's seconds for a call, once its result is known to be right."""
    inputs = workload.inputs(draw)
    precise = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    expected = np.asarray(workload.numpy(np, *precise))
    entries = []
    for contender in contenders:
        call = functools.partial(contender.prepare(workload), *map(contender.upload, inputs))
        if not _agrees(contender.download(call()), expected, workload.rtol):
            raise WrongResultError(f"{workload.name}: {contender.name} gives a wrong result")
        entries.append(Timed(call, contender.wait))
    return seconds_per_call(entries, seconds)


def _agrees(result: Array, expected: Array, rtol: float) -> bool:
    return result.shape == expected.shape and np.allclose(result, expected, rtol=rtol, atol=0)


def table(
    workloads: dict[str, Workload],
    contenders: Sequence[Contender],
    seed: int,
    size: str,
    seconds: float,
) -> Iterator[list[str]]:
    """The rows, as they are measured. The first contender is the one the others are set against."""
    own, *peers = [contender.name for contender in contenders]
    yield ["workload", f"{own} us", *[cell for name in peers for cell in (f"{name} us", "speedup")]]
    speedups = []
    for label, workload in workloads.items():
        ours, *theirs = measure(workload, contenders, Draw(seed, size, workload.name), seconds)
        speedups.append([time / ours for time in theirs])
        cells = [cell for time in theirs for cell in (f"{time * 1e6:,.1f}", f"{time / ours:.2f}x")]
        yield [label, f"{ours * 1e6:,.1f}", *cells]
    means = [statistics.geometric_mean(column) for column in zip(*speedups)]
    yield ["geometric mean", "", *[cell for mean in means for cell in ("", f"{mean:.2f}x")]]
