"""Long loops that never read a value: the graph, memory and the set of kernels stay bounded."""

import gc

import numpy as np
import pytest

import trivet as tv
from trivet.fusion import Lazy
from trivet_triton.backend import TritonBackend

SIZE = 48


def stencil(xp):
    old, new = (
        xp.asarray(np.arange(SIZE * SIZE).reshape(SIZE, -1) % 7),
        xp.zeros((SIZE, SIZE), dtype=xp.int64),
    )
    while True:
        new[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) % 11
        new[0] = 1
        new[:, -1] = new[:, -2]
        old, new = new, old
        yield [old]


def sums_in_a_list(xp):
    state, sums = xp.asarray(np.arange(SIZE * SIZE)), []
    while True:
        state = (state * 3 + 1) % 101
        sums.append(xp.sum(state))
        yield sums


def row_by_row(xp):
    rows, total = xp.asarray(np.arange(997 * 67).reshape(997, 67)), xp.zeros(67, dtype=xp.int64)
    for step in range(10**9):
        total += rows[step * step % 997]
        yield [total]


def rolling(xp):
    state = xp.asarray(np.arange(SIZE * SIZE))
    for step in range(10**9):
        state = xp.roll(state, step)
        yield [state]


LOOPS = [stencil, sums_in_a_list, row_by_row, rolling]


def advance(loop, steps):
    for _ in range(steps):
        results = next(loop)
    return results


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.usefixtures("triton_device")
def test_results(loop):
    results, expected = advance(loop(tv), 400), advance(loop(np), 400)
    np.testing.assert_array_equal(tv.stack(results).numpy(), np.stack(expected))


@pytest.fixture
def without_launches(monkeypatch):
    """A device with empty caches whose kernels are planned and rendered, and never run."""
    monkeypatch.setattr("trivet_triton.interpreter.run", lambda *_: None)
    with tv.use_backend(tv.Device("triton", "cpu", TritonBackend("cpu"))) as device:
        yield device.backend


def pending_arrays():
    return sum(type(item) is Lazy and item.memory is None for item in gc.get_objects())


@pytest.mark.parametrize("loop", LOOPS)
def test_100_000_steps_stay_flat(loop, without_launches):
    running = loop(tv)
    advance(running, 600)
    runner = without_launches.runner
    before = pending_arrays()
    with tv.profile() as early:
        advance(running, 2000)
    advance(running, 600)
    plans = runner.plans_made  # a profile has plans of its own, and ends a tape wherever it is
    advance(running, 94_800)
    assert runner.plans_made <= plans + 2
    with tv.profile() as late:
        advance(running, 2000)
    programs = runner._tools.planner.program.cache_info().misses
    assert early.compiles == late.compiles == 0 < programs <= 12
    assert pending_arrays() <= before + 1500
    assert len(late.kernels) <= 1.1 * len(early.kernels) + 10
    assert late.peak_bytes <= 1.1 * early.peak_bytes + 4 * 8 * SIZE * SIZE


def test_stacking_a_growing_list_compiles_a_bounded_number_of_kernels(without_launches):
    rows, x = [], tv.asarray(np.ones(100))

    def grow(count):
        with tv.profile() as p:
            for _ in range(count):
                rows.append(x * len(rows))
                tv.evaluate(tv.stack(rows))
        return p.compiles

    assert grow(20) <= 12
    assert grow(150) == 0
