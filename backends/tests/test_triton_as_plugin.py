"""What `FusingBackend` gives a plugin that declares less than the Triton backend does."""

import numpy as np
import pytest
import torch

import trivet as tv
from trivet.backend import REAL_DTYPES, register_backend
from trivet.fusion import FusingBackend, Layout, Memory
from trivet_torch.support import IndexRecord
from trivet_triton.backend import TritonBackend, TritonGenerator
from trivet_triton.programs import InterpretedProgram


class ChecksAtTheCall(TritonBackend):
    defers_index_errors = False


class Narrow(TritonBackend):
    dtypes = tuple(dtype for dtype in REAL_DTYPES if dtype.bits <= 32)


@pytest.fixture
def checks_at_the_call():
    with tv.use_backend(tv.Device("plugin", "cpu", ChecksAtTheCall("cpu"))):
        yield


@pytest.mark.usefixtures("checks_at_the_call")
@pytest.mark.parametrize("use", [lambda x, i: x[i], lambda x, i: tv.scatter(x, i, 1, reduce="add")])
def test_warm_and_compiled_calls_raise(use):
    x = tv.asarray([1.0, 2.0, 3.0])
    for function in (use, tv.compile(use)):
        for _ in range(3):
            function(x, tv.asarray([0, -1])).numpy()
        with pytest.raises(IndexError, match="index 3 is out of range"):
            function(x, tv.asarray([0, 3]))


@pytest.mark.usefixtures("checks_at_the_call")
def test_indices_are_checked_again_after_a_replay_has_written_them():
    x, indices = tv.asarray([1.0, 2.0, 3.0]), tv.asarray([0, 0])

    @tv.compile
    def assign(target, value):
        target[:1] = value

    for _ in range(4):
        assign(indices, tv.asarray([1]))
    five = tv.asarray([5])
    x[indices] = 0
    assign(indices, five)
    with pytest.raises(IndexError, match="index 5 is out of range"):
        x[indices]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("find", [tv.argmax, tv.argmin])
def test_positions_have_the_default_integer_of_a_32_bit_device(find, width):
    with tv.use_backend(tv.Device("narrow", "cpu", Narrow("cpu"))):
        values = np.arange(2 * width, dtype=np.float32).reshape(2, width)
        found = find(tv.asarray(values), axis=1)
        assert found.numpy().dtype == np.int32
        np.testing.assert_array_equal(found.numpy(), getattr(np, find.__name__)(values, axis=1))


class HostGenerator(TritonGenerator):
    def __init__(self):
        self.record = IndexRecord(torch.device("cpu"))

    def allocate(self, count, dtype):
        owner = torch.empty(count * dtype.itemsize, dtype=torch.uint8).numpy().view(dtype.numpy)
        return Memory(owner, owner.ctypes.data, owner.nbytes)

    def compile(self, kernel):
        return InterpretedProgram(kernel, self.record)


class Least(FusingBackend):
    """It uses only what the first release asked of a plugin, and gave it."""

    dtypes = REAL_DTYPES

    def __init__(self, device):
        self.memories = HostGenerator()
        self.start(self.memories)

    def on_host(self, *arrays):
        return [
            np.lib.stride_tricks.as_strided(
                memory.owner[offset:], shape, [step * memory.owner.itemsize for step in strides]
            )
            for memory, (shape, strides, offset) in self.materialize(*arrays)
        ]

    def from_host(self, array, donate):
        dtype = getattr(tv, array.dtype.name)
        memory = self.memories.allocate(array.size, dtype)
        (stored := memory.owner.reshape(array.shape))[...] = array
        strides = tuple(step // array.itemsize for step in stored.strides)
        return self.adopt(memory, Layout(array.shape, strides, 0), dtype)

    def to_host(self, x):
        return self.on_host(x)[0].copy()

    def matmul(self, a, b):
        return self.from_host(np.matmul(*self.on_host(a, b)), True)

    def argsort(self, x, axis):
        return self.from_host(np.argsort(*self.on_host(x), axis, kind="stable"), True)


class TestPluginOfTheFirstRelease:
    @pytest.fixture(autouse=True)
    def _checked_interpreter(self):
        """It knows only the memory of the Triton backend."""

    @staticmethod
    def step(weights, x, rows, rate):
        loss, gradient = tv.value_and_grad(lambda w: tv.sum(tv.tanh(x[rows] @ w)[:, ::-1]))(weights)
        weights[1:] -= rate * gradient[1:]
        totals = tv.scatter(x[:, 0], rows, x[:3, 1], reduce="add")  # whose plan calls `argsort`
        return loss, totals, tv.argsort(weights[::-1], axis=0)

    def train(self, wrap):
        rng = np.random.default_rng(0)
        weights, x = tv.asarray(rng.normal(size=(3, 2))), tv.asarray(rng.normal(size=(4, 3)))
        step, rows = wrap(self.step), tv.asarray([2, 0, 2])
        results = [step(weights, x, rows, rate) for rate in (0.5, 0.25, 0.125)]
        with pytest.raises(IndexError, match="index 4 is out of range"):
            step(weights, x, rows + 2, 1.0)
        return [each.numpy() for each in tv.tree_leaves([results, weights])]

    @pytest.mark.usefixtures("own_registry")
    @pytest.mark.parametrize("wrap", [lambda step: step, tv.compile], ids=["plain", "compiled"])
    def test_it_trains_as_numpy_does(self, wrap):
        register_backend("least", Least)
        with tv.use_backend("least"):
            results = self.train(wrap)
        with tv.use_backend("numpy"):
            for got, expected in zip(results, self.train(wrap), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-12)
