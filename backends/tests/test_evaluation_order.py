"""One tensor never shows two values, whenever and however often a fusing backend computes it."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices


@pytest.fixture(autouse=True, params=[d for d in usable_devices() if d[:5] in ("numba", "trito")])
def device(request, monkeypatch):
    with tv.use_backend(request.param) as device:
        monkeypatch.setattr(device.backend, "threshold", 0, raising=False)
        yield device


def floats(*shape):
    return tv.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def distances():
    return tv.sum((floats(40, 1, 7) - floats(30, 7) * 3) ** 2, axis=2)


PENDING = {
    "short-sums": lambda: tv.sum(floats(300, 12), axis=1),
    "sums-of-a-broadcast": distances,
    "after-a-sum": lambda: distances() * 3,
    "running-sums": lambda: tv.cumulative_sum(floats(9, 70), axis=1),
    "products": lambda: tv.prod(floats(40, 1, 7) + floats(30, 7), axis=2),
}


@pytest.mark.parametrize("make", PENDING.values(), ids=PENDING)
def test_a_fold_is_computed_once(make):
    for _ in range(6):  # until the graph is recognised without being walked
        x = make()
        first, part = (x + 0).numpy(), x[1:3].numpy()
        with tv.profile() as p:
            np.testing.assert_array_equal(x.numpy(), first)
        np.testing.assert_array_equal(part, first[1:3])
        assert not {"sum", "prod"} & {op for kernel in p.kernels for op in kernel.operations}


def test_a_sum_that_only_another_pending_value_holds_is_computed_once():
    def pair():
        sums = distances()
        return sums + 0, sums * 1

    for _ in range(6):
        pair()[0].numpy()
    a, b = pair()
    np.testing.assert_array_equal(a.numpy(), b[::-1].numpy()[::-1])


def test_a_sum_that_nothing_else_holds_is_not_stored():
    nearest = tv.argmin(distances(), axis=1)
    with tv.profile() as p:
        tv.evaluate(nearest)
    assert sum(kernel.bytes_written for kernel in p.kernels) == nearest.nbytes
