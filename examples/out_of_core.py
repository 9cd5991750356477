"""Column statistics, a range check and a gradient step, on more data than the workers can hold.

    python examples/out_of_core.py

It writes a table to a temporary folder and starts two dask workers on this machine. Each job is
then done through trivet and in plain dask.array, and both are checked against each other and timed.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster

import trivet as tv
from trivet_dask import from_dask

WORKERS = 2
COLUMNS = 64
RATE = 0.05
CHUNK_BYTES = 2**24


def column_statistics(x: tv.Tensor, y: tv.Tensor) -> Any:
    results = x.mean(axis=0), x.std(axis=0), x.min(axis=0), x.max(axis=0)
    tv.evaluate(*results)  # together, so that they share one pass over the data
    return [result.numpy() for result in results]


def range_check(x: tv.Tensor, y: tv.Tensor) -> Any:
    return [bool(tv.any((x < 0) | (x > 1)))]


def gradient_step(x: tv.Tensor, y: tv.Tensor) -> Any:
    weights = tv.zeros(COLUMNS, device=x.device)
    loss, slope = tv.value_and_grad(lambda w: tv.mean((x @ w - y) ** 2))(weights)
    weights = weights - RATE * slope
    tv.evaluate(loss, weights)
    return [loss.item(), weights.numpy()]


def plain_column_statistics(x: da.Array, y: da.Array) -> Any:
    return dask.compute(x.mean(axis=0), x.std(axis=0), x.min(axis=0), x.max(axis=0))


def plain_range_check(x: da.Array, y: da.Array) -> Any:
    return [bool(((x < 0) | (x > 1)).any())]


def plain_gradient_step(x: da.Array, y: da.Array) -> Any:
    weights = np.zeros(COLUMNS)
    errors = x @ weights - y
    return dask.compute((errors**2).mean(), weights - RATE * 2 / len(y) * (errors @ x))


JOBS = [
    (column_statistics, plain_column_statistics),
    (range_check, plain_range_check),
    (gradient_step, plain_gradient_step),
]


def local_cluster(memory_limit: int | str) -> LocalCluster:
    """Worker processes that only this machine can reach."""
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def table_on_disk(folder: Path, size: float) -> tuple[da.Array, da.Array]:
    """Features from 0 to 1 of at least `size` bytes, and their row sums to predict."""
    rows = CHUNK_BYTES // (8 * COLUMNS)
    shape = rows * -int(-size // CHUNK_BYTES), COLUMNS
    da.to_npy_stack(folder / "x", da.random.default_rng(0).random(shape, chunks=(rows, -1)))
    x = da.from_npy_stack(folder / "x", mmap_mode=None)
    da.to_npy_stack(folder / "y", x.sum(axis=1))
    return x, da.from_npy_stack(folder / "y", mmap_mode=None)


def timed(job: Callable[[], Any], times: list[float]) -> Any:
    started = time.perf_counter()
    results = job()
    times.append(time.perf_counter() - started)
    return results


def compare(ours: Any, plain: Any, x: da.Array, y: da.Array, repeats: int) -> list[float]:
    """The median seconds of each. They take turns, and no run finds another's results kept."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(repeats):
        got = timed(lambda: ours(from_dask(x), from_dask(y)), times[0])
        for one, wanted in zip(got, timed(lambda: plain(x, y), times[1]), strict=True):
            np.testing.assert_allclose(one, wanted, rtol=1e-10)
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--memory", type=parse_bytes, default="400MiB", help="of each worker (default: 400MiB)")
    add("--times", type=float, default=4, help="table size over all their memory (default: 4)")
    add("--repeats", type=int, default=3, help="of each job (default: 3)")
    options = parser.parse_args()
    if not (options.memory > 0 and 0 < options.times < np.inf and options.repeats > 0):
        parser.error("--memory, --times and --repeats must be positive")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(options.memory) as cluster,
        Client(cluster),
    ):
        x, y = table_on_disk(Path(folder), options.times * WORKERS * options.memory)
        print(f"{format_bytes(x.nbytes)} on {WORKERS} workers of {format_bytes(options.memory)}")
        for ours, plain in JOBS:
            mine, theirs = compare(ours, plain, x, y, options.repeats)
            figures = f"trivet {mine:.2f} s, dask.array {theirs:.2f} s, ratio {mine / theirs:.2f}"
            print(f"{ours.__name__:18} {figures}")


if __name__ == "__main__":
    main()
