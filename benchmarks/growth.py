"""Whether time and memory grow no faster than a program's length."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import trivet as tv

from .cold_start import in_new_process
from .memory import peak_meter

OPERATIONS = {"tiny": 20, "small": 1000, "medium": 10_000, "large": 100_000}


def _chain(x: tv.Tensor, operations: int) -> tv.Tensor:
    for _ in range(operations // 2):
        x = tv.sin(x) * 1.001
    return tv.sum(x)


def _writes(x: tv.Tensor, operations: int) -> tv.Tensor:
    x = x.copy()
    for step in range(operations // 4):
        x[step % 8] = x[step % 5] * 0.5 + 1
    return tv.sum(x)


def _kept(x: tv.Tensor, operations: int) -> tv.Tensor:
    return tv.sum(tv.stack([tv.sum(x * step) for step in range(operations // 2)]))


PROGRAMS: dict[str, Callable[[tv.Tensor, int], tv.Tensor]] = {
    "a chain": _chain,
    "its gradient": lambda x, operations: tv.grad(_chain)(x, operations),
    "row writes": _writes,
    "results kept in a list": _kept,
}


def _run(label: str, backend: str, operations: int) -> tuple[float, int]:
    with tv.use_backend(backend) as device:
        x = tv.ones((8, 16), dtype=tv.float32)
        PROGRAMS[label](x, min(operations, 2000)).numpy()  # compiles
        peak, start = peak_meter(device), time.perf_counter()
        PROGRAMS[label](x, operations).numpy()
        return time.perf_counter() - start, peak() or 0


def table(device: tv.Device, size: str) -> Iterator[list[str]]:
    counts = OPERATIONS[size], 10 * OPERATIONS[size]
    yield ["operations", *[f"{count:,} {unit}" for unit in ("s", "MB") for count in counts]]
    for label in PROGRAMS:
        times, peaks = zip(*[in_new_process(_run, label, str(device), n) for n in counts])
        yield [label, *[f"{t:,.2f}" for t in times], *[f"{peak / 1e6:,.1f}" for peak in peaks]]
