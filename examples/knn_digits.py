"""Classify each of scikit-learn's 1,797 handwritten digits by a vote of its nearest neighbours.

    python examples/knn_digits.py --backend torch

The output is the same on every backend.
"""

import argparse
import sys

from sklearn.datasets import load_digits

import trivet as tv

DIGITS = 10
DARKEST = 16


def classify(images: tv.Tensor, labels: tv.Tensor, k: int) -> tv.Tensor:
    """For each image, the most common label among the `k` other images that are nearest."""
    if tv.any((images < 0) | (images > DARKEST)):
        raise ValueError(f"pixels must be from 0 to {DARKEST}")
    # Pixels are small integers, so float32 holds these squared distances exactly.
    norms = tv.sum(images * images, axis=1)
    distances = norms[:, None] + norms - 2 * (images @ images.T)
    distances = tv.where(tv.diag_mask(distances.shape), distances, tv.inf)  # no vote for oneself
    nearest = tv.argsort(distances, axis=1)[:, :k]
    no_votes = tv.zeros((len(images), DIGITS), dtype=tv.int32)
    votes = tv.scatter_along_axis(no_votes, tv.gather(labels, nearest), 1, reduce="add")
    return tv.argmax(votes, axis=1)


def report(labels: tv.Tensor, predicted: tv.Tensor) -> str:
    no_cases = tv.zeros((DIGITS, DIGITS), dtype=tv.int32)
    confusion = tv.index_put(no_cases, (labels, predicted), 1, reduce="add")
    right = int(tv.sum(predicted == labels))
    lines = [f"{right} of {len(labels)} right ({right / len(labels):.2%})", "digit, read as 0 to 9"]
    for digit, counts in enumerate(confusion.tolist()):
        lines.append(f"{digit:5}" + "".join(f"{count or '.':>5}" for count in counts))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="numpy", help="numpy, torch, triton, triton:cpu, ...")
    parser.add_argument("-k", type=int, default=5, help="how many neighbours vote (default: 5)")
    options = parser.parse_args()
    pixels, digits = load_digits(return_X_y=True)
    if not 0 < options.k < len(digits):
        parser.error(f"-k must be from 1 to {len(digits) - 1}")
    try:
        tv.set_backend(options.backend)
    except tv.TrivetError as error:
        sys.exit(str(error))
    images, labels = tv.asarray(pixels, dtype=tv.float32), tv.asarray(digits)
    print(report(labels, classify(images, labels, options.k)))


if __name__ == "__main__":
    main()
