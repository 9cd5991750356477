"""Whole models beside the same in plain torch, in time and in peak memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

import trivet as tv
from examples.gpt2 import GPT2
from trivet import nn

from .cold_start import in_new_process
from .comparison import WrongResultError
from .contenders import PEERS, Contender, trivet_on
from .memory import peak_meter
from .timing import Timed, seconds_per_call
from .workload import Array, Draw

DECODING, TRAINING = ROWS = "models: distilgpt2 decoding", "models: distilgpt2 training step"
_RATE = 0.01


class Scale(NamedTuple):
    """The defaults are distilgpt2's. Decoding continues one prompt."""

    prompt: int
    new_tokens: int
    training_batch: tuple[int, int]
    vocabulary: int = 50257
    context: int = 1024
    width: int = 768
    layers: int = 6
    heads: int = 12


SCALES = {
    "tiny": Scale(3, 2, (2, 5), vocabulary=53, context=8, width=16, layers=1, heads=2),
    "small": Scale(8, 8, (1, 32)),
    "medium": Scale(16, 32, (2, 128)),
    "large": Scale(64, 256, (8, 512)),
}


def random_weights(scale: Scale, draw: Draw) -> Iterator[tuple[str, Array]]:
    """One at a time and the largest first, so that making them sets no peak."""

    def centred(*shape: int) -> Array:
        values = draw.floats(*shape)
        values -= 0.5
        values *= 0.1
        return values

    width = scale.width
    yield "wte.weight", centred(scale.vocabulary, width)
    yield "wpe.weight", centred(scale.context, width)
    blocks = [f"h.{layer}" for layer in range(scale.layers)]
    for name in ["ln_f", *[f"{block}.ln_{n}" for block in blocks for n in (1, 2)]]:
        yield f"{name}.weight", 1 + centred(width)
        yield f"{name}.bias", centred(width)
    widths = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for block in blocks:
        for name, (before, after) in widths.items():
            yield f"{block}.{name}.weight", centred(before * width, after * width)
            yield f"{block}.{name}.bias", centred(after * width)


def _decode(model: GPT2, tokens: tv.Tensor, count: int) -> tv.Tensor:
    new = tv.concat(list(model.generate(tokens, count)), axis=1)
    tv.evaluate(new)
    return new


def train(model: GPT2, tokens: tv.Tensor, rate: float) -> tv.Tensor:
    def loss(weights: dict[str, tv.Tensor]) -> tv.Tensor:
        tried, text, following = model._replace(weights=weights), tokens[:, :-1], tokens[:, 1:]
        logits = tried.logits(tried.features(text).reshape((text.size, -1)))
        return nn.cross_entropy(logits, following.reshape((-1,)))

    value, gradients = tv.value_and_grad(loss)(model.weights)
    for name, weight in model.weights.items():
        weight -= rate * gradients[name]
    tv.evaluate(value, *model.weights.values())
    return cast(tv.Tensor, value)


def eager_spellings() -> dict[str, Any]:
    """Each library's model class, decoding and training step."""
    from . import gpt2_in_torch as plain

    return {"trivet": (GPT2, _decode, train), "torch": (plain.GPT2, plain.decode, plain.train)}


def prepare(
    row: str,
    contender: Contender,
    seed: int,
    size: str,
    spellings: dict[str, Any] | None = None,
    dtype: str = "float32",
) -> Callable[[], Any]:
    build, decode, train = (spellings or eager_spellings())[contender.name]
    scale, draw = SCALES[size], Draw(seed, size, row)
    weights = {name: contender.upload(values) for name, values in random_weights(scale, draw)}
    if dtype != "float32":
        wanted = getattr(contender.library, dtype)
        weights = {name: contender.library.asarray(w, dtype=wanted) for name, w in weights.items()}
    model = build(weights, scale.layers, scale.heads)
    batch, length = scale.training_batch
    if row == DECODING:
        prompt = contender.upload(draw.indices(scale.vocabulary, 1, scale.prompt))
        return functools.partial(decode, model, prompt, scale.new_tokens)
    text = contender.upload(draw.indices(scale.vocabulary, batch, length + 1))
    return functools.partial(train, model, text, _RATE)


def contenders(device: tv.Device) -> list[Contender]:
    return [trivet_on(device), PEERS["torch"](device)]


def _two_results(contender: Contender, call: Callable[[], Any]) -> list[Array]:
    """The second loss of training depends on every gradient."""
    return [contender.download(call()) for _ in range(2)]


def checked_calls(
    row: str, device: tv.Device, seed: int, size: str, spellings: dict[str, Any] | None = None
) -> list[Timed]:
    both = contenders(device)
    calls = [prepare(row, contender, seed, size, spellings) for contender in both]
    ours, theirs = map(_two_results, both, calls)
    if not np.allclose(ours, theirs, rtol=0, atol=1e-3):
        raise WrongResultError(f"{row}: trivet and torch give different results")
    return [Timed(call, contender.wait) for call, contender in zip(calls, both)]


def _peak_bytes(row: str, backend: str, which: int, seed: int, size: str) -> int | None:
    """Weights included, imports not. A process can measure this only once."""
    with tv.use_backend(backend) as device:
        contender = contenders(device)[which]
        _two_results(contender, prepare(row, contender, seed, "tiny"))  # loads what it needs
        peak = peak_meter(device)
        _two_results(contender, prepare(row, contender, seed, size))
        return peak()


def table(
    rows: list[str], device: tv.Device, seed: int, size: str, seconds: float
) -> Iterator[list[str]]:
    yield ["model", "trivet ms", "torch ms", "speedup", "trivet MB", "torch MB", "memory"]
    for row in rows:
        ours, theirs = seconds_per_call(checked_calls(row, device, seed, size), seconds)
        cells = [row, f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}x"]
        ours, theirs = (
            in_new_process(_peak_bytes, row, str(device), which, seed, size) for which in (0, 1)
        )
        if ours is not None and theirs is not None:
            ratio = ours / max(theirs, 1)
            yield [*cells, f"{ours / 1e6:,.0f}", f"{theirs / 1e6:,.0f}", f"{ratio:.2f}x"]
        else:
            yield [*cells, "-", "-", "-"]
