"""The examples' models in plain torch, with their weights in a dictionary by path."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import trivet as tv
from examples.resnet import STRIDES
from examples.train_unet import GROUPS


def _in_best_layout(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


class Model(torch.nn.Module):
    """A copy of an example's model, whose other fields are in `settings`."""

    def __init__(self, example: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.settings = tv.tree_map(lambda _: None, example)
        tree = getattr(example, "weights", example)
        self.weights = {
            path: torch.nn.Parameter(_in_best_layout(torch.tensor(weight, dtype=dtype)))
            for path, weight in zip(tv.tree_paths(tree), tv.tree_leaves(tree))
        }
        self.registered = torch.nn.ParameterList(self.weights.values())

    def dense(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        return functional.linear(x, weight, bias)

    def layer_norm(self, name: str, x: Tensor, eps: float = 1e-5) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias, eps)


class ResNet18(Model):
    def convolve(self, conv: str, norm: str, x: Tensor, stride: int = 1) -> Tensor:
        w = self.weights
        filters = w[f"{conv}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        statistics = w[f"{norm}.running_mean"].detach(), w[f"{norm}.running_var"].detach()
        return functional.batch_norm(x, *statistics, w[f"{norm}.weight"], w[f"{norm}.bias"])

    def forward(self, images: Tensor) -> Tensor:
        x = self.convolve("conv1", "bn1", _in_best_layout(images), 2).relu_()
        x = functional.max_pool2d(x, 3, 2, 1)
        for layer, first_stride in STRIDES.items():
            for name, stride in (f"{layer}.0", first_stride), (f"{layer}.1", 1):
                y = self.convolve(f"{name}.conv1", f"{name}.bn1", x, stride).relu_()
                if stride > 1:
                    x = self.convolve(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
                x = self.convolve(f"{name}.conv2", f"{name}.bn2", y).add_(x).relu_()
        return self.dense("fc", x.mean((2, 3)))


class MiniLM(Model):
    def forward(self, tokens: Tensor, is_padding: Tensor) -> Tensor:
        w, eps, (batch, length) = self.weights, self.settings.eps, tokens.shape
        x = functional.embedding(tokens, w["embeddings.word_embeddings.weight"])
        x += w["embeddings.position_embeddings.weight"][:length]
        x += w["embeddings.token_type_embeddings.weight"][0]
        x = self.layer_norm("embeddings.LayerNorm", x, eps)
        visible = (~is_padding)[:, None, None].expand(-1, -1, length, -1)  # as ONNX needs it
        for layer in range(self.settings.layers):
            name = f"encoder.layer.{layer}"
            query, key, value = [
                self.dense(f"{name}.attention.self.{part}", x)
                .view(batch, length, self.settings.heads, -1)
                .transpose(1, 2)
                for part in ("query", "key", "value")
            ]
            mixed = functional.scaled_dot_product_attention(query, key, value, visible)
            y = self.dense(f"{name}.attention.output.dense", mixed.transpose(1, 2).flatten(2))
            x = self.layer_norm(f"{name}.attention.output.LayerNorm", y.add_(x), eps)
            wide = functional.gelu(self.dense(f"{name}.intermediate.dense", x))
            y = self.dense(f"{name}.output.dense", wide)
            x = self.layer_norm(f"{name}.output.LayerNorm", y.add_(x), eps)
        return functional.normalize(x.masked_fill(is_padding[..., None], 0).sum(1))


class SmolLM(Model):
    def norm(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        return functional.rms_norm(x, weight.shape, weight, self.settings.eps)

    def forward(self, token: Tensor, position: Tensor, past: list[Tensor]) -> list[Tensor]:
        """The logits after one token, and then each layer's keys and values with its own added.

        For a cache this short, joining takes fewer calls than a write and a slice, and all three
        peers can do it.
        """
        width = self.settings.head_width
        angles = position * self.settings.rope_theta ** (torch.arange(0, width, 2) / -width)
        x = functional.embedding(token, self.weights["embed_tokens.weight"])
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        cos, sin = torch.cat([cos, cos]), torch.cat([-sin, sin])
        present = []
        for layer in range(self.settings.layers):
            name = f"layers.{layer}"
            normed = self.norm(f"{name}.input_layernorm", x)
            query, key, value = [
                self.dense(f"{name}.self_attn.{part}_proj", normed).view(1, -1, 1, width)
                for part in "qkv"
            ]
            query, key = [torch.addcmul(h * cos, h.roll(width // 2, -1), sin) for h in (query, key)]
            keys = torch.cat([past[2 * layer], key], 2)
            values = torch.cat([past[2 * layer + 1], value], 2)
            present += [keys, values]
            mixed = functional.scaled_dot_product_attention(query, keys, values, enable_gqa=True)
            x = x + self.dense(f"{name}.self_attn.o_proj", mixed.reshape(x.shape))
            normed = self.norm(f"{name}.post_attention_layernorm", x)
            gate = functional.silu(self.dense(f"{name}.mlp.gate_proj", normed))
            wide = gate * self.dense(f"{name}.mlp.up_proj", normed)
            x = x + self.dense(f"{name}.mlp.down_proj", wide)
        return [self.dense("embed_tokens", self.norm("norm", x)), *present]


class Transformer(Model):
    def forward(self, text: Tensor) -> Tensor:
        """The loss."""
        table, (batch, length) = self.weights["tokens"], text[:, 1:].shape
        x = functional.embedding(text[:, :-1], table) + self.weights["positions"][:length]
        for layer, block in enumerate(self.settings.blocks):
            name = f"blocks.{layer}"
            normed = self.layer_norm(f"{name}.attention_norm", x)
            heads = self.dense(f"{name}.query_key_value", normed)
            parts = heads.view(batch, length, 3, block.heads, -1).unbind(2)
            query, key, value = [part.transpose(1, 2) for part in parts]
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + self.dense(f"{name}.mix", mixed.transpose(1, 2).flatten(2))
            wide = self.dense(f"{name}.widen", self.layer_norm(f"{name}.feed_forward_norm", x))
            x = x + self.dense(f"{name}.narrow", functional.gelu(wide))
        logits = functional.linear(self.layer_norm("norm", x), table)
        return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


class UNet(Model):
    def stage(self, name: str, x: Tensor) -> Tensor:
        w = self.weights
        for layer in f"{name}.first", f"{name}.second":
            x = functional.conv2d(x, w[f"{layer}.filters"], padding=1)
            x = functional.group_norm(x, GROUPS, w[f"{layer}.scale"], w[f"{layer}.shift"])
            x = functional.leaky_relu_(x)
        return x

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        """The loss."""
        w, levels = self.weights, range(len(self.settings.up))
        x, skipped = self.stage("down.0", _in_best_layout(images)), []
        for level in levels:
            skipped.append(x)
            x = self.stage(f"down.{level + 1}", functional.max_pool2d(x, 2))
        for level in levels:
            enlarged = functional.conv_transpose2d(x, w[f"enlarge.{level}"], stride=2)
            x = self.stage(f"up.{level}", torch.cat([skipped.pop(), enlarged], 1))
        logits = functional.conv2d(x, w["head"], w["head_bias"])
        return functional.binary_cross_entropy_with_logits(logits, masks)


def copy_of(example: Any, dtype: torch.dtype = torch.float32) -> Model:
    """The model of the same name, with the same weights."""
    classes = {cls.__name__: cls for cls in Model.__subclasses__()}
    return classes[type(example).__name__](example, dtype).eval()
