"""A failure at any point of a plan loses no value, and repeats no write."""

import contextlib
import itertools
import signal

import numpy as np
import pytest

import trivet as tv
from trivet.fusion.run import interpreter, lifetimes
from trivet_numba import launching
from trivet_numba.backend import NumbaBackend
from trivet_numba.generator import NumbaGenerator

DATA = np.arange(64.0 * 70).reshape(64, 70) % 7


class Faults:
    """Makes one of the calls that it watches fail."""

    def __init__(self, fail):
        self.fail, self.calls_left = fail, -1

    def watching(self, function):
        def watched(*args):
            self.calls_left -= 1
            if self.calls_left == -1:
                self.fail()
            return function(*args)

        return watched


def run_out_of_memory():
    raise MemoryError


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(params=[run_out_of_memory, press_ctrl_c])
def faults(request, monkeypatch):
    faults = Faults(request.param)
    monkeypatch.setattr(
        NumbaGenerator, "allocate", staticmethod(faults.watching(NumbaGenerator.allocate))
    )
    for owner, name in [
        (launching.Steps, "__call__"),
        (NumbaBackend, "array_at"),
        (interpreter.Interpreter, "_function"),
    ]:
        monkeypatch.setattr(owner, name, faults.watching(getattr(owner, name)))
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield faults
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(params=["chained", "one by one", "interpreted"])
def device(request, faults, monkeypatch):
    """A backend of its own, since a plan keeps the functions that it was made with."""
    backend = NumbaBackend("cpu")
    backend.threshold = 1 << 30 if request.param == "interpreted" else 0
    backend.least_recorded = 0
    if request.param == "one by one":
        monkeypatch.setattr(lifetimes, "_MOST_RECYCLED_BYTES", 0)
    with tv.use_backend(tv.Device("numba", "cpu", backend)) as device:
        yield device


def program(xp, x, y, rows):
    before, doubled = x + 1, y * 2
    x[1:rows] += y[: rows - 1]
    totals = xp.sum(doubled, axis=0)
    y += totals
    x[:, 1:] = x[:, :-1] * 2
    square = x @ y.T
    x.reshape(-1)[5:4500] += 3
    doubled[:rows] -= x[:rows]
    return x, y, before, doubled, square + 1, (square * 2)[::2], totals, xp.reshape(x[:0], (70, 0))


@pytest.mark.parametrize("has_changing_sizes", [False, True])
def test_a_failure_at_each_point(device, faults, has_changing_sizes):
    for moment in itertools.count():
        rows = 63 - moment % 3 * has_changing_sizes
        wanted = program(np, DATA.copy(), DATA[::-1].copy(), rows)
        results = program(tv, tv.asarray(DATA), tv.asarray(DATA[::-1]), rows)
        faults.calls_left = moment
        with contextlib.suppress(MemoryError, KeyboardInterrupt):
            tv.evaluate(results[4])
        has_failed, faults.calls_left = faults.calls_left < 0, -1
        results[0][0] = wanted[0][0] = -1
        for got, value in zip(results, wanted):
            np.testing.assert_array_equal(got.numpy(), value)
        if not has_failed:
            break
    assert moment > 5
