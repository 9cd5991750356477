"""A loop settles into a few plans, whatever its offsets and sizes do, and its memory stays flat."""

import numpy as np
import pytest

import trivet as tv
from trivet.fusion.plan.graph import Node, postorder
from trivet.fusion.record import recorder
from trivet.fusion.run.interpreter import Interpreter
from trivet_numba.backend import NumbaBackend

DATA = np.arange(80.0 * 80).reshape(80, 80) % 7


@pytest.fixture(autouse=True)
def backend():
    """One that has met no other test's work."""
    backend = NumbaBackend("cpu")
    backend.threshold = 0
    with tv.use_backend(tv.Device("numba", "cpu", backend)):
        yield backend


def counting(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(None) or function(*args))
    return calls


def stencil(xp, a, b, step):
    b[1:-1] = (a[:-2] + a[2:]) % 5
    a[1:-1] = (b[:-2] - b[2:] + step) % 5


def moving_row(xp, a, b, step):
    a[step % 80] = (b[-1 - step % 80] + a[step % 80] * step) % 5


def triangle(xp, a, b, step):
    k = 10 + step % 60
    a[k, :k] = (a[k, :k] + xp.sum(b[:k, :k], axis=0)) % 5


def read_at_each_step(xp, a, b, step):
    a += b * (step % 3)
    float(xp.max(a))


BODIES = [stencil, moving_row, triangle, read_at_each_step]


def run(xp, body, steps):
    a, b = xp.asarray(DATA.copy()), xp.asarray(DATA.T.copy())
    for step in range(steps):
        body(xp, a, b, step)
    return a


@pytest.mark.parametrize("body", BODIES)
def test_a_longer_loop_takes_no_more_planning(body, backend):
    def plans_for(steps):
        before = backend.runner.plans_made
        a = run(tv, body, steps)
        plans = backend.runner.plans_made - before
        np.testing.assert_array_equal(a.numpy(), run(np, body, steps))
        return plans

    assert 0 < plans_for(600) < 40
    plans_for(600)
    assert plans_for(1800) == 0


def test_planning_is_linear_in_the_length_of_a_tape(monkeypatch):
    def nodes_for(steps):
        nodes.clear()
        tv.evaluate(run(tv, stencil, steps))
        return len(nodes)

    nodes = counting(monkeypatch, Node, "__init__")
    assert nodes_for(24) < 4.5 * nodes_for(6)


def test_small_work_is_interpreted_until_it_repeats(backend, monkeypatch):
    backend.threshold, backend.least_recorded = 1 << 16, 0
    runs = counting(monkeypatch, Interpreter, "run")
    a = run(tv, read_at_each_step, 1500)
    assert 10 < len(runs) < 750
    np.testing.assert_array_equal(a.numpy(), run(np, read_at_each_step, 1500))


def test_a_value_that_a_kernel_has_used_is_not_computed_again_by_numpy(backend):
    backend.threshold, backend.least_recorded = 1 << 16, 0
    x = tv.asarray(np.random.default_rng(0).standard_normal(10_000, np.float32))
    for _ in range(500):
        y = tv.tanh(x)
        seen = (y * 1).numpy()
    np.testing.assert_array_equal(y.numpy(), seen)


def test_a_compiled_function_replays_one_plan(backend):
    @tv.compile
    def step(x, rate):
        return x - tv.sum(x * x, axis=0) % 3 * rate

    x, wanted, plans = tv.asarray(DATA), DATA, []
    for rate in map(float, range(12)):
        x, wanted = step(x, rate), wanted - (wanted * wanted).sum(axis=0) % 3 * rate
        np.testing.assert_array_equal(x.numpy(), wanted)
        plans.append(backend.runner.plans_made)
    assert 0 < plans[4] == plans[-1]


def test_keys_of_any_form_share_a_position():
    x = tv.asarray(DATA)
    for key in [(1, slice(None)), np.int64(2), (3, ...), np.uint8(4), (slice(None), 5), -1] * 2:
        x[key] = x[key] * 1
        assert (x[key] * 2).tolist() == (DATA[key] * 2).tolist()


def test_a_program_that_never_repeats_keeps_a_bounded_trie(backend, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_POSITIONS", 200)
    backend.threshold, backend.least_recorded = 1 << 16, 0
    x = tv.asarray(DATA)
    for choices in np.random.default_rng(0).integers(3, size=(100, 12)):
        for choice in choices:
            x = (tv.abs, tv.negative, tv.floor)[choice](x)
        tv.evaluate(x)
        start = backend.recorder.tape.position
        assert len(postorder([start], lambda position: list(position.next.values()))) < 220
