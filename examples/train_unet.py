"""Train a U-Net to find the discs in noisy pictures.

    python examples/train_unet.py --backend numba

The score is the overlap of the found and the true discs, in pictures that it is not trained on.
"""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import trivet as tv
from trivet import Tensor, nn, optim, random

GROUPS = 4
WIDTHS = 8, 16, 32
BATCH, SIDE = 8, 32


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


def discs(key: Tensor) -> tuple[Tensor, Tensor]:
    """A batch of pictures, and the masks that are 1 within their discs."""
    for_places, for_noise = random.split(key)
    row, column, size = random.uniform(for_places, (3, BATCH, 1, 1, 1))
    places = tv.linspace(0, 1, SIDE)
    masks = (tv.hypot(places[:, None] - row, places - column) < 0.15 + 0.2 * size).astype(float)
    return masks + random.normal(for_noise, masks.shape), masks


def train(model: UNet, key: Tensor, steps: int) -> Iterator[tuple[UNet, Tensor]]:
    """The model after each step, and the loss before it."""
    optimizer = optim.AdamW(optim.cosine(1e-2, steps))
    state = optimizer.init(model)
    for step in range(steps):
        value, gradients = tv.value_and_grad(loss)(model, *discs(random.fold_in(key, step)))
        model, state = optimizer.step(model, gradients, state)
        yield model, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=100, help="how many batches (default: 100)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be 1 or more")
    try:
        tv.set_backend(options.backend)
        for_model, for_batches, for_test = random.split(random.key(options.seed), 3)
    except tv.TrivetError as error:
        sys.exit(str(error))

    with tv.default_dtype(tv.float32):
        first = UNet.new(for_model, 1, WIDTHS)
        for step, (model, value) in enumerate(train(first, for_batches, options.steps), 1):
            if step % 20 == 0 or step == options.steps:
                images, masks = discs(for_test)
                found, inside = model(images) > 0, masks > 0
                overlap = (found & inside).sum() / (found | inside).sum()
                print(f"step {step}: loss {value.item():.4f}, overlap {overlap.item():.0%}")


if __name__ == "__main__":
    main()
