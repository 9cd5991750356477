"""Kernels at every size, on memory that ends at a page which faults when it is touched."""

import zlib

import numpy as np
import pytest

import trivet as tv
from trivet.backend import use_overrides
from trivet.fusion.plan import keeping, lowering, opening
from trivet_conformance import Suite
from trivet_conformance.fuzz import Fuzzer
from trivet_numba import tiling
from trivet_numba.backend import NumbaBackend

ONE_CASE_IN = 16

pytestmark = pytest.mark.usefixtures("fences")


@pytest.fixture(scope="module")
def suite():
    return Suite("numba")


@pytest.mark.usefixtures("all_in_kernels")
@pytest.mark.parametrize("share", range(8))
def test_a_sample_of_the_conformance_suite(suite, share):
    chosen = [
        case for case in suite.cases if zlib.crc32(case.encode()) % (8 * ONE_CASE_IN) == share
    ]
    assert chosen
    for case in chosen:
        suite.check(case)


def fuzz(threshold, seeds, monkeypatch):
    monkeypatch.setenv("TRIVET_NUMBA_THRESHOLD", str(threshold))
    device = tv.Device("numba", "cpu", NumbaBackend("cpu"))
    for failure in filter(None, map(Fuzzer(device).run, seeds)):
        pytest.fail(str(failure), pytrace=False)


@pytest.mark.parametrize("threshold", [0, 12])
def test_random_programs(threshold, monkeypatch):
    fuzz(threshold, range(200 + threshold, 208 + threshold), monkeypatch)


def test_random_programs_in_many_tasks_and_parts(monkeypatch):
    for name, value in {"TASK": 8, "_LEAST_WIDTH": 1, "_CACHED_ROW": 16, "_PART": 16}.items():
        monkeypatch.setattr(tiling, name, value)
    for name, value in {"_STRIP": 16, "_LEAST_BANDED": 2, "_LEAST_WORK": 64}.items():
        monkeypatch.setattr(tiling, name, value)
    monkeypatch.setattr(keeping, "_LARGE", 1)
    monkeypatch.setattr(lowering, "_LEAST_TILE_SIDE", 2)
    monkeypatch.setattr(opening, "_LEAST_SCAN_PARTS", 2)
    fuzz(0, range(300, 308), monkeypatch)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(np.float32)


# One long row, few and many rows, short ones, and two reduced axes.
REDUCED = [
    ((200_003,), 0), ((3, 140_001), 1), ((40, 5003), 1), ((301, 257), 1), ((9001, 3), 1),
    ((9001, 37), 0), ((70_001, 3), 0), ((5, 1100, 19), 1), ((41, 7, 1700), (0, 2)),
]  # fmt: skip


@pytest.mark.usefixtures("all_in_kernels")
@pytest.mark.parametrize(("shape", "axis"), REDUCED)
def test_reductions_in_each_shape_of_loop(shape, axis):
    a = whole_numbers(*shape)
    x = tv.asarray(a)
    np.testing.assert_array_equal(x.sum(axis=axis).numpy(), a.sum(axis))
    if isinstance(axis, int):
        np.testing.assert_array_equal(tv.cumulative_sum(x, axis=axis).numpy(), a.cumsum(axis))
    a.flat[[5, -1]] = np.nan
    a[..., :2] = -np.inf
    x = tv.asarray(a)
    np.testing.assert_array_equal(x.max(axis=axis).numpy(), a.max(axis))
    if isinstance(axis, int):
        np.testing.assert_array_equal(tv.argmax(x, axis=axis).numpy(), a.argmax(axis))


@pytest.mark.usefixtures("all_in_kernels")
@pytest.mark.parametrize(("shape", "axis"), [((40, 5003), 1), ((40, 301), 1), ((300, 37), 0)])
@np.errstate(invalid="ignore")
def test_softmax_with_rising_masked_and_infinite_rows(shape, axis):
    a = whole_numbers(*shape) * 12
    rows = np.moveaxis(a, axis, 1)
    rows[0], rows[1], rows[2, :100] = np.arange(rows.shape[1]), -np.inf, -np.inf
    rows[3, 7], rows[4, -1], rows[5] = np.inf, np.nan, np.finfo(np.float32).min
    x = tv.asarray(a)
    weights = tv.exp(x - x.max(axis=axis, keepdims=True))
    expected = np.exp(a - a.max(axis, keepdims=True), dtype=np.float64)
    expected /= expected.sum(axis, keepdims=True)
    found = (weights / weights.sum(axis=axis, keepdims=True)).numpy()
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-44)


def source_of(result):
    (kernel,) = kernels_of(result)
    return kernel.source


def kernels_of(*results):
    with tv.profile() as profile:
        tv.evaluate(*results)
    return profile.kernels


@pytest.mark.usefixtures("all_in_kernels")
@pytest.mark.parametrize("shape", [(1031, 150), (601, 601)])
def test_reductions_along_rows_and_down_columns_share_one_pass(shape):
    a, p, r = whole_numbers(*shape), whole_numbers(shape[1]), whole_numbers(shape[0])
    x, right, left = map(tv.asarray, (a, p, r))

    def down(weights):
        return (x * weights[:, None]).sum(axis=0)

    for make, expected in [
        (lambda: [down(left) + right, (x * right).sum(axis=1) + left], [r @ a + p, a @ p + r]),
        (lambda: [x.T.max(axis=0) + left, x.min(axis=0) + right], [a.max(1) + r, a.min(0) + p]),
        (lambda: [down((x * right).sum(axis=1) % 7)], [a @ p % 7 @ a]),
    ]:
        found = make()
        assert sum(kernel.bytes_read for kernel in kernels_of(*found)) < 1.5 * a.nbytes
        for tensor, array in zip(found, expected):
            np.testing.assert_array_equal(tensor.numpy(), array)


