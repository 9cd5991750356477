"""Most conformance cases are small, and so would miss the calls that large tensors get."""

import sys

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import Outcome, generate, run_case

pytest.importorskip("torch")

FAMILIES = ["indexing", "linalg", "masking", "reductions", "sets", "subscripts"]


@pytest.fixture(scope="module")
def cases():
    return [case for case in generate("torch:cpu") if case.overrides]


@pytest.mark.parametrize("family", FAMILIES)
def test_cases_hold_when_no_tensor_counts_as_small(family, cases, monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("trivet_torch.") and hasattr(module, "FEW"):
            monkeypatch.setattr(module, "FEW", 0)
    for case in [case for case in cases if case.family == family]:
        result = run_case(case, "torch:cpu")
        assert result.outcome is not Outcome.FAILED, f"{case.id}: {result.detail}"


RANDOM = np.random.default_rng(0)


def on_torch(*arrays):
    return [tv.asarray(array, device="torch:cpu") for array in arrays]


@pytest.mark.parametrize(("bins", "row"), [(1, (16,)), (500, (4, 5)), (70_000, (17,)), (500, (3,))])
def test_scattered_sums_of_shared_rows(bins, row):
    x, slots = RANDOM.integers(9, size=(bins, *row)), RANDOM.zipf(1.3, 100_000) % bins
    updates = RANDOM.integers(-9, 9, (len(slots), *row))
    operands = on_torch(x.astype("float32"), slots - bins, updates.astype("float32"))
    np.add.at(x, slots, updates)
    np.testing.assert_array_equal(tv.scatter(*operands, reduce="add").numpy(), x)


@pytest.mark.parametrize("size", [3000, 10**6])
@pytest.mark.parametrize("repeats", [0, 1])
def test_one_repeat_among_many_slots_is_found(size, repeats):
    slots = RANDOM.permutation(size)[:2500]
    slots[:repeats] = slots[-1]
    x, updates = np.zeros(size), np.arange(2500.0)
    found = tv.scatter(*on_torch(x, slots, updates))
    x[slots[repeats:]] = updates[repeats:]
    np.testing.assert_array_equal(found.numpy(), x)


@pytest.mark.parametrize("scale", [1, 1e30, 1e-30])
def test_norms_of_columns(scale):
    x = (RANDOM.random((3, 1001, 401)) * scale).astype("float32")
    found = tv.linalg.vector_norm(*on_torch(x), axis=1).numpy()
    np.testing.assert_allclose(found, np.linalg.vector_norm(x.astype(float), axis=1), rtol=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy_in_blocks(reduction):
    logits, labels = RANDOM.normal(size=(301, 9001)), RANDOM.integers(9001, size=301)
    losses = np.log(np.exp(logits).sum(1)) - logits[range(301), labels]
    labels[::7], losses[::7] = -100, 0
    expected = {"mean": losses.sum() / 258, "sum": losses.sum(), "none": losses}[reduction]
    found = tv.nn.cross_entropy(*on_torch(logits, labels), reduction=reduction)
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-12)


def test_scattered_negative_zeros_keep_their_sign():
    x, updates = np.full((2, 16), -0.0, "float32"), np.full((600, 16), -0.0, "float32")
    assert tv.all(tv.signbit(tv.scatter(*on_torch(x, np.arange(600) % 2, updates), reduce="add")))
