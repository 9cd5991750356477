"""A write costs what it writes, and leaves nothing old alive."""

import operator
import tracemalloc

import numpy as np
import pytest

import trivet as tv


def test_views_keep_no_old_values_alive():
    x, rows = tv.zeros((60, 60)), []
    with tv.profile() as p:
        for row in range(50):
            x += 1
            rows.append(x[row])
            assert rows[-1].tolist() == [row + 1] * 60
    assert p.peak_bytes <= 2 * x.nbytes


@pytest.mark.parametrize(
    "view", [tv.flip, lambda x: x.T, lambda x: x.reshape(-1), lambda x: x[::2, 1:].T[None, 3:]]
)
def test_an_element_of_a_view_is_updated_without_a_copy(view):
    x = view(tv.asarray(np.zeros((500, 500), order="F")))
    first = (0,) * x.ndim
    x[first] += 1
    tracemalloc.start()
    for _ in range(3):
        x[first] += 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000
    assert x[first].item() == 4


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
def test_large_updates_happen_in_place(device):
    x = tv.ones(10_000, device=device)
    with tv.profile() as p:
        x += x
        x[1:] *= x[:-1]
        x -= 1
    assert p.peak_bytes <= x.nbytes
    assert x.tolist() == [1] + [3] * 9999


@pytest.mark.parametrize(
    ("update", "dtype"),
    [
        (operator.iadd, "uint8"),
        (operator.imul, "complex64"),
        (operator.ipow, "float32"),
        (operator.imod, "float64"),
        (operator.ifloordiv, "int32"),
        (operator.ilshift, "uint64"),
    ],
)
def test_an_update_makes_no_temporary(update, dtype):
    x = tv.ones((1000, 1000), dtype=dtype)
    tracemalloc.start()
    update(x, 3)
    x[1:] = update(x[1:], 3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert x[:2, 0].tolist() == [update(1, 3), update(update(1, 3), 3)]


@pytest.mark.parametrize("device", ["numpy", "numba"])
@pytest.mark.parametrize("update", [operator.iadd, operator.ipow])
def test_views_of_each_step_do_not_hold_each_step_s_array(device, update):
    x, rows = tv.asarray(np.ones((300, 300)), device=device), []
    rows.append(x[0])
    tracemalloc.start()
    for _ in range(30):
        update(x, 0.5)
        tv.evaluate(x)
        rows.append(x[0])
        assert rows[0].tolist() == rows[-1].tolist() == x.numpy()[0].tolist()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 5 * x.nbytes
