"""The first call of a workload in a new process with empty caches: its time and peak memory."""

from __future__ import annotations

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import trivet as tv

from .contenders import contender_named
from .families import FAMILIES, labelled
from .memory import peak_meter
from .workload import Draw

LENGTHS = "first call: range check on 40 lengths"
_OURS = "trivet", "tv.compile"


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def first_call(
    label: str, backend: str, name: str, seed: int, size: str
) -> tuple[float, int | None]:
    """Seconds and bytes. The device opens just before the inputs go to it and the clock starts."""
    workload = FAMILIES["compare"][0] if label == LENGTHS else labelled()[label]
    inputs = workload.inputs(Draw(seed, size, workload.name))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        os.environ.update(
            TRITON_CACHE_DIR=empty, TRIVET_CACHE_DIR=empty, TORCHINDUCTOR_CACHE_DIR=empty
        )
        with tv.use_backend(backend if name in _OURS else _plain(backend)) as device:
            contender = contender_named(name, device)
            function, arrays = contender.prepare(workload), contender.arguments(workload, inputs)
            cuts = range(1, 40 if label == LENGTHS else 0)
            calls = [arrays, *[[arrays[0][: len(arrays[0]) * (50 - cut) // 50]] for cut in cuts]]
            peak, start = peak_meter(device), time.perf_counter()
            for arguments in calls:
                contender.wait(function(*arguments))
            seconds = time.perf_counter() - start
            # JAX has an allocator of its own on a GPU, which the meter does not see.
            return seconds, None if name == "jax.jit" and device.name != "cpu" else peak()


def _plain(backend: str) -> str:
    """Opening trivet's Triton device would start Triton's set-up on a peer's behalf."""
    return backend.replace("triton", "torch")


def table(
    labels: list[str], device: tv.Device, names: list[str], seed: int, size: str
) -> Iterator[list[str]]:
    yield ["first call", *[f"{name} {unit}" for name in names for unit in ("ms", "MB")]]
    for label in labels:
        row = [label]
        for name in names:
            if label != LENGTHS and not labelled()[label].is_for(name):
                row += ["-", "-"]
                continue
            seconds, held = in_new_process(first_call, label, str(device), name, seed, size)
            row += [f"{seconds * 1e3:,.1f}", "-" if held is None else f"{held / 1e6:,.0f}"]
        yield row
