"""Launches that the helpers run while Python records the next steps of a loop."""

import multiprocessing
import os
import warnings

import numpy as np
import pytest

import trivet as tv
from trivet_numba import backlog, threads
from trivet_numba.backlog import BACKLOG

SIZE = 100_000


def count_until_busy():
    """A sum of ones, its term and its value, just after its work was left to the helpers."""
    x, one = tv.zeros(SIZE), tv.ones(SIZE)
    tv.evaluate(x, one)
    for count in range(1, 2000):
        x = x + one
        if BACKLOG.is_busy:
            return x, one, count
    raise AssertionError("no launch was put off")


@pytest.fixture(params=[1, 3], ids=["alone", "with helpers"], scope="module")
def team(request):
    return threads.Team(request.param)


@pytest.fixture(autouse=True)
def _on_team(numba_device, team, monkeypatch):
    monkeypatch.setattr(threads, "team", lambda: team)
    yield
    BACKLOG.wait()


@pytest.mark.parametrize(
    "read",
    [lambda x: x[7].item(), lambda x: x.numpy().min(), lambda x: np.from_dlpack(x).max()],
    ids=["element", "copy", "export"],
)
def test_a_read_waits_for_them(read):
    x, _, count = count_until_busy()
    assert read(x) == count
    assert not BACKLOG.is_busy


def test_a_write_comes_after_those_that_read_its_target():
    x, one, count = count_until_busy()
    one[:5] = 1000
    one[-1] = 1000
    assert np.unique(x.numpy()).tolist() == [count]


def test_evaluate_and_synchronize_wait_for_them():
    for wait in (tv.evaluate, lambda _: tv.synchronize()):
        wait(count_until_busy()[0])
        assert not BACKLOG.is_busy


def test_a_plan_that_allocates_much_keeps_nothing_waiting(monkeypatch):
    monkeypatch.setattr(backlog, "_MOST_NEW_BYTES", -1)
    x, kept = tv.zeros(SIZE), []
    for _ in range(600):
        kept.append(x := x + 1)
        assert not BACKLOG.is_busy
    assert x[0].item() == 600


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finds_them_done():
    x, _, count = count_until_busy()
    with warnings.catch_warnings(action="ignore"):  # of forks with threads
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(int(x.numpy().min() != count))
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0
