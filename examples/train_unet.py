"""Train a U-Net to find the discs in noisy pictures."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import trivet as tv
from trivet import Tensor, nn, random

GROUPS = 4


def new_filters(key: Tensor, *shape: int) -> Tensor:
    return random.normal(key, shape, dtype=tv.float32) * math.sqrt(2 / math.prod(shape[1:]))


@dataclass(frozen=True)
class Layer:
    """A 3x3 convolution, a group norm and an activation."""

    filters: Tensor
    scale: Tensor
    shift: Tensor

    @classmethod
    def new(cls, key: Tensor, inputs: int, outputs: int) -> Self:
        ones = tv.ones(outputs, dtype=tv.float32)
        return cls(new_filters(key, outputs, inputs, 3, 3), ones, tv.zeros_like(ones))

    def __call__(self, x: Tensor) -> Tensor:
        x = nn.conv2d(x, self.filters, padding=1)
        return nn.leaky_relu(nn.group_norm(x, GROUPS, self.scale, self.shift))


@dataclass(frozen=True)
class Stage:
    first: Layer
    second: Layer

    @classmethod
    def new(cls, key: Tensor, inputs: int, outputs: int) -> Self:
        first, second = random.split(key)
        return cls(Layer.new(first, inputs, outputs), Layer.new(second, outputs, outputs))

    def __call__(self, x: Tensor) -> Tensor:
        return self.second(self.first(x))


@dataclass(frozen=True)
class UNet:
    down: list[Stage]
    enlarge: list[Tensor]
    """The filters of the transposed convolutions, which each double the height and the width."""
    up: list[Stage]
    head: Tensor
    head_bias: Tensor

    @classmethod
    def new(cls, key: Tensor, channels: int, widths: Sequence[int]) -> Self:
        keys = (random.fold_in(key, n) for n in itertools.count())
        upwards = list(itertools.pairwise(reversed(widths)))
        return cls(
            down=[Stage.new(next(keys), *ends) for ends in itertools.pairwise([channels, *widths])],
            enlarge=[new_filters(next(keys), wide, narrow, 2, 2) for wide, narrow in upwards],
            up=[Stage.new(next(keys), 2 * narrow, narrow) for _, narrow in upwards],
            head=new_filters(next(keys), 1, widths[0], 1, 1),
            head_bias=tv.zeros(1, dtype=tv.float32),
        )

    def __call__(self, images: Tensor) -> Tensor:
        """A logit for each pixel of (batch, channels, height, width) images."""
        x, skipped = self.down[0](images), []
        for stage in self.down[1:]:
            skipped.append(x)
            x = stage(nn.max_pool2d(x, 2))
        for filters, stage in zip(self.enlarge, self.up):
            x = stage(tv.concat([skipped.pop(), nn.conv_transpose2d(x, filters, stride=2)], axis=1))
        return nn.conv2d(x, self.head, self.head_bias)


def loss(model: UNet, images: Tensor, masks: Tensor) -> Tensor:
    return nn.binary_cross_entropy_with_logits(model(images), masks)
