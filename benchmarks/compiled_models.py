"""Whole models under `tv.compile`, beside the same in plain torch under `torch.compile`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import trivet as tv
from examples.gpt2 import GPT2

from . import models
from .contenders import in_place_for_graphs
from .timing import Timed, do_nothing, seconds_per_call
from .workload import COMPILE_MODES


def _step(model: GPT2, tokens: tv.Tensor, caches: Any, start: tv.Tensor) -> tuple[Any, Any]:
    last = model.features(tokens, caches, start)[:, -1:]
    return tv.argmax(model.logits(last), axis=-1), start + tokens.shape[1]


def decoder() -> Callable[..., tv.Tensor]:
    step = tv.compile(_step)
    # As a server would, it keeps one set of caches, whose old entries the mask hides.
    kept: list[Any] = []

    def decode(model: GPT2, tokens: tv.Tensor, count: int) -> tv.Tensor:
        kept[:] = kept or model.empty_caches(len(tokens), tokens.shape[1] + count)
        start, new = tv.asarray(0, device=tokens.device), []
        for _ in range(count):
            tokens, start = step(model, tokens, kept, start)
            new.append(tokens)
        tv.evaluate(result := tv.concat(new, axis=1))
        return result

    return decode


def _in_torch(mode: str | None) -> tuple[Any, ...]:
    """The model's class, its decoding and its training step under `torch.compile`."""
    from . import gpt2_in_torch as plain

    torch = importlib.import_module("torch")
    torch.compiler.reset()
    step = torch.compile(plain.GPT2.next_tokens, fullgraph=True, mode=mode)
    loss = torch.compile(plain.loss, fullgraph=True, mode=mode)
    kept: list[Any] = []

    def build(weights: dict[str, Any], *sizes: int) -> plain.GPT2:
        return plain.GPT2({name: in_place_for_graphs(w) for name, w in weights.items()}, *sizes)

    def decode(model: plain.GPT2, tokens: Any, count: int) -> Any:
        batch, length = tokens.shape
        kept[:] = kept or map(in_place_for_graphs, model.empty_caches(batch, length + count))
        with torch.no_grad():
            new = [model.next_tokens(tokens, 0, kept)]
            start = torch.full([1], length, device=tokens.device)
            for _ in range(count - 1):
                new.append(step(model, new[-1], start, kept).clone())  # a graph reuses its results
                start += 1
        return torch.cat(new, 1)

    def train(model: plain.GPT2, tokens: Any, rate: float) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return plain.train(model, tokens, rate, loss)

    return build, decode, train


def _spellings(name: str) -> dict[str, Any]:
    """Both libraries' eager spellings, with this contender's in place of its library's."""
    spellings = models.eager_spellings()
    if name == "tv.compile":
        spellings["trivet"] = GPT2, decoder(), tv.compile(models.train)
    elif name in COMPILE_MODES:
        spellings["torch"] = _in_torch(COMPILE_MODES[name])
    return spellings


def _dtype(device: tv.Device) -> str:
    return "float32" if device.name == "cpu" else "bfloat16"


def warm_call(row: str, name: str, device: tv.Device, seed: int, size: str) -> Timed:
    """Results are checked in float32, against the other library's eager ones.

    `torch.compile` takes minutes for the whole model, so it is checked on a tiny one.
    """
    checked_size = "tiny" if name in COMPILE_MODES else size
    models.checked_calls(row, device, seed, checked_size, _spellings(name))
    contender = models.contenders(device)[name not in ("trivet", "tv.compile")]
    work = models.prepare(row, contender, seed, size, _spellings(name), _dtype(device))
    call = Timed(work, contender.wait)
    call.batch(4)  # traces, recordings and graphs come one after another
    return call


def guards_table(device: tv.Device, seed: int, size: str, seconds: float) -> Iterator[list[str]]:
    """What it costs to see that one decoding step may be replayed, beside the whole call."""
    spellings = {"trivet": (GPT2, lambda *arguments: arguments, None)}
    own = models.contenders(device)[0]
    model, prompt, count = models.prepare(models.DECODING, own, seed, size, spellings)()
    arguments = model, prompt[:, :1].copy(), model.empty_caches(1, count), tv.asarray(0)
    step = tv.compile(_step)
    call = Timed(lambda: tv.evaluate(*step(*arguments)), lambda _: tv.synchronize())
    call.batch(4)
    (whole,) = seconds_per_call([call], seconds)
    with mock.patch("trivet.transforms.compile.trace.Trace.run", do_nothing):
        (guards,) = seconds_per_call([Timed(lambda: step(*arguments), id)], seconds)
    yield ["compiled call", "whole us", "guards us", "share"]
    yield ["a decoding step", f"{whole * 1e6:,.0f}", f"{guards * 1e6:.1f}", f"{guards / whole:.2%}"]


def table(
    rows: list[str], mode: str, device: tv.Device, seed: int, size: str, seconds: float
) -> Iterator[list[str]]:
    """`mode` is the name of `torch.compile` as a peer."""
    yield [f"model in {_dtype(device)}", "tv.compile ms", f"{mode} ms", "speedup"]
    for row in rows:
        calls = [warm_call(row, name, device, seed, size) for name in ("tv.compile", mode)]
        ours, theirs = seconds_per_call(calls, seconds)
        yield [row, f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}x"]
