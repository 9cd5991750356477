"""The example against the transformers library, with tiny random weights and with the real ones."""

import io
import json

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import trivet as tv
from examples.smollm import MODEL, SmolLM
from trivet_conformance import usable_devices

TOKENS = [[3, 52, 3, 9, 0, 17], [0, 7, 21, 21, 40, 5]]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder of shards, and the library's model."""
    sizes = {"vocab_size": 53, "hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes, tie_word_embeddings=True, eos_token_id=None))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5, generator=generator)
    model.save_pretrained(folder := tmp_path_factory.mktemp("tiny"), max_shard_size="10KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    return folder, model.eval()


@pytest.mark.parametrize(
    ("device", "dtype", "atol"),
    [*[(device, tv.float32, 1e-4) for device in usable_devices()], ("numpy", tv.bfloat16, 0.2)],
    ids=str,
)
def test_logits_are_the_librarys_when_the_text_comes_in_pieces(tiny, device, dtype, atol):
    folder, library = tiny
    expected = library(torch.tensor(TOKENS)).logits.numpy(force=True)
    with tv.use_backend(device):
        model, tokens = SmolLM.load(folder, dtype), tv.asarray(TOKENS)
        cache = model.empty_cache(2, 6)
        for start, stop in (0, 3), (3, 4), (4, 6):
            logits = model(tokens[:, start:stop], cache)
            assert logits.dtype is dtype
            np.testing.assert_allclose(logits.astype(float), expected[:, stop - 1], atol=atol)
        with pytest.raises(ValueError, match="room for 6 tokens"):
            model(tokens[:, :1], cache)


def test_another_kind_of_model_ends_with_a_message(run, tiny, tmp_path):
    config = json.loads((tiny[0] / "config.json").read_bytes()) | {"tie_word_embeddings": False}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SystemExit, match="holds no Llama with tied embeddings"):
        run("Hello", "--model", tmp_path)


def test_a_chat_with_the_real_weights_is_the_librarys(run, monkeypatch):
    questions, history = ["What is the capital of France?", "And of Spain?"], []
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for question in questions:
        history.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            history, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt, max_new_tokens=9, do_sample=False)
        reply = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], True)
        history.append({"role": "assistant", "content": reply})
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(questions)))
    replies = run("--tokens", 9).splitlines()
    assert replies == [message["content"] for message in history[1::2]]
    assert "Paris" in replies[0]
