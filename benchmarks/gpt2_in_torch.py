"""The model of examples/gpt2.py in plain eager torch, each part in its quickest spelling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class GPT2:
    weights: dict[str, Tensor]
    layers: int
    heads: int

    def dense(self, name: str, x: Tensor) -> Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)

    def attend(
        self, name: str, x: Tensor, length: int, start: int | Tensor, cache: Tensor | None
    ) -> Tensor:
        heads = self.dense(f"{name}.c_attn", x).view(len(x) // length, length, 3, self.heads, -1)
        q, k, v = (part.transpose(1, 2) for part in heads.unbind(2))
        visible = None
        if cache is not None and isinstance(start, Tensor):
            cache[0, :, :, start], cache[1, :, :, start] = k, v
            k, v = cache
            visible = torch.arange(k.shape[2], device=x.device) <= start[:, None]
        elif cache is not None:
            keys, values = cache[:, :, :, : start + length]
            keys[:, :, start:], values[:, :, start:] = k, v
            k, v = keys, values
        mixed = functional.scaled_dot_product_attention(
            q, k, v, visible, is_causal=bool(length > 1)
        )
        return self.dense(f"{name}.c_proj", mixed.transpose(1, 2).reshape(x.shape))

    def features(
        self, tokens: Tensor, start: int | Tensor = 0, caches: Sequence[Tensor] | None = None
    ) -> Tensor:
        """After the start, tokens come one at a time.

        A CUDA graph needs fixed shapes, so for one the position is a tensor of one element.
        """
        batch, length = tokens.shape
        x = functional.embedding(tokens, self.weights["wte.weight"])
        places = start if isinstance(start, Tensor) else slice(start, start + length)
        x = (x + self.weights["wpe.weight"][places]).flatten(0, 1)
        for layer in range(self.layers):
            block, cache = f"h.{layer}", None if caches is None else caches[layer]
            normed = self.norm(f"{block}.ln_1", x)
            x = x + self.attend(f"{block}.attn", normed, length, start, cache)
            wide = self.dense(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x))
            x = x + self.dense(f"{block}.mlp.c_proj", functional.gelu(wide, approximate="tanh"))
        return self.norm("ln_f", x).view(batch, length, -1)

    def logits(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.weights["wte.weight"])

    def empty_caches(self, batch: int, length: int) -> list[Tensor]:
        table = self.weights["wte.weight"]
        shape = 2, batch, self.heads, length, table.shape[1] // self.heads
        return [table.new_zeros(shape) for _ in range(self.layers)]

    def next_tokens(self, tokens: Tensor, start: int | Tensor, caches: Sequence[Tensor]) -> Tensor:
        return self.logits(self.features(tokens, start, caches)[:, -1:]).argmax(-1)


@torch.inference_mode()
def decode(model: GPT2, tokens: Tensor, count: int) -> Tensor:
    caches, start, new = model.empty_caches(len(tokens), tokens.shape[1] + count), 0, []
    for _ in range(count):
        start, tokens = start + tokens.shape[1], model.next_tokens(tokens, start, caches)
        new.append(tokens)
    return torch.cat(new, 1)


def loss(model: GPT2, tokens: Tensor) -> Tensor:
    logits = model.logits(model.features(tokens[:, :-1]))
    return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def train(
    model: GPT2, tokens: Tensor, rate: float, loss_of: Callable[[GPT2, Tensor], Tensor] = loss
) -> Tensor:
    weights = [weight.requires_grad_() for weight in model.weights.values()]
    value = loss_of(model, tokens)
    gradients = torch.autograd.grad(value, weights)
    with torch.no_grad():
        torch._foreach_add_(weights, gradients, alpha=-rate)
    return value.detach()
