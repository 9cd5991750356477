"""Whole models under `tv.compile`, beside the same in plain torch under `torch.compile`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import trivet as tv
from examples.gpt2 import GPT2

from . import models
from .timing import Timed, do_nothing, seconds_per_call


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


def _spellings() -> dict[str, Any]:
    from . import gpt2_in_torch as plain

    torch = importlib.import_module("torch")
    torch.compiler.reset()

    class Compiled(plain.GPT2):
        features = torch.compile(plain.GPT2.features, fullgraph=True)

    def decode(model: plain.GPT2, *args: Any) -> Any:
        return plain.decode(Compiled(**vars(model)), *args)

    train = functools.partial(plain.train, loss_of=torch.compile(plain.loss, fullgraph=True))
    return {
        "trivet": (GPT2, decoder(), tv.compile(models.train)),
        "torch": (plain.GPT2, decode, train),
    }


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
    rows: list[str], device: tv.Device, seed: int, size: str, seconds: float
) -> Iterator[list[str]]:
    """Results are checked in float32. On a GPU the time is that of bfloat16."""
    dtype = "float32" if device.name == "cpu" else "bfloat16"
    yield [f"model in {dtype}", "tv.compile ms", "torch.compile ms", "speedup"]
    for row in rows:
        calls = models.checked_calls(row, device, seed, size, _spellings())
        if dtype != "float32":
            calls = [
                Timed(models.prepare(row, each, seed, size, _spellings(), dtype), each.wait)
                for each in models.contenders(device)
            ]
        for call in calls:
            call.batch(4)  # traces, recordings and graphs come one after another
        ours, theirs = seconds_per_call(calls, seconds)
        yield [row, f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}x"]
