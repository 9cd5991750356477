"""What the Triton backend spends in Python for a warm call, beside torch's eager call on the CPU.

Recording, finding the plan, allocating, binding launches and making views for the library all
count. Left out are each kernel's start, and each library call with its wrappers. torch's time has
nothing left out, so the two are comparable only on tensors too small for their work to matter.
The clock is the thread's CPU time. There are no CUDA graphs, so each launch is bound by itself.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import trivet as tv
from examples.gpt2 import GPT2

from . import compiled_models, models
from .comparison import measure
from .contenders import PEERS, trivet_on
from .timing import Timed, do_nothing, seconds_per_call
from .workload import Draw, Workload

DECODER = models.Scale(3, 61, (1, 1), vocabulary=53, context=64, width=16, layers=6, heads=2)
# These families read values back, which no kernel has written here.
_LEFT_OUT = "linalg: ", "searching: ", "sets: ", "rearranging: ", "programs: "


def _once_for_each_shape(native: Callable[..., Any]) -> Callable[..., Any]:
    """A library call that gives old results again, if its first two operands have old shapes."""
    results: dict[Any, Any] = {}

    def call(*args: Any) -> Any:
        key = args[0].shape, getattr(args[1], "shape", None)
        if key not in results:
            # No kernel has filled the operands, and attention declines some values.
            results[key] = native(*[x.clone().fill_(1) if hasattr(x, "fill_") else x for x in args])
        return results[key]

    return call


@contextlib.contextmanager
def without_launches() -> Iterator[tv.Device]:
    """A new Triton device that does all but the work."""
    from trivet_triton.backend import TritonBackend
    from trivet_triton.programs import InterpretedProgram

    class Idle(TritonBackend):
        @functools.cache  # noqa: B019
        def library_call(self, name: str) -> Callable[..., Any]:
            return _once_for_each_shape(super().library_call(name))

    with (
        mock.patch.object(InterpretedProgram, "starter", lambda *_: do_nothing),  # noqa: PT008
        tv.use_backend(tv.Device("triton", "cpu", Idle("cpu"))) as device,
    ):
        yield device


def decoder(seed: int, *, compiled: bool = False) -> Callable[[], object]:
    """A call that starts the work of each token in turn. The cache grows, or else is masked."""
    weights = dict(models.random_weights(DECODER, Draw(seed, "tiny", models.DECODING)))
    model = GPT2(tv.tree_map(tv.asarray, weights), DECODER.layers, DECODER.heads)
    prompt = tv.asarray([range(DECODER.prompt)])
    if compiled:
        return functools.partial(compiled_models.decoder(), model, prompt, DECODER.new_tokens)
    return lambda: list(map(tv.evaluate, model.generate(prompt, DECODER.new_tokens)))


def _torch_decoder(seed: int) -> Callable[[], object]:
    import torch

    from . import gpt2_in_torch as plain

    weights = dict(models.random_weights(DECODER, Draw(seed, "tiny", models.DECODING)))
    model = plain.GPT2(tv.tree_map(torch.tensor, weights), DECODER.layers, DECODER.heads)
    prompt = torch.arange(DECODER.prompt)[None]
    return functools.partial(plain.decode, model, prompt, DECODER.new_tokens)


def _row(label: str, calls: dict[str, Callable[[], Any]], seconds: float, steps: int) -> list[str]:
    for call in [*calls.values()] * 4:
        call()
    with tv.profile() as p:
        calls["trivet"]()
    each = seconds_per_call([Timed(call, id, time.thread_time) for call in calls.values()], seconds)
    times = {name: taken * 1e6 / steps for name, taken in zip(calls, each)}
    cells = [f"{times[n]:,.1f}" if n in times else "-" for n in ("trivet", "tv.compile", "torch")]
    ratio = f"{times['trivet'] / times['torch']:.2f}x" if "torch" in times else "-"
    return [label, str(len(p.kernels) // steps), *cells, ratio]


def table(
    workloads: dict[str, Workload], decodes: bool, seed: int, size: str, seconds: float
) -> Iterator[list[str]]:
    """Results are checked in the interpreter first. Decoding is checked on a smaller model."""
    yield ["host time", "launches", "trivet us", "tv.compile us", "torch us", "of torch's"]
    for label, workload in workloads.items():
        if label.startswith(_LEFT_OUT):
            yield [label, "reads values", *"----"]
            continue

        def contenders(device: tv.Device, workload: Workload = workload) -> list[Any]:
            each = [trivet_on(device), PEERS["tv.compile"](device), PEERS["torch"](device)]
            return [contender for contender in each if workload.is_for(contender.name)]

        with tv.use_backend("triton:cpu") as device:
            measure(workload, contenders(device), Draw(seed, size, workload.name), 0)
        inputs = workload.inputs(Draw(seed, size, workload.name))
        with without_launches() as device:
            calls: dict[str, Callable[[], Any]] = {
                each.name: functools.partial(
                    each.prepare(workload), *each.arguments(workload, inputs)
                )
                for each in contenders(device)
            }
            row = _row(label, calls, seconds, 1)
        yield row
    if decodes:
        with tv.use_backend("triton:cpu") as device:
            models.checked_calls(models.DECODING, device, seed, "tiny")
        with without_launches():
            calls = {"trivet": decoder(seed), "torch": _torch_decoder(seed)}
            calls["tv.compile"] = decoder(seed, compiled=True)
            row = _row("decoding, a token", calls, seconds, DECODER.new_tokens)
        yield row
