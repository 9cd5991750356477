"""The NumPy backend's work in chunks, at sizes that take several, against the definitions."""

from functools import partial

import numpy as np
import pytest

import trivet as tv
import trivet.numpy as tnp
from trivet.backend import use_overrides

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        partial(tv.random.integers, low=-7, high=90, dtype="int8"),
        partial(tv.random.integers, low=2**63, high=2**63 + 9, dtype="uint64"),
        partial(tv.random.integers, low=0, high=2**20 - 3),  # some need their second word
        partial(tv.random.integers, low=0, high=2**31 + 5),
        *[partial(tv.random.bernoulli, p=p) for p in (0.3, 1)],
        *[partial(tv.random.uniform, dtype=dtype) for dtype in ("float32", "float64")],
        *[partial(tv.random.normal, dtype=dtype) for dtype in ("float32", "float64")],
    ],
)
def test_draws_have_the_definitions_bits(draw):
    key, shape = tv.random.key(3), (7, 37_451)
    with use_overrides(False):
        expected = draw(key, shape=shape).numpy()
    np.testing.assert_array_equal(draw(key, shape=shape).numpy(), expected, strict=True)


@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_masked_rows(share):
    x, mask = RANDOM.random((300, 500, 2)), RANDOM.random((300, 500)) < share
    np.testing.assert_array_equal(tv.asarray(x)[mask].numpy(), x[mask], strict=True)


def test_allclose_looks_at_every_piece():
    x = tv.ones((300, 500))
    y = x.T.copy().T
    assert tv.allclose(x, y)
    x[-1, -1] = y[-1, -1] = np.nan
    assert tv.allclose(x, y, equal_nan=True)
    assert not tv.allclose(x, y)


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
@pytest.mark.parametrize(("shape", "axis"), [((2000,), 0), ((9, 300), 1), ((3, 200, 4), 1)])
@pytest.mark.parametrize("distinct", [3, 150])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_takes_the_first_of_ties_in_any_row(device, shape, axis, distinct, largest):
    x = RANDOM.integers(distinct, size=shape).astype(np.float32)
    expected = np.argsort(-x if largest else x, axis, stable=True).take(range(7), axis)
    found = tv.topk(tv.asarray(x, device=device), 7, axis=axis, largest=largest).indices
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.parametrize(("shape", "axis"), [((20_011,), 0), ((3, 9001), 1), ((2, 8000, 3), 1)])
@pytest.mark.parametrize("distinct", [1, 3, 3000, 10**6])
@pytest.mark.parametrize("nans", [0, 2, 200])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_long_rows_looks_into_the_right_blocks(
    shape, axis, distinct, nans, largest, monkeypatch
):
    monkeypatch.setattr("trivet_numpy.searching._SHORTEST_BLOCK", 32)
    x = RANDOM.integers(distinct, size=shape).astype(np.float32)
    x.flat[RANDOM.integers(x.size, size=nans)] = np.nan
    x.flat[-1] = distinct if largest else -1  # after the last whole block
    ranks = np.nan_to_num(x, nan=np.inf)
    expected = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(7), axis)
    found = tv.topk(tv.asarray(x, device="numpy"), 7, axis=axis, largest=largest).indices
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.parametrize("size", [1024, 70_001])
def test_bincount(size):
    x, weights = RANDOM.integers(50, size=size), RANDOM.integers(9, size=size) / 4
    for given in (None, weights):
        found = tv.bincount(tv.asarray(x), given).numpy()
        np.testing.assert_array_equal(found, np.bincount(x, given), strict=True)


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
def test_bincount_of_the_greatest_integer_is_refused(device):
    with pytest.raises(ValueError, match="too many elements"):
        tv.bincount(tv.asarray([1, 2**63 - 1], device=device))


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_rows_are_added_at_indices_of_either_sign(dtype):
    expected, rows = np.zeros((40, 3, 11), dtype), RANDOM.integers(-40, 40, 2500)
    updates = RANDOM.integers(9, size=(2500, 3, 11)).astype(dtype)
    found = tv.scatter(tv.asarray(expected), tv.asarray(rows), updates, reduce="add")
    np.add.at(expected, rows, updates)
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("target", [tv.int32, tv.int64])
def test_one_bad_float_among_many_saturates(source, target):
    least, greatest = target.limits
    for value, expected in [(np.nan, 0), (np.inf, greatest), (-np.inf, least)]:
        for position in (0, 500, -1):
            x = tv.ones(1003, dtype=source)
            x[position] = value
            assert tv.astype(x, target)[position].item() == expected


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_long_runs_of_negative_halves_are_put_in_order(device, dtype):
    host = np.repeat([-1.0, -2.0, -3.0], [1, 50_000, 1])
    x = tv.asarray(host, dtype=dtype, device=device)
    assert tv.sort(x).tolist() == sorted(host)
    assert tv.sort(x, descending=True).tolist() == host.tolist()
    assert tv.unique_values(x).tolist() == [-3, -2, -1]
    for k in (1, 100):
        assert tv.topk(x, k).values.tolist() == host[:k].tolist()
        assert tv.topk(x, k, largest=False).values.tolist() == sorted(host)[:k]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((200_001,), 0), ((65_537,), 0), ((77, 3001), 1), ((301, 1001), 0), ((3, 40_000, 2), 1)],
)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("order", "CF")
def test_running_sums_in_slabs(shape, axis, dtype, order):
    x = RANDOM.integers(-9, 99, shape).astype(dtype, order)
    x.flat[-700], x.flat[-5] = np.inf, np.nan  # which must reach no other row
    expected = x.astype(np.promote_types(dtype, "float64")).cumsum(axis).astype(dtype)
    np.testing.assert_array_equal(tv.cumulative_sum(tv.asarray(x), axis=axis).numpy(), expected)


