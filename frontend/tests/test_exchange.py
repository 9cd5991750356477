"""Data from and to NumPy and PyTorch themselves."""

import array
import pickle

import numpy as np
import pytest
import torch

import trivet as tv
from trivet.interop import dlpack
from trivet_conformance import usable_devices

DEVICES = usable_devices()
SHARING = [device for device in DEVICES if device != "dask:cpu"]  # chunks are no one memory


@pytest.fixture(params=DEVICES)
def device(request):
    with tv.use_backend(request.param) as opened:
        yield opened


@pytest.fixture(params=[device for device in SHARING if device.endswith(":cpu")])
def host(request):
    with tv.use_backend(request.param) as opened:
        yield opened


@pytest.mark.parametrize("dtype", ["bool", "uint16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("device", SHARING, indirect=True)
def test_torch_shares_both_ways(device, dtype):
    theirs = torch.zeros((2, 3), dtype=getattr(torch, dtype), device=device.name).T
    ours = tv.from_dlpack(theirs)
    ours[2, 1] = 1
    assert (ours.dtype.name, theirs[2, 1].item()) == (dtype, 1)
    ours = tv.zeros((2, 3), dtype=dtype)
    torch.from_dlpack(ours[1, ::2])[1] = 1
    assert ours.tolist() == [[0, 0, 0], [0, 0, 1]]


def test_numpy_shares_only_when_asked(host):
    theirs = np.zeros(3)
    copied, shared = tv.asarray(theirs), tv.asarray(theirs, copy=False)
    theirs[0] = 1
    shared += 1
    assert (copied.tolist(), shared.tolist(), theirs.tolist()) == ([0] * 3, [2, 1, 1], [2, 1, 1])
    for export in (np.asarray, tv.Tensor.numpy):
        export(copied)[0] = 5
    np.asarray(copied, copy=False)[1] = 6
    lent = np.from_dlpack(copied)  # read-only in older NumPy
    copied[2] = 7
    assert copied.tolist() == lent.tolist() == [0, 6, 7]


class BeforeVersion1:
    def __init__(self, source):
        self.source, self.__dlpack_device__ = source, source.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)


def test_a_capsule_with_no_version_is_shared_if_the_array_is_declared_writable(host):
    theirs = np.zeros((2, 3))
    producer = BeforeVersion1(theirs.T[1:])
    producer.__array_interface__ = producer.source.__array_interface__
    tv.from_dlpack(producer)[1, 0] = 7
    assert theirs.tolist() == [[0, 0, 7], [0, 0, 0]]


class Immutable(BeforeVersion1):
    """As JAX does, it takes the keywords of version 1 and gives a capsule that has no flags."""

    def __dlpack__(self, **options):
        return self.source.__dlpack__()


class ImmutableWithInterface(Immutable):
    @property
    def __cuda_array_interface__(self):
        return {"data": (self.source.ctypes.data, True)}


class Copying(BeforeVersion1):
    def __dlpack__(self, *, copy=None, **options):
        if copy is False:
            raise BufferError("only a copy can be had")
        return self.source.__dlpack__(copy=True, **options)


class CopyingRegardless(BeforeVersion1):
    def __dlpack__(self, *, copy=None, **options):
        return self.source.__dlpack__(copy=True, **options)


class CopyingUnflagged(BeforeVersion1):
    def __dlpack__(self, **options):
        return self.source.copy().__dlpack__(**options)


@pytest.mark.parametrize(
    ("producer", "reason"),
    [
        (BeforeVersion1, "does not say that it may be written"),
        (Immutable, "does not say that it may be written"),
        (ImmutableWithInterface, "does not say that it may be written"),
        (Copying, "only a copy can be had"),
        (CopyingRegardless, "gives only a copy"),
        (CopyingUnflagged, "gives only a copy"),
    ],
)
def test_what_cannot_be_shared_is_copied_or_refused(host, producer, reason):
    theirs = np.arange(3.0)
    for make in (tv.from_dlpack, tv.asarray):
        ours = make(producer(theirs))
        ours += 1
        assert (ours.tolist(), theirs.tolist()) == ([1, 2, 3], [0, 1, 2])
    for make, error in ((tv.from_dlpack, BufferError), (tv.asarray, ValueError)):
        with pytest.raises(error, match=f"{make.__name__}: copy=False, .*{reason}"):
            make(producer(theirs), copy=False)


@pytest.mark.parametrize("source", DEVICES)
def test_another_backend_s_copy_is_not_taken_for_its_memory(source):
    reversed_view = tv.arange(3, device=source)[::-1]
    target = "torch:cpu" if source == "numpy:cpu" else "numpy"
    assert tv.from_dlpack(reversed_view, device=target).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="copy=False"):
        tv.from_dlpack(reversed_view, device=target, copy=False)


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize("method", ["__dlpack__", "__dlpack_device__"])
def test_a_producer_s_refusal_is_passed_on(device, copy, method):
    def refuse(**options):
        raise BufferError("it is sharded")

    producer = BeforeVersion1(np.zeros(1))
    setattr(producer, method, refuse)
    with pytest.raises(BufferError, match=r"from_dlpack: .*it is sharded") as caught:
        tv.from_dlpack(producer, copy=copy)
    assert isinstance(caught.value, tv.TrivetError)


