"""What the Numba backend does at its default settings, where small and large tensors meet."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import trivet as tv
from trivet_numba import allocation, snapshots
from trivet_numba.backend import NumbaBackend

pytestmark = pytest.mark.usefixtures("numba_device")

LARGE = 300, 701


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def generated(profile):
    return [kernel for kernel in profile.kernels if kernel.source]


def test_small_tensors_meet_no_kernel():
    large = tv.asarray(floats(*LARGE))
    with tv.profile() as profile:
        x = tv.arange(600.0).reshape(20, 30) / 600
        x[3] = large[5, :30]
        loss, gradient = tv.value_and_grad(lambda x: tv.nn.softmax(x @ x.T).var())(x)
        large[7, 7] = large[[1, 2]].sum()
        tv.evaluate(loss, gradient, tv.random.normal(tv.random.key(0), (9,)))
    assert profile.kernels
    assert not generated(profile)


def test_small_operands_with_a_large_result_fuse():
    points, centres = floats(2000, 3), floats(40, 3, seed=1)
    with tv.profile() as profile:
        gaps = tv.asarray(points)[:, None] - tv.asarray(centres)
        nearest = tv.argmin(tv.sum(gaps**2, axis=-1), axis=1).numpy()
    assert len(profile.kernels) == len(generated(profile)) == 1
    np.testing.assert_array_equal(nearest, ((points[:, None] - centres) ** 2).sum(-1).argmin(1))


def test_products_sorts_and_transforms_are_numpys_between_kernels():
    a = floats(*LARGE)
    with tv.profile() as profile:
        x = tv.asarray(a) * 2
        results = tv.sort(x @ x.T, descending=True) + 1, tv.abs(tv.fft.rfft(x)) + 1
        found = [result.numpy() for result in results]
    assert {"matmul", "sort", "fft_rfftn"} <= {k.name for k in profile.kernels if not k.source}
    np.testing.assert_allclose(found[0], np.sort(4 * a @ a.T)[:, ::-1] + 1, rtol=1e-5)
    np.testing.assert_allclose(found[1], np.abs(np.fft.rfft(2 * a)) + 1, rtol=1e-4)


@pytest.mark.parametrize("stretched", [False, True])
def test_pending_work_keeps_the_values_of_a_small_operand(stretched):
    host = np.arange(LARGE[1])
    row = tv.asarray(host, copy=False)
    total = tv.ones(LARGE, dtype=tv.int64) + (tv.broadcast_to(row, LARGE) if stretched else row)
    row[0], host[1] = 50, 60
    np.testing.assert_array_equal(total.numpy(), np.ones(LARGE) + np.arange(LARGE[1]))


def test_few_copies_of_small_operands_are_kept(monkeypatch):
    monkeypatch.setattr(snapshots, "_MOST_KEPT", 8)
    rows = [tv.asarray(floats(4000)) for _ in range(200)]
    large = tv.ones((20, 4000), dtype=tv.float32)
    tv.evaluate(large + rows[0])
    tracemalloc.start()
    for row in rows:
        tv.evaluate(large + row)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200 * 4000 * 4


def test_only_true_positions_are_taken_for_positions():
    nearly = np.arange(LARGE[1])
    nearly[[3, 4]] = 4, 3
    a = floats(*LARGE)
    np.testing.assert_array_equal(tv.asarray(a)[:, tv.asarray(nearly)].numpy(), a[:, nearly])


def test_a_small_write_to_a_large_tensor_comes_after_its_pending_readers():
    a = floats(*LARGE)
    x = tv.asarray(a)
    doubled, corner = x * 2, x[:2, :2] + 1
    x[0, 0] = 7
    x[1, :3] += 1
    x[[2, 3], [0, 0]] = -1
    np.testing.assert_array_equal(doubled.numpy(), a * 2)
    np.testing.assert_array_equal(corner.numpy(), a[:2, :2] + 1)
    np.testing.assert_array_equal(x[:4, 0].numpy(), [7, a[1, 0] + 1, -1, -1])


WRITES = {
    "element": lambda row: row.__setitem__(1, 7),
    "slice": lambda row: row.__setitem__(slice(2, 5), row[5:8] * 2),
    "update": lambda row: row.__imul__(3),
    "indices": lambda row: row.__setitem__([4, 2], 9),
    "mask": lambda row: row.__setitem__(row > 0.5, 0),
    "transposed": lambda row: row[None].T.__setitem__(slice(3), 4),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_through_a_small_piece_comes_after_the_pending_readers_of_its_base(write):
    a = floats(*LARGE)
    x = tv.asarray(a)
    row = x[3]
    doubled, shifted, expected = x * 2, x + row, (a * 2, a + a[3])
    WRITES[write](row)
    WRITES[write](a[3])
    np.testing.assert_array_equal([doubled.numpy(), shifted.numpy()], expected)
    np.testing.assert_array_equal(x.numpy(), a)


def test_readers_that_are_much_larger_get_a_copy_and_pieces_still_show_the_write():
    a = floats(70_000)
    x = tv.asarray(a)
    piece, gaps = x[:3], x[5:, None] - x[::-1]
    with tv.profile() as profile:
        x[7] = 9
    assert profile.peak_bytes < 2 * a.nbytes
    piece[0], x[1] = 5, 6
    assert piece.tolist() == x[:3].tolist() == [5, 6, a[2]]
    np.testing.assert_array_equal(gaps[:4].numpy(), a[5:9, None] - a[::-1])


def test_indices_are_checked_again_after_a_write_through_a_piece():
    table, indices = tv.arange(5.0), tv.asarray(np.zeros(200_000, np.int64))
    piece = indices[:4]
    assert float(table[indices].sum()) == 0
    piece[2] = 5
    with pytest.raises(IndexError, match="index 5 is out of range"):
        table[indices]


def test_no_result_takes_memory_that_a_piece_lies_on():
    a = floats(2**20)
    with tv.use_backend("numba") as device:
        backend = device.backend
    x = backend.from_host(a, False)
    piece = backend.overrides["getitem"](x, slice(5))
    x = backend.negative(x)
    backend.evaluate([x])
    np.testing.assert_array_equal(piece, a[:5])


def test_large_memory_is_shared_both_ways():
    host = floats(*LARGE)
    x, before = tv.asarray(host, copy=False), host.copy()
    doubled = x * 2
    host[:] = 1
    x += 2
    assert (host == 3).all()
    np.testing.assert_array_equal(doubled.numpy(), before * 2)
    np.asarray(doubled, copy=False)[0] = 5
    assert float(doubled[0].sum()) == 5 * LARGE[1]


@pytest.mark.parametrize("reduce", [None, "add", "mul", "min", "max"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_rows_are_scattered_in_their_own_order(reduce, dtype):
    random = np.random.default_rng(0)
    x, updates = random.choice([-1, 1, 1, 2], (9, 70, 5, 9)), random.choice([-1, 1], (2000, 5, 9))
    x, updates = x.astype(dtype), updates.astype(dtype)
    index = random.zipf(1.5, 2000) % 9, random.integers(-70, 70, 2000)
    found = tv.index_put(tv.asarray(x), index, tv.asarray(updates), reduce=reduce)
    if reduce:
        ufuncs = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
        ufuncs[reduce].at(x, index, updates)
    else:
        x[index] = updates
    np.testing.assert_array_equal(found.numpy(), x)


def test_many_rows_scattered_into_one_add_accurately():
    updates = tv.full((2_000_000, 4), 0.1, dtype=tv.float32)
    rows = tv.zeros(2_000_000, dtype=tv.int32)
    total = tv.scatter(tv.zeros((1, 4), dtype=tv.float32), rows, updates, reduce="add")
    np.testing.assert_allclose(total.numpy(), 200_000, rtol=1024 * 2.0**-23)


def test_a_refused_scatter_of_rows_writes_nothing():
    x = tv.ones(LARGE)
    with pytest.raises(IndexError, match="index 300 is out of range"):
        x[tv.arange(1, 301)] = tv.zeros(LARGE)
    assert bool(tv.all(x == 1))


def allocated_by(work):
    """The most bytes that NumPy and Python had allocated at once, from an empty pool."""
    allocation.release()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_range_check_on_a_gigabyte_allocates_under_a_megabyte():
    x = tv.zeros(2**28, dtype=tv.float32)
    tv.evaluate(x)

    def check():
        assert not tv.any((x < 0) | (x > 1))

    check()
    assert allocated_by(check) < 2**20
    x[-1] = 2
    assert tv.any((x < 0) | (x > 1))


def test_a_loop_takes_no_fresh_memory_after_its_first_steps():
    x = tv.asarray(floats(2**20))

    def loop():
        for _ in range(20):
            tv.evaluate(x + 1)

    loop()
    assert allocated_by(loop) < 1.1 * x.nbytes


def test_a_result_takes_the_memory_of_an_input_without_a_name():
    x = tv.asarray(floats(2**20))
    x = x * 2 + 1
    with tv.profile() as profile:
        tv.evaluate(x)
    assert profile.peak_bytes == 0


def test_the_pool_is_bounded_and_lends_no_block_that_is_still_seen(monkeypatch):
    monkeypatch.setattr(allocation._Loan, "most_bytes", 10 * 2**20)
    allocation.release()
    x = tv.asarray(floats(2**20))
    exported = np.from_dlpack(x + 1)[::2]
    results = [x + n for n in range(2, 8)]
    tv.evaluate(*results)
    del results
    assert 0 < sum(map(len, allocation._Loan.free)) <= 10 * 2**20
    np.testing.assert_array_equal(exported, floats(2**20)[::2] + 1)


KEPT_TO_THE_END = """
import os
import trivet as tv
from trivet_numba import allocation

