"""What `FusingBackend` gives a plugin that declares less than the Triton backend does."""

import numpy as np
import pytest

import trivet as tv
from trivet.backend import REAL_DTYPES
from trivet_triton.backend import TritonBackend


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
