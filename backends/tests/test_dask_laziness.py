"""What is read, how often, and how much of it is in memory at once."""

import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest

import trivet as tv
from trivet_dask import from_dask, schedulers, to_dask

CHUNKS, ROWS = 40, 50
VALUES = np.random.default_rng(0).random((CHUNKS * ROWS, 8))


class Disk:
    """A table that counts the reads of its chunks, and how many of them are alive."""

    def __init__(self):
        self.reads, self.alive, self.peak = [], weakref.WeakValueDictionary(), 0
        self.lock = threading.Lock()  # which also keeps dask from copying this
        chunks = (ROWS,) * CHUNKS, (8,)
        self.array = da.map_blocks(self.read, chunks=chunks, meta=VALUES[:0], name=f"{id(self)}")
        self.tensor = from_dask(self.array)

    def read(self, block_id=None):
        chunk = self.alive[len(self.reads)] = np.split(VALUES, CHUNKS)[block_id[0]].copy()
        self.reads.append(block_id[0])
        self.peak = max(self.peak, len(self.alive))
        return chunk

    @property
    def passes(self):
        return len(self.reads) / CHUNKS


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="sync"), tv.use_backend("dask"):
        yield


@pytest.fixture
def disk(monkeypatch):
    """Its table is several times all the memory that there seems to be."""
    monkeypatch.setattr(schedulers.Scheduler, "memory", [VALUES.nbytes // 4])
    with dask.config.set({"array.chunk-size": VALUES.nbytes // 8}):
        yield Disk()


def test_the_exchange_computes_nothing_and_keeps_the_chunks(disk):
    back = to_dask(tv.exp(disk.tensor) - disk.tensor.mean(axis=0))
    assert (disk.reads, back.chunks, back.dtype) == ([], disk.array.chunks, np.float64)
    np.testing.assert_allclose((back + 1)[7:].compute(), (np.exp(VALUES) - VALUES.mean(0) + 1)[7:])
    assert from_dask(back)[3, 3].item() == pytest.approx(np.exp(VALUES[3, 3]) - VALUES[:, 3].mean())


def test_neither_side_sees_the_others_later_writes():
    source = np.zeros(4)
    array = da.from_array(source, 2)
    x = from_dask(array)
    source[0], array[1], x[2] = 1, 2, 3
    tv.evaluate(x)
    back = to_dask(x)
    x[3] = 4
    back.map_blocks(lambda chunk: np.negative(chunk, out=chunk), dtype=float).compute()
    assert (x.tolist(), back.compute().tolist()) == ([0, 0, 3, 4], [0, 0, 3, 0])
    assert array.compute().tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize("settle", [tv.evaluate, tv.Tensor.tolist])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.T, lambda x: tv.concat([x, x]), lambda x: x[[1, 0]]]
)
def test_a_result_outlives_the_files_that_it_came_from(tmp_path, view, settle):
    da.to_npy_stack(tmp_path, da.zeros((4, 3), chunks=2))
    x = view(from_dask(da.from_npy_stack(tmp_path)))  # which maps them
    settle(x)
    da.to_npy_stack(tmp_path, da.ones((4, 3), chunks=2))
    assert not x.numpy().any()


@pytest.mark.parametrize(
    ("change", "kind", "text"),
    [
        (lambda chunk: chunk[:1], ValueError, r"shape \(3,\), which came out as \(1,\)"),
        (lambda chunk: np.ma.masked_less(chunk, 2), TypeError, "got a MaskedArray"),
    ],
)
def test_a_chunk_that_is_not_as_declared_is_refused(change, kind, text):
    x = from_dask(da.ones(6, chunks=3).map_blocks(change, meta=np.empty(0)))
    with pytest.raises(kind, match=text):
        x.mean().item()


@pytest.mark.parametrize(
    "values", [np.float32(3), np.zeros((0, 2), "i2"), np.arange(3, dtype=">u2")]
)
def test_odd_arrays_go_there_and_back(values):
    back = to_dask(from_dask(da.from_array(values)) + 1).compute()
    np.testing.assert_array_equal(back, values + 1, strict=True)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: from_dask(np.ones(2)), TypeError, "needs a dask array, got ndarray"),
        (lambda: from_dask(da.ones(2)[da.ones(2) > 0]), ValueError, "compute_chunk_sizes"),
        (lambda: from_dask(da.from_array(np.array(["a"]))), TypeError, "got ndarray of <U1"),
        (lambda: from_dask(da.ma.masked_less(da.ones(2), 0)), TypeError, "got MaskedArray"),
        (lambda: from_dask(da.ones((1,) * 33)), ValueError, "at most 32 dimensions"),
        (lambda: to_dask(da.ones(2)), TypeError, "to_dask: needs a Tensor, got Array"),
        (lambda: to_dask(tv.ones(2, device="numpy")), ValueError, "got one on numpy:cpu"),
        (lambda: tv.grad(to_dask)(tv.ones(())), TypeError, "a gradient cannot follow"),
        (lambda: tv.asarray(np.ones(2), copy=False), ValueError, "needs a copy"),
    ],
)
def test_bad_exchanges_are_refused(call, kind, text):
    with pytest.raises(kind, match=text) as refusal:
        call()
    assert isinstance(refusal.value, tv.TrivetError)


