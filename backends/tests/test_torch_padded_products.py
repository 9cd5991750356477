"""Large half products with odd sizes are padded on a GPU, and give the same values."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices

pytest.importorskip("torch")

from trivet_torch import products
from trivet_torch.nn import layers


@pytest.mark.parametrize("shape", [(9, 16, 21), (16, 13, 8), (5, 3, 1)])
@pytest.mark.parametrize(
    "device", [d for d in usable_devices() if d.startswith(("torch", "triton"))]
)
def test_values_and_gradients(monkeypatch, device, shape):
    for module in (products, layers):
        monkeypatch.setattr(module, "gains_by_padding", lambda x, *_: x.ndim == 2)
        monkeypatch.setattr(module, "is_plain", lambda _: False)
    rows, inner, columns = shape
    random = np.random.default_rng(0)
    arrays = [
        random.integers(-3, 4, s).astype("f") for s in ((rows, inner), (columns, inner), columns)
    ]
    (x, weight, bias), g = arrays, random.integers(-3, 4, (rows, columns)).astype("f")
    result, pullback = tv.vjp(tv.nn.linear, *[tv.asarray(a, device=device) for a in arrays])
    found = result, *pullback(tv.asarray(g, device=device))
    for ours, expected in zip(found, (x @ weight.T + bias, g @ weight, g.T @ x, g.sum(0))):
        flat = ours.reshape(-1)
        flat[0] += 1
        expected.flat[0] += 1
        np.testing.assert_array_equal(ours.numpy(), expected)
