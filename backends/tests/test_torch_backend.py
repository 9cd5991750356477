"""Where torch's own answer is not trivet's. The NumPy backend is the reference."""

import contextlib
import math

import numpy as np
import pytest

import trivet as tv
from trivet.backend import REAL_DTYPES

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from trivet_torch import precision, products  # noqa: E402
from trivet_torch.backend import TorchBackend  # noqa: E402

INTEGERS = [dtype for dtype in REAL_DTYPES if dtype.is_integer]
FLOATS = [dtype for dtype in REAL_DTYPES if dtype.is_float]
AS_GPU = "cpu as a gpu"
GPUS = [name for name in TorchBackend.devices() if name != "cpu"][:1]
REDUCTIONS = [None, "add", "mul", "min", "max"]


def select(name, monkeypatch):
    with tv.use_backend("torch:cpu" if name == AS_GPU else f"torch:{name}") as device:
        if name == AS_GPU:
            monkeypatch.setattr(device.backend, "on_host", False)
        yield device
        tv.synchronize()


@pytest.fixture(params=["cpu", AS_GPU, *GPUS])
def device(request, monkeypatch):
    yield from select(request.param, monkeypatch)


@pytest.fixture(params=[AS_GPU, *GPUS])
def gpu(request, monkeypatch):
    yield from select(request.param, monkeypatch)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def any_bits(random, dtype, *shape):
    if dtype.is_bool:
        return random.random(shape) < 0.5
    raw = random.integers(256, size=math.prod(shape) * dtype.itemsize, dtype=np.uint8)
    return raw.view(dtype.numpy).reshape(shape)


def edges(dtype):
    if dtype.is_float:
        values = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, 3, -3, 0.1, math.inf, -math.inf, math.nan]
        return np.array(values).astype(dtype.numpy)
    least, greatest = dtype.limits
    half, bits = greatest // 2, dtype.bits
    values = [least, least + 1, -2, -1, 0, 1, 2, 3, bits - 1, bits, half, half + 1, greatest]
    return np.array([value for value in values if value >= least], dtype.numpy)


def assert_same_bits(device, function, *arrays):
    with tv.use_backend("numpy"):
        expected = function(*map(tv.asarray, arrays))
    result = function(*[tv.asarray(array, device=device) for array in arrays])
    assert result.dtype is expected.dtype
    got, wanted = result.numpy(), expected.numpy()
    if result.dtype.is_float:
        with np.errstate(invalid="ignore"):
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_array_equal(*[np.signbit(x) & ~np.isnan(x) for x in (got, wanted)])
    np.testing.assert_array_equal(got, wanted, strict=True)


def assert_same_on_all_operands(device, random, function, dtype):
    special = edges(dtype)
    assert_same_bits(device, function, special[:, None], special)
    a, b = any_bits(random, dtype, 2, 20_000)
    assert_same_bits(device, function, a, b)
    for number in special.tolist():
        operand = np.concatenate([special, a[:300]])
        assert_same_bits(device, lambda x, n=number: function(n, x), operand)
        if not (function is tv.pow and number < 0):
            assert_same_bits(device, lambda x, n=number: function(x, n), operand)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(
    "name",
    ["floor_divide", "remainder", "pow", "bitwise_left_shift", "bitwise_right_shift", "maximum"],
)
def test_integer_arithmetic(device, random, name, dtype):
    assert_same_on_all_operands(device, random, getattr(tv, name), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["add", "multiply", "divide", "floor_divide", "remainder"])
def test_float_arithmetic(device, random, name, dtype):
    assert_same_on_all_operands(device, random, getattr(tv, name), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("exponent", [0.5, -0.5, 2, 3, -1, 0])
def test_scalar_powers_keep_the_special_cases(device, dtype, exponent):
    bases = np.tile([-math.inf, -0.0, 0.0, 1, -1, math.inf, math.nan], 10).astype(dtype.numpy)
    assert_same_bits(device, lambda x: x**exponent, bases)


@pytest.mark.parametrize("source", REAL_DTYPES, ids=str)
def test_casts(device, random, source):
    for target in REAL_DTYPES:
        if not (source is tv.float64 and target.is_half):  # these may be 1 ulp off
            assert_same_bits(device, lambda x, t=target: x.astype(t), any_bits(random, source, 999))


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_put_every_nan_last(device, random, dtype, descending):
    x = any_bits(random, dtype, 9000)
    if dtype.is_float:
        x[:400] = np.tile([0.0, -0.0, math.nan, -math.nan], 100).astype(dtype.numpy)
    assert_same_bits(device, lambda x: tv.argsort(x, descending=descending), x)
    assert_same_bits(device, lambda x: tv.sort(x, descending=descending), x)
    assert_same_bits(device, lambda x: tv.stack([tv.argmax(x), tv.argmin(x)]), x)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("size", "count"), [(5, 1), (5, 23), (3, 64), (900, 7)])
