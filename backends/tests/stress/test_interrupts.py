"""After Ctrl-C at any moment, every tensor still has its value and work goes on."""

import itertools
import signal
import sys

import numpy as np
import pytest

import trivet as tv
from trivet.core.bind import active_modes

# Python drops an exception in a finalizer, with a warning.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

DATA = np.arange(24.0).reshape(4, 6)


@pytest.fixture(autouse=True)
def _default_handler():
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def interrupted(work, moment):
    """Sends Ctrl-C at this call in trivet's code, and tells how many calls there were."""
    calls = itertools.count()

    def watch(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "trivet").startswith("trivet")
        if is_ours and event in ("call", "c_return") and next(calls) == moment:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(calls)


def at_many_moments(scene, count=60):
    """`scene` gives the work to interrupt, and a check to run afterwards."""
    calls = min(interrupted(scene(number)[0], None) for number in range(2))
    moments = np.unique(np.linspace(0, calls - 1, count, dtype=int))
    for number, moment in enumerate(moments, 2):
        work, check = scene(number)
        interrupted(work, moment)
        check()
        assert not active_modes()


@pytest.mark.parametrize("is_new", [False, True], ids=["flush", "planning"])
def test_while_work_is_started(device, is_new):
    def compute(xp, x):
        centred = x - xp.sum(x, axis=0)
        return xp.take(centred, xp.asarray([3, 0]), axis=0) * xp.max(centred), centred

    def scene(number):
        array = np.tile(DATA, number + 1) if is_new else DATA
        results = compute(tv, tv.asarray(array))

        def check():
            assert [x.tolist() for x in results] == [x.tolist() for x in compute(np, array)]

        return lambda: results[0].numpy(), check

    at_many_moments(scene)


def test_a_write_happens_once_or_not_at_all(device):
    def scene(_):
        x = tv.asarray(DATA)
        view, before = x.T, x * 1

        def work():
            x[1:] += 100
            x.numpy()

        def check():
            assert x.tolist() in (DATA.tolist(), np.r_[DATA[:1], DATA[1:] + 100].tolist())
            assert view.tolist() == x.numpy().T.tolist()
            assert before.tolist() == DATA.tolist()

        return work, check

    at_many_moments(scene)


def test_while_a_gradient_is_compiled(device):
    def scene(_):
        x = tv.asarray(DATA)
        slope = tv.compile(tv.grad(lambda x: tv.sum(x * x)))

        def check():
            assert (x + 1).tolist() == (DATA + 1).tolist()
            assert [slope(x).tolist() for _ in range(2)] == [(2 * DATA).tolist()] * 2

        return lambda: [slope(x).numpy() for _ in range(2)], check

    at_many_moments(scene, 1500 if "numpy" in device else 60)
