"""The first call of a workload in a new process with empty caches: its time and peak memory."""

from __future__ import annotations

import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import trivet as tv

from .contenders import PEERS, Contender, trivet_on
from .families import FAMILIES, labelled
from .memory import peak_meter
from .workload import Draw

LENGTHS = "first call: range check on 40 lengths"


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _calls(label: str, contender: Contender, seed: int, size: str) -> list[Callable[[], Any]]:
    workload = FAMILIES["compare"][0] if label == LENGTHS else labelled()[label]
    function = contender.prepare(workload)
    calls: list[Callable[[], Any]] = []
    inputs = workload.inputs(Draw(seed, size, workload.name))
    on_host, others = inputs[: workload.host_inputs], inputs[workload.host_inputs :]
    arrays = [*on_host, *map(contender.upload, others)]
    for cut in range(40 if label == LENGTHS else 1):
        shortened = [arrays[0][: len(arrays[0]) * (50 - cut) // 50]] if cut else arrays
        calls.append(functools.partial(function, *shortened))
    return calls


def _first_call(label: str, backend: str, name: str, seed: int, size: str) -> list[str]:
    with tempfile.TemporaryDirectory() as empty, tv.use_backend(backend) as device:
        os.environ.update(
            TRITON_CACHE_DIR=empty, TRIVET_CACHE_DIR=empty, TORCHINDUCTOR_CACHE_DIR=empty
        )
        contender = (trivet_on if name == "trivet" else PEERS[name])(device)
        calls = _calls(label, contender, seed, size)
        peak, start = peak_meter(device), time.perf_counter()
        for call in calls:
            contender.wait(call())
        seconds = time.perf_counter() - start
        # JAX has an allocator of its own on a GPU, which the meter does not see.
        held = None if name == "jax.jit" and device.name != "cpu" else peak()
        return [f"{seconds * 1e3:,.1f}", "-" if held is None else f"{held / 1e6:,.0f}"]


def table(
    labels: list[str], device: tv.Device, names: list[str], seed: int, size: str
) -> Iterator[list[str]]:
    yield ["first call", *[f"{name} {unit}" for name in names for unit in ("ms", "MB")]]
    for label in labels:
        row = [label]
        for name in names:
            is_able = label == LENGTHS or labelled()[label].is_for(name)
            args = label, str(device), name, seed, size
            row += in_new_process(_first_call, *args) if is_able else ["-", "-"]
        yield row
