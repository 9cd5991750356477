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


def test_a_large_result_of_short_sums_adds_in_one_order_and_is_not_stored():
    points, centres = floats(600, 1, 7), floats(500, 7) * 3
    for _ in range(5):  # until the graph is recognised without being walked
        squares = tv.sum((points - centres) ** 2, axis=2)
        with tv.profile() as p:
            tv.evaluate(least := tv.min(squares, axis=1))
        assert p.peak_bytes < squares.nbytes / 16
    row, picked = squares[3].numpy(), squares[tv.asarray([5]), ::2].numpy()
    whole = squares.numpy()
    np.testing.assert_array_equal(least.numpy(), whole.min(axis=1))
    np.testing.assert_array_equal(row, whole[3])
    np.testing.assert_array_equal(picked, whole[[5], ::2])


@pytest.mark.parametrize("is_negative", [tv.signbit, lambda x: tv.copysign(1.0, x) < 0])
def test_a_nan_keeps_the_sign_that_it_has_shown(is_negative):
    for _ in range(6):
        negated = -tv.asarray(np.full(64, np.nan, np.float32))
        x = negated + floats(64)  # which a compiler turns into a subtraction, while both wait
        first = is_negative(x).numpy()
        tv.evaluate(negated)
        np.testing.assert_array_equal(is_negative(x).numpy(), first)
        np.testing.assert_array_equal(np.signbit(x.numpy()), first)
