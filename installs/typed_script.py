"""A user's program, which a strict type checker must accept and understand."""

from typing import assert_type

import numpy as np

import trivet as tv
from trivet import nn


def loss(weights: dict[str, tv.Tensor], x: tv.Tensor, labels: tv.Tensor) -> tv.Tensor:
    return nn.cross_entropy(nn.relu(x @ weights["w"]) + 0.5 * weights["b"], labels)


@tv.compile
def scaled(x: tv.Tensor, rate: float) -> tv.Tensor:
    return (x * rate).sum(axis=0)


with tv.use_backend("numpy") as device, tv.profile() as profile:
    assert_type(device, tv.Device)
    x = tv.random.normal(tv.random.key(0), (4, 3), dtype=tv.float32)
    weights = {"w": tv.asarray(np.ones((3, 2), np.float32)), "b": tv.zeros(2, dtype=tv.float32)}
    value, gradients = tv.value_and_grad(loss)(weights, x, tv.asarray([0, 1, 1, 0]))
    x[0, ::2] = 5
    x += 1

assert_type(tv.take(x, [0, 2], axis=0), tv.Tensor)
assert_type(tv.any((x < 0) | (x > 1)), tv.Tensor)
assert_type(tv.sum(x.T[1:, None], axis=(0, 1), keepdims=True), tv.Tensor)
assert_type(tv.linalg.svd(x).S, tv.Tensor)
assert_type(tv.fft.rfft(x), tv.Tensor)
assert_type(tv.unique_counts(x).counts, tv.Tensor)
assert_type(scaled(x, 0.1), tv.Tensor)
assert_type(x.shape, tuple[int, ...])
assert_type(x.dtype, tv.DType)
assert_type(profile.kernels[0].bytes_read, int)
print(float(value), gradients["w"].numpy().mean(), [row.tolist() for row in x])


def mistakes() -> None:
    """In strict mode, an ignore that nothing needs is itself an error."""
    tv.take(x, [0], 0)  # type: ignore[call-arg]
    tv.sum(x, axis="rows")  # type: ignore[arg-type]
    scaled(x, "fast")  # type: ignore[arg-type]
    tv.concatenate([x, x])  # type: ignore[attr-defined]
    x.dim()  # type: ignore[attr-defined]
