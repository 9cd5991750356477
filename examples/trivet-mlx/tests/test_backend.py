"""What the conformance suite does not see."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import trivet as tv
from trivet.backend import BackendError
from trivet_conformance import run_suite
from trivet_mlx import backend, queue


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with tv.use_backend("mlx:cpu"):
        yield


def test_a_loop_that_reads_nothing_keeps_few_inputs_alive():
    block = np.ones(10_000, np.float32)
    tv.synchronize()
    before, total = mx.get_active_memory(), tv.asarray(block)
    for _ in range(2000):
        total = total + tv.asarray(block)
    assert mx.get_active_memory() - before < queue.MOST_PENDING * block.nbytes
    assert total[0] == 2001


def test_threads_read_each_other_s_pending_work():
    shared = tv.arange(1000) * 2
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda n: tv.sum(shared + n), range(200)))
        read = list(pool.map(int, made[::2]))
    assert read == [999_000 + 1000 * n for n in range(0, 200, 2)]
    assert int(made[-1]) == 999_000 + 199_000


def test_an_array_that_cannot_fit_is_a_memory_error():
    row = tv.arange(2**20)
    for make in (lambda: tv.zeros((2**20, 2**20)), lambda: row[:, None] + row):
        with pytest.raises(MemoryError):
            tv.sum(make()).item()
    assert row[-1] == 2**20 - 1


def _add_up():
    return tv.sum(tv.arange(3, device="mlx:cpu")).item()


def test_a_forked_child_is_told_to_spawn():
    assert _add_up() == 3
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(BackendError, match="spawn"),
    ):
        pool.apply_async(_add_up).get(timeout=60)


def test_an_integer_product_in_several_steps(monkeypatch):
    monkeypatch.setattr(backend, "MOST_PRODUCTS", 40)
    a, b = np.arange(66, dtype=np.int8).reshape(2, 3, 11), np.arange(22, dtype=np.int8)
    product = tv.asarray(a) @ tv.asarray(b.reshape(11, 2))
    assert product.tolist() == (a @ b.reshape(11, 2)).tolist()


def test_a_write_leaves_an_earlier_copy_alone():
    x = tv.arange(4)
    copy = x.copy()
    x[1:3] = -1
    x[tv.asarray([0, 0])] = tv.asarray([7, 8])
    assert (x.tolist(), copy.tolist()) == ([8, -1, -1, 3], [0, 1, 2, 3])


def test_lookups_need_no_dtype_that_the_gpu_lacks():
    narrow = type("Narrow", (backend.MLXBackend,), {"dtypes": backend.GPU_DTYPES})
    patterns = ["Backend.gather/", "Backend.scatter/", "Backend.arg", "Backend.cast/"]
    assert run_suite(tv.Device("narrow", "cpu", narrow("cpu")), patterns=patterns).passed
