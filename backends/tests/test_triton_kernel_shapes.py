"""The special shapes that a kernel can take: each gives NumPy's answer, with less traffic."""

import contextlib
import functools
import signal

import numpy as np
import pytest
import scipy.special
import torch

import trivet as tv
from trivet_triton import interpreter

pytestmark = pytest.mark.usefixtures("triton_device")

RNG = np.random.default_rng(0)


@pytest.fixture
def elements_loaded(monkeypatch):
    """How many elements a computation really loads, which only the interpreter can tell."""
    load, counts = interpreter._builder.create_masked_load, []

    def counting(pointers, mask, *options):
        counts.append(int(np.broadcast_to(mask.data, pointers.data.shape).sum()))
        return load(pointers, mask, *options)

    def measure(compute, *arrays):
        tensors = [tv.asarray(array, device="triton:cpu") for array in arrays]
        counts.clear()
        return compute(*tensors).numpy(), sum(counts)

    monkeypatch.setattr(interpreter._builder, "create_masked_load", counting)
    return measure


@pytest.mark.parametrize("shape", [(70, 90), (3, 33, 1000), (17, 5, 16)])
def test_a_transposition_is_tiled(shape):
    array = RNG.integers(99, size=shape)
    axes = tuple(reversed(range(len(shape))))
    x, other = tv.asarray(array), tv.asarray(array.T.copy())
    target = tv.zeros((shape[-1] + 1, *shape[-2::-1]), dtype=tv.int64)
    tv.evaluate(target)
    with tv.profile() as p:
        total, flat = other + tv.permute_dims(x, axes), tv.permute_dims(x, axes).reshape(-1)
        assert (total.tolist(), flat.tolist()) == ((2 * array.T).tolist(), array.T.ravel().tolist())
        target[1:] = tv.permute_dims(x, axes)
        tv.evaluate(target)
    assert target[1:].tolist() == array.T.tolist()
    assert ["column_mask" in k.source or "full_end" in k.source for k in p.kernels] == [True] * 3


@pytest.mark.parametrize("k", [-40, -1, 0, 17])
@pytest.mark.parametrize("name", ["tril", "triu"])
def test_loads_under_an_index_mask_are_skipped(elements_loaded, name, k):
    array = RNG.random((2, 200, 204)) + 1
    expected = getattr(np, name)(array, k)
    result, loaded = elements_loaded(lambda x: getattr(tv, name)(x, k=k), array)
    np.testing.assert_array_equal(result, expected)
    assert loaded <= np.count_nonzero(expected) + 16 * 400


def test_a_load_that_something_else_needs_is_not_skipped():
    array = RNG.random((50, 60))
    x = tv.asarray(array)
    np.testing.assert_array_equal((tv.tril(x) + x).numpy(), np.tril(array) + array)
    masked = tv.where(tv.tril_mask(x.shape), 0, x - tv.max(x, axis=1, keepdims=True))
    np.testing.assert_array_equal(masked.numpy(), np.tril(array - array.max(1, keepdims=True)))


@pytest.mark.parametrize("hit", [None, 5, 150_000, -1])
@pytest.mark.parametrize("name", ["any", "all"])
def test_any_and_all_stop_at_a_hit(elements_loaded, name, hit):
    array = np.full(300_001, name == "all")
    if hit is not None:
        array[hit] ^= True
    result, loaded = elements_loaded(getattr(tv, name), array)
    assert result == getattr(np, name)(array)
    assert loaded <= (array.size if hit is None else hit % array.size) + 25_000


def test_an_early_hit_skips_no_check_or_store():
    indices = np.zeros(300_000, int)
    indices[-1] = 7
    with pytest.raises(IndexError, match="index 7"):
        bool(tv.any(tv.take(tv.asarray([1.0]), tv.asarray(indices)) > 0))
    mask = tv.asarray(indices) == 0
    found, missing = tv.any(mask), tv.all(mask)
    tv.evaluate(mask, found, missing)
    assert (found.item(), missing.item(), mask.tolist()) == (True, False, (indices == 0).tolist())


@pytest.mark.parametrize(
    ("shape", "axis"), [((300_001,), 0), ((2, 270_000), 1), ((70_003, 3), 0), ((2, 9000, 40), 1)]
)
def test_a_long_scan_runs_in_blocks(shape, axis):
    array = RNG.integers(-9, 9, shape)
    x = tv.asarray(array)
    with tv.profile() as p:
        result = tv.cumulative_sum(x, axis=axis)
        tv.evaluate(result)
    assert 1.9 * x.nbytes < sum(k.bytes_read for k in p.kernels) < 2.2 * x.nbytes
    assert sum(k.bytes_written for k in p.kernels) < 1.1 * x.nbytes
    result[0] += 1
    expected = array.cumsum(axis)
    expected[0] += 1
    np.testing.assert_array_equal(result.numpy(), expected)
    signs = np.where(array < 0, -1, 1)
    products = tv.cumulative_prod(tv.asarray(signs), axis=axis)
    np.testing.assert_array_equal(products.numpy(), signs.cumprod(axis))


