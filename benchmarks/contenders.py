"""The libraries that run a workload, behind one interface."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import trivet as tv

from .workload import Array, Workload


class Contender(NamedTuple):
    name: str
    library: Any
    prepare: Callable[[Workload], Callable[..., Any]]
    """A function of the inputs that starts all of the work. It need not wait for it."""
    upload: Callable[[Array], Any]
    download: Callable[[Any], Array]
    wait: Callable[[Any], object]
    """Returns when this result and all before it are complete."""


def evaluating(spelling: Callable[..., Any], device: tv.Device) -> Callable[..., Any]:
    """The spelling, made to start its work on a backend that would defer it."""
    if not device.backend.deferred:
        return spelling

    def evaluated(*inputs: Any) -> Any:
        result = spelling(*inputs)
        if isinstance(result, tv.Tensor):
            tv.evaluate(result)
        elif isinstance(result, tuple):
            tv.evaluate(*result)
        return result

    return evaluated


def trivet_on(device: tv.Device, *, compiled: bool = False) -> Contender:
    def prepare(workload: Workload) -> Callable[..., Any]:
        spelling: Callable[..., Any] = functools.partial(workload.trivet, tv)
        return evaluating(tv.compile(spelling) if compiled else spelling, device)

    upload = functools.partial(tv.asarray, device=device)
    name = "tv.compile" if compiled else "trivet"
    return Contender(name, tv, prepare, upload, np.asarray, lambda _: tv.synchronize())


def _numpy(_: tv.Device) -> Contender:
    return Contender(
        "numpy", np, lambda w: functools.partial(w.numpy, np), np.array, np.asarray, lambda _: None
    )


def _numexpr(device: tv.Device) -> Contender:
    numexpr = importlib.import_module("numexpr")

    def prepare(workload: Workload) -> Callable[..., Any]:
        assert workload.numexpr is not None
        return functools.partial(workload.numexpr, numexpr)

    return _numpy(device)._replace(name="numexpr", library=numexpr, prepare=prepare)


def _torch(device: tv.Device) -> Contender:
    torch = importlib.import_module("torch")
    return Contender(
        "torch",
        torch,
        lambda workload: functools.partial(workload.torch, torch),
        lambda array: torch.tensor(array, device=device.name),
        lambda result: result.numpy(force=True),
        lambda _: device.name != "cpu" and torch.cuda.synchronize(device.name),
    )


def _compiled_torch(device: tv.Device) -> Contender:
    eager = _torch(device)

    def prepare(workload: Workload) -> Any:
        eager.library.compiler.reset()  # workloads that share code would count as recompilations
        compiled = eager.library.compile(workload.torch, fullgraph=True, dynamic=False)
        return functools.partial(compiled, eager.library)

    return eager._replace(name="torch.compile", prepare=prepare)


def _jitted_jax(device: tv.Device) -> Contender:
    jax = importlib.import_module("jax")
    platform, _, number = device.name.partition(":")
    target = jax.devices(platform)[int(number or 0)]
    return Contender(
        "jax.jit",
        jax,
        lambda workload: jax.jit(functools.partial(workload.jax, jax)),
        lambda array: jax.device_put(array, target),
        np.asarray,
        jax.block_until_ready,
    )


PEERS: dict[str, Callable[[tv.Device], Contender]] = {
    "numpy": _numpy,
    "torch": _torch,
    "tv.compile": functools.partial(trivet_on, compiled=True),
    "torch.compile": _compiled_torch,
    "jax.jit": _jitted_jax,
    "numexpr": _numexpr,
}


def wrapped_library(device: tv.Device) -> str:
    """The peer that a backend is always measured against."""
    return "torch" if device.backend_name in ("torch", "triton") else "numpy"