def test_scatters_with_repeats(device, random, dtype, reduce, size, count):
    if dtype.is_float:  # values whose sums and products are exact in any order
        x, updates = (random.choice([-1, 1], (n, 3)).astype(dtype.numpy) for n in (size, count))
    else:
        x, updates = any_bits(random, dtype, size, 3), any_bits(random, dtype, count, 3)
    rows, columns = random.integers(-3, 3, count), random.integers(-2, 2, (count, 3))
    for function, index in [(tv.scatter, rows), (tv.scatter_along_axis, columns)]:
        assert_same_bits(
            device, lambda *args, f=function: f(*args, axis=0, reduce=reduce), x, index, updates
        )
    assert_same_bits(
        device,
        lambda x, i, j, u: tv.index_put(tv.stack([x, x], axis=1), (i, 0, j), u, reduce=reduce),
        *(x, rows, columns[:, 0], updates[:, 0]),
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("width", [1, 70])
def test_scatters_carry_nan(device, dtype, reduce, width):
    x = np.tile([[1], [math.nan], [2]], width).astype(dtype.numpy)
    updates = np.tile([[math.nan], [3], [4], [-math.inf]], width).astype(dtype.numpy)
    index = np.array([0, 0, 1, 2])
    assert_same_bits(device, lambda *args: tv.scatter(*args, reduce=reduce), x, index, updates)


def test_the_last_of_many_repeats_wins(device, random):
    index = random.integers(50, size=300_000)
    assert_same_bits(device, tv.scatter, np.zeros(50), index, random.random(len(index)))


def test_a_scattered_sum_is_accurate(device):
    count = 20_000_000
    index = tv.zeros(count, dtype=tv.int64)
    total = tv.scatter(tv.zeros(2, dtype=tv.float32), index, 1.0, reduce="add")
    assert total.tolist() == [count, 0]


@pytest.mark.parametrize("width", [1, 40])
def test_a_scattered_sum_does_not_depend_on_threads(device, random, width):
    index = tv.asarray(random.zipf(1.5, 70_000) % 999)
    updates = tv.asarray(random.random((70_000, width), np.float32))
    threads, sums = torch.get_num_threads(), []
    try:
        for count in (1, 4, 4):
            torch.set_num_threads(count)
            sums.append(tv.scatter(tv.zeros_like(updates[:999]), index, updates, reduce="add"))
    finally:
        torch.set_num_threads(threads)
    expected = np.zeros((999, width))
    np.add.at(expected, index.numpy(), updates.numpy())
    np.testing.assert_allclose(sums[0].numpy(), expected, rtol=1e-6)
    assert sums[0].tolist() == sums[1].tolist() == sums[2].tolist()


class Calls(TorchDispatchMode):
    """The names of torch's calls, and the most elements that any of them allocated."""

    def __init__(self):
        super().__init__()
        self.names, self.most_allocated = set(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.names.add(function.overloadpacket.__name__)
        if isinstance(result, torch.Tensor) and not function._schema.returns[0].alias_info:
            self.most_allocated = max(self.most_allocated, result.numel())
        return result


def test_a_write_through_a_view_costs_what_it_writes(device):
    x, index, values = tv.zeros((300, 200)), tv.asarray([3, -1, 3]), tv.asarray([1.0, 2.0, 3.0])
    with Calls() as calls:
        x.T[::2][index, index] = values
        tv.synchronize()
    assert calls.most_allocated <= len(device.backend.index_record.words)
    assert "copy_" not in calls.names
    assert (x[3, 6].item(), x[-1, -2].item(), tv.sum(x).item()) == (3, 2, 5)


@pytest.mark.parametrize("dtype", [tv.int32, tv.float32, tv.uint64], ids=str)
def test_indices_on_a_gpu_need_no_wait(gpu, dtype):
    x, index = tv.ones((4, 3), dtype=dtype), tv.asarray([1, -1, 1])
    with Calls() as calls:
        x[index], x[index[0]], x[index, index], tv.take_along_axis(x, index[None])
        for reduce in REDUCTIONS:
            tv.scatter(x, index, x[:3], reduce=reduce)
    assert not calls.names & {"_local_scalar_dense", "nonzero", "equal", "bincount", "_unique2"}


@pytest.mark.parametrize(
    ("dtype", "bad"), [(tv.int8, 5), (tv.int64, -6), (tv.int64, -(2**63)), (tv.uint64, 2**64 - 1)]
)
def test_a_bad_index_on_a_gpu_is_raised_by_the_next_read(gpu, dtype, bad):
    x = tv.arange(5)
    picked = tv.take(x, tv.asarray([1, bad, 2], dtype=dtype))
    with pytest.raises(IndexError, match=f"take: index {bad} is out of range for axis 0 of size 5"):
        picked.tolist()
    assert x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("dtype", [tv.int32, tv.float32], ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_only_the_scatter_with_the_bad_index_is_refused(gpu, dtype, reduce):
    x, updates = tv.full(3, 2, dtype=dtype), tv.asarray([1, 3], dtype=dtype)
    refused = tv.scatter(x, tv.asarray([0, 4]), updates, reduce=reduce)
    done = tv.scatter(x, tv.asarray([0, 1]), updates, reduce=reduce)
    with pytest.raises(IndexError, match="scatter: index 4"):
        tv.synchronize()
    with pytest.raises(IndexError, match="scatter: index 4"):
        refused.tolist()
    assert done.tolist() != [2, 2, 2]


@pytest.mark.parametrize("axis", range(3))
def test_a_lookup_in_a_permuted_tensor(device, random, axis):
    x, index = random.random((4, 5, 6)), np.array([3, -1, 0, 3, 1, 1, 2])
    assert_same_bits(
        device, lambda x, i: tv.take(tv.permute_dims(x, (2, 0, 1)), i, axis=axis), x, index
    )


@pytest.mark.parametrize("shape", [(1,), (256,), (257,), (70_000,), (3, 600), (2, 513, 3)])
def test_scans_across_blocks(device, random, shape):
    x, axis = random.choice([-1, 1], shape).astype(np.float32), min(1, len(shape) - 1)
    assert_same_bits(device, lambda x: tv.cumulative_sum(x + 2, axis=axis), x)
    assert_same_bits(device, lambda x: tv.cumulative_prod(x, axis=axis), x)


def test_a_sum_over_axes_that_are_apart_is_accurate(device):
    x = tv.full((1_000_000, 2, 3), 0.1, dtype=tv.float32)
    np.testing.assert_allclose(tv.sum(x, axis=(0, 2)).numpy(), 300_000, rtol=1e-6)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_products_wrap(device, random, dtype, monkeypatch):
    monkeypatch.setattr(products, "_EXACT_TERMS", 16)
    a, b = any_bits(random, dtype, 2, 1, 3, 37), any_bits(random, dtype, 4, 37, 5)
    assert_same_bits(device, tv.matmul, a, b)


@contextlib.contextmanager
def switched(flags, name, value):
    previous = getattr(flags, name)
    setattr(flags, name, value)
    try:
        yield
    finally:
        setattr(flags, name, previous)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_products_ignore_the_users_switches_and_leave_them(device, random, dtype):
    cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    a = tv.asarray(random.standard_normal((96, 96)), dtype=dtype)
    expected = (a @ a).tolist()
    with switched(cuda, "fp32_precision", "tf32"), switched(cpu, "fp32_precision", "bf16"):
        with torch.autocast(device.backend.device.type):
            assert (a @ a).tolist() == expected
        assert (cuda.fp32_precision, cpu.fp32_precision) == ("tf32", "bf16")


@pytest.mark.parametrize(
    ("dtype", "name", "fast", "exact"),
    [
        (torch.float32, "fp32_precision", "tf32", "none"),  # as torch starts, with TF32 off
        (torch.float16, "allow_fp16_accumulation", True, False),
        (torch.float16, "allow_fp16_reduced_precision_reduction", True, False),
        (torch.bfloat16, "allow_bf16_reduced_precision_reduction", True, False),
    ],
)
def test_a_cuda_switch_is_off_until_the_last_product_ends(dtype, name, fast, exact):
    flags, guard = torch.backends.cuda.matmul, precision.ON_CUDA[dtype]
    with switched(flags, name, fast):
        with guard:
            with guard:
                assert getattr(flags, name) == exact
            assert getattr(flags, name) == exact
        assert getattr(flags, name) == fast


def test_an_inherited_switch_goes_on_following():
    with torch.backends.flags(fp32_precision="tf32"), precision.ON_CUDA[torch.float32]:
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: tv.sort(x, axis=0),
        lambda x, i: tv.argsort(x, descending=True),
        lambda x, i: tv.tril(x),
        lambda x, i: tv.cumulative_sum(x, axis=0),
        lambda x, i: tv.take(x, i, axis=31),
        lambda x, i: tv.take_along_axis(x, tv.argsort(x)),
        lambda x, i: tv.scatter(x, i, 2.0, axis=0, reduce="add"),
        lambda x, i: tv.scatter_along_axis(x, tv.argsort(x), x),
        lambda x, i: tv.max(tv.flip(x), axis=(0, 31)),
    ],
)
def test_32_dimensions(device, random, function):
    x = random.integers(9, size=(3,) + (1,) * 29 + (2, 4)).astype(np.float64)
    assert_same_bits(device, function, x, np.array([2, -1, 0]))


def test_any_host_array_is_taken(device):
    base = np.arange(12).reshape(3, 4)
    packed = np.zeros(1, "u1,i8")["f1"]
    read_only = np.broadcast_to(base[0], (2, 4))
    for array in base[::-1], base[:1][::-1], base.T, base.astype("Q"), packed, read_only:
        for donate in (False, True):
            backend = device.backend
            assert backend.to_host(backend.from_host(array, donate)).tolist() == array.tolist()


def test_work_goes_on_after_memory_ran_out(device):
    with pytest.raises(MemoryError, match="out of memory on torch"):
        tv.ones(2**50)
    assert tv.sum(tv.ones(3)).item() == 3
