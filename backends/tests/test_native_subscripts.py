"""The overrides `getitem` and `setitem`, which must follow NumPy or else decline."""

import contextlib
import itertools
import operator
import warnings
import weakref

import numpy as np
import pytest

import trivet as tv
from trivet.backend import from_numpy

ENTRIES = (
    0, -1, np.int8(2), 3, -4, 2**63, np.uint64(2**64 - 1), None, ..., slice(None), slice(1, None),
    slice(None, None, 2), slice(None, None, -1), slice(None, None, 0), slice(np.int64(-2), 9),
    slice(-(2**70), 2**70), slice(0, 3, 2**70), slice(2, 1),
)  # fmt: skip
KEYS = [(), *ENTRIES, *itertools.product(ENTRIES, repeat=2), (0, 1, ...), (0, 1, 2), (..., 0, ...)]


@pytest.fixture(params=["numpy", "torch:cpu", "numba", "numba, lazy"])
def backend(request, monkeypatch):
    name, _, is_lazy = request.param.partition(", ")
    pytest.importorskip(name.partition(":")[0])
    with tv.use_backend(name) as device:
        if is_lazy:
            monkeypatch.setattr(device.backend, "threshold", 9)
        yield device.backend


def attempt(function, *args):
    with contextlib.suppress(Exception):
        return function(*args)
    return NotImplemented


@pytest.mark.parametrize("dtype", [tv.float32, tv.uint64, tv.bfloat16], ids=str)
def test_getitem_gives_numpys_view_or_numpys_copy(backend, dtype):
    served = 0
    for key in KEYS:
        host = np.arange(9).reshape(3, 3).astype(dtype.numpy)
        x, expected = backend.from_host(host, False), attempt(host.__getitem__, key)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = attempt(backend.overrides["getitem"], x, key)
        assert not caught, key
        if found is not NotImplemented:
            served += 1
            assert expected is not NotImplemented, key
            assert tuple(found.shape) == expected.shape, key
            host[...] = host + host
            for row in range(3):
                assert (
                    backend.write_slice(x, (row, slice(None)), backend.from_host(host[row], False))
                    is x
                )
            assert backend.to_host(found).tolist() == expected.tolist(), key
    assert served > 50


@pytest.mark.parametrize("dtype", [tv.float32, tv.uint64, tv.bfloat16], ids=str)
def test_setitem_writes_what_numpy_does_or_nothing(backend, dtype):
    served = 0
    for key in KEYS:
        host = np.arange(9).reshape(3, 3).astype(dtype.numpy)
        x, value = backend.from_host(host, False), backend.scalar(50, from_numpy(host.dtype))
        if attempt(backend.overrides["setitem"], x, key, value) is not NotImplemented:
            served += 1
            host[key] = 50
        assert backend.to_host(x).tolist() == host.tolist(), key
    assert served > 50


def test_a_declared_view_by_permute_can_be_written_through(backend):
    if backend.permutes_as_view:
        x = backend.from_host(np.zeros((3, 4)), False)
        turned = backend.permute(x, (1, 0))
        backend.overrides["setitem"](x, (0, 1), backend.scalar(1.0, tv.float64))
        backend.overrides["setitem"](turned, 3, backend.scalar(2.0, tv.float64))
        assert backend.to_host(turned).T.tolist() == backend.to_host(x).tolist()
        assert backend.to_host(x).tolist() == [[0, 1, 0, 2], [0, 0, 0, 2], [0, 0, 0, 2]]


CHAINS = (
    lambda x: x.reshape(2, 2, 6),
    lambda x: x.reshape(2, 2, 6).swapaxes(0, 2)[1:, ::-1],
    lambda x: x[1:].reshape(-1)[2:].reshape(4, 4),
    lambda x: x.T.reshape(3, 2, 4)[1],
)


def _write_shared(x, _):
    np.from_dlpack(x)[2, 2:] = -1


WRITES = (
    lambda x, _: operator.setitem(x, (2, slice(2, None)), -1),
    lambda x, _: operator.imul(x, 2),
    lambda _, view: operator.setitem(view, 1, -2),
    lambda _, view: operator.iadd(view, 100),
    lambda _, view: operator.setitem(view, [1, 0], view[:2] * 3),
    _write_shared,
)


@pytest.mark.parametrize("order", "CF")
def test_views_that_are_made_at_once_show_each_write_and_pass_it_on(backend, order):
    for chain, write, is_read_first in itertools.product(CHAINS, WRITES, (False, True)):
        host = np.arange(24.0).reshape(4, 6)
        x = tv.asarray(host.copy(order))
        for _ in range(2):
            views, expected = (chain(x), chain(x)), chain(host)
            if is_read_first:
                assert [view.tolist() for view in views] == [expected.tolist()] * 2
            write(x, views[0])
            write(host, expected)
            assert [view.tolist() for view in views] == [expected.tolist()] * 2
            assert x.tolist() == host.tolist()


def test_reading_and_writing_elements_leaves_no_cycle(backend):
    x = backend.from_host(np.zeros((3, 3)), False)
    backend.overrides["setitem"](x, (0, 1), backend.overrides["getitem"](x, (1, 2)))
    name = weakref.ref(x)
    del x
    assert name() is None


def test_torch_offers_no_views_while_it_defers_index_errors(monkeypatch):
    pytest.importorskip("torch")
    with tv.use_backend("torch:cpu") as device:
        assert {"getitem", "setitem"} <= device.backend.overrides.keys()
        monkeypatch.setattr(device.backend, "on_host", False)
        assert not {"getitem", "setitem"} & device.backend.overrides.keys()