def test_a_part_reads_only_its_chunks(disk):
    totals = disk.tensor.sum(axis=1)
    np.testing.assert_allclose(totals[60:110].numpy(), VALUES[60:110].sum(axis=1))
    assert sorted(disk.reads) == [1, 2]
    picks = tv.asarray([1999, 3, -1]) + 0
    np.testing.assert_array_equal(disk.tensor[picks].numpy(), VALUES[[1999, 3, -1]])
    assert sorted(disk.reads[2:]) == [0, 39]


def slope(x):
    return tv.grad(lambda w: tv.mean((x @ w - x[:, 0]) ** 2))(tv.ones(8, device=x.device))


@pytest.mark.parametrize(
    ("program", "passes"),
    [
        (lambda x: x.std(axis=0) + x.mean(axis=0) + x.max(axis=0), 1),
        (lambda x: tv.any((x < 0) | (x > 1)), 1),
        (slope, 1),
        (lambda x: tv.topk(x, 2, axis=0).indices, 1),
        (lambda x: tv.bincount((x.reshape(-1) * 5).astype(tv.int32)), 1),
        (lambda x: tv.abs((x - x.mean(axis=0)) / x.std(axis=0)).max(), 2),
        (lambda x: tv.nn.softmax(x, axis=0).max(), 3),
        (lambda x: tv.cumulative_sum(x, axis=0).mean(), 2),
        (lambda x: x[x > 0.5].sum(), 3),
    ],
)
def test_a_table_that_does_not_fit_is_streamed(disk, program, passes):
    expected = program(tv.asarray(VALUES, device="numpy")).numpy()
    np.testing.assert_allclose(program(disk.tensor).numpy(), expected)
    assert disk.passes <= passes
    assert disk.peak <= CHUNKS / 4


def test_a_table_that_fits_is_read_once():
    disk = Disk()
    assert (disk.tensor - disk.tensor.mean()).sum().item() == pytest.approx(0, abs=1e-9)
    assert disk.passes == 1


def test_two_tensors_share_what_their_arrays_share(disk):
    total = (disk.tensor + from_dask(disk.array * 2)).sum()
    assert (total.item(), disk.passes) == (pytest.approx(3 * VALUES.sum()), 1)


def test_training_takes_one_pass_a_step_however_it_is_read(disk):
    x, w = disk.tensor, tv.zeros(8)
    for step in range(6):
        loss, gradient = tv.value_and_grad(lambda w: tv.mean((x @ w - 1) ** 2))(w)
        w = w - 0.1 * gradient
        if step >= 3:
            tv.evaluate(loss, w)
    assert (loss.item() < 0.2, disk.passes) == (True, 6)
    assert disk.peak <= CHUNKS / 4


@pytest.mark.parametrize("size", [10, 1000], ids=["one-chunk", "several"])
def test_a_loop_that_reads_nothing_stays_flat(size):
    def held_after(steps):
        x = tv.zeros(size)
        tracemalloc.start()
        for _ in range(steps):
            x += 1
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert x[-1].item() == steps
        return held

    with dask.config.set({"array.chunk-size": 4000}):
        held_after(300)
        assert held_after(2000) < 1e6


def test_a_loop_does_not_hoard_its_inputs():
    total, batch = tv.zeros(()), np.ones(100_000)
    with dask.config.set({"array.chunk-size": batch.nbytes}):
        tracemalloc.start()
        for _ in range(60):
            total = total + tv.asarray(batch).sum()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert total.item() == 6e6
    assert peak < 10 * batch.nbytes


def test_a_long_chain_over_a_large_table_is_one_task_a_chunk(disk):
    x = disk.tensor
    for _ in range(1500):
        x = x + 1
    assert len(dask.optimize(to_dask(x))[0].dask) <= 2 * CHUNKS
    assert (x[0, 0].item(), disk.reads) == (pytest.approx(VALUES[0, 0] + 1500), [0])


def test_a_failed_read_can_be_repeated():
    failures = [OSError("unplugged")]

    def read(chunk):
        if failures:
            raise failures.pop()
        return chunk

    total = from_dask(da.ones(4, chunks=2).map_blocks(read, meta=np.empty(0), name="read")).sum()
    with pytest.raises(OSError, match="unplugged"):
        total.item()
    assert total.item() == 4


def test_threads_lose_no_write_through_views_or_indices():
    shared = tv.zeros((3, 8))

    def work(number):
        column = shared[:, number]
        for _ in range(30):
            column += 1
            shared[[0, 2], number] += 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert shared.tolist() == [[60] * 8, [30] * 8, [60] * 8]


def test_threads_may_read_one_pending_tensor():
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            x = tv.arange(100.0) + 1
            y = x * 2
            assert list(pool.map(lambda z: z.sum().item(), [x, y, x, y])) == [5050, 10100] * 2
