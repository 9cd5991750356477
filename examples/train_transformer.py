"""Train a small transformer, written as dataclasses, to predict the next byte of a file."""

from dataclasses import dataclass
from typing import Self

import trivet as tv
from trivet import Tensor, nn, random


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
