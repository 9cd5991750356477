"""Where no device has to be waited for, the call itself refuses a bad index."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices

COUNT = 140_000  # enough for kernels on numba, and for one that measures indices
ON_NUMBA = pytest.mark.skipif("numba:cpu" not in usable_devices(), reason="needs Numba")


def assign(x, i):
    x[i] = 7


def add_to(x, i):
    x[i] += 1


CALLS = {
    "getitem": lambda x, i: x[i],
    "two-indices": lambda x, i: x[i % 2, i],
    "take-along-axis": lambda x, i: tv.take_along_axis(x, i[:, None], axis=0),
    "embedding": lambda x, i: tv.nn.embedding(i, x),
    "scatter": lambda x, i: tv.scatter(x, i, 1.0, reduce="add"),
    "gradient": lambda x, i: tv.grad(lambda x: tv.sum(x[i]))(x),
    "assign": assign,
    "add-to": add_to,
}


@pytest.fixture(params=[d for d in usable_devices() if d.endswith(":cpu") and d != "triton:cpu"])
def device(request):
    with tv.use_backend(request.param) as device:
        yield device


@pytest.mark.parametrize("count", [3, COUNT])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_call_raises_and_writes_nothing(device, call, count):
    if device.backend_name == "dask":
        count = min(count, 3000)
    indices = np.arange(count) % 4
    indices[-2] = 4
    x = tv.ones((4, 4))
    with pytest.raises(IndexError, match="index 4 is out of range"):
        call(x, tv.asarray(indices))
    tv.synchronize()
    assert x.tolist() == [[1] * 4] * 4


def test_a_replay_stops_at_the_bad_index(device):
    before, after, table = tv.zeros(COUNT), tv.zeros(COUNT), tv.ones(5)

    @tv.compile
    def step(i):
        before[...] += 1
        after[...] += table[i]

    for _ in range(3):
        step(tv.arange(COUNT) % 5)
    with pytest.raises(IndexError, match="index 5 is out of range"):
        step(tv.arange(COUNT) % 6)
    assert (set(before.tolist()), set(after.tolist())) == ({4}, {3})


def stored(size=5):
    return tv.asarray(np.arange(COUNT) % size)


def evaluated(x):
    tv.evaluate(x)
    return x


def used_before(indices):
    tv.zeros(5)[indices]
    return indices


@ON_NUMBA
@pytest.mark.parametrize(
    "indices",
    [
        lambda: tv.arange(COUNT) // COUNT,
        lambda: stored(9) % 5,
        lambda: evaluated(stored(9) % 5),
        lambda: tv.clip(stored(9), 0, 4),
        lambda: stored(9) & 3,
        lambda: tv.argmax(stored().reshape(-1, 1) * tv.ones(5), axis=1),
        lambda: tv.argsort(stored().reshape(-1, 5)),
        lambda: used_before(stored()),
        lambda: used_before(stored())[::2] - 5,
        lambda: used_before(tv.astype(stored() * 0.5, tv.int32)),
    ],
)
def test_indices_of_known_range_are_not_read(numba_device, indices):
    table, known = tv.arange(5.0), indices()
    with tv.profile() as p:
        picked = table[known]
    assert not p.kernels
    np.testing.assert_array_equal(picked.numpy(), known.numpy() % 5)


@ON_NUMBA
@pytest.mark.parametrize(
    ("indices", "bad"),
    [
        (lambda: stored(9) % 6, 5),
        (lambda: -(stored(9) % 7), -6),
        (lambda: stored(9) % -7, -6),
        (lambda: tv.astype(stored(9) % 2 + 255, tv.uint8), 255),
        (lambda: tv.astype(stored(9) % 2, tv.uint64) - 1, 2**64 - 1),
        (lambda: tv.abs(tv.full(COUNT, -128, dtype=tv.int8)) % -127 * 6, -6),
        (lambda: tv.where(stored() > 3, 5, stored() % 2), 5),
        (lambda: tv.concat([used_before(stored()), tv.asarray([5])]), 5),
        (lambda: tv.broadcast_to(tv.asarray([[5], [0]]), (2, COUNT)), 5),
    ],
)
def test_a_range_is_never_taken_for_narrower_than_it_is(numba_device, indices, bad):
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        tv.zeros(5)[indices()]


def through_another_library(indices):
    outside = np.from_dlpack(indices)
    used_before(indices)
    outside[9] = 5


@ON_NUMBA
@pytest.mark.parametrize(
    "spoil",
    [
        lambda i: i.__setitem__(9, 5),
        lambda i: i.__setitem__(slice(1, None), i[1:] + 1),
        lambda i: i.__setitem__([9], 5),
        lambda i: tv.evaluate(i.__iadd__(1)),
        through_another_library,
    ],
)
def test_indices_are_checked_again_after_a_write(numba_device, spoil):
    indices = used_before(tv.asarray(np.arange(2 * COUNT) % 5))
    spoil(indices)
    with pytest.raises(IndexError, match="index 5 is out of range"):
        tv.zeros(5)[indices]
