"""Reductions whose results are broadcast back, composed from basic functions and through `nn`."""

import dataclasses
from typing import Any

import numpy as np

from ..workload import Array, Draw, Workload, alike, evaluated

_EPSILON = 1e-5


def _residual_inputs(draw: Draw) -> tuple[Array, ...]:
    width = 8 * int(draw.random.integers(90, 130))
    rows = max(2, draw.shape(1)[0] // width)
    # The bias keeps results away from zero, where a relative tolerance means nothing.
    return (
        draw.floats(rows, width),
        draw.floats(rows, width),
        draw.floats(width),
        draw.floats(width) + 4,
    )


def _layer_norm(xp: Any, x: Any, residual: Any, weight: Any, bias: Any) -> Any:
    x = x + residual
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    return centred / xp.sqrt(variance + _EPSILON) * weight + bias


def _logits_and_labels(draw: Draw) -> tuple[Array, ...]:
    (count,) = draw.shape(1)
    classes = min(50_000, count // 4)
    return draw.floats(count // classes, classes) * 10, draw.indices(classes, count // classes)


def _cross_entropy(xp: Any, logits: Any, labels: Any) -> Any:
    peak = xp.max(logits, axis=1, keepdims=True)
    total = xp.sum(xp.exp(logits - peak), axis=1, keepdims=True)
    return xp.mean(xp.log(total) + peak - xp.take_along_axis(logits, labels[:, None], axis=1))


def _points_and_centres(draw: Draw) -> tuple[Array, ...]:
    """Whole coordinates, so that distances are exact and every library breaks ties alike."""
    centres = int(draw.random.integers(50, 70))
    points = max(2, draw.shape(1)[0] // 50)
    return (draw.floats(points, 4) * 200).round(), (draw.floats(centres, 4) * 200).round()


def _nearest(xp: Any, points: Any, centres: Any) -> Any:
    return xp.argmin(xp.sum((points[:, None] - centres) ** 2, axis=-1), axis=1)


def _z_score(xp: Any, x: Any) -> Any:
    return (x - xp.mean(x, axis=0)) / xp.std(x, axis=0, correction=1) + 4


def _numexpr_layer_norm(ne: Any, x: Any, residual: Any, weight: Any, bias: Any) -> Any:
    x = evaluated(ne, "x + residual", x=x, residual=residual)
    mean = x.mean(-1, keepdims=True)
    variance = evaluated(ne, "(x - mean) ** 2", x=x, mean=mean).mean(-1, keepdims=True)
    spread = np.sqrt(variance + _EPSILON)
    return evaluated(ne, "(x - mean) / s * w + b", x=x, mean=mean, s=spread, w=weight, b=bias)


def _numexpr_cross_entropy(ne: Any, logits: Any, labels: Any) -> Any:
    peak = logits.max(1, keepdims=True)
    total = evaluated(ne, "exp(x - peak)", x=logits, peak=peak).sum(1, keepdims=True)
    return np.mean(np.log(total) + peak - np.take_along_axis(logits, labels[:, None], axis=1))


def _numexpr_nearest(ne: Any, points: Any, centres: Any) -> Any:
    axes = range(points.shape[1])
    operands = {f"p{a}": points[:, a, None] for a in axes} | {f"c{a}": centres[:, a] for a in axes}
    return evaluated(ne, " + ".join(f"(p{a} - c{a}) ** 2" for a in axes), **operands).argmin(1)


def _numexpr_z_score(ne: Any, x: Any) -> Any:
    mean = x.mean(0)
    spread = np.sqrt(evaluated(ne, "(x - mean) ** 2", x=x, mean=mean).sum(0) / (len(x) - 1))
    return evaluated(ne, "(x - mean) / spread + 4", x=x, mean=mean, spread=spread)


def _both_ways(row: Workload, through_nn: Any) -> list[Workload]:
    return [row, dataclasses.replace(row, name=f"{row.name}, nn", trivet=through_nn)]


def _fused_layer_norm(functional: Any, x: Any, residual: Any, weight: Any, bias: Any) -> Any:
    return functional.layer_norm(x + residual, weight.shape, weight, bias, eps=_EPSILON)


WORKLOADS = [
    *_both_ways(
        dataclasses.replace(
            alike("residual + layer norm", _residual_inputs, _layer_norm, 1e-4),
            numexpr=_numexpr_layer_norm,
            torch=lambda torch, *arrays: _fused_layer_norm(torch.nn.functional, *arrays),
        ),
        lambda tv, *arrays: _fused_layer_norm(tv.nn, *arrays),
    ),
    *_both_ways(
        dataclasses.replace(
            alike("cross entropy", _logits_and_labels, _cross_entropy, 1e-4),
            numexpr=_numexpr_cross_entropy,
            torch=lambda torch, *arrays: torch.nn.functional.cross_entropy(*arrays),
        ),
        lambda tv, *arrays: tv.nn.cross_entropy(*arrays),
    ),
    alike("nearest centre", _points_and_centres, _nearest, numexpr=_numexpr_nearest),
    alike(
        "column z-score",
        lambda draw: (draw.floats(*draw.shape(100, 1)),),
        _z_score,
        1e-3,
        numexpr=_numexpr_z_score,
    ),
]
