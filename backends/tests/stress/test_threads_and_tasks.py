"""Eight threads, or many tasks, get what each would get alone."""

import asyncio
import functools
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv

THREADS = 8
TABLE = np.arange(60.0).reshape(12, 5)


@pytest.fixture(autouse=True)
def _frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(work):
    gate = threading.Barrier(THREADS)

    def run(number):
        gate.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def program(xp, table, number, steps=6):
    own, totals = table * number, []
    for step in range(steps):
        view = own[step % 3 :: 3]
        view += table[step % 12]
        own[xp.asarray([step % 12, 11])] = xp.flip(table[:2], axis=1) + step
        totals.append(xp.sum(own * table.T.T, axis=0) + table[1:3].sum())
    return np.asarray(xp.stack(totals))


def test_threads_on_different_backends(devices):
    def work(number):
        with tv.use_backend(devices[number % len(devices)]):
            table = tv.asarray(TABLE)
            return str(table.device), program(tv, table, number)

    places, results = zip(*together(work))
    assert list(places) == list(itertools.islice(itertools.cycle(devices), THREADS))
    np.testing.assert_array_equal(results, [program(np, TABLE, n) for n in range(THREADS)])


def test_threads_share_pending_work_and_its_views(device):
    def work(number):
        with tv.use_backend(device):
            return program(tv, table, number)

    for _ in range(3):
        table = tv.flip(tv.asarray(TABLE[::-1] - 1) + 1, axis=0)
        expected = [program(np, TABLE, n) for n in range(THREADS)]
        np.testing.assert_array_equal(together(work), expected)


def test_threads_share_a_compiled_gradient_and_its_weights(device):
    weights = tv.asarray(TABLE)
    slope = tv.grad(lambda w, scale: tv.sum(w[1:] * w[1:] * scale))
    compiled = tv.compile(lambda scale: slope(weights, scale))

    def work(number):
        return [f(float(number)).numpy() for f in (compiled, lambda s: slope(weights, s)) * 4]

    for number, results in enumerate(together(work)):
        np.testing.assert_array_equal(results, [np.r_[TABLE[:1] * 0, 2 * number * TABLE[1:]]] * 8)


def test_threads_write_their_own_rows_of_one_tensor(device):
    shared = tv.zeros((THREADS, 3))

    def work(number):
        for step in range(20):
            shared[number] = shared[number] + step
            row = shared[number]
            row += 1

    together(work)
    assert shared.tolist() == [[210] * 3] * THREADS


def test_a_value_never_shows_a_later_write_of_its_own_thread(device):
    # On numba only long rows wait, and the interpreter is slow.
    width, steps = (70_000, 60) if device.startswith("numba") else (3, 8)
    shared = tv.zeros((THREADS, width), dtype=tv.int8)

    def work(number):
        seen = []
        for _ in range(steps):
            before = shared[number] * 1
            later = before + 0
            del before
            shared[number] += 1
            seen.append(int(later[0]))
        return seen

    assert together(work) == [list(range(steps))] * THREADS


def read_during(view, write, moment):
    """Another thread writes after so many of the read's calls have returned, if it can."""
    returns, writer = itertools.count(), threading.Thread(target=write)

    def interrupt(frame, event, _):
        if event == "return" and next(returns) == moment:
            writer.start()
            writer.join(0.01)

    sys.setprofile(interrupt)
    try:
        view.tolist()
    finally:
        sys.setprofile(None)
    writer.join() if writer.ident else write()


def test_a_view_that_was_read_during_a_write_is_not_left_stale(device):
    for moment in range(30):
        shared = tv.asarray(np.zeros((2, 3)))
        view = shared[::-1]
        read_during(view, functools.partial(shared.__setitem__, 0, 1), moment)
        assert view.tolist() == [[0] * 3, [1] * 3]


def test_tasks_keep_their_own_backend_and_default_dtype(devices):
    async def work(device, dtype):
        seen = set()
        with tv.use_backend(device), tv.default_dtype(dtype):
            for _ in range(5):
                await asyncio.sleep(0)
                x = await asyncio.to_thread(tv.ones, 2) + tv.ones(2)
                seen.add((str(x.device), x.dtype, x.sum().item()))
        return seen

    async def main():
        return await asyncio.gather(*itertools.starmap(work, settings))

    settings = list(itertools.product(devices, (tv.float32, tv.float64)))
    before = tv.get_backend()
    assert asyncio.run(main()) == [{(*setting, 4)} for setting in settings]
    assert tv.get_backend() == before
