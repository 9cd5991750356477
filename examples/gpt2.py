"""Continue a text with GPT-2, always taking the likeliest token.

    python examples/gpt2.py "The Eiffel Tower is in" --tokens 20 --backend torch

The weights come from the Hugging Face hub on first use, or from a folder given as --model.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import trivet as tv
from trivet import Tensor, nn

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
DTYPES = ["float32", "bfloat16", "float16", "float64"]

Cache = tuple[Tensor, Tensor]
"""One layer's keys and values, each of shape (batch, heads, positions, head width)."""


class GPT2(NamedTuple):
    weights: dict[str, Tensor]
    layers: int
    heads: int
    eps: float = 1e-5

    @classmethod
    def load(cls, folder: Path, dtype: tv.DType = tv.float32) -> Self:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        weights = {
            name.removeprefix("transformer."): weight.astype(dtype, copy=False)
            for name, weight in tv.load(folder / "model.safetensors").items()
            if not name.endswith(".attn.bias")  # a causal mask that older files carry
        }
        return cls(weights, config["n_layer"], config["n_head"], config["layer_norm_epsilon"])

    def dense(self, name: str, x: Tensor) -> Tensor:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.layer_norm(x, weight.shape, weight, bias, eps=self.eps)

    def attend(self, name: str, x: Tensor, span: slice | Tensor, cache: Cache | None) -> Tensor:
        heads = self.dense(f"{name}.c_attn", x).reshape((*x.shape[:2], 3 * self.heads, -1))
        q, k, v = tv.split(tv.swapaxes(heads, 1, 2), 3, axis=1)
        future = None
        if cache:
            keys, values = cache
            keys[:, :, span], values[:, :, span] = k, v
            if isinstance(span, slice):
                k, v = keys[:, :, : span.stop], values[:, :, : span.stop]
            else:  # a mask in place of a slice gives every step one shape, and so one trace
                k, v, future = (
                    keys,
                    values,
                    tv.arange(keys.shape[2], device=x.device) > span[:, None],
                )
        mixed = nn.attention(q, k, v, mask_out=future, causal=future is None)
        return self.dense(f"{name}.c_proj", tv.swapaxes(mixed, 1, 2).reshape(x.shape))

    def features(
        self, tokens: Tensor, caches: Sequence[Cache] = (), start: int | Tensor = 0
    ) -> Tensor:
        """A vector for each of (batch, length) tokens, which follow `start` tokens in `caches`."""
        length = tokens.shape[1]
        span = (
            slice(start, start + length)
            if isinstance(start, int)
            else start + tv.arange(length, device=start.device)
        )
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][span]
        for layer in range(self.layers):
            block, cache = f"h.{layer}", caches[layer] if caches else None
            x = x + self.attend(f"{block}.attn", self.norm(f"{block}.ln_1", x), span, cache)
            wide = self.dense(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x))
            x = x + self.dense(f"{block}.mlp.c_proj", nn.gelu(wide, approximate="tanh"))
        return self.norm("ln_f", x)

    def logits(self, features: Tensor) -> Tensor:
        return nn.linear(features, self.weights["wte.weight"])

    def empty_caches(self, batch: int, length: int) -> list[Cache]:
        table = self.weights["wte.weight"]
        shape = batch, self.heads, length, table.shape[1] // self.heads
        blank = tv.zeros(shape, dtype=table.dtype, device=table.device)
        return [(blank.copy(), blank.copy()) for _ in range(self.layers)]

    def generate(self, tokens: Tensor, count: int) -> Iterator[Tensor]:
        """The next `count` tokens, each of shape (batch, 1)."""
        batch, length = tokens.shape
        caches, start = self.empty_caches(batch, length + count), 0
        for _ in range(count):
            last = self.features(tokens, caches, start)[:, -1:]
            start += tokens.shape[1]
            tokens = tv.argmax(self.logits(last), axis=-1)
            yield tokens


def main() -> None:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The Eiffel Tower is in")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add (default: 20)")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--backend", default="numpy", help="numpy, torch, triton, ...")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    options = parser.parse_args()
    try:
        tv.set_backend(options.backend)
        folder = Path(options.model)
        if not folder.is_dir():
            folder = Path(snapshot_download(options.model, allow_patterns=FILES))
        model = GPT2.load(folder, getattr(tv, options.dtype))
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except (tv.TrivetError, OSError, ValueError) as error:
        sys.exit(str(error))

    prompt, context = tokenizer.encode(options.prompt).ids, len(model.weights["wpe.weight"])
    if not 0 < len(prompt) < len(prompt) + options.tokens <= context:
        parser.error(f"the prompt and --tokens need 1 token or more each, and {context} at most")
    print(options.prompt, end="", flush=True)
    text = DecodeStream()  # holds back a token that ends in the middle of a character
    for token in model.generate(tv.asarray([prompt]), options.tokens):
        print(text.step(tokenizer, int(token.item())) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
