"""Train a small convolutional network on scikit-learn's 8x8 handwritten digits.

    python examples/convnet_digits.py --backend torch

A seed gives the same split, first weights and batches on every backend.
"""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator

from rich.progress import Progress
from sklearn.datasets import load_digits

import trivet as tv
from trivet import Tensor, nn, random

LAYERS = [(16, 1, 3, 3), (32, 16, 3, 3), (10, 32 * 4 * 4)]
DARKEST = 16
HELD_OUT = 360
BATCH = 32
RATE, MOMENTUM = 0.05, 0.9

Network = list[tuple[Tensor, Tensor]]
"""Each layer's weight and bias."""
Examples = tuple[Tensor, Tensor]
"""Images and their labels."""


def split_digits(key: Tensor) -> tuple[Examples, Examples]:
    """Examples to train on, and others to test on."""
    digits = load_digits()
    images = tv.asarray(digits.images[:, None] / DARKEST, dtype=tv.float32)
    labels = tv.asarray(digits.target)
    seen, unseen = tv.split(random.permutation(key, len(labels)), [len(labels) - HELD_OUT])
    return (images[seen], labels[seen]), (images[unseen], labels[unseen])


def new_network(key: Tensor) -> Network:
    def layer(key: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        weight = random.normal(key, shape, dtype=tv.float32) * math.sqrt(2 / math.prod(shape[1:]))
        return weight, tv.zeros(shape[0], dtype=tv.float32)

    return list(map(layer, random.split(key, len(LAYERS)), LAYERS))


def logits(network: Network, images: Tensor) -> Tensor:
    first, second, last = network
    x = nn.relu(nn.conv2d(images, *first, padding=1))
    x = nn.relu(nn.conv2d(x, *second, padding=1))
    return nn.linear(nn.max_pool2d(x, 2).reshape((len(images), -1)), *last)


def loss(network: Network, images: Tensor, labels: Tensor) -> Tensor:
    return nn.cross_entropy(logits(network, images), labels, label_smoothing=0.1)


def batches(key: Tensor, images: Tensor, labels: Tensor) -> Iterator[Examples]:
    """Whole batches without end, in a new order for each pass."""
    for epoch in itertools.count():
        order = random.permutation(random.fold_in(key, epoch), len(labels))
        for batch in order[: len(order) // BATCH * BATCH].reshape((-1, BATCH)):
            yield images[batch], labels[batch]


def train(network: Network, key: Tensor, examples: Examples, steps: int) -> Iterator[Tensor]:
    """Descend with momentum, changing `network` in place, and yield each step's loss."""
    weights = tv.tree_leaves(network)
    velocities = tv.tree_map(tv.zeros_like, weights)
    for step, batch in zip(range(steps), batches(key, *examples)):
        value, gradients = tv.value_and_grad(loss)(network, *batch)
        for weight, velocity, gradient in zip(weights, velocities, tv.tree_leaves(gradients)):
            velocity *= MOMENTUM
            velocity += gradient
            weight -= RATE * (1 - step / steps) * velocity
        yield value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="numpy", help="numpy, torch, triton, triton:cpu, ...")
    parser.add_argument("--steps", type=int, default=400, help="how many batches (default: 400)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be 1 or more")
    try:
        tv.set_backend(options.backend)
        for_split, for_weights, for_batches = random.split(random.key(options.seed), 3)
    except tv.TrivetError as error:
        sys.exit(str(error))

    seen, (images, labels) = split_digits(for_split)
    network = new_network(for_weights)
    with Progress() as progress:
        bar = progress.add_task("loss", total=options.steps)
        for value in train(network, for_batches, seen, options.steps):
            progress.update(bar, advance=1, description=f"loss {value.item():.4f}")
    right = int(tv.sum(tv.argmax(logits(network, images), axis=1) == labels))
    print(f"{right} of {len(labels)} held-out images right ({right / len(labels):.2%})")


if __name__ == "__main__":
    main()
