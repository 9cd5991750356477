"""Both generators on long chains, and on sizes and offsets that outgrow 32 bits."""

import importlib.util

import numpy as np
import pytest

import trivet as tv

COMPILERS = {"numba:cpu": "llvmlite", "triton:cpu": "triton"}
DEVICES = [name for name, compiler in COMPILERS.items() if importlib.util.find_spec(compiler)]


@pytest.fixture(params=DEVICES, autouse=True)
def device(request, monkeypatch):
    with tv.use_backend(request.param) as device:
        if request.param == "numba:cpu":
            monkeypatch.setattr(device.backend, "threshold", 0)
        yield device


STEPS = {
    "softmax": lambda x: tv.nn.softmax(x * 3),
    "softmax of columns": lambda x: tv.nn.softmax(x * 3, axis=0),
    "growing": lambda x: tv.concat([x, x[:0] + 1, tv.ones_like(x[:1])]),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_longer_chain_has_no_larger_kernels_and_few_new_ones(step):
    def sources(steps):
        values = np.random.default_rng(0).random((20, 40))
        x, expected = tv.asarray(values), tv.asarray(values, device="numpy")
        for _ in range(steps):
            x, expected = step(x), step(expected)
        with tv.profile() as profile:
            tv.evaluate(x)
        np.testing.assert_allclose(x.numpy(), expected.numpy(), rtol=1e-9)
        return {kernel.source for kernel in profile.kernels if kernel.source}

    short, long = sources(18), sources(36)
    assert max(map(len, long)) <= 1.2 * max(map(len, short))
    assert len(long) <= 3


@pytest.mark.parametrize("size", [2**31 - 2**21 - 1, 2**31 - 8, 2**31 + 8, 2**32 + 8])
def test_the_far_end_of_a_huge_range(size):
    x, tail = tv.arange(size), np.arange(size - 50, size)
    picks = np.array([0, 2**31 - 2**22, -1, -(2**31 - 2**22)], np.int32)
    rows = size // 8
    columns = (x[: rows * 8] + 0).reshape(rows, 8).T.reshape(-1)
    for found, expected in [
        ((x % 7 + x // 9)[-50:], tail % 7 + tail // 9),
        ((x + 1)[:: -(size // 3)], np.arange(size, 0, -(size // 3))),
        (tv.concat([x, -x])[size - 50 : size + 50], [*tail, *range(0, -50, -1)]),
        (tv.take(x + 0, tv.asarray(picks)), picks.astype(np.int64) % size),
        (columns[-50:] + 0, np.arange(rows - 50, rows) * 8 + 7),
    ]:
        np.testing.assert_array_equal(found.numpy(), expected)


def test_64_bit_positions_are_divided(monkeypatch):
    monkeypatch.setattr("trivet.fusion.plan.lowering.index_dtype", lambda size: tv.int64)
    assert tv.sum(tv.arange(7 * 1003) % 7).item() == 21 * 1003


@pytest.mark.parametrize("device", [name for name in DEVICES if "numba" in name], indirect=True)
@pytest.mark.parametrize("size", [2**31 - 8, 2**32 + 8])
def test_all_of_a_huge_range_is_reduced(size):
    assert tv.sum(tv.arange(size) & 7).item() == size // 8 * 28
    assert tv.argmax(tv.arange(size) == size - 2).item() == size - 2
