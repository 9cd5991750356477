"""The example against the transformers library, with tiny random weights and with the real ones."""

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertModel

import trivet as tv
from examples.minilm import MODEL, MiniLM
from trivet_conformance import usable_devices


def vectors(model, tokens, mask):
    total = (model.eval()(tokens, mask).last_hidden_state * mask[..., None]).sum(1)
    return torch.nn.functional.normalize(total).numpy(force=True)


@pytest.mark.parametrize("device", usable_devices())
def test_padded_sentences_get_the_librarys_vectors(device, tmp_path):
    sizes = {"hidden_size": 12, "intermediate_size": 20, "num_attention_heads": 3}
    model = BertModel(BertConfig(vocab_size=53, num_hidden_layers=2, **sizes))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5, generator=generator)
    model.save_pretrained(tmp_path)
    tokens = [[3, 52, 3, 9], [7, 21, 0, 0]]
    with tv.use_backend(device):
        found = MiniLM.load(tmp_path)(tv.asarray(tokens), tv.asarray(tokens) == 0)
    expected = vectors(model, torch.tensor(tokens), torch.tensor(tokens) != 0)
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)


def test_the_command_ranks_as_the_library_does_with_the_real_weights(run):
    sentences = ["A cat sleeps", "Interest rates rose again this spring", "The kitten naps"]
    encoded = AutoTokenizer.from_pretrained(MODEL)(sentences, padding=True, return_tensors="pt")
    query, far, near = vectors(
        BertModel.from_pretrained(MODEL), encoded["input_ids"], encoded["attention_mask"]
    )
    cosines, ranked = zip(*[line.split(maxsplit=1) for line in run(*sentences).splitlines()])
    assert list(ranked) == sentences[:0:-1]
    assert list(map(float, cosines)) == pytest.approx([query @ near, query @ far], abs=6e-4)
