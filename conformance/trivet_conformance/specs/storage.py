"""`save` and `load`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

import trivet as tv
from trivet_conformance.inputs import Call, tensor
from trivet_conformance.spec import Spec, everywhere, one_tensor, refuses


def _round_trip(x: tv.Tensor) -> object:
    with tempfile.TemporaryDirectory() as folder:
        tv.save(Path(folder, "x.safetensors"), {"x": [x]})
        return tv.load(Path(folder, "x.safetensors"))["x"][0]


SPECS = [
    Spec(
        "save",
        examples={
            "arguments-swapped": refuses(
                Call({"x": 1}, "x.safetensors"), TypeError, "save: needs a path first, got dict"
            ),
            "not-a-tensor": refuses(
                Call("x.safetensors", [tensor(1), {2}]),
                TypeError,
                "save: x.safetensors: '1' must be a Tensor, a number, a string or a tree of them, "
                "got set",
            ),
        },
    ),
    Spec(
        "load",
        np.copy,
        everywhere(one_tensor),
        function=_round_trip,
        gradient=None,
    ),
]
