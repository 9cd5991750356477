import ctypes
import importlib.util
import mmap
import os
import weakref

import numpy as np
import pytest

import trivet as tv
from trivet.backend import backend_statuses
from trivet.fusion import Memory

HAS_TRITON = importlib.util.find_spec("triton") is not None
HAS_NUMBA = importlib.util.find_spec("llvmlite") is not None
collect_ignore_glob = [] if HAS_TRITON else ["test_triton_*"]
collect_ignore_glob += [] if HAS_NUMBA else ["test_numba_*"]

TRITON_DEVICES = [d for s in backend_statuses() if s.name == "triton" for d in s.devices]


@pytest.fixture(params=TRITON_DEVICES)
def triton_device(request):
    with tv.use_backend(request.param) as device:
        yield device


@pytest.fixture
def numba_device():
    with tv.use_backend("numba") as device:
        yield device


@pytest.fixture
def all_in_kernels(numba_device, monkeypatch):
    monkeypatch.setattr(numba_device.backend, "threshold", 0)
    return numba_device


def _fenced(count, dtype):
    from trivet_numba import allocation

    nbytes = count * dtype.itemsize
    length = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    pages[:length] = 0xA5  # so that an element which is never stored shows
    fence = ctypes.c_void_p(pages.ctypes.data + length)
    assert ctypes.CDLL(None).mprotect(fence, mmap.PAGESIZE, 0) == 0
    return allocation.place_of(pages[length - nbytes : length])[0]


@pytest.fixture
def fences(monkeypatch):
    """The numba backend's results end at a page which faults when it is touched."""
    if os.name == "posix":
        monkeypatch.setattr("trivet_numba.allocation.allocate", _fenced)


@pytest.fixture(params=["numba"] * HAS_NUMBA + TRITON_DEVICES)
def fusing_device(request):
    """Each device that fuses, with all work in kernels."""
    if request.param == "numba":
        request.getfixturevalue("all_in_kernels")
    with tv.use_backend(request.param) as device:
        yield device


@pytest.fixture(autouse=HAS_TRITON)
def _checked_interpreter(monkeypatch, allocations):
    """The interpreter checks no bounds, and a stray access that is harmless here faults a GPU."""
    from trivet_triton import backend, interpreter

    def remember(tensor, *place):
        allocations[id(tensor)] = tensor
        return Memory(tensor, *place)

    def check(pointers, mask):
        active = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
        if active.size:
            low, high = int(active.min()), int(active.max())
            storages = (tensor.untyped_storage() for tensor in allocations.values())
            assert any(s.data_ptr() <= low <= high < s.data_ptr() + s.nbytes() for s in storages)

    builder = interpreter._builder
    load, store = builder.create_masked_load, builder.create_masked_store

    def checked_load(pointers, mask, *options):
        check(pointers, mask)
        return load(pointers, mask, *options)

    def checked_store(pointers, value, mask, *options):
        check(pointers, mask)
        return store(pointers, value, mask, *options)

    with tv.use_backend("triton:cpu") as device:
        remember(device.backend._library.index_record.words, 0, 0)
    monkeypatch.setattr(backend, "Memory", remember)
    monkeypatch.setattr(builder, "create_masked_load", checked_load)
    monkeypatch.setattr(builder, "create_masked_store", checked_store)


@pytest.fixture(autouse=HAS_TRITON, scope="module")
def _checked_hints():
    """The interpreter ignores what is said to divide an argument. A GPU counts on it."""
    from trivet_triton.programs import InterpretedProgram
    from trivet_triton.render import parameters

    def starter(program, *grid, plain=InterpretedProgram.starter):
        start, hints = plain(program, *grid), parameters(program.kernel)

        def checked(*arguments):
            assert not [p for p, x in zip(hints, arguments) if p.divisor > 1 and x % p.divisor]
            start(*arguments)

        return checked

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(InterpretedProgram, "starter", starter)
        yield


@pytest.fixture(scope="session")
def allocations():
    return weakref.WeakValueDictionary()
