"""Random keys and chains of views, against plain NumPy."""

import math
import operator

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import trivet as tv
from trivet.backend import use_overrides
from trivet_conformance import usable_devices

DEVICES = usable_devices()
TRITON_DEVICES = [device for device in DEVICES if device.startswith("triton")]
REFUSALS = (IndexError, TypeError, ValueError)

shapes = st.lists(st.sampled_from([3, 2, 4, 1, 3, 2, 5, 0]), max_size=4).map(tuple)
rarely = st.sampled_from([False] * 19 + [True])


class OnDevice:
    """An array that trivet gets as a tensor."""

    def __init__(self, array):
        self.array = array

    def __repr__(self):
        return f"OnDevice({self.array!r})"


def made_for(xp, item):
    if type(item) is tuple:
        return tuple(made_for(xp, entry) for entry in item)
    return xp.asarray(item.array) if isinstance(item, OnDevice) else item


def counting(shape, start=0):
    return np.arange(start, start + math.prod(shape), dtype=np.int32).reshape(shape)


def in_any_form(array):
    return st.sampled_from([OnDevice(array), OnDevice(array), array, array.tolist()])


def slices(size):
    bound = st.none() | st.integers(-size - 1, size + 1)
    return st.builds(slice, bound, bound, st.sampled_from([None, -1, 2, -2, 1, -3]))


@st.composite
def positions(draw, size):
    return draw(
        st.integers(-size - 1, size) if draw(rarely) or not size else st.integers(-size, size - 1)
    )


@st.composite
def keys(draw, shape, kinds=("slice", "integer", "new", "array", "array", "mask")):
    """Mostly keys that fit, and now and then one that does not."""
    picked = draw(st.sampled_from([(2,), (3,), (2, 3), (), (1,), (0,)]))
    sizes, entries = [*shape, *[2] * draw(rarely)], []
    while sizes and len(entries) < 6 and draw(st.integers(0, 5)) < 5:
        kind = draw(st.sampled_from([*kinds, "ellipsis"]))
        if kind == "new":
            entries.append(None)
        elif kind == "slice":
            entries.append(draw(slices(sizes.pop(0))))
        elif kind == "integer":
            entries.append(draw(positions(sizes.pop(0))))
        elif kind == "array":
            own = draw(st.sampled_from([picked, picked, picked[1:], (*picked[:-1], 1)]))
            size = sizes.pop(0)
            array = np.array([draw(positions(size)) for _ in range(math.prod(own))], np.int64)
            entries.append(draw(in_any_form(array.reshape(own))))
        elif kind == "mask":
            entries.append(draw(masks([sizes.pop(0) for _ in sizes[: draw(st.integers(0, 2))]])))
        elif not any(entry is ... for entry in entries) or draw(rarely):
            del sizes[: draw(st.integers(0, len(sizes)))]
            entries.append(...)
    if not sizes and draw(st.booleans()):
        entries.append(draw(st.sampled_from([None, ...] + [True, False] * ("mask" in kinds))))
    return entries[0] if len(entries) == 1 and draw(st.booleans()) else tuple(entries)


@st.composite
def masks(draw, sizes):
    shape = tuple(draw(st.sampled_from([0, n + 1])) if draw(rarely) else n for n in sizes)
    return draw(in_any_form(draw(hnp.arrays(bool, shape, fill=st.nothing()))))


def any_keys(shape):
    leading = st.integers(0, len(shape)).flatmap(lambda ndim: masks(shape[:ndim]))
    return st.one_of(keys(shape), keys(shape), masks(shape), leading)


@st.composite
def values_for(draw, x, key):
    try:
        shape = x[made_for(np, key)].shape
    except REFUSALS:
        return -1
    fitting = [shape, shape, (), shape[1:], (*shape[:-1], 1), (1, *shape), (1,) * len(shape)]
    own = (*shape[:-1], 7) if draw(rarely) else draw(st.sampled_from(fitting))
    return draw(st.just(-1) | in_any_form(counting(own, 1000)) | in_any_form(counting(own, 1000)))


@st.composite
def view_steps(draw, x):
    """A function of a namespace and an array of the shape of `x`, which mostly gives a view."""
    kind = draw(st.sampled_from(["key", "key", "permute", "flip", "reshape"]))
    if kind == "permute":
        axes = draw(st.permutations(range(x.ndim)))
        return lambda xp, a: xp.permute_dims(a, axes)
    if kind == "flip" and x.ndim:
        axis = draw(st.integers(0, x.ndim - 1))
        return lambda xp, a: xp.flip(a, axis=axis)
    if kind == "reshape" and x.size:
        first = draw(st.sampled_from([n for n in range(1, x.size + 1) if x.size % n == 0]))
        # A copy's memory order is NumPy's own business, so the chain stays among views.
        if np.shares_memory(x.reshape(first, -1), x):
            return lambda xp, a: xp.reshape(a, (first, -1))
    entries = [slices(n) | st.integers(0, n - 1) if n else slices(n) for n in x.shape]
    key = (*draw(st.tuples(*entries[: draw(st.integers(0, x.ndim))])), ...)
    return lambda xp, a: a[key]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