def test_one_pass_over_exponentials_keeps_special_values():
    array = RNG.normal(0, 30, (7, 5000)).astype(np.float32)
    array[1, ::2], array[2], array[3, 4500], array[4, 9] = -np.inf, -np.inf, np.inf, np.nan
    array[5, :4600] = -np.inf
    x = tv.asarray(array)
    with tv.profile() as p:
        totals = tv.sum(tv.exp(x - tv.max(x, axis=1, keepdims=True)), axis=1).numpy()
    assert [k.bytes_read for k in p.kernels] == [x.nbytes]
    finite = [0, 1, 5, 6]
    expected = scipy.special.logsumexp(array[finite].astype(float), 1) - array[finite].max(1)
    np.testing.assert_allclose(totals[finite], np.exp(expected), rtol=1e-5)
    assert np.isnan(totals[2:5]).all()


def test_division_by_a_row_is_exact_for_zeros():
    specials = np.array([0.0, -0.0, 1e-45, -3, np.inf, -np.inf, np.nan], np.float32)
    array = np.tile(specials, (7, 1))
    divisors = tv.max(tv.asarray(array.T), axis=1, keepdims=True)
    result = (tv.asarray(array) / divisors).numpy()
    with np.errstate(all="ignore"):
        expected = array / array.T[:, :1]
    assert repr(result.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("width", [2, 3, 16])
def test_a_short_inner_sum_is_unrolled(width):
    points, centres = RNG.integers(99, size=(3000, width)), RNG.integers(99, size=(70, width))

    def nearest(xp, points, centres):
        return xp.argmin(xp.sum((points[:, None] - centres) ** 2, axis=2), axis=1)

    tensors = tv.asarray(points * 1.0), tv.asarray(centres * 1.0)
    with tv.profile() as p:
        assert nearest(tv, *tensors).tolist() == nearest(np, points, centres).tolist()
    assert [k.bytes_written for k in p.kernels] == [3000 * 8]


def test_results_take_the_memory_of_dead_inputs():
    array = RNG.random(300_000)
    mean, weights, step = tv.asarray(array), tv.asarray(array), tv.asarray(array)
    with tv.profile() as p:
        for _ in range(3):
            mean = 0.5 * mean + step
            weights -= mean
            tv.evaluate(mean, weights)
    assert p.peak_bytes == 0
    np.testing.assert_allclose(weights.numpy(), array * (1 - 1.5 - 1.75 - 1.875))
    np.testing.assert_array_equal(step.numpy(), array)


@pytest.mark.parametrize("holder", [lambda x: x * 1, lambda x: x[...], lambda x: tv.flip(x) + 0])
def test_memory_that_something_still_reads_is_not_taken(holder):
    array = RNG.random(300_000)
    x = tv.asarray(array)
    other = holder(x)
    x = x + 1
    tv.evaluate(x)
    np.testing.assert_array_equal(np.sort(other.numpy()), np.sort(array))
    x = x + tv.flip(x)
    np.testing.assert_array_equal(x.numpy(), (array + 1) + (array + 1)[::-1])


def test_an_interrupt_does_not_apply_an_overwriting_kernel_twice(monkeypatch, request):
    # A process that was started in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def launch_then_interrupt(*arguments, launch=interpreter.run):
        launch(*arguments)
        signal.raise_signal(signal.SIGINT)

    x = tv.asarray(np.zeros(300_000), device="triton:cpu") + 1
    with monkeypatch.context() as patch:
        patch.setattr(interpreter, "run", launch_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            tv.evaluate(x)
    assert set(x.tolist()) == {1}


def test_the_parts_of_a_split_share_one_stored_value():
    array = RNG.random((50, 90))
    parts = tv.split(tv.asarray(array) + 1, 3, axis=1)
    with tv.profile() as p:
        assert [part.tolist() for part in parts] == [a.tolist() for a in np.split(array + 1, 3, 1)]
    assert len(p.kernels) == 1


def test_long_rows_load_their_index_once_for_a_tile(elements_loaded):
    array, rows = RNG.random((6, 5, 4000)), RNG.integers(5, size=9)
    result, loaded = elements_loaded(lambda x, i: tv.tril(x[:, i], k=2500), array, rows)
    np.testing.assert_array_equal(result, np.tril(array[:, rows], 2500))
    assert loaded < 0.65 * result.size


@pytest.mark.parametrize("places", [1, 7, 400, 90_000])
@pytest.mark.parametrize("count", [31, 64, 1100, 5000])
@pytest.mark.parametrize(
    ("reduce", "dtype"), [(None, "f"), ("add", "f"), ("add", "i"), ("min", "q"), ("max", "I")]
)
def test_every_way_to_scatter_agrees_with_numpy(reduce, dtype, count, places):
    array, updates = (RNG.integers(99, size=(n, 3)).astype(dtype) for n in (places, count))
    rows = RNG.zipf(1.3, count) % places
    expected, x = array.copy(), tv.asarray(array)
    if reduce:
        {"add": np.add, "min": np.minimum, "max": np.maximum}[reduce].at(expected, rows, updates)
    else:
        expected[rows] = updates
    result = tv.scatter(x, tv.asarray(rows), tv.asarray(updates), reduce=reduce)
    if not reduce:
        x[tv.asarray(rows)] = tv.asarray(updates)
    np.testing.assert_array_equal(result.numpy(), expected)
    np.testing.assert_array_equal(x.numpy(), array if reduce else expected)


@pytest.mark.parametrize("places", [7, 90_000])
def test_a_refused_assignment_writes_nothing(places):
    x = tv.asarray(np.zeros((places, 2)))
    for target in (x.copy(), x):
        target[tv.asarray([1, places, 2])] = tv.asarray(np.ones((3, 2)))
        with pytest.raises(IndexError, match=f"index {places} is out of range"):
            target.numpy()
        assert not tv.any(target)


def test_equal_updates_at_equal_places_all_count():
    rows = tv.broadcast_to(tv.asarray(2), (3000,))
    assert tv.scatter(tv.zeros(3, dtype=tv.int32), rows, 1, reduce="add").tolist() == [0, 0, 3000]


@pytest.mark.parametrize("places", [1, 50])
def test_a_scatter_add_reads_each_update_once(elements_loaded, places):
    array, updates = np.zeros((places, 512)), np.ones((700, 512))
    rows = RNG.integers(places, size=700)
    result, loaded = elements_loaded(
        lambda *arrays: tv.scatter(*arrays, reduce="add"), array, rows, updates
    )
    np.testing.assert_array_equal(result[:, 9], np.bincount(rows))
    assert loaded < 1.6 * updates.size


def test_division_by_a_row_is_exact_for_any_bits():
    bits = RNG.integers(2**32, size=(2000, 200), dtype=np.uint32)
    bits[:500] %= 2**16  # subnormals, whose quotients can be ties
    array = bits.view(np.float32)
    divisors = array[::-1, :1].copy()
    divisors[:500, 0] = np.arange(500) * 2
    x = tv.asarray(array)
    by_row = tv.max(tv.asarray(np.repeat(divisors, 200, axis=1)), axis=1, keepdims=True)
    with tv.profile() as p:
        result = (x / by_row).numpy()
    assert "divide_by_row" in p.kernels[0].source
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, array / divisors)


def test_many_rows_stay_in_registers_while_few_columns_go_by():
    points, centres = RNG.integers(99, size=(140_000, 2)), RNG.integers(99, size=(9, 2))

    def nearest(xp, points, centres):
        return xp.argmin(xp.sum(abs(points[:, None] - centres), axis=2), axis=1)

    with tv.profile() as p:
        result = nearest(tv, tv.asarray(points), tv.asarray(centres)).numpy()
    np.testing.assert_array_equal(result, nearest(np, points, centres))
    assert ["for start in" in k.source for k in p.kernels] == [True]


@pytest.mark.parametrize("divisor", [2.0, 0.1, 2.0**-126, 2.0**126, 2.0**127, 2.0**-127, -4.0, 0.0])
def test_division_by_a_number_is_exact_for_any_bits(divisor):
    array = RNG.integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal((tv.asarray(array) / divisor).numpy(), array / divisor)


@pytest.mark.parametrize("name", ["sin", "cos", "atan2"])
def test_trigonometry_is_within_two_ulps(name):
    quarter_turns = np.arange(-42_000, 42_000) * np.pi / 2
    sizes = 10.0 ** RNG.uniform(-40, 38, 20_000) * RNG.choice([-1, 1], 20_000)
    x = np.concatenate([RNG.uniform(-7, 7, 100_000), quarter_turns, sizes]).astype(np.float32)
    arrays = [x, RNG.permutation(x)] if name == "atan2" else [x]
    expected = getattr(np, name)(*[array.astype(float) for array in arrays])
    result = getattr(tv, name)(*map(tv.asarray, arrays)).numpy()
    assert np.max(abs(result - expected) / np.spacing(abs(expected).astype(np.float32))) <= 2


def test_an_angle_has_one_sine_whatever_its_neighbours_are():
    angles = RNG.uniform(-7, 7, 500).astype(np.float32)
    beside_huge = tv.sin(tv.asarray(np.append(angles, np.float32(1e30)))).numpy()
    np.testing.assert_array_equal(beside_huge[:-1], tv.sin(tv.asarray(angles)).numpy())


@pytest.mark.parametrize(("shape", "axis"), [((5001, 9), 0), ((3, 9001), 1), ((40_001,), 0)])
@pytest.mark.parametrize("case", ["offset", "outlier first", "trend", "constant", "tiny"])
def test_a_spread_takes_one_pass_and_loses_no_digits(shape, axis, case):
    array = np.moveaxis(RNG.normal(size=shape), axis, -1)
    array[..., 0] = 1e4 if case == "outlier first" else 0
    array += np.arange(shape[axis]) * (case == "trend")
    array = {"offset": array + 1e6, "constant": array * 0 + 0.1, "tiny": array * 1e-30}.get(
        case, array
    )
    array = np.moveaxis(array, -1, axis).astype(np.float32, order="C")
    x = tv.asarray(array)
    with tv.profile() as p:
        results = tv.mean(x, axis=axis), tv.std(x, axis=axis, correction=1)
        tv.evaluate(*results)
    assert sum(k.bytes_read for k in p.kernels) < 1.05 * x.nbytes
    expected = array.astype(float).std(axis, ddof=1)
    np.testing.assert_allclose(results[1].numpy(), expected, rtol=1e-6)


def test_a_spread_keeps_special_values():
    array = RNG.normal(size=(4, 5000)).astype(np.float32)
    array[0, 0], array[1, 4999], array[2, 7], array[3, 9] = np.inf, -np.inf, np.nan, 1e30
    assert repr(tv.var(tv.asarray(array), axis=1).tolist()) == "[nan, nan, nan, inf]"


@pytest.mark.parametrize("length", [5000, 70_000])
def test_the_first_maximum_of_a_long_row_wins(length):
    array = np.full((4, length), -np.inf, np.float32)
    array[1, [4097, 4500]], array[2, [9, 4105, 4106]], array[3, -1] = 3, (5, np.nan, np.nan), -9
    assert tv.argmax(tv.asarray(array), axis=1).tolist() == [0, 4097, 4105, length - 1]


@pytest.mark.parametrize("row", [(), (5,)])
def test_runs_of_a_scatter_carry_over_many_chunks(row):
    lengths = [32, 31, 1, 64, 33, 63, 140_000, 1, 31, 9000, 2]
    rows = RNG.permutation(np.repeat(np.arange(len(lengths)), lengths))
    updates, expected = RNG.integers(-9, 9, (len(rows), *row)) * 1.0, np.ones((12, *row))
    result = tv.scatter(tv.asarray(expected), tv.asarray(rows), tv.asarray(updates), reduce="add")
    np.add.at(expected, rows, updates)
    np.testing.assert_array_equal(result.numpy(), expected)


def test_a_run_of_half_updates_is_rounded_once():
    updates = tv.asarray([60_000.0] * 40 + [-60_000.0] * 40 + [0.5], dtype=tv.float16)
    x = tv.scatter(
        tv.ones(2, dtype=tv.float16), tv.zeros(81, dtype=tv.int64), updates, reduce="add"
    )
    assert x.tolist() == [1.5, 1]


def test_a_scatter_that_runs_out_of_memory_adds_nothing_twice(monkeypatch):
    rows, updates = tv.asarray(np.arange(100) % 3), tv.asarray(np.ones((100, 2)))
    for allowed in range(9):
        x, calls = tv.asarray(np.zeros((3, 2))), iter(range(allowed))
        with monkeypatch.context() as patch, contextlib.suppress(MemoryError):
            patch.setattr(torch, "empty", functools.partial(empty_or_full, torch.empty, calls))
            x = tv.scatter(x, rows, updates, reduce="add")
            tv.evaluate(x)
        assert x.tolist() == [[34, 34], [33, 33], [33, 33]]


def empty_or_full(empty, calls, *args, **options):
    if next(calls, None) is None:
        raise torch.OutOfMemoryError("out of memory")
    return empty(*args, **options)
