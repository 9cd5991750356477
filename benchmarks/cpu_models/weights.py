"""Random weights with the names and shapes of the published ones, so that nothing is downloaded."""

from __future__ import annotations

import math

import numpy as np

from examples.resnet import STRIDES

from ..workload import Array, Draw

Weights = dict[str, Array]


def centred(draw: Draw, *shape: int, deviation: float = 1) -> Array:
    values = draw.floats(*shape)
    values -= 0.5
    values *= deviation * math.sqrt(12)
    return values


def _matrix(draw: Draw, *shape: int) -> Array:
    """Of the size that keeps activations near 1, where none is subnormal."""
    return centred(draw, *shape, deviation=math.prod(shape[1:]) ** -0.5)


def _near(draw: Draw, value: float, size: int) -> Array:
    return centred(draw, size, deviation=0.1) + np.float32(value)


def _norm(draw: Draw, name: str, size: int) -> Weights:
    return {f"{name}.weight": _near(draw, 1, size), f"{name}.bias": _near(draw, 0, size)}


def _dense(draw: Draw, name: str, outputs: int, inputs: int) -> Weights:
    weight, bias = _matrix(draw, outputs, inputs), _near(draw, 0, outputs)
    return {f"{name}.weight": weight, f"{name}.bias": bias}


def resnet(draw: Draw, width: int, classes: int) -> Weights:
    def convolution(conv: str, norm: str, outputs: int, inputs: int, size: int) -> Weights:
        return _norm(draw, norm, outputs) | {
            f"{conv}.weight": _matrix(draw, outputs, inputs, size, size),
            f"{norm}.running_mean": _near(draw, 0, outputs),
            f"{norm}.running_var": _near(draw, 1, outputs),
        }

    weights = convolution("conv1", "bn1", width, 3, 7)
    for layer, stride in STRIDES.items():
        before, width = width, width * stride
        for block, inputs in (f"{layer}.0", before), (f"{layer}.1", width):
            weights |= convolution(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            weights |= convolution(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if stride > 1:
            shortcut = f"{layer}.0.downsample"
            weights |= convolution(f"{shortcut}.0", f"{shortcut}.1", width, before, 1)
    return weights | _dense(draw, "fc", classes, width)


def minilm(draw: Draw, vocabulary: int, width: int, layers: int) -> Weights:
    weights = _norm(draw, "embeddings.LayerNorm", width)
    for name, rows in {"word": vocabulary, "position": 512, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = _matrix(draw, rows, width)
    for block in [f"encoder.layer.{layer}" for layer in range(layers)]:
        for part in "self.query", "self.key", "self.value", "output.dense":
            weights |= _dense(draw, f"{block}.attention.{part}", width, width)
        weights |= _norm(draw, f"{block}.attention.output.LayerNorm", width)
        weights |= _dense(draw, f"{block}.intermediate.dense", 4 * width, width)
        weights |= _dense(draw, f"{block}.output.dense", width, 4 * width)
        weights |= _norm(draw, f"{block}.output.LayerNorm", width)
    return weights


def smollm(
    draw: Draw, vocabulary: int, width: int, key_width: int, wide: int, layers: int
) -> Weights:
    shapes = {
        "self_attn.q": (width, width),
        "self_attn.k": (key_width, width),
        "self_attn.v": (key_width, width),
        "self_attn.o": (width, width),
        "mlp.gate": (wide, width),
        "mlp.up": (wide, width),
        "mlp.down": (width, wide),
    }
    weights = {"embed_tokens.weight": _matrix(draw, vocabulary, width)}
    for block in [f"layers.{layer}" for layer in range(layers)]:
        for name, shape in shapes.items():
            weights[f"{block}.{name}_proj.weight"] = _matrix(draw, *shape)
        for name in "input", "post_attention":
            weights[f"{block}.{name}_layernorm.weight"] = _near(draw, 1, width)
    return weights | {"norm.weight": _near(draw, 1, width)}
