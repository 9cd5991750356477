"""The conformance suite on the algorithms that only a GPU would otherwise run."""

import pytest

import trivet as tv
from trivet_conformance import testgen

pytest.importorskip("torch")

TestOnTheCpu = testgen("torch:cpu", isolated=False, per_function=True)


@pytest.fixture(autouse=True)
def _as_a_gpu(monkeypatch):
    with tv.use_backend("torch:cpu") as device:
        monkeypatch.setattr(device.backend, "on_host", False)
