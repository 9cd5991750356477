"""Products as kernels, with a bias in the library's call, and padded for a GPU."""

import numpy as np
import pytest

import trivet as tv
from trivet import nn

pytestmark = pytest.mark.usefixtures("triton_device")

RNG = np.random.default_rng(0)


def whole(*shape):
    """Numbers whose sums of products are exact, even in float16."""
    return RNG.integers(-2, 3, shape).astype(np.float16)


def launched(compute, *arrays):
    tensors = list(map(tv.asarray, arrays))
    with tv.profile() as p:
        results = compute(*tensors)
        tv.evaluate(*results)
    for result, expected in zip(results, compute(*arrays), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected)
    return [launch.name if launch.source is None else "kernel" for launch in p.kernels]


@pytest.mark.parametrize("rows", [1, 3])
def test_few_rows_share_a_kernel_with_the_work_after_them(rows):
    arrays = whole(rows, 300), whole(300, 230), whole(230)
    assert launched(lambda x, w, b: [abs(x @ w + b)], *arrays) == ["kernel"]


SUMS = {
    "bias": (lambda x, w, b: [x @ w + b], ["linear"]),
    "bias first": (lambda x, w, b: [b[None] + x.reshape(2, 150, 4) @ w], ["linear"]),
    "named product": (lambda x, w, b: [(y := x @ w) + b, y], ["matmul", "kernel"]),
    "product used again": (lambda x, w, b: [((y := x @ w) + b) * y], ["matmul", "kernel"]),
    "column": (lambda x, w, b: [x @ w + b[:, None]], ["matmul", "kernel"]),
    "more axes": (lambda x, w, b: [x @ w + b[None, None]], ["matmul", "kernel"]),
    "two products": (lambda x, w, b: [x @ w + x @ w], ["matmul", "matmul", "kernel"]),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_library_adds_a_bias_to_a_product_that_nothing_else_needs(name):
    compute, expected = SUMS[name]
    assert launched(compute, whole(300, 4), whole(4, 300), whole(300)) == expected


def test_a_product_that_waits_for_its_bias_sees_no_later_write():
    def compute(x, w, b):
        x = x.copy()
        y = x @ w
        y += b
        x[0] = 9
        return y, x

    assert "linear" in launched(compute, whole(300, 4), whole(4, 300), whole(300))


@pytest.fixture
def _padding(monkeypatch):
    monkeypatch.setattr("trivet_torch.alignment._LEAST_SIDE", 5)
    monkeypatch.setattr("trivet_torch.alignment._LEAST_WORK", 0)


@pytest.mark.usefixtures("_padding")
def test_padding_changes_no_value_and_follows_writes():
    def compute(x, w, other):
        y = (x @ w).reshape(3, 3, 13) * 2
        rows = y.reshape(9, 13)
        results = [rows @ w.T, rows.T @ x]
        rows[1] = 1
        w = w.copy()
        results.append(rows @ w.T)
        w[0] = 2
        return *results, rows @ w.T, other.T @ x, y

    launched(compute, whole(9, 11), whole(11, 13), whole(9, 7))


@pytest.mark.usefixtures("_padding")
def test_padding_lets_no_infinity_spread():
    x, weight, bias = whole(9, 11) * 0 + 1, whole(13, 11) * 0 + 1, whole(13)
    x[0, 0] = np.inf
    y = nn.linear(*map(tv.asarray, (x, weight, bias)))
    np.testing.assert_array_equal((y @ tv.asarray(weight)).numpy(), (x @ weight.T + bias) @ weight)


@pytest.mark.parametrize("key_heads", [4, 2])
def test_attention_of_one_query_and_its_gradient(key_heads):
    arrays = [RNG.normal(size=(2, 4, 1, 8)), *RNG.normal(size=(2, 2, key_heads, 40, 8))]
    hidden = RNG.random((2, 1, 1, 40)) < [[[[0.5]]], [[[1]]]]

    def run(device):
        mask = tv.asarray(hidden, device=device)
        step = tv.value_and_grad(lambda each: tv.sum(nn.attention(*each, mask_out=mask) ** 2))
        return tv.tree_leaves(step([tv.asarray(array, device=device) for array in arrays]))

    for got, expected in zip(run(None), run("numpy")):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-10, atol=1e-14)
    with tv.profile() as p:
        tv.evaluate(nn.attention(*map(tv.asarray, arrays)))
    assert [bool(launch.source) for launch in p.kernels] == [True] * 3
