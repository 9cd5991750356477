"""The kernels of products, convolutions and attention, against the NumPy backend."""

import numpy as np
import pytest

import trivet as tv
from trivet import nn
from trivet_numba import processor
from trivet_numba.layers import blocking

pytestmark = pytest.mark.usefixtures("fences", "all_in_kernels")


def whole_numbers(*shape, dtype="float32"):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(getattr(tv, dtype).numpy)


def stored(*arrays):
    tensors = [tv.asarray(array) for array in arrays]
    tv.evaluate(*tensors)
    return tensors


def with_gradients(function):
    def both(*operands):
        result, pull_back = tv.vjp(function, *operands)
        return result, *pull_back(tv.asarray(whole_numbers(*result.shape), dtype=result.dtype))

    return both


def assert_as_on_numpy(function, *arrays, tolerance=0):
    with tv.use_backend("numpy"):
        expected = [x.numpy().astype(np.float64) for x in function(*map(tv.asarray, arrays))]
    for ours, theirs in zip(function(*stored(*arrays)), expected, strict=True):
        np.testing.assert_allclose(ours.numpy().astype(np.float64), theirs, tolerance, tolerance)


def launched(function, *arrays):
    operands = stored(*arrays)
    with tv.profile() as p:
        tv.evaluate(function(*operands))
    return p.kernels


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [(101, 1301, 67, "float32"), (7, 5, 3, "float64"), (53, 600, 131, "bfloat16")],
)
def test_products_of_every_layout(rows, depth, columns, dtype):
    def products(a, b, at, bt):
        return a @ b, a @ bt.T, at.T @ b, a[::-1, ::2] @ b[::2, ::3]

    shapes = (rows, depth), (depth, columns), (depth, rows), (columns, depth)
    assert_as_on_numpy(products, *[whole_numbers(*shape, dtype=dtype) for shape in shapes])


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [
        (1, 77, 301, "bfloat16"),
        (3, 4200, 5, "float32"),
        (7, 64, 1, "float64"),
        (8, 99, 70, "float32"),
    ],
)
def test_a_few_rows_times_a_layer_s_weights(rows, depth, columns, dtype):
    def layer(x, weight, bias, residual):
        return [nn.linear(x, weight, bias) * residual]

    shapes = (rows, depth), (columns, depth), (columns,), (rows, columns)
    assert_as_on_numpy(layer, *[whole_numbers(*shape, dtype=dtype) for shape in shapes])


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [
        (2, 1301, 301, "bfloat16"),
        (3, 77, 9001, "float32"),
        (7, 64, 2, "float64"),
        (8, 599, 70, "float32"),
    ],
)
def test_a_few_rows_times_a_row_major_matrix(rows, depth, columns, dtype):
    def layers(x, xt, weight, bias):
        return nn.linear(x, weight.T, bias), xt.T @ weight[::-1], x[:1] @ weight[:, 1:]

    shapes = (rows, depth), (depth, rows), (depth, columns), (columns,)
    assert_as_on_numpy(layers, *[whole_numbers(*shape, dtype=dtype) for shape in shapes])


def test_a_row_s_product_has_the_same_bits_among_few_rows_as_among_many():
    random = np.random.default_rng(0)
    x, weight = stored(*[random.standard_normal(s, np.float32) for s in ((40, 1301), (1301, 99))])
    np.testing.assert_array_equal((x[:3] @ weight).numpy(), (x @ weight).numpy()[:3])


def test_batches_broadcast_and_tall_halves_change_sides():
    def products(a, b, tall, narrow):
        return a @ b, a[:, :, 1:] @ b[0], tall @ narrow

    halves = whole_numbers(300, 20, dtype="float16"), whole_numbers(20, 3, dtype="float16")
    assert_as_on_numpy(products, whole_numbers(2, 1, 9, 5), whole_numbers(3, 5, 4), *halves)


def test_a_long_sum_of_products_is_taken_in_blocks():
    ones = tv.ones((2, 20_000_000), dtype=tv.float32)
    assert (ones @ tv.ones((20_000_000, 2), dtype=tv.float32)).tolist() == [[2e7] * 2] * 2


@pytest.mark.parametrize(
    ("images", "filters", "options"),
    [
        ((3, 96, 7, 7), (70, 96, 3, 3), {"padding": 1}),
        ((2, 3, 35, 37), (9, 3, 7, 5), {"stride": 2, "padding": (3, 1)}),
        ((2, 34, 9, 8), (6, 17, 1, 2), {"stride": (2, 3), "dilation": (1, 2), "groups": 2}),
        ((2, 19, 40, 30), (19, 1, 3, 3), {"stride": (1, 2), "padding": 2, "groups": 19}),
    ],
    ids=["blocks", "few channels", "groups", "depthwise"],
)
def test_convolutions_and_their_gradients(images, filters, options):
    layer = with_gradients(lambda *operands: nn.conv2d(*operands, **options))
    assert_as_on_numpy(layer, *[whole_numbers(*s) for s in (images, filters, filters[:1])])


def test_an_infinite_weight_meets_padding_only_where_its_definition_does():
    weight = whole_numbers(16, 16, 3, 3)
    weight[5, 2, 0, 0] = np.inf

    def layers(x, weight):
        return nn.conv2d(x, weight, padding=1), nn.conv_transpose2d(x, weight, padding=1)

    assert_as_on_numpy(layers, np.abs(whole_numbers(8, 16, 4, 4)) + 1, weight)


