"""The rows: each is a model from the examples, its inputs, and the way in which it is run."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import trivet as tv
from examples import train_transformer, train_unet
from examples.minilm import MiniLM
from examples.resnet import ResNet18
from examples.smollm import SmolLM

from ..workload import Array, Draw
from . import weights

Call = Callable[[], Any]
LEARNING_RATE = 1e-3


def _uploaded(tree: Any, dtype: tv.DType | None = None) -> Any:
    tensors = tv.tree_map(functools.partial(tv.asarray, dtype=dtype), tree)
    tv.evaluate(*tv.tree_leaves(tensors))
    return tensors


@dataclass(frozen=True)
class Inference:
    """One batch."""

    model: Any
    """An example's model, with NumPy arrays for its weights."""
    inputs: tuple[Array, ...]

    def in_trivet(self) -> Call:
        model, inputs = _uploaded((self.model, self.inputs))
        return lambda: model(*inputs).numpy()


@dataclass(frozen=True)
class Decoding:
    """A token at a time, after those in a cache. The result is the last logits.

    Each step reads the likeliest token, as a chat does. But it is fed a given one, so that rounding
    cannot send the libraries different ways.
    """

    model: Any
    past: Array
    """The keys and values, of shape (2, layers, 1, key heads, positions, head width)."""
    tokens: list[int]
    dtype: tv.DType

    def in_trivet(self) -> Call:
        (model, past), start = _uploaded((self.model, self.past), self.dtype), self.past.shape[-2]
        cache = model.empty_cache(1, start + len(self.tokens))
        for room, filled in zip([*cache.keys, *cache.values], [*past[0], *past[1]]):
            room[:, :, :start] = filled

        def decode() -> Array:
            cache.length = start
            for token in self.tokens:
                logits = model(tv.asarray([[token]]), cache)
                int(tv.argmax(logits))
            return np.asarray(logits.astype(tv.float32))

        return decode

    def bytes_read(self) -> int:
        """Each token reads every weight and the cache once."""
        elements = sum(x.size for x in tv.tree_leaves((self.model, self.past)))
        return int(elements * self.dtype.itemsize * len(self.tokens))


@dataclass(frozen=True)
class Training:
    """A step of AdamW. The result is the loss before it."""

    model: Any
    inputs: tuple[Array, ...]
    loss: Callable[..., tv.Tensor]

    def in_trivet(self) -> Call:
        model, inputs = _uploaded((self.model, self.inputs))
        optimizer = tv.optim.AdamW(LEARNING_RATE)
        state = optimizer.init(model)

        def step() -> Any:
            nonlocal model, state
            loss, gradients = tv.value_and_grad(self.loss)(model, *inputs)
            model, state = optimizer.step(model, gradients, state)
            tv.evaluate(loss, *tv.tree_leaves((model, state)))
            return loss.item()

        return step


Workload = Inference | Decoding | Training


def _resnet(draw: Draw, is_tiny: bool) -> Workload:
    batch, side, width, classes = (2, 32, 2, 5) if is_tiny else (8, 224, 64, 1000)
    named: Any = weights.resnet(draw, width, classes)
    return Inference(ResNet18(named), (weights.centred(draw, batch, 3, side, side),))


def _minilm(draw: Draw, is_tiny: bool) -> Workload:
    batch, length = (2, 8) if is_tiny else (32, 64)
    vocabulary, width, layers, heads = (53, 8, 1, 2) if is_tiny else (30522, 384, 6, 12)
    named: Any = weights.minilm(draw, vocabulary, width, layers)
    lengths = draw.random.integers(length // 4, length, (batch, 1), endpoint=True)
    inputs = draw.indices(vocabulary, batch, length), np.arange(length) >= lengths
    return Inference(MiniLM(named, layers, heads), inputs)


def _smollm(dtype: tv.DType, draw: Draw, is_tiny: bool) -> Workload:
    past, new = (3, 2) if is_tiny else (64, 16)
    vocabulary, wide, layers = (53, 24, 2) if is_tiny else (49152, 1536, 30)
    heads, key_heads, head_width = (4, 2, 4) if is_tiny else (9, 3, 64)
    widths = heads * head_width, key_heads * head_width, wide
    named: Any = weights.smollm(draw, vocabulary, *widths, layers)
    cache = weights.centred(draw, 2, layers, 1, key_heads, past, head_width)
    tokens = draw.indices(vocabulary, new).tolist()
    return Decoding(SmolLM(named, layers, head_width), cache, tokens, dtype)


def _initialised(new: Callable[..., Any], draw: Draw, *sizes: Any) -> Any:
    with tv.use_backend("numpy"):
        key = tv.random.key(int(draw.indices(2**32)))
        return tv.tree_map(np.asarray, new(key, *sizes))


def _transformer(draw: Draw, is_tiny: bool) -> Workload:
    batch, length = (2, 5) if is_tiny else (16, 128)
    vocabulary, *sizes = (53, 8, 1, 2) if is_tiny else (2000, 256, 4, 4)
    model = _initialised(train_transformer.Transformer.new, draw, vocabulary, length, *sizes)
    return Training(model, (draw.indices(vocabulary, batch, length + 1),), train_transformer.loss)


def _unet(draw: Draw, is_tiny: bool) -> Workload:
    batch, side, widths = (2, 4, [8, 8]) if is_tiny else (8, 64, [32, 64, 128])
    images = weights.centred(draw, batch, 3, side, side)
    masks = (images[:, :1] > 0).astype(np.float32)
    model = _initialised(train_unet.UNet.new, draw, 3, widths)
    return Training(model, (images, masks), train_unet.loss)


WORKLOADS: dict[str, Callable[[Draw, bool], Workload]] = {
    "resnet-18": _resnet,
    "minilm": _minilm,
    "smollm2 decoding, float32": functools.partial(_smollm, tv.float32),
    "smollm2 decoding, bfloat16": functools.partial(_smollm, tv.bfloat16),
    "transformer training": _transformer,
    "u-net training": _unet,
}


def make(name: str, seed: int = 0, *, is_tiny: bool = False) -> Workload:
    return WORKLOADS[name](Draw(seed, "tiny", name), is_tiny)
