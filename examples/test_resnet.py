"""The example with the real weights, against the transformers library's ResNet."""

import json
import re

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from transformers import ResNetConfig, ResNetForImageClassification

import trivet as tv
from examples.resnet import FILES, LABELS, ResNet18, find, read_image
from trivet_conformance import usable_devices

# From timm's names to the library's, in this order.
RENAMINGS = {
    r"^conv1": "resnet.embedder.embedder.convolution",
    r"^bn1": "resnet.embedder.embedder.normalization",
    r"^layer(\d)": lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers",
    r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
    r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    r"^fc": "classifier.1",
}


@pytest.fixture(scope="module")
def folder():
    return find("timm/resnet18.a1_in1k", FILES)


@pytest.fixture(scope="module")
def library(folder):
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes)).eval()
    weights = load_file(folder / "model.safetensors")
    for pattern, name in RENAMINGS.items():
        weights = {re.sub(pattern, name, key): x for key, x in weights.items()}
    model.load_state_dict(weights)
    return lambda images: model(torch.tensor(images)).logits.numpy(force=True)


# The interpreter would take minutes.
@pytest.mark.parametrize("device", [d for d in usable_devices() if d != "triton:cpu"])
def test_logits_are_the_librarys(folder, library, device):
    images = np.random.default_rng(0).standard_normal((2, 3, 40, 33), np.float32)
    with tv.use_backend(device):
        logits = ResNet18(tv.load(folder / "model.safetensors"))(tv.asarray(images))
    np.testing.assert_allclose(logits.numpy(), library(images), atol=1e-4)


def test_the_command_names_what_is_in_a_photograph(run, folder, library, tmp_path):
    Image.fromarray(load_sample_image("china.jpg")).save(path := tmp_path / "china.bmp")
    settings = json.loads((folder / "config.json").read_bytes())["pretrained_cfg"]
    logits = library(read_image(path, settings).numpy()[None])
    chance, number = torch.tensor(logits[0]).softmax(0).max(0)
    name = ResNetConfig.from_pretrained(LABELS).id2label[int(number)]
    assert run(path).splitlines()[1].split(maxsplit=1) == [f"{chance:.1%}", name]


def test_a_file_that_is_no_picture_ends_with_a_message(run):
    with pytest.raises(SystemExit, match="cannot identify image file"):
        run(__file__)
