"""The example against the transformers library, with the real weights and with tiny random ones."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import GPT2Config, GPT2LMHeadModel

import trivet as tv
from examples.gpt2 import FILES, GPT2
from trivet_conformance import usable_devices

DEVICES = usable_devices()
CASES = [("tiny", device) for device in DEVICES]
CASES += [("real", device) for device in DEVICES if device != "triton:cpu"]  # an interpreter
PROMPT = "Alan Turing theorized that computers would one day become"


class Reference(NamedTuple):
    folder: Path
    prompt_length: int
    tokens: np.ndarray
    """The prompt and its greedy continuation."""
    logits: np.ndarray


def reference(folder, prompt, count):
    model, tokens = GPT2LMHeadModel.from_pretrained(folder).eval(), torch.tensor(prompt)
    options = {"attention_mask": torch.ones_like(tokens), "do_sample": False, "pad_token_id": 0}
    tokens = model.generate(tokens, max_new_tokens=count, **options)
    return Reference(folder, len(prompt[0]), tokens.numpy(), model(tokens).logits.numpy(force=True))


@pytest.fixture(scope="module")
def real():
    folder = Path(snapshot_download("distilbert/distilgpt2", allow_patterns=FILES))
    return reference(folder, [tokenizer_in(folder).encode(PROMPT).ids], 16)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    sizes = {"vocab_size": 53, "n_positions": 16, "n_embd": 24, "n_layer": 2, "n_head": 3}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=None, eos_token_id=None))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():  # the library starts biases at 0, which would test nothing
        torch.nn.init.normal_(weight, std=0.5, generator=generator)
    model.save_pretrained(folder := tmp_path_factory.mktemp("tiny"))
    return reference(folder, [[3, 52, 3], [0, 7, 21]], 4)


def tokenizer_in(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    name, device = request.param
    expected = request.getfixturevalue(name)
    with tv.use_backend(device):
        return GPT2.load(expected.folder), tv.asarray(expected.tokens), expected


def test_greedy_tokens_are_the_librarys(case):
    model, tokens, expected = case
    prompt, rest = tv.split(tokens, [expected.prompt_length], axis=1)
    assert tv.concat(list(model.generate(prompt, rest.shape[1])), axis=1).tolist() == rest.tolist()


def test_logits_agree_without_a_cache(case):
    model, tokens, expected = case
    logits = model.logits(model.features(tokens))
    np.testing.assert_allclose(logits.numpy(), expected.logits, rtol=0, atol=1e-3)


def test_logits_agree_when_the_text_comes_in_pieces(case):
    model, tokens, expected = case
    caches = model.empty_caches(*tokens.shape)
    for piece in slice(0, 3), slice(3, 4), slice(4, None):
        logits = model.logits(model.features(tokens[:, piece], caches, piece.start))
        np.testing.assert_allclose(logits.numpy(), expected.logits[:, piece], rtol=0, atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_a_step_writes_its_own_part_of_the_cache_only(tiny, device):
    with tv.use_backend(device):
        model = GPT2.load(tiny.folder)
        caches = model.empty_caches(1, 256)
        tv.evaluate(*tv.tree_leaves(caches))
        with tv.profile() as profile:
            tv.evaluate(model.features(tv.asarray([[5]]), caches, 2))
    assert sum(kernel.bytes_written for kernel in profile.kernels) < caches[0][0].nbytes


def test_the_command_prints_the_librarys_text(run, real):
    count = real.tokens.shape[1] - real.prompt_length
    text = tokenizer_in(real.folder).decode(real.tokens[0].tolist())
    assert run(PROMPT, "--tokens", count) == text + "\n"


@pytest.fixture
def folder(tiny, real, tmp_path):
    shutil.copytree(tiny.folder, tmp_path, dirs_exist_ok=True)
    shutil.copy(real.folder / "tokenizer.json", tmp_path)
    return tmp_path


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_the_command_takes_a_folder_and_a_dtype(run, folder, dtype):
    arguments = "A", "--model", folder, "--tokens", 1
    assert run(*arguments, "--dtype", dtype) == run(*arguments) != "A\n"


@pytest.mark.parametrize(("prompt", "count"), [("", 1), ("A", 0), ("A", 16)])
def test_the_command_refuses_a_text_that_does_not_fit(run, folder, capsys, prompt, count):
    with pytest.raises(SystemExit):
        run(prompt, "--model", folder, "--tokens", count)
    assert "16 at most" in capsys.readouterr().err


def test_a_folder_with_no_model_ends_with_a_message(run, tmp_path):
    with pytest.raises(SystemExit, match=r"config\.json"):
        run("--model", tmp_path)
