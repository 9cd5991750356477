"""Products of half types that are large enough for a library's own kernels, or for blocks."""

import tracemalloc

import numpy as np
import pytest

import trivet as tv
from trivet import nn

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

PRODUCTS = {
    "linear": nn.linear,
    "linear-bias": lambda x, w: nn.linear(x, w, tv.zeros_like(w[:, 0])),
    "matmul": lambda x, w: x @ w.T.copy(),
    "weight-first": lambda x, w: (w @ x.T).T,
    "stacked": lambda x, w: (tv.stack([x, x]) @ tv.stack([w.T, w.T]))[1],
    "conv1d": lambda x, w: nn.conv1d(x.T, w[..., None]).T,
}
INPUTS = 1024
each_product = pytest.mark.parametrize("name", PRODUCTS)
each_device = pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
each_dtype = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
one_row_and_many = pytest.mark.parametrize("rows", [1, 20])


@each_dtype
@pytest.mark.parametrize("device", ["torch:cpu", "numba"])
def test_a_loaded_weight_starts_at_a_cache_line(device, dtype):
    pytest.importorskip(device.partition(":")[0])
    memory = np.ones(2**16 + 1, getattr(tv, dtype).numpy)
    with tv.use_backend(device) as chosen:
        weight = chosen.backend.from_host(memory[1:], True)
        assert (weight.data_ptr() if device == "torch:cpu" else weight.memory.address) % 64 == 0
        assert np.array_equal(chosen.backend.to_host(weight), memory[1:])


def assert_exact(name, device, dtype, x, weight):
    """For operands whose sums float32 holds."""
    found = PRODUCTS[name](*[tv.asarray(a, dtype=dtype, device=device) for a in (x, weight)])
    expected = tv.asarray(x @ weight.T, dtype=dtype).numpy()
    np.testing.assert_array_equal(found.numpy().astype(float), expected.astype(float))


@each_product
@each_device
@each_dtype
@one_row_and_many
def test_sums_are_float32(name, device, dtype, rows):
    weight = np.random.default_rng(0).integers(1, 4, (600, INPUTS)).astype(float)
    weight[:, :64], weight[:, -64:] = 4096, -4096
    assert_exact(name, device, dtype, np.ones((rows, INPUTS)), weight)


@each_product
@one_row_and_many
@pytest.mark.parametrize(
    "exponents", [(-130, 20), (20, -130), (-130, 120), (120, -130), (-65, -65)]
)
def test_subnormal_factors_and_terms_count(name, rows, exponents):
    x, weight = np.zeros((rows, INPUTS)), np.zeros((40, INPUTS))
    x[:, 5], weight[:, 5] = np.exp2(exponents)
    x[:, 6], weight[:, 6] = 2.0**-10 * (sum(exponents) == -10), 1
    assert_exact(name, "torch:cpu", "bfloat16", x, weight)


@each_device
@each_dtype
@one_row_and_many
def test_a_bias_comes_before_rounding(device, dtype, rows):
    weight = np.zeros((40, INPUTS))
    weight[:, :2] = 2048, 1
    operands = np.ones((2, rows, INPUTS)).swapaxes(0, 1), weight, np.full(40, -2048)
    assert tv.all(nn.linear(*[tv.asarray(a, dtype=dtype, device=device) for a in operands]) == 1)


class LargestNewTensor(TorchDispatchMode):
    nbytes = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not function.is_view:
            self.nbytes = max(self.nbytes, result.nbytes)
        return result


@each_device
@each_dtype
@one_row_and_many
@pytest.mark.parametrize("value", [0, 1])
def test_no_weight_is_copied_whole(device, dtype, rows, value):
    x = tv.full((rows, INPUTS), value, dtype=dtype, device=device)
    weight = tv.ones((2048, INPUTS), dtype=dtype, device=device)
    with LargestNewTensor() as largest:
        nn.linear(x, weight)  # which imports what the mode needs
        tracemalloc.start()
        try:
            nn.linear(x, weight, weight[:, 0])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert max(largest.nbytes, peak) <= weight.nbytes / 2
