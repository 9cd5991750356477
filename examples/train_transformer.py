"""Train a small transformer, written as dataclasses, to predict the next byte of a file.

    python examples/train_transformer.py README.md --checkpoint run.safetensors --backend numba

Stop it with Ctrl-C. The same command goes on from the checkpoint, as if it had never stopped.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import trivet as tv
from trivet import Tensor, nn, optim, random

BYTES, CONTEXT, WIDTH, LAYERS, HEADS = 256, 64, 64, 2, 4
BATCH = 16
PEAK_RATE, WEIGHT_DECAY, MAX_NORM = 3e-3, 0.1, 1.0


def small_normal(key: Tensor, *shape: int) -> Tensor:
    return 0.02 * random.normal(key, shape, dtype=tv.float32)


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor

    @classmethod
    def new(cls, key: Tensor, inputs: int, outputs: int) -> Self:
        return cls(small_normal(key, outputs, inputs), tv.zeros(outputs, dtype=tv.float32))

    def __call__(self, x: Tensor) -> Tensor:
        return nn.linear(x, self.weight, self.bias)


@dataclass(frozen=True)
class LayerNorm:
    weight: Tensor
    bias: Tensor

    @classmethod
    def new(cls, width: int) -> Self:
        return cls(tv.ones(width, dtype=tv.float32), tv.zeros(width, dtype=tv.float32))

    def __call__(self, x: Tensor) -> Tensor:
        return nn.layer_norm(x, self.weight.shape, self.weight, self.bias)


@dataclass(frozen=True)
class Block:
    attention_norm: LayerNorm
    query_key_value: Linear
    mix: Linear
    feed_forward_norm: LayerNorm
    widen: Linear
    narrow: Linear
    heads: int

    @classmethod
    def new(cls, key: Tensor, width: int, heads: int) -> Self:
        keys = random.split(key, 4)
        return cls(
            attention_norm=LayerNorm.new(width),
            query_key_value=Linear.new(keys[0], width, 3 * width),
            mix=Linear.new(keys[1], width, width),
            feed_forward_norm=LayerNorm.new(width),
            widen=Linear.new(keys[2], width, 4 * width),
            narrow=Linear.new(keys[3], 4 * width, width),
            heads=heads,
        )

    def __call__(self, x: Tensor) -> Tensor:
        projected = self.query_key_value(self.attention_norm(x))
        heads = tv.swapaxes(projected.reshape((*x.shape[:2], 3 * self.heads, -1)), 1, 2)
        mixed = nn.attention(*tv.split(heads, 3, axis=1), causal=True)
        x = x + self.mix(tv.swapaxes(mixed, 1, 2).reshape(x.shape))
        return x + self.narrow(nn.gelu(self.widen(self.feed_forward_norm(x))))


@dataclass(frozen=True)
class Transformer:
    tokens: Tensor
    positions: Tensor
    blocks: list[Block]
    norm: LayerNorm

    @classmethod
    def new(
        cls, key: Tensor, vocabulary: int, context: int, width: int, layers: int, heads: int
    ) -> Self:
        for_tokens, for_positions, *for_blocks = random.split(key, 2 + layers)
        return cls(
            tokens=small_normal(for_tokens, vocabulary, width),
            positions=small_normal(for_positions, context, width),
            blocks=[Block.new(each, width, heads) for each in for_blocks],
            norm=LayerNorm.new(width),
        )

    def __call__(self, text: Tensor) -> Tensor:
        """The logits of the token that follows each of (batch, length) tokens."""
        x = nn.embedding(text, self.tokens) + self.positions[: text.shape[1]]
        for block in self.blocks:
            x = block(x)
        return nn.linear(self.norm(x), self.tokens)


def loss(model: Transformer, text: Tensor) -> Tensor:
    logits = model(text[:, :-1])
    return nn.cross_entropy(logits.reshape((-1, logits.shape[-1])), text[:, 1:].reshape((-1,)))


@dataclass
class Run:
    """All that a checkpoint holds. The batches need no state, since they follow from the step."""

    model: Transformer
    state: dict[str, Any]
    key: Tensor


def new_optimizer(steps: int) -> optim.AdamW:
    rising = steps // 10
    schedule = optim.warm_up(optim.cosine(PEAK_RATE, steps - rising), rising)
    # Biases and the norms' scales, which are all the vectors, do not decay.
    return optim.AdamW(schedule, weight_decay=WEIGHT_DECAY, decays=lambda _, x: x.ndim > 1)


def batch_at(step: int, key: Tensor, text: Tensor, context: int) -> Tensor:
    starts = random.integers(random.fold_in(key, step), 0, len(text) - context, (BATCH, 1))
    return text[starts + tv.arange(context + 1)]


def train(run: Run, optimizer: optim.Optimizer, text: Tensor, steps: int) -> Iterator[float]:
    """Advance the run until it has taken `steps` steps in all, and yield each loss."""
    for step in range(int(run.state["step"]), steps):
        batch = batch_at(step, run.key, text, len(run.model.positions))
        value, gradients = tv.value_and_grad(loss)(run.model, batch)
        gradients, _ = optim.clip_by_global_norm(gradients, MAX_NORM)
        run.model, run.state = optimizer.step(run.model, gradients, run.state)
        yield float(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path)
    parser.add_argument("--checkpoint", type=Path, help="a file to go on from and to save to")
    parser.add_argument("--steps", type=int, default=500, help="how many in all (default: 500)")
    parser.add_argument("--every", type=int, default=50, help="steps between saves (default: 50)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    options = parser.parse_args()
    if min(options.steps, options.every) < 1:
        parser.error("--steps and --every must be 1 or more")
    try:
        tv.set_backend(options.backend)
        text = tv.asarray(np.fromfile(options.text, np.uint8), dtype=tv.int32)
        if len(text) <= CONTEXT:
            parser.error(f"the text needs more than {CONTEXT} bytes, and has {len(text)}")
        for_model, for_batches = random.split(random.key(options.seed))
        model = Transformer.new(for_model, BYTES, CONTEXT, WIDTH, LAYERS, HEADS)
        optimizer = new_optimizer(options.steps)
        run = Run(model, optimizer.init(model), for_batches)
        if options.checkpoint and options.checkpoint.exists():
            run = tv.load(options.checkpoint, like=run)
            print(f"going on from step {int(run.state['step'])}")

        for value in train(run, optimizer, text, options.steps):
            step = int(run.state["step"])
            if step % options.every == 0 or step == options.steps:
                if options.checkpoint:
                    tv.save(options.checkpoint, run)
                print(f"step {step}: loss {value:.4f}")
    except (tv.TrivetError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
