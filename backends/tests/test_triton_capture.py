"""A warm compiled function runs by a plan that it has."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch

import trivet as tv
from trivet.fusion.record.recorder import Recorder
from trivet.fusion.run.plans import Ending
from trivet_triton.programs import TritonProgram

pytestmark = pytest.mark.usefixtures("triton_device")


def uniform(*shape, seed=0):
    return tv.asarray(np.random.default_rng(seed).random(shape, dtype=np.float32))


@pytest.fixture
def directly(monkeypatch):
    """Calls a function, and fails if that records or plans anything."""

    def call(function, *args):
        with monkeypatch.context() as patch:
            patch.setattr(Ending, "add_plan", lambda *_: pytest.fail("the call made a plan"))
            patch.setattr(Recorder, "binary", lambda *_: pytest.fail("the call was recorded"))
            return function(*args)

    return call


def warmed(function, *args):
    """The second call has other floats, so that they vary from then on."""
    compiled = tv.compile(function)
    compiled(*args), compiled(*[2 * arg if type(arg) is float else arg for arg in args])
    compiled(*args)
    with tv.profile():  # which has plans of its own
        compiled(*args)
    return compiled


def network(x, rows, scale):
    picked = tv.take(x, rows, axis=0)
    scores = tv.nn.softmax(tv.nn.linear(picked * scale, x), axis=1)
    return tv.concat([scores @ x] * 9), tv.argsort(scores[:, ::-1])


def test_kernels_and_library_calls_get_new_inputs_and_scalars(directly):
    f = warmed(network, uniform(6, 4), tv.asarray([0, 1]), 1.0)
    args = uniform(6, 4, seed=1), tv.asarray([-1, 3]), 0.3
    for got, expected in zip(directly(f, *args), network(*args)):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-6)


def test_a_profile_sees_the_same_work(directly):
    args = uniform(6, 4), tv.asarray([0, 1]), 1.0
    f = warmed(network, *args)
    with tv.profile() as planned:
        tv.evaluate(*network(*args))
    with tv.profile() as direct:
        directly(f, *args)
    assert direct.kernels == planned.kernels
    assert 0 < direct.peak_bytes <= planned.peak_bytes


def test_memory_is_freed_on_the_way(directly):
    def chain(x):
        for _ in range(12):
            x = tv.tanh(x @ x)
        return x

    x = uniform(32, 32)
    f = warmed(chain, x)
    with tv.profile() as p:
        directly(f, x)
    assert p.peak_bytes <= 2 * x.nbytes


def test_a_training_step_runs_directly(directly):
    def step(w, x, rate):
        loss, gradient = tv.value_and_grad(lambda w: tv.mean(tv.nn.gelu(x @ w)))(w)
        w -= rate * gradient
        return loss

    w, x = uniform(4, 3), uniform(5, 4, seed=1)
    f = warmed(step, w, x, 0.5)
    directly(f, w, x, 0.25)
    expected = uniform(4, 3)
    for rate in (0.5, 1.0, 0.5, 0.5, 0.25):
        step(expected, x, rate)
    np.testing.assert_allclose(w.numpy(), expected.numpy(), atol=1e-6)


def test_a_cache_write_moves_one_row_and_spares_pending_readers(directly):
    def put(cache, row, at):
        cache[at] = row

    cache, row = uniform(500, 8), uniform(8, seed=1)
    f = warmed(put, cache, row, tv.asarray([0]))
    before, pending = cache[3].tolist(), cache[3] * 1
    f(cache, row, tv.asarray([3]))
    with tv.profile() as p:
        directly(f, cache, row, tv.asarray([4]))
    assert sum(kernel.bytes_written for kernel in p.kernels) < 2 * row.nbytes
    assert (pending.tolist(), cache[3:5].tolist()) == (before, [row.tolist()] * 2)


def test_a_constant_input_needs_no_launch_of_its_own(directly):
    x = uniform(5, 3)
    f = tv.compile(lambda at, scale: x[at] * scale)
    with tv.profile():
        for at in range(2):
            f(tv.asarray(at), tv.asarray(1.0))
    with tv.profile() as p:
        got = directly(f, tv.asarray(4), tv.asarray(0.5))
    assert (len(p.kernels), got.tolist()) == (1, (x[4] * 0.5).tolist())


def test_an_index_check_is_armed_at_every_call(directly):
    x = uniform(3)
    f = warmed(lambda x, i: tv.take(x, i), x, tv.asarray([0]))
    for index in (3, -7):
        tv.synchronize()
        with pytest.raises(IndexError, match=f"take: index {index} is out of range"):
            directly(f, x, tv.asarray([index])).numpy()
    assert directly(f, x, tv.asarray([2])).item() == x[2].item()


def test_inputs_that_shared_memory_when_recorded_need_not_later(directly):
    data, other = uniform(64), uniform(64, seed=1)
    f = warmed(lambda x, y: x - y, data[40:48], data[16:24])
    f(data[24:32], data[8:16])  # from now on, the offsets are arguments of the plan
    got = directly(f, data[32:40], data[4:12])
    np.testing.assert_array_equal(got.numpy(), data.numpy()[32:40] - data.numpy()[4:12])
    np.testing.assert_array_equal(f(data[:8], other[:8]).numpy(), (data - other).numpy()[:8])


def test_a_large_input_is_not_taken_for_a_result():
    x = uniform(1 << 17)
    f, before = tv.compile(lambda x: x + 1), x.numpy()
    for _ in range(3):
        np.testing.assert_array_equal(f(x).numpy(), before + 1)


def test_unrelated_pending_work_does_not_join_in():
    def long(x):
        for _ in range(600):
            x = x + 1
        return x

    x, y = uniform(4), uniform(4, seed=1)
    f, results = tv.compile(long), []
    for i in range(4):
        results += [y + i, x * i]
        np.testing.assert_allclose(f(x).numpy(), x.numpy() + 600, rtol=1e-6)
    assert [r.tolist() for r in results[-2:]] == [(y + 3).tolist(), (x * 3).tolist()]


def test_library_calls_that_could_decline_are_not_repeated_blindly(triton_device):
    x = uniform(1, 1, 4, 8)
    attend = warmed(lambda q: tv.nn.attention(q, x, x), x)
    assert np.isnan(attend(x * tv.nan).numpy()).all()
    project = warmed(lambda a: tv.nn.linear(a, x[0, 0]), x)
    with torch.autocast(triton_device.name.partition(":")[0]):
        assert project(x).numpy().dtype == np.float32


def test_complex_work_goes_through_the_recorder():
    f = warmed(lambda x, s: tv.abs(tv.fft.rfft(x) * s), tv.ones(2), 1.0)
    assert f(tv.asarray([3.0, 1.0]), 2.0).tolist() == [8, 4]


def test_a_launch_keeps_its_program_loaded(monkeypatch):
    bound, bind = [], TritonProgram.bind

    def bind_a_twin(program, sizes):
        twin = copy.copy(program)
        twin.starter = program.starter
        bound.append((weakref.ref(twin), bind(twin, sizes)))
        return bound[-1][1]

    monkeypatch.setattr(TritonProgram, "bind", bind_a_twin)
    tv.evaluate(tv.floor(uniform(3, 1, 97)) - 1)
    gc.collect()
    assert bound
    assert all(program() for program, _ in bound)
