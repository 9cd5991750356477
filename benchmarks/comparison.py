"""The table of workloads by libraries."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from .contenders import Contender
from .timing import Timed, seconds_per_call
from .workload import Array, Draw, Workload

Speedups = dict[str, dict[str, float]]  # by peer, then by workload
_MEAN = "geometric mean"


class WrongResultError(Exception):
    """A library's result is not the expected one, so its time would mean nothing."""


def measure(
    workload: Workload, contenders: Sequence[Contender], draw: Draw, seconds: float
) -> dict[str, float]:
    """Seconds for a call by each contender that can run it, once its result proves right."""
    inputs = workload.inputs(draw)
    expected = expected_result(workload, inputs)
    able = [contender for contender in contenders if workload.is_for(contender.name)]
    calls = [checked_call(workload, contender, inputs, expected) for contender in able]
    return {each.name: taken for each, taken in zip(able, seconds_per_call(calls, seconds))}


def expected_result(workload: Workload, inputs: Sequence[Array]) -> Array:
    precise = [x.astype(np.float64) if x.dtype.kind == "f" else x.copy() for x in inputs]
    return np.asarray(workload.numpy(np, *precise))


def checked_call(
    workload: Workload, contender: Contender, inputs: Sequence[Array], expected: Array
) -> Timed:
    call = functools.partial(contender.prepare(workload), *contender.arguments(workload, inputs))
    result = call()
    several = isinstance(result, tuple)
    found = np.stack([*map(contender.download, result)]) if several else contender.download(result)
    if not _agrees(found, expected, workload.rtol, workload.atol):
        raise WrongResultError(f"{workload.name}: {contender.name} gives a wrong result")
    return Timed(call, contender.wait)


def _agrees(result: Array, expected: Array, rtol: float, atol: float) -> bool:
    return result.shape == expected.shape and np.allclose(result, expected, rtol=rtol, atol=atol)


def check(name: str, contender: Contender, found: Array, expected: Array) -> None:
    """Refuse a result of another dtype or shape, or one further off than rounding explains."""
    rtol = np.finfo(expected.dtype).eps ** 0.5 if expected.dtype.kind == "f" else 0
    atol = rtol * np.abs(expected).mean() if rtol and expected.size else 0
    if found.dtype != expected.dtype or not _agrees(found, expected, rtol, atol):
        raise WrongResultError(f"{name}: {contender.name} gives a wrong result")


def with_means(speedups: Speedups) -> Speedups:
    return {
        peer: own | {_MEAN: statistics.geometric_mean(own.values())}
        for peer, own in speedups.items()
    }


def table(
    workloads: dict[str, Workload],
    contenders: Sequence[Contender],
    seed: int,
    size: str,
    seconds: float,
    speedups: Speedups,
) -> Iterator[list[str]]:
    """The rows, as they are measured. The first contender is the one the others are set against."""
    own, *peers = [contender.name for contender in contenders]
    yield ["workload", f"{own} us", *[cell for name in peers for cell in (f"{name} us", "speedup")]]
    for label, workload in workloads.items():
        times = measure(workload, contenders, Draw(seed, size, workload.name), seconds)
        row = [label, f"{times[own] * 1e6:,.1f}"]
        for name in peers:
            if name in times:
                speedup = speedups.setdefault(name, {})[label] = times[name] / times[own]
                row += [f"{times[name] * 1e6:,.1f}", f"{speedup:.2f}x"]
            else:
                row += ["-", "-"]
        yield row
    means = {name: f"{own[_MEAN]:.2f}x" for name, own in with_means(speedups).items()}
    yield [_MEAN, "", *[cell for name in peers for cell in ("", means.get(name, "-"))]]