def test_bias_activation_and_residual_share_the_kernel_of_the_product():
    def block(x, weight, bias):
        return x + nn.relu(nn.linear(x, weight, bias))

    arrays = whole_numbers(3, 10, 40), whole_numbers(40, 40), whole_numbers(40)
    (kernel,) = launched(block, *arrays)
    assert kernel.bytes_written == arrays[0].nbytes
    assert_as_on_numpy(lambda *operands: [block(*operands)], *arrays)


def test_the_slope_of_an_activation_shares_the_kernel_of_the_product_before_it():
    def pulled_back(x, g, weight):
        return tv.vjp(nn.leaky_relu, x)[1](g @ weight)[0]

    arrays = whole_numbers(10, 30), whole_numbers(10, 40), whole_numbers(40, 30)
    assert [kernel.name for kernel in launched(pulled_back, *arrays)] == ["matmul"]
    assert_as_on_numpy(lambda *operands: [pulled_back(*operands)], *arrays)


def test_a_product_with_two_uses_is_computed_once():
    def gated(x, weight):
        product = x @ weight
        return (product + 1) * tv.sum(product, axis=0)

    arrays = whole_numbers(10, 40), whole_numbers(40, 30)
    assert [kernel.name for kernel in launched(gated, *arrays)].count("matmul") == 1
    assert_as_on_numpy(lambda *operands: [gated(*operands)], *arrays)


def test_a_waiting_product_comes_before_a_write_to_what_it_reads():
    def overwriting(x, weight, bias):
        pending = [x @ weight + bias]
        weight[0], bias[1:] = 7, 9
        return [pending.pop() * 2]

    assert_as_on_numpy(overwriting, whole_numbers(10, 40), whole_numbers(40, 30), whole_numbers(30))


def test_a_convolution_copies_no_windows_and_no_half_weights():
    def layer(x, weight):
        return nn.conv2d(tv.permute_dims(x, (0, 3, 1, 2)), weight, padding=1)

    x, weight = whole_numbers(2, 9, 9, 32), whole_numbers(48, 32, 3, 3)
    (kernel,) = launched(layer, x, weight)
    assert kernel.bytes_read == x.nbytes + weight.nbytes
    x, weight = whole_numbers(4, 64, dtype="bfloat16"), whole_numbers(500, 64, dtype="bfloat16")
    assert (
        sum(kernel.bytes_written for kernel in launched(nn.linear, x, weight)) < weight.nbytes / 8
    )


@pytest.mark.parametrize("batch", [1, 2])
def test_group_norm_of_channels_that_lie_side_by_side(batch):
    def layer(x, weight, bias):
        return nn.group_norm(tv.permute_dims(x, (0, 3, 1, 2)) + 1e6, 3, weight, bias)

    arrays = [whole_numbers(*shape, dtype="float64") for shape in ((batch, 5, 7, 12), (12,), (12,))]
    assert_as_on_numpy(with_gradients(layer), *arrays, tolerance=1e-8)


def test_group_norm_leaves_the_pending_work_of_its_weight_alone():
    def layer(x, source):
        weight = tv.reshape(tv.max(source, axis=(0, 3)), (12,))
        return [nn.group_norm(tv.permute_dims(x, (0, 2, 1)), 3, weight)]

    arrays = [whole_numbers(*shape, dtype="float64") for shape in ((2, 35, 12), (2, 3, 4, 35))]
    assert_as_on_numpy(layer, *arrays, tolerance=1e-8)


def test_the_gradients_of_one_call_can_be_read_one_at_a_time():
    def gradients(*operands):
        result, pull_back = tv.vjp(nn.attention, *operands)
        return pull_back(result * 0 + 1)[::-1]

    shapes = (1, 2, 4, 3), (1, 2, 8, 3), (1, 2, 8, 5)
    arrays = [whole_numbers(*shape, dtype="float16") for shape in shapes]
    assert_as_on_numpy(gradients, *arrays, tolerance=1e-2)


@pytest.mark.parametrize(("queries", "keys"), [(70, 150), (1, 67), (40, 9)])
def test_attention_and_its_gradients(queries, keys):
    generator = np.random.default_rng(0)
    hidden, bias = generator.random((2, 1, queries, keys)) < 0.3, generator.random((4, 1, keys))

    def layer(*operands):
        terms = {"mask_out": tv.asarray(hidden), "bias": tv.asarray(bias)}
        return nn.attention(*operands, causal=True, **terms)

    shapes = (2, 4, queries, 20), (2, 2, keys, 20), (2, 2, keys, 13)
    assert_as_on_numpy(
        with_gradients(layer), *map(generator.standard_normal, shapes), tolerance=1e-12
    )


def test_attention_stores_no_scores_and_one_plan_serves_a_growing_cache(numba_device):
    query, cache = stored(whole_numbers(1, 6, 1, 16), whole_numbers(1, 2, 300, 16))

    def attend(length):
        with tv.profile() as p:
            tv.evaluate(nn.attention(query, cache[:, :, :length], cache[:, :, :length]))
        assert [kernel.bytes_written for kernel in p.kernels] == [query.size * 4]
        return numba_device.backend.runner.plans_made

    plans = list(map(attend, range(100, 300, 20)))
    assert plans[-1] == plans[1]


@pytest.mark.parametrize("registers", [(16, 32), (32, 16)], ids=["AVX2", "NEON"])
@pytest.mark.parametrize("dtype", [tv.float32, tv.float64], ids=str)
def test_tiles_fit_the_registers_of_other_processors(monkeypatch, registers, dtype):
    monkeypatch.setattr(blocking, "registers", lambda: processor.Registers(*registers))
    for columns in (1, 20, 1000):
        rows, width = blocking.tile_for(dtype, columns)
        assert (rows + 1) * width * dtype.itemsize < registers[0] * registers[1]
        assert not blocking.STRIP % rows
        assert not width % blocking.side(dtype)
