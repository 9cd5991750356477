"""Random draws. Each library has its own streams, so a row ends in a mean that they agree on."""

import numpy as np

from ..workload import Array, Draw, Workload

_RANDOM = np.random.default_rng(0)
_RTOL = 0.3  # over six standard deviations at the tiny size


def _inputs(draw: Draw) -> tuple[Array, ...]:
    return draw.indices(2**32, 2).astype(np.uint32), draw.floats(*draw.shape(1))


WORKLOADS = [
    Workload(
        "mean of uniform",
        _inputs,
        trivet=lambda tv, key, x: tv.random.uniform(key, x.shape, dtype=x.dtype).mean(),
        numpy=lambda np, key, x: _RANDOM.random(x.shape, x.dtype).mean(),
        torch=lambda torch, key, x: torch.rand_like(x).mean(),
        jax=lambda jax, key, x: jax.random.uniform(key, x.shape).mean(),
        rtol=_RTOL,
    ),
    Workload(
        "mean with normal noise",
        _inputs,
        trivet=lambda tv, key, x: (tv.random.normal(key, x.shape, dtype=x.dtype) * 0.1 + x).mean(),
        numpy=lambda np, key, x: (_RANDOM.standard_normal(x.shape, x.dtype) * 0.1 + x).mean(),
        torch=lambda torch, key, x: torch.normal(x, 0.1).mean(),
        jax=lambda jax, key, x: (jax.random.normal(key, x.shape) * 0.1 + x).mean(),
        rtol=_RTOL,
    ),
    Workload(
        "mean after dropout",
        _inputs,
        trivet=lambda tv, key, x: (x * tv.random.bernoulli(key, 0.9, x.shape)).mean(),
        numpy=lambda np, key, x: (x * (_RANDOM.random(x.shape, x.dtype) < 0.9)).mean(),
        torch=lambda torch, key, x: torch.nn.functional.dropout(x, 0.1).mean() * 0.9,
        jax=lambda jax, key, x: (x * jax.random.bernoulli(key, 0.9, x.shape)).mean(),
        rtol=_RTOL,
    ),
    Workload(
        "mean of integers",
        _inputs,
        trivet=lambda tv, key, x: tv.random.integers(key, 0, 1000, x.shape).sum() / x.size,
        numpy=lambda np, key, x: _RANDOM.integers(0, 1000, x.shape).sum() / x.size,
        torch=lambda torch, key, x: torch.randint(1000, x.shape, device=x.device).sum() / len(x),
        jax=lambda jax, key, x: jax.random.randint(key, x.shape, 0, 1000).mean(),
        rtol=_RTOL,
    ),
]