def test_a_capsule_of_a_later_version_is_not_read(device):
    class Later(BeforeVersion1):
        def __dlpack__(self, **options):
            capsule = self.source.__dlpack__(max_version=(1, 0))
            dlpack._versioned(capsule).version[0] = 2
            return capsule

    with pytest.raises(tv.TrivetError, match="it has DLPack 2"):
        tv.from_dlpack(Later(np.zeros(3)))


@pytest.mark.parametrize("device", SHARING, indirect=True)
def test_a_capsule_says_whether_it_is_a_copy(device):
    def flags(x, **options):
        capsule = x.__dlpack__(max_version=(1, 0), **options)
        return dlpack._versioned(capsule).flags

    x = tv.arange(3)
    assert (flags(x), flags(x, copy=True), flags(x[::-1])) == (0, 2, 2)


def test_buffers(host):
    buffer = array.array("h", [1, 2])
    copied, shared = tv.asarray(memoryview(buffer)), tv.asarray(buffer, copy=False)
    buffer[0] = 9
    assert (copied.dtype, copied.tolist(), shared.tolist()) == (tv.int16, [1, 2], [9, 2])


def read_only(values):
    values.flags.writeable = False
    return values


AWKWARD = {
    "read-only": read_only,
    "byte-swapped": lambda values: values.astype(">f8"),
    "reversed": lambda values: values[::-1].copy()[::-1],
    "broadcast": lambda values: np.broadcast_to(values[0], values.shape),
    "unaligned": lambda values: np.frombuffer(bytearray(b" " + values.tobytes()), offset=1),
}


@pytest.mark.parametrize("make", [tv.asarray, tv.from_dlpack])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_arrays_are_copied(device, kind, make):
    theirs = AWKWARD[kind](np.arange(6.0).reshape(2, 3))
    before = theirs.tolist()
    ours = make(theirs)
    assert ours.tolist() == before
    ours[...] = 0
    assert theirs.tolist() == before
    with pytest.raises(tv.TrivetError, match="copy=False"):
        make(theirs, copy=False)


def test_a_write_lands_in_fortran_memory(host):
    theirs = np.zeros((2, 3), order="F")
    flat = tv.from_dlpack(theirs).reshape(-1)
    flat[1:5] = tv.arange(1.0, 5.0)
    flat[[0]] = -1
    theirs[1, 2] = 5
    assert theirs.ravel().tolist() == flat.tolist() == [-1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
def test_asarray_copies_torch_tensors(device, dtype):
    theirs = torch.arange(3).to(dtype)
    ours = tv.asarray(theirs)
    theirs += 1
    assert (str(ours.dtype), ours.tolist()) == (str(dtype).removeprefix("torch."), [0, 1, 2])
    assert tv.asarray(theirs.expand(2, 3), dtype=tv.int8).tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ([[1], [1, 2]], "equal lengths"),
        ("text", "needs numbers"),
        (np.array([None]), "needs numbers"),
        (torch.ones(1, requires_grad=True), "cannot read this torch.Tensor"),
    ],
)
def test_what_is_no_array_is_refused(device, data, complaint):
    with pytest.raises(tv.TrivetError, match=complaint):
        tv.asarray(data)


def test_a_tensor_from_inference_mode_takes_writes(device):
    with torch.inference_mode():
        x = tv.zeros(5000) + 1
        tv.evaluate(x)
    x[0] = 2
    x[[1]] = 3
    x += 1
    assert x[:3].tolist() == [3, 4, 2]


def test_numpy_functions_find_the_methods(device):
    x = tv.asarray([[1.0, 2.0], [3.0, 5.0]])
    assert (np.sum(x).item(), np.mean(x, axis=0).tolist()) == (11, [2, 3.5])
    assert np.var(x, axis=1, ddof=1).tolist() == [0.5, 2]


def test_printing_fetches_only_the_edges(device):
    values = np.arange(3000 * 5).reshape(3000, 5)
    x = tv.broadcast_to(tv.asarray(values), (10**9, 3000, 5))
    with tv.profile() as p:
        text = repr(x)
    assert p.peak_bytes < 10_000
    like_numpy = np.array2string(np.broadcast_to(values, x.shape), separator=", ", prefix="Tensor(")
    assert text == f"Tensor({like_numpy}, shape={x.shape}, dtype=int64, device='{device}')"


def test_pickles_name_only_what_will_stay():
    stored = pickle.dumps([tv.ones(1), tv.int8], protocol=0)
    names = {
        b"trivet\nint8",
        *[b"trivet.ops.pickling\nrestore_" + n for n in (b"tensor", b"device")],
    }
    assert stored.count(b"trivet") == len(names)
    assert all(name in stored for name in names)


@pytest.mark.parametrize("make", [tv.asarray, tv.from_dlpack])
def test_a_sign_that_torch_has_only_noted_is_kept(device, make):
    conjugate = torch.tensor([1 + 2j], device=device.name).conj()
    assert (make(conjugate).tolist(), make(conjugate.imag).tolist()) == ([1 - 2j], [-2])
    with pytest.raises(tv.TrivetError, match="copy=False"):
        make(conjugate.imag, copy=False)