# At exit, modules are cleared in reverse order of import.
os.kept = os, allocation, allocation.allocate(2**20, tv.float32)
"""


def test_a_block_that_outlives_the_pool_s_module_is_freed_quietly():
    ended = subprocess.run([sys.executable, "-c", KEPT_TO_THE_END], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_threshold_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("TRIVET_NUMBA_THRESHOLD", "-1")
    with pytest.raises(RuntimeError, match="TRIVET_NUMBA_THRESHOLD must be a number of elements"):
        NumbaBackend("cpu")


def test_a_few_selected_elements_are_numpys_at_once():
    host = floats(*LARGE)
    x = tv.asarray(host)
    mask = x < 0.001
    with tv.profile() as profile:
        x[mask] = x[mask] * 2 + x[mask].sum()
        mask[0, 0] = True
        again = x[mask]
    assert len(generated(profile)) == 1
    flags = host < 0.001
    host[flags] = host[flags] * 2 + host[flags].sum()
    flags[0, 0] = True
    np.testing.assert_allclose(again.numpy(), host[flags], rtol=1e-6)


@pytest.mark.parametrize("share", [0.03, 0.5, 0.999, 1])
def test_selections_of_any_density(share):
    host, flags = floats(*LARGE) * (1 + 2j), share > floats(*LARGE[::-1], seed=1).T
    found = tv.asarray(host)[tv.asarray(flags.T.copy()).T]
    np.testing.assert_array_equal(found.numpy(), host[flags])


@pytest.mark.parametrize("size", [100, 300])
@pytest.mark.parametrize("key", [[1, 5, 7], 3, slice(2, 9)], ids=["indices", "element", "part"])
def test_a_write_lands_through_a_reshape_that_the_memory_does_not_allow(size, key):
    array = np.arange(size * size).reshape(size, size)
    x, wanted = tv.asarray(array).T * 2, np.ascontiguousarray(array.T * 2)
    tv.evaluate(x)
    for whole in (x, wanted):
        part = whole.reshape(-1)[10:]
        part[key] = -1
        part[20:30] += 1
        part[20:30][key] *= 3
    np.testing.assert_array_equal(x.numpy(), wanted)