def assert_agree(step, x, host):
    """`step` gives the same on both, or is refused by both; and it leaves them equal."""
    try:
        expected = step(np, host)
    except REFUSALS as error:
        with pytest.raises(type(error)) as caught:  # noqa: PT012
            step(tv, x).numpy()
            tv.synchronize()
        assert isinstance(caught.value, tv.TrivetError)
    else:
        assert_same(step(tv, x), expected)
    assert_same(x, host)


def for_all(device, check):
    examples = 60 if device == "triton:cpu" else 250
    options = settings(
        max_examples=examples,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )

    @options
    @given(st.data(), st.booleans())
    def run(data, has_overrides):
        with tv.use_backend(device), use_overrides(has_overrides):
            check(data)

    run()


def assignment(key, value):
    def step(xp, x):
        x[made_for(xp, key)] = made_for(xp, value)
        return x

    return step


@pytest.mark.parametrize("device", DEVICES)
def test_getitem(device):
    def check(data):
        host = counting(data.draw(shapes))
        key = data.draw(any_keys(host.shape))
        assert_agree(lambda xp, x: x[made_for(xp, key)], tv.asarray(host), host)

    for_all(device, check)


@pytest.mark.parametrize("device", DEVICES)
def test_setitem(device):
    def check(data):
        host = counting(data.draw(shapes))
        key = data.draw(any_keys(host.shape))
        assert_agree(assignment(key, data.draw(values_for(host, key))), tv.asarray(host), host)

    for_all(device, check)


@pytest.mark.parametrize("device", DEVICES)
def test_in_place_operators(device):
    def check(data):
        host = counting(data.draw(shapes))
        key = data.draw(any_keys(host.shape))
        update = data.draw(st.sampled_from([operator.iadd, operator.imul, operator.ixor]))

        def step(xp, x):
            own = made_for(xp, key)
            x[own] = update(x[own], 3)  # what Python makes of `x[own] += 3`
            return x

        assert_agree(step, tv.asarray(host), host)

    for_all(device, check)


@pytest.mark.parametrize("device", DEVICES)
def test_a_write_shows_along_a_chain_of_views(device):
    def check(data):
        hosts = [counting(data.draw(shapes))]
        views = [tv.asarray(hosts[0])]
        for _ in range(data.draw(st.integers(1, 4))):
            step = data.draw(view_steps(hosts[-1]))
            hosts.append(step(np, hosts[-1]))
            views.append(step(tv, views[-1]))
        for _ in range(2):
            link = data.draw(st.integers(0, len(hosts) - 1))
            key = data.draw(any_keys(hosts[link].shape))
            value = data.draw(values_for(hosts[link], key))
            assert_agree(assignment(key, value), views[link], hosts[link])
            for view, host in zip(views, hosts):
                assert_same(view, host)

    for_all(device, check)


@pytest.mark.parametrize("device", DEVICES)
def test_a_masked_write_reads_its_operands_first(device):
    x = tv.arange(6, device=device)
    x[x > 1] = x[:4]
    assert x.tolist() == [0, 1, 0, 1, 2, 3]
    flags = tv.asarray([True, True, False, True], device=device)
    flags[flags[::-1]] = False
    assert flags.tolist() == [False, True, False, False]


@pytest.mark.parametrize("device", DEVICES)
def test_a_masked_write_reaches_shared_memory(device):
    x = tv.arange(4, device=device)
    other = tv.from_dlpack(x)
    x[x > 1] = other[:2]
    x[x == 0] = 9
    assert other.tolist() == [9, 1, 9, 1]


@pytest.mark.parametrize("device", TRITON_DEVICES)
@pytest.mark.parametrize(
    ("program", "sizes"),
    [
        (lambda x: operator.setitem(x, x > 3, 0), []),
        (lambda x: operator.setitem(x[1:], (x[1:, 0] > 3,), x[0, 0]), []),
        (lambda x: operator.setitem(x, x > 9, x[0, :2]), [1]),
        (lambda x: x[x > 3], [1]),
        (lambda x: x[:, x[0] > 1], [1]),
        (tv.nonzero, [1]),
        (tv.unique_all, [1]),
        (lambda x: tv.repeat(x, x[0], axis=1), [3]),
        (lambda x: tv.bincount(x[1]), [2]),
    ],
)
def test_only_counts_are_read_back(device, program, sizes, monkeypatch):
    x = tv.asarray(counting((3, 4)), device=device)
    backend, reads = x.device.backend, []

    def to_host(array, read=backend.to_host):
        reads.append(read(array))
        return reads[-1]

    monkeypatch.setattr(backend, "to_host", to_host)
    program(x)
    tv.evaluate(x)
    assert [read.size for read in reads] == sizes


@pytest.mark.parametrize("device", TRITON_DEVICES)
def test_a_changing_shift_compiles_nothing(device):
    x = tv.arange(20, device=device)
    tv.evaluate(x)
    tv.evaluate(tv.roll(x, 3))
    with tv.profile() as profile:
        firsts = [tv.roll(x, shift).tolist()[0] for shift in (0, 1, 16, -1)]
    assert (firsts, profile.compiles) == ([0, 19, 4, 1], 0)
