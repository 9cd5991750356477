"""Classify pictures into ImageNet's 1,000 classes with ResNet-18.

    python examples/resnet.py photo.jpg --backend numba

The weights come from the Hugging Face hub on first use, or from a folder given as --model.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor, nn

FILES = ["config.json", "model.safetensors"]
LABELS = "microsoft/resnet-50"  # whose configuration names the classes, as timm's does not
STRIDES = {"layer1": 1, "layer2": 2, "layer3": 2, "layer4": 2}


@dataclass(frozen=True)
class ResNet18:
    weights: dict[str, Tensor]

    def convolve(self, conv: str, norm: str, x: Tensor, stride: int = 1) -> Tensor:
        """A convolution, and the batch norm that follows each."""
        filters = self.weights[f"{conv}.weight"]
        x = nn.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        mean, variance, scale, shift = (self.weights[f"{norm}.{part}"] for part in parts)
        return nn.batch_norm(x, mean, variance, scale, shift)

    def block(self, name: str, x: Tensor, stride: int) -> Tensor:
        y = nn.relu(self.convolve(f"{name}.conv1", f"{name}.bn1", x, stride))
        y = self.convolve(f"{name}.conv2", f"{name}.bn2", y)
        if stride > 1:
            x = self.convolve(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
        return nn.relu(x + y)

    def __call__(self, images: Tensor) -> Tensor:
        """The logits of (batch, 3, height, width) images."""
        x = nn.relu(self.convolve("conv1", "bn1", images, stride=2))
        x = nn.max_pool2d(x, 3, stride=2, padding=1)
        for layer, stride in STRIDES.items():
            x = self.block(f"{layer}.1", self.block(f"{layer}.0", x, stride), 1)
        pooled = tv.mean(x, axis=(2, 3))
        return nn.linear(pooled, self.weights["fc.weight"], self.weights["fc.bias"])


def read_image(path: Path, settings: dict[str, Any]) -> Tensor:
    """The middle of a picture, at the size and in the units that the model was trained on."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    size, margin = settings["input_size"][1:], (1 - settings["crop_pct"]) / 2
    square = ImageOps.fit(picture, size, Image.Resampling.BICUBIC, bleed=margin)
    pixels = tv.asarray(np.asarray(square), dtype=tv.float32) / 255
    mean, deviation = (tv.asarray(settings[name], dtype=tv.float32) for name in ("mean", "std"))
    return tv.moveaxis((pixels - mean) / deviation, -1, 0)


def find(model: str, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    return Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a hub name or a folder")
    parser.add_argument("--labels", default=LABELS, help="the same, for the classes' names")
    parser.add_argument("--backend", default="numpy", help="numpy, numba, torch, triton, ...")
    options = parser.parse_args()
    try:
        tv.set_backend(options.backend)
        folder, labelled = find(options.model, FILES), find(options.labels, ["config.json"])
        names = json.loads((labelled / "config.json").read_bytes())["id2label"]
        settings = json.loads((folder / "config.json").read_bytes())["pretrained_cfg"]
        model = ResNet18(tv.load(folder / "model.safetensors"))
        images = tv.stack([read_image(path, settings) for path in options.pictures])
    except (tv.TrivetError, OSError, ValueError) as error:
        sys.exit(str(error))

    for path, chances in zip(options.pictures, nn.softmax(model(images))):
        print(path)
        for number in tv.argsort(chances, descending=True)[:3].tolist():
            print(f"{chances[number].item():8.1%}  {names[str(number)]}")


if __name__ == "__main__":
    main()
