"""The libraries that run a workload, behind one interface."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import trivet as tv

from .workload import COMPILE_MODES, Array, Workload


class Contender(NamedTuple):
    name: str
    library: Any
    prepare: Callable[[Workload], Callable[..., Any]]
    """A function of the inputs that starts all of the work. It need not wait for it."""
    upload: Callable[[Array], Any]
    download: Callable[[Any], Array]
    wait: Callable[[Any], object]
    """Returns when this result and all before it are complete."""

    def arguments(self, workload: Workload, inputs: Sequence[Array]) -> list[Any]:
        return [*inputs[: workload.host_inputs], *map(self.upload, inputs[workload.host_inputs :])]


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


def _compiled_torch(name: str, device: tv.Device) -> Contender:
    eager, mode = _torch(device), COMPILE_MODES[name]
    torch = eager.library

    def prepare(workload: Workload) -> Any:
        _forget_all_but(workload)
        return functools.partial(torch.compile(workload.torch, fullgraph=True, mode=mode), torch)

    def upload(array: Array) -> Any:
        return in_place_for_graphs(eager.upload(array))

    return eager._replace(name=name, prepare=prepare, upload=upload if mode else eager.upload)


@functools.lru_cache(1)
def _forget_all_but(_: Workload) -> None:
    """To torch, workloads that share code would look like one whose sizes vary."""
    importlib.import_module("torch").compiler.reset()


def in_place_for_graphs(tensor: Any) -> Any:
    """Or `torch.compile` would copy the tensor before each run of its CUDA graph."""
    importlib.import_module("torch._dynamo").mark_static_address(tensor)
    return tensor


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
    **{name: functools.partial(_compiled_torch, name) for name in COMPILE_MODES},
    "jax.jit": _jitted_jax,
    "numexpr": _numexpr,
}


def contender_named(name: str, device: tv.Device) -> Contender:
    return trivet_on(device) if name == "trivet" else PEERS[name](device)


def wrapped_library(device: tv.Device) -> str:
    """The peer that a backend is always measured against."""
    return "torch" if device.backend_name in ("torch", "triton") else "numpy"
