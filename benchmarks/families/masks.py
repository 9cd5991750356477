"""Triangular masks."""

from typing import Any

import numpy as np

from ..workload import Array, Draw, Workload, evaluated

_SCALE = 0.125


def _scores(draw: Draw) -> tuple[Array, ...]:
    heads, length, _ = draw.shape(1, 20, 20)
    return (draw.floats(heads, length, length) * 40 - 20,)


def _trivet_softmax(tv: Any, x: Any) -> Any:
    scores = tv.where(tv.tril_mask(x.shape[-2:], device=x.device), -tv.inf, x * _SCALE)
    weights = tv.exp(scores - tv.max(scores, axis=-1, keepdims=True))
    return weights / tv.sum(weights, axis=-1, keepdims=True)


def _future(torch: Any, x: Any) -> Any:
    return torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu_(1)


def _numpy_softmax(np: Any, x: Any) -> Any:
    scores = x * _SCALE
    np.copyto(scores, -np.inf, where=~np.tri(x.shape[-1], dtype=bool))
    scores -= scores.max(-1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(-1, keepdims=True)
    return scores


def _numexpr_softmax(ne: Any, x: Any) -> Any:
    past = np.tri(x.shape[-1], dtype=bool)
    x = evaluated(ne, "where(past, x * scale, never)", past=past, x=x, scale=_SCALE, never=-np.inf)
    x = evaluated(ne, "exp(x - peak)", x=x, peak=x.max(-1, keepdims=True))
    return evaluated(ne, "x / total", x=x, total=x.sum(-1, keepdims=True))


def _torch_softmax(torch: Any, x: Any) -> Any:
    return torch.softmax((x * _SCALE).masked_fill_(_future(torch, x), -torch.inf), -1)


def _jax_softmax(jax: Any, x: Any) -> Any:
    return jax.nn.softmax(x * _SCALE, where=jax.numpy.tri(x.shape[-1], dtype=bool))


WORKLOADS = [
    Workload(
        "tril",
        _scores,
        trivet=lambda tv, x: tv.tril(x),
        numpy=lambda np, x: np.tril(x),
        torch=lambda torch, x: x.tril(),
        jax=lambda jax, x: jax.numpy.tril(x),
        numexpr=lambda ne, x: evaluated(
            ne, "where(past, x, 0)", past=np.tri(x.shape[-1], dtype=bool), x=x
        ),
    ),
    Workload(
        "scaled causal softmax",
        _scores,
        trivet=_trivet_softmax,
        numpy=_numpy_softmax,
        torch=_torch_softmax,
        jax=_jax_softmax,
        numexpr=_numexpr_softmax,
        rtol=1e-5,
    ),
]
