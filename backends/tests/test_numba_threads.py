"""The same bits from any number of threads, from several callers, and after a fork."""

import concurrent.futures
import ctypes
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import trivet as tv
from trivet_numba import compiler, cores, launching, openblas, threads
from trivet_numba.generator import NumbaGenerator

pytestmark = pytest.mark.usefixtures("numba_device")


def results(seed=0):
    random = np.random.default_rng(seed)
    x = tv.asarray(random.normal(size=(1500, 333)).astype(np.float32), device="numba")
    rows = random.integers(9, size=1500)
    tensors = [
        x.sum(),
        tv.exp(x).sum(axis=0),
        tv.nn.softmax(x * 40),
        tv.cumulative_sum(x.reshape(-1)),
        tv.argmax(tv.round(x)),
        tv.scatter(x[:9], rows, x, reduce="add"),
    ]
    return [tensor.numpy().tobytes() for tensor in tensors]


@pytest.fixture(scope="module")
def teams():
    return {count: threads.Team(count) for count in (1, 2, 5)}


@pytest.fixture
def with_helpers(teams, monkeypatch):
    monkeypatch.setattr(threads, "team", lambda: teams[5])


def test_results_do_not_depend_on_the_number_of_threads(teams, monkeypatch):
    found = []
    for team in teams.values():
        monkeypatch.setattr(threads, "team", lambda team=team: team)
        found += [results() for _ in range(3)]
    assert all(each == found[0] for each in found)


@pytest.mark.usefixtures("with_helpers")
def test_several_threads_can_compute_at_once():
    expected = list(map(results, range(4)))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, [*range(4)] * 3)) == expected * 3


def test_a_chain_runs_its_launches_in_order_and_resets_their_flags(
    teams, all_in_kernels, monkeypatch
):
    calls, blocks = [], []
    call, allocate = launching.Steps.__call__, NumbaGenerator.allocate

    def noted(launch, addresses, scalars, _):
        calls.append((launch, addresses, scalars))
        call(launch, addresses, scalars)

    def kept(count, dtype):
        blocks.append(allocate(count, dtype))
        return blocks[-1]

    a = np.random.default_rng(0).integers(9, size=(300, 1000))
    steps = [x := tv.asarray(a)]
    with monkeypatch.context() as patch:
        patch.setattr(launching.Steps, "__call__", noted)
        patch.setattr(NumbaGenerator, "allocate", staticmethod(kept))
        for step in (lambda y: y[::-1] * 3, lambda y: y[0] * 0.5, lambda y: tv.any(x + y > 99)):
            steps.append(step(steps[-1]))
            tv.evaluate(steps[-1])
    launches, addresses, scalars = zip(*calls)
    chain = NumbaGenerator().chain(launches)
    for team in teams.values():
        monkeypatch.setattr(threads, "team", lambda team=team: team)
        for block in blocks:
            block.owner[:] = 1
        chain([*itertools.chain(*addresses)], [*itertools.chain(*scalars)], [])
        np.testing.assert_array_equal(steps[2].numpy(), a[-1] * 1.5)
        assert not steps[3]


@pytest.mark.parametrize(
    ("numba", "omp", "count"), [("3", "2", 3), ("", "2", 2), ("", "4,2", 4), ("", "many", 7)]
)
def test_the_usual_settings_give_the_number_of_threads(numba, omp, count, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setattr(cores, "_cores_in_quota", lambda: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(7), raising=False)
    assert cores.thread_count() == count


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_keep_to_a_containers_quota(files, count, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_CONTROL_GROUP", tmp_path)
    assert cores.thread_count() == count


ON_SMALL_STACKS = """
import threading, trivet as tv
def multiply():
    a = tv.ones((300, 600), dtype=tv.float32, device="numba")
    print((a @ (a + 1).T).min().item())
threading.stack_size(1 << 18)
threading.Thread(target=multiply).start()
"""


def test_a_product_runs_on_threads_with_small_stacks(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    assert float(subprocess.check_output([sys.executable, "-c", ON_SMALL_STACKS])) == 1200


AFTER_A_KERNEL = """
import ctypes, os, numpy as np, trivet as tv
a = np.ones((400, 400))
a @ a
tv.evaluate(tv.ones(2**20, device="numba") + 1)
assert (a @ a == 400).all() and "OPENBLAS_THREAD_TIMEOUT" not in os.environ
print(ctypes.CDLL(np._core._multiarray_umath.__file__).openblas_thread_timeout())
"""


@pytest.mark.skipif(
    not hasattr(ctypes.CDLL(np._core._multiarray_umath.__file__), "openblas_read_env"),
    reason="NumPy has another BLAS, or hides its symbols",
)
def test_the_threads_of_openblas_are_told_to_rest_and_still_work(monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    printed = subprocess.check_output([sys.executable, "-c", AFTER_A_KERNEL], text=True)
    assert int(printed) == openblas._PATIENCE


def in_a_child(expected):
    os.environ["NUMBA_NUM_THREADS"] = "3"
    assert results() == expected
    assert threading.active_count() == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_child_that_is_forked_while_another_thread_computes_has_helpers_of_its_own():
    expected, stop = results(), threading.Event()

    def compute():
        while not stop.is_set():
            assert results() == expected

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        busy = pool.submit(compute)
        try:
            for _ in range(3):
                child = multiprocessing.get_context("fork").Process(
                    None, in_a_child, args=[expected]
                )
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
        busy.result()


@pytest.fixture
def ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_in_a_compile_comes_once_the_kernel_is_whole(tmp_path, monkeypatch):
    def interrupted(*arguments, compile=compiler._compile):
        signal.raise_signal(signal.SIGINT)
        return compile(*arguments)

    x = tv.arange(2**17, dtype=tv.uint32)
    tv.evaluate(x)
    result = (x ^ 5) * x - (x & 3)
    monkeypatch.setenv("TRIVET_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_compile", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tv.evaluate(result)
    assert result.numpy()[7] == 11  # with no second compile, which would be interrupted too


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signals here")
@pytest.mark.usefixtures("with_helpers", "ctrl_c_raises")
def test_work_goes_on_after_ctrl_c_in_a_kernel():
    expected, x = results(), tv.ones(2**21)
    tv.evaluate(tv.sin(x).sum())
    previous = signal.signal(signal.SIGVTALRM, lambda *_: signal.raise_signal(signal.SIGINT))

    def until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        for _ in range(10_000):
            tv.evaluate(tv.sin(x).sum())

    try:
        with pytest.raises(KeyboardInterrupt):
            until_interrupted()
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert results() == expected