def test_a_long_sum_that_casts_stays_accurate():
    total = tv.sum(tv.full((3, 7_000_001), 0.1, dtype=tv.float16), dtype=tv.float32)
    assert total.item() == pytest.approx(21_000_003 * float(np.float16(0.1)), rel=1e-6)


def test_a_running_sum_keeps_the_terms_after_a_cancellation():
    x = tv.ones(100_000, dtype=tv.float32)
    x[0], x[50_000] = 1e30, -1e30
    assert tv.cumulative_sum(x)[-1].item() == 49_999


@pytest.mark.parametrize(
    "keys",
    [
        RANDOM.random((3, 700)),
        RANDOM.choice([-np.inf, -0.0, 0.0, 1.5, np.nan], (3, 700)),
        RANDOM.integers(-9, 9, (3, 700)).astype("float32"),
        RANDOM.integers(-9, 9, (3, 700), "int32"),
        *[RANDOM.choice([1 - 2**bits, 0, 2**bits - 1], (3, 700)) for bits in (53, 54, 63)],
        RANDOM.integers(2**63, 2**63 + 9, (3, 700), "uint64"),
    ],
)
def test_long_argsort_is_stable(keys):
    expected = keys.argsort(stable=True)
    np.testing.assert_array_equal(tv.argsort(tv.asarray(keys)).numpy(), expected, strict=True)
    np.testing.assert_array_equal(tv.argsort(tv.asarray(keys.T), axis=0).numpy(), expected.T)


@pytest.mark.parametrize("places", [[20], [3, 30], [38]])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("levels", [4, 10**9])
def test_argpartition_parts_ties_as_a_stable_sort_does(places, axis, levels):
    x = np.random.default_rng(0).integers(0, levels, (40, 40)).astype(float)
    x[::7, ::7] = np.nan
    found = np.asarray(tnp.argpartition(tv.asarray(x, device="numpy"), places, axis))
    cuts = [cut for place in places for cut in (place, place + 1)]
    pieces = [np.split(order, cuts, axis) for order in (found, x.argsort(axis, stable=True))]
    for ours, stable in zip(*pieces):
        np.testing.assert_array_equal(np.sort(ours, axis), np.sort(stable, axis))


def test_a_long_correlation_of_float32_does_not_drift():
    x = tv.full(1_000_003, 0.1, dtype=tv.float32, device="numpy")
    exact = 10**6 * float(np.float32(0.1)) ** 2
    np.testing.assert_allclose(np.asarray(tnp.correlate(x, x[3:])), exact, rtol=5e-6)
