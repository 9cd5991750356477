"""Work that has run before finds its plan directly, and no other work is mistaken for it."""

import numpy as np
import pytest

import trivet as tv
from trivet.fusion.plan import planner

pytestmark = pytest.mark.usefixtures("triton_device")

DATA = np.arange(3 * 128, dtype=np.float32).reshape(3, 128)


def usual(xp, x, y):
    return xp.sum((x[0] * 2 + y[0])[:, None] * x.T, axis=1)


def warmed():
    x, y = tv.asarray(DATA), tv.asarray(DATA + 1)
    for _ in range(70):
        tv.evaluate(usual(tv, x, y))
    return x, y


def test_a_frequent_graph_is_not_keyed_again(monkeypatch):
    x, y = warmed()
    monkeypatch.delattr(planner, "_describe")
    np.testing.assert_array_equal(usual(tv, y, x).numpy(), usual(np, DATA + 1, DATA))


LOOKALIKES = {
    "number": lambda xp, x, y: xp.sum((x[0] * 3 + y[0])[:, None] * x.T, axis=1),
    "operation": lambda xp, x, y: xp.sum((x[0] * 2 - y[0])[:, None] * x.T, axis=1),
    "reduction": lambda xp, x, y: xp.max((x[0] * 2 + y[0])[:, None] * x.T, axis=1),
    "strides": lambda xp, x, y: usual(xp, x, y[:, ::-1]),
    "alignment": lambda xp, x, y: usual(xp, x, xp.reshape(y, (-1,))[None, 1:129]),
    "dtype": lambda xp, x, y: usual(xp, x.astype(xp.float64), y.astype(xp.float64)),
    "one input twice": lambda xp, x, y: usual(xp, x, x),
    "pending input": lambda xp, x, y: usual(xp, x, y + 1),
}


@pytest.mark.parametrize("change", LOOKALIKES)
def test_a_similar_graph_gets_its_own_answer(change):
    result = LOOKALIKES[change](tv, *warmed())
    np.testing.assert_array_equal(result.numpy(), LOOKALIKES[change](np, DATA, DATA + 1))


def test_shared_work_is_told_from_separate_work():
    x, y = tv.asarray(DATA), tv.asarray(DATA + 1)
    for _ in range(70):
        tv.evaluate((lambda shared: shared * shared)(x + 1))
    np.testing.assert_array_equal(((x + 1) * (y + 1)).numpy(), (DATA + 1) * (DATA + 2))


def test_a_frequent_lookup_is_still_checked():
    x = tv.asarray(DATA)
    for _ in range(70):
        tv.evaluate(tv.take(x, tv.asarray([0, 2]), axis=0))
    with pytest.raises(IndexError, match="take: index 3 is out of range"):
        tv.take(x, tv.asarray([0, 3]), axis=0).numpy()


def test_naming_the_result_of_an_earlier_kernel_stores_no_more():
    x = tv.asarray(np.ones(5000, np.float32)) * 2
    tv.evaluate(x)
    mask = x > 1
    with tv.profile() as p:
        tv.evaluate(tv.any(mask))
    assert p.peak_bytes == 1


def test_a_view_that_is_used_again_shows_the_writes_between():
    def program(xp):
        x = xp.asarray(DATA.copy())
        row = x[1]
        results = [row * row]
        x[:, 0] = 7
        results.append(row + row)
        x += 1
        return xp.stack([*results, row - 1])

    np.testing.assert_array_equal(program(tv).numpy(), program(np))
