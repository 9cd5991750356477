"""Rank sentences by how near their meaning is to the first, with the MiniLM encoder.

    python examples/minilm.py "A cat sleeps" "Rates rose" "The kitten naps" --backend numba

The weights come from the Hugging Face hub on first use, or from a folder given as --model.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trivet as tv
from trivet import Tensor, nn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]


@dataclass(frozen=True)
class MiniLM:
    weights: dict[str, Tensor]
    layers: int
    heads: int
    eps: float = 1e-12

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = json.loads((folder / "config.json").read_bytes())
        names = "num_hidden_layers", "num_attention_heads", "layer_norm_eps"
        return cls(tv.load(folder / "model.safetensors"), *[config[name] for name in names])

    def dense(self, name: str, x: Tensor) -> Tensor:
        return nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return nn.layer_norm(x, weight.shape, weight, bias, self.eps)

    def block(self, name: str, x: Tensor, is_padding: Tensor) -> Tensor:
        def heads(part: str) -> Tensor:
            projected = self.dense(f"{name}.attention.self.{part}", x)
            return tv.swapaxes(projected.reshape((*x.shape[:2], self.heads, -1)), 1, 2)

        hidden = is_padding[:, None, None]
        mixed = nn.attention(heads("query"), heads("key"), heads("value"), mask_out=hidden)
        mixed = tv.swapaxes(mixed, 1, 2).reshape(x.shape)
        output = f"{name}.attention.output"
        x = self.norm(output, x + self.dense(f"{output}.dense", mixed))
        wide = nn.gelu(self.dense(f"{name}.intermediate.dense", x))
        return self.norm(f"{name}.output", x + self.dense(f"{name}.output.dense", wide))

    def __call__(self, tokens: Tensor, is_padding: Tensor) -> Tensor:
        """A vector of length 1 for each row of (batch, length) tokens."""
        words, places, kinds = (
            self.weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        x = nn.embedding(tokens, words) + places[: tokens.shape[1]] + kinds[0]
        x = self.norm("embeddings", x)
        for layer in range(self.layers):
            x = self.block(f"encoder.layer.{layer}", x, is_padding)
        total = tv.sum(tv.where(is_padding[..., None], 0, x), axis=1)
        return total / tv.linalg.vector_norm(total, axis=1, keepdims=True)


def main() -> None:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default=MODEL, help="a hub name or a folder")
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    options = parser.parse_args()
    try:
        tv.set_backend(options.backend)
        folder = Path(options.model)
        if not folder.is_dir():
            folder = Path(snapshot_download(options.model, allow_patterns=FILES))
        model = MiniLM.load(folder)
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except (tv.TrivetError, OSError, ValueError) as error:
        sys.exit(str(error))

    tokenizer.enable_padding()  # to the longest sentence
    rows = tokenizer.encode_batch([options.query, *options.sentences])
    is_padding = tv.asarray([row.attention_mask for row in rows]) == 0
    vectors = model(tv.asarray([row.ids for row in rows]), is_padding)
    cosines = (vectors[1:] @ vectors[0]).tolist()
    for cosine, sentence in sorted(zip(cosines, options.sentences), reverse=True):
        print(f"{cosine:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
