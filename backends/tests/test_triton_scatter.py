"""A scatter gives the same answer whatever pending work is fused into it."""

import numpy as np
import pytest

import trivet as tv

pytestmark = pytest.mark.usefixtures("triton_device")

DATA = np.arange(40 * 3 * 5).reshape(40, 3, 5) % 11

OPERANDS = {
    "reduced updates": lambda xp, x: (x[:, 0, 0], xp.sum(x[:, 1], axis=1)),
    "reduced rows": lambda xp, x: (x[:, 0, 0], xp.max(x, axis=2)),
    "reduced indices": lambda xp, x: (xp.argmax(x[:, 0], axis=1), x[:, 1, 0]),
    "one reduced update": lambda xp, x: (x[:1, 0, 0], xp.sum(x[:1], axis=(1, 2))),
    "centred rows": lambda xp, x: (x[:, 0, 0], x[:, 1] - xp.min(x[:, 1], axis=1, keepdims=True)),
    "scanned updates": lambda xp, x: (x[:, 0, 0], xp.cumulative_sum(x[:, 1, 0])),
}


@pytest.mark.parametrize("operands", OPERANDS)
def test_each_integer_update_is_added_once(operands):
    indices, updates = OPERANDS[operands](np, DATA)
    expected = np.zeros((11, *updates.shape[1:]), np.int64)
    np.add.at(expected, indices, updates)
    target = tv.zeros(expected.shape, dtype=tv.int64)
    result = tv.scatter(target, *OPERANDS[operands](tv, tv.asarray(DATA)), reduce="add")
    np.testing.assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize("reduce", ["add", "max"])
def test_a_repeated_scatter_sees_new_operands_and_bad_indices(reduce):
    random = np.random.default_rng(0)
    expected = np.zeros((9, 200))
    x = tv.asarray(expected)
    for _ in range(4):
        rows, updates = random.integers(9, size=70), random.integers(-9, 9, (70, 200)) * 1.0
        before, old = x + 0, expected.copy()
        x = tv.scatter(x, tv.asarray(rows), tv.asarray(updates), reduce=reduce)
        {"add": np.add, "max": np.maximum}[reduce].at(expected, rows, updates)
        assert (x.tolist(), before.tolist()) == (expected.tolist(), old.tolist())
    with pytest.raises(IndexError, match="scatter: index 9 is out of range"):
        tv.scatter(x, tv.asarray(np.full(70, 9)), tv.asarray(updates), reduce=reduce).numpy()
