"""Which of a backend's GPUs a tensor goes to. Host memory stands in for theirs."""

import contextlib
import copy
import ctypes
import threading

import numpy as np
import pytest
import torch

import trivet as tv
from trivet.backend import import_to_host, register_backend
from trivet.interop import dlpack
from trivet.types.device import Device
from trivet_numpy.backend import NumPyBackend
from trivet_torch.backend import TorchBackend
from trivet_torch.devices import dlpack_device

CUDA, PINNED, ROCM, MANAGED = 2, 3, 10, 13


class Relabelled:
    """An array whose capsules name another place, unless they are asked for the host."""

    def __init__(self, source, place):
        self.source, self.place = source, place

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, *, dl_device=None, **options):
        capsule = self.source.__dlpack__(**options)
        dlpack._contents(capsule)[0].device = (ctypes.c_int32 * 2)(*dl_device or self.place)
        return capsule


@pytest.fixture
def gpus(own_registry, monkeypatch):
    """A backend `many` that follows torch's current GPU, whose number the result holds."""

    class State(threading.local):
        current = 0

    state, opened = State(), []
    state.opened = opened

    class Many(NumPyBackend):
        current_device_number = TorchBackend.current_device_number

        def __init__(self, device):
            super().__init__("cpu")
            self.device = torch.device(device)
            opened.append(device)

        @classmethod
        def devices(cls):
            return "cuda:0", "cuda:1", "cuda:2", "cpu"

        def dlpack_device(self):
            return dlpack_device(self.device)

        def from_dlpack(self, foreign):
            return import_to_host(Relabelled(foreign, dlpack.HOST))

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
    register_backend("many", Many)
    return state


@pytest.mark.parametrize("name", ["many", "many:cuda"])
def test_a_name_without_a_number_means_the_current_gpu(gpus, name):
    x = tv.ones(1, device="many:cuda:0")
    for gpus.current in (0, 2, 1):
        for _ in range(10):  # warm calls too
            made = tv.zeros(1, device=name), tv.ones_like(x, device=name), x.to_device(name)
            made += tv.astype(x, tv.int8, device=name), tv.asarray([1], device=name)
            assert {str(y.device) for y in made} == {f"many:cuda:{gpus.current}"}
        assert tv.zeros(1, device="many:cuda:0").device is x.device


def test_a_compiled_function_follows_the_current_gpu(gpus):
    f = tv.compile(lambda: tv.zeros(1, device="many:cuda"))
    for gpus.current in (0, 0, 0, 2, 2, 0):
        assert str(f().device) == f"many:cuda:{gpus.current}"


def test_each_thread_has_its_own_current_gpu(gpus):
    gpus.current, seen = 1, []
    other = threading.Thread(target=lambda: seen.append(tv.zeros(1, device="many").device))
    other.start()
    other.join()
    assert [*map(str, [*seen, tv.zeros(1, device="many").device])] == ["many:cuda:0", "many:cuda:1"]


def test_a_chosen_backend_keeps_the_gpu_that_was_current(gpus):
    gpus.current = 2
    with tv.use_backend("many"):
        gpus.current = 1
        assert str(tv.zeros(1).device) == "many:cuda:2"


@pytest.mark.parametrize(
    ("place", "name"), [((CUDA, 0), "cuda:0"), ((CUDA, 2), "cuda:2"), (dlpack.HOST, "cpu")]
)
def test_an_import_stays_where_it_is(gpus, place, name):
    theirs = np.zeros(2)
    with tv.use_backend("many:cuda:0"):
        shared = tv.from_dlpack(Relabelled(theirs, place), copy=False)
        copied = tv.from_dlpack(Relabelled(theirs, place), copy=True)
    shared[0] = 7
    assert (shared.device.name, copied.device.name) == (name, name)
    assert (theirs.tolist(), copied.tolist()) == ([7, 0], [0, 0])
    assert "cuda:1" not in gpus.opened


@pytest.mark.parametrize(("place", "name"), [((PINNED, 0), "cpu"), ((MANAGED, 1), "cuda:1")])
def test_pinned_and_managed_memory_have_a_device(gpus, place, name):
    with tv.use_backend("many"):
        x = tv.from_dlpack(Relabelled(np.ones(1), place))
    assert (x.device.name, x.tolist()) == (name, [1])


def test_an_import_moves_only_when_asked():
    theirs = Relabelled(np.ones(2), (CUDA, 1))
    with tv.use_backend("numpy"):
        with pytest.raises(BufferError, match=r"on DLPack device \(2, 1\); pass device="):
            tv.from_dlpack(theirs)
        with pytest.raises(BufferError, match="it is on another device"):
            tv.from_dlpack(theirs, device="numpy", copy=False)
        assert tv.from_dlpack(theirs, device="numpy").tolist() == [1, 1]
        assert tv.asarray(theirs).tolist() == [1, 1]


def test_a_host_array_does_not_land_in_triton_s_interpreter():
    pytest.importorskip("triton")
    with tv.use_backend("triton:cpu") as interpreter:
        assert tv.from_dlpack(np.ones(1)).device is interpreter
    gpu = copy.copy(interpreter.backend)
    gpu.dlpack_device = lambda: (CUDA, 0)
    with tv.use_backend(Device("triton", "cuda:0", gpu)):
        with pytest.raises(BufferError, match="pass device="):
            tv.from_dlpack(np.ones(1))
        assert tv.from_dlpack(np.ones(1), device="triton:cpu").device is interpreter


def test_amd_s_gpus_have_their_own_dlpack_type(gpus, monkeypatch):
    x = tv.ones(1, device="many:cuda:1")
    assert x.__dlpack_device__() == (CUDA, 1)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert x.__dlpack_device__() == (ROCM, 1)
    with tv.use_backend("many"):
        assert tv.from_dlpack(Relabelled(np.ones(1), (ROCM, 1)), copy=False).device is x.device


def test_a_torch_tensor_on_a_gpu_that_is_not_current_is_imported(gpus, monkeypatch):
    @contextlib.contextmanager
    def switched_to(device):
        previous, gpus.current = gpus.current, device.index
        yield
        gpus.current = previous

    values = np.zeros(2)
    relabelled = Relabelled(values, (CUDA, 1))

    class OnSecondGpu(torch.Tensor):
        is_cuda, device = True, torch.device("cuda:1")
        __dlpack_device__ = relabelled.__dlpack_device__

        def __dlpack__(self, **options):
            if gpus.current != 1:
                raise BufferError("torch exports only from the current GPU")
            return relabelled.__dlpack__(**options)

    monkeypatch.setattr(torch.cuda, "device", switched_to)
    theirs = torch.zeros(2).as_subclass(OnSecondGpu)
    with tv.use_backend("many:cuda:0"):
        tv.from_dlpack(theirs, copy=False)[0] = 7
    for device in ("many:cuda:0", "many:cuda:1", "numpy"):
        assert tv.asarray(theirs, device=device).tolist() == values.tolist() == [7, 0]
    assert gpus.current == 0