@pytest.mark.usefixtures("all_in_kernels")
@pytest.mark.parametrize(("width", "dtype"), [(2, np.float64), (3, np.float32), (4, np.int8)])
def test_a_short_last_axis_is_unrolled_and_its_neighbours_are_left_alone(width, dtype):
    for length in (48, 77):  # the last vector ends at the fence, or is masked
        a = whole_numbers(length, width).astype(dtype)
        x = tv.asarray(a, copy=True)
        joined = tv.concat([x[:, -1:] * x[:, :1], x[:, :-1] + x[:, :1]], axis=1)
        assert "axis1" not in source_of(joined)
        expected = np.hstack([a[:, -1:] * a[:, :1], a[:, :-1] + a[:, :1]])
        x[:, -1], a[:, -1] = joined[:, 0], expected[:, 0]
        np.testing.assert_array_equal(joined.numpy(), expected)
        np.testing.assert_array_equal(x.numpy(), a)


def test_a_thin_product_reads_its_large_matrix_once(numba_device):
    thin, large = whole_numbers(5, 600), whole_numbers(600, 901)
    product = tv.asarray(thin) @ tv.asarray(large)
    (kernel,) = kernels_of(product)
    assert kernel.bytes_read == thin.nbytes + large.nbytes
    np.testing.assert_array_equal(product.numpy(), thin @ large)


@pytest.mark.parametrize("shape", [(512, 256), (511, 259)])
def test_a_result_that_is_written_past_the_cache(numba_device, shape, monkeypatch):
    monkeypatch.setattr(tiling, "_STREAMED", 1 << 16)
    a = whole_numbers(*shape)
    result = (x := tv.asarray(a)) - x[1]
    assert "fence()" in source_of(result)
    np.testing.assert_array_equal(result.numpy(), a - a[1])


def test_a_reshape_of_a_permuted_tensor_needs_no_division(all_in_kernels):
    a = whole_numbers(3, 5, 7, 20)
    result = tv.permute_dims(tv.asarray(a) + 1, (2, 0, 1, 3))[::-1].reshape(-1) * tv.arange(a.size)
    assert "quotient(" not in source_of(result)
    expected = (a + 1).transpose(2, 0, 1, 3)[::-1].ravel() * np.arange(a.size)
    np.testing.assert_array_equal(result.numpy(), expected)


def test_a_roll_loads_whole_vectors_but_where_it_wraps(all_in_kernels):
    a = whole_numbers(5, 77)
    result = tv.roll(x := tv.asarray(a), 3, axis=1) - tv.roll(x, -20, axis=1)
    assert source_of(result).count("load_likely_neighbours") == 2
    np.testing.assert_array_equal(result.numpy(), np.roll(a, 3, 1) - np.roll(a, -20, 1))


def test_a_large_stencil_of_a_stencil_is_one_kernel(numba_device):
    def laplacian(u):
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]

    a = whole_numbers(600, 500)
    result = laplacian(laplacian(tv.asarray(a)))
    assert len(kernels_of(result)) == 1
    np.testing.assert_array_equal(result.numpy(), laplacian(laplacian(a)))


def test_a_row_that_fits_the_cache_is_read_once_and_its_exponentials_are_kept(numba_device):
    source = source_of(tv.nn.softmax(tv.asarray(whole_numbers(300, 701)) * 0.5))
    assert source.count(".load(") == source.count("= exp(") == 1


def test_a_lookup_asks_for_later_rows_without_reading_past_its_indices(numba_device):
    a, rows = whole_numbers(900, 100), np.random.default_rng(1).integers(-900, 900, 2**16)
    total = tv.take(tv.asarray(a), tv.asarray(rows), axis=0).sum(axis=1)
    assert ".prefetch(" in source_of(total)
    np.testing.assert_array_equal(total.numpy(), a.sum(1)[rows])


def test_an_index_that_all_lanes_share_can_be_guarded_by_lane(all_in_kernels):
    a, widths = whole_numbers(2, 4), ((4, 1), (2, 8))
    with use_overrides(False):
        padded = tv.pad(tv.asarray(a), widths, "median").numpy()
    np.testing.assert_array_equal(padded, np.pad(a, widths, "median"))


@pytest.mark.parametrize("name", ["exp", "sin", "erf"])
def test_a_lane_does_not_depend_on_its_neighbours(all_in_kernels, name):
    a = np.random.default_rng(0).uniform(-80, 80, 4000).astype(np.float32)
    alone = getattr(tv, name)(tv.asarray(a)).numpy()
    a[::7], a[::49] = -1e30, np.nan
    mixed = getattr(tv, name)(tv.asarray(a)).numpy()
    np.testing.assert_array_equal(np.delete(mixed, np.s_[::7]), np.delete(alone, np.s_[::7]))
