"""Chat with SmolLM2-135M-Instruct, which always takes the likeliest token.

    python examples/smollm.py "What is the capital of France?" "And of Spain?" --backend numba

With no message it reads one from each line of its input. The weights come from the Hugging Face
hub on first use, or from a folder given as --model, in one file or in shards.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import trivet as tv
from trivet import Tensor, nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model*.safetensors*", "tokenizer.json"]
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
START, END = "<|im_start|>", "<|im_end|>"


@dataclass
class Cache:
    """Each layer's keys and values, of shape (batch, key heads, room, head width)."""

    keys: list[Tensor]
    values: list[Tensor]
    length: int = 0
    """How many positions are filled."""


@dataclass(frozen=True)
class SmolLM:
    """A Llama whose output layer is its table of tokens."""

    weights: dict[str, Tensor]
    layers: int
    head_width: int
    rope_theta: float = 100_000
    eps: float = 1e-5

    @classmethod
    def load(cls, folder: Path, dtype: tv.DType = tv.float32) -> Self:
        config = json.loads((folder / "config.json").read_bytes())
        rope = config.get("rope_parameters") or config  # where older files have its settings
        is_scaled = config.get("rope_scaling") or rope.get("rope_type", "default") != "default"
        if config["model_type"] != "llama" or is_scaled or not config["tie_word_embeddings"]:
            raise ValueError(f"{folder} holds no Llama with tied embeddings and plain rotations")
        index = folder / "model.safetensors.index.json"
        saved = tv.load(index if index.exists() else folder / "model.safetensors")
        return cls(
            {name.removeprefix("model."): w.astype(dtype, copy=False) for name, w in saved.items()},
            layers=config["num_hidden_layers"],
            head_width=config["hidden_size"] // config["num_attention_heads"],
            rope_theta=rope["rope_theta"],
            eps=config["rms_norm_eps"],
        )

    def empty_cache(self, batch: int, room: int) -> Cache:
        weight = self.weights["layers.0.self_attn.k_proj.weight"]
        shape = batch, len(weight) // self.head_width, room, self.head_width

        def blanks() -> list[Tensor]:
            return [tv.zeros(shape, dtype=weight.dtype) for _ in range(self.layers)]

        return Cache(blanks(), blanks())

    def dense(self, name: str, x: Tensor) -> Tensor:
        return nn.linear(x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        return nn.rms_norm(x, x.shape[-1], self.weights[f"{name}.weight"], self.eps)

    def rotation(self, start: int, stop: int, dtype: tv.DType) -> tuple[Tensor, Tensor]:
        """The cosine and sine of the angle by which each position turns each pair of features."""
        exponents = tv.arange(0, self.head_width, 2, dtype=tv.float32) / self.head_width
        angles = tv.arange(start, stop, dtype=tv.float32)[:, None] * self.rope_theta**-exponents
        return tv.cos(angles).astype(dtype), tv.sin(angles).astype(dtype)

    def attend(self, layer: int, x: Tensor, cache: Cache, cos: Tensor, sin: Tensor) -> Tensor:
        name, stop = f"layers.{layer}.self_attn", cache.length + x.shape[1]

        def heads(part: str) -> Tensor:
            projected = self.dense(f"{name}.{part}_proj", x)
            return tv.swapaxes(projected.reshape((*x.shape[:2], -1, self.head_width)), 1, 2)

        def rotated(features: Tensor) -> Tensor:
            a, b = tv.split(features, 2, axis=-1)
            return tv.concat([a * cos - b * sin, b * cos + a * sin], axis=-1)

        keys, values = cache.keys[layer], cache.values[layer]
        keys[:, :, cache.length : stop] = rotated(heads("k"))
        values[:, :, cache.length : stop] = heads("v")
        query = rotated(heads("q"))
        mixed = nn.attention(query, keys[:, :, :stop], values[:, :, :stop], causal=True)
        return self.dense(f"{name}.o_proj", tv.swapaxes(mixed, 1, 2).reshape(x.shape))

    def feed_forward(self, name: str, x: Tensor) -> Tensor:
        gate = nn.silu(self.dense(f"{name}.gate_proj", x))
        return self.dense(f"{name}.down_proj", gate * self.dense(f"{name}.up_proj", x))

    def __call__(self, tokens: Tensor, cache: Cache) -> Tensor:
        """Add (batch, length) tokens to the cache, and give the logits of the next one."""
        x = nn.embedding(tokens, self.weights["embed_tokens.weight"])
        stop = cache.length + tokens.shape[1]
        if stop > (room := cache.keys[0].shape[2]):
            raise ValueError(f"the cache has room for {room} tokens, and needs it for {stop}")
        cos, sin = self.rotation(cache.length, stop, x.dtype)
        for layer in range(self.layers):
            name = f"layers.{layer}"
            x = x + self.attend(layer, self.norm(f"{name}.input_layernorm", x), cache, cos, sin)
            normed = self.norm(f"{name}.post_attention_layernorm", x)
            x = x + self.feed_forward(f"{name}.mlp", normed)
        cache.length = stop
        return self.dense("embed_tokens", self.norm("norm", x[:, -1]))

    def generate(self, prompt: list[int], count: int, end: int | None = None) -> Iterator[int]:
        """The next `count` tokens, or those before `end`."""
        cache, tokens = self.empty_cache(1, len(prompt) + count), prompt
        for _ in range(count):
            token = int(tv.argmax(self(tv.asarray([tokens]), cache)))
            if token == end:
                return
            yield token
            tokens = [token]


def chat_prompt(messages: list[str]) -> str:
    """The text that the model continues, for messages of the user and its own in turn."""
    roles = ["system", *["user", "assistant"] * len(messages)]
    turns = [f"{START}{role}\n{text}{END}\n" for role, text in zip(roles, [SYSTEM, *messages])]
    return f"{''.join(turns)}{START}assistant\n"


def main() -> None:
    from huggingface_hub import snapshot_download
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("messages", nargs="*")
    parser.add_argument("--tokens", type=int, default=200, help="the most in a reply (200)")
    parser.add_argument("--model", default=MODEL, help="a hub name or a folder")
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be 1 or more")
    try:
        tv.set_backend(options.backend)
        folder = Path(options.model)
        if not folder.is_dir():
            folder = Path(snapshot_download(options.model, allow_patterns=FILES))
        model = SmolLM.load(folder, getattr(tv, options.dtype))
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except (tv.TrivetError, OSError, ValueError) as error:
        sys.exit(str(error))

    history: list[str] = []
    for message in options.messages or map(str.strip, sys.stdin):
        prompt = tokenizer.encode(chat_prompt([*history, message])).ids
        reply, stream = "", DecodeStream()  # which holds back a part of a character
        for token in model.generate(prompt, options.tokens, tokenizer.token_to_id(END)):
            reply += (piece := stream.step(tokenizer, token) or "")
            print(piece, end="", flush=True)
        print()
        history += [message, reply]


if __name__ == "__main__":
    main()
