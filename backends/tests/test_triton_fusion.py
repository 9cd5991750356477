"""What shares a kernel, and how many bytes it moves."""

import numpy as np
import pytest

import trivet as tv

pytestmark = pytest.mark.usefixtures("triton_device")


def uniform(*shape):
    array = np.random.default_rng(0).random(shape, dtype=np.float32)
    return array, tv.asarray(array)


def profiled(compute):
    with tv.profile() as p:
        result = compute()
        tv.evaluate(*result if isinstance(result, tuple) else [result])
    return result, p


def traffic(p):
    return sum(k.bytes_read for k in p.kernels), sum(k.bytes_written for k in p.kernels)


def with_named_mask(x):
    mask = (x < 0) | (x > 1)
    return bool(tv.any(mask))


RANGE_CHECKS = {
    "scalars": lambda x: bool(tv.any((x < 0) | (x > 1))),
    "tensors": lambda x: bool(tv.any((x < tv.zeros_like(x)) | (x > tv.ones_like(x)))),
    "named mask": with_named_mask,
}


@pytest.mark.parametrize("shape", [(1000,), (701, 999)])
@pytest.mark.parametrize("outlier", [None, -0.5, 1.5])
@pytest.mark.parametrize("spelling", RANGE_CHECKS)
def test_range_check_reads_once_and_stores_no_mask(spelling, outlier, shape):
    _, x = uniform(*shape)
    if outlier:
        x.reshape(-1)[-1] = outlier
        tv.evaluate(x)
    with tv.profile() as p:
        assert RANGE_CHECKS[spelling](x) == (outlier is not None)
    assert [(k.bytes_read, k.bytes_written) for k in p.kernels] == [(x.nbytes, 1)]
    assert p.peak_bytes == 1


@pytest.mark.parametrize("axis", range(3))
def test_flip_index_select_and_comparison_are_one_kernel(axis):
    array, x = uniform(11, 13, 17)
    picks = [3, -1, 3, 0]
    indices = tv.asarray(picks)
    result, p = profiled(lambda: tv.index_select(tv.flip(x), indices, axis=axis) > 0.5)
    np.testing.assert_array_equal(result.numpy(), np.flip(array).take(picks, axis) > 0.5)
    assert len(p.kernels) == 1
    assert traffic(p) == (4 * result.size + indices.nbytes, result.size)


def test_views_of_pending_work_are_index_arithmetic():
    array, x = uniform(6, 20)

    def compute(xp, x):
        return xp.reshape(xp.flip((x + 1).T, axis=0), (4, 30))[1:, ::3] * 2

    result, p = profiled(lambda: compute(tv, x))
    np.testing.assert_array_equal(result.numpy(), compute(np, array))
    assert [k.bytes_written for k in p.kernels] == [result.nbytes]


def test_masks_are_index_arithmetic():
    array, x = uniform(3, 40, 50)
    result, p = profiled(lambda: tv.where(tv.tril_mask(x.shape, k=2), 0, x))
    np.testing.assert_array_equal(result.numpy(), np.tril(array, 2))
    assert [(k.bytes_read, k.bytes_written) for k in p.kernels] == [(x.nbytes, x.nbytes)]


def test_gather_fuses_into_a_closing_reduction():
    array, table = uniform(500, 48)
    picks = np.random.default_rng(1).integers(0, 500, (7, 30))
    indices = tv.asarray(picks)
    result, p = profiled(lambda: tv.mean(tv.exp(table[indices]), axis=1))
    np.testing.assert_allclose(result.numpy(), np.exp(array[picks]).mean(1), rtol=1e-5)
    assert [k.bytes_written for k in p.kernels] == [result.nbytes]


@pytest.mark.parametrize(("width", "passes"), [(300, 1), (9000, 2)])
def test_reductions_along_one_row_share_a_kernel(width, passes):
    array, x = uniform(5, width)

    def softmax(xp, x):
        weights = xp.exp(x - xp.max(x, axis=1, keepdims=True))
        return weights / xp.sum(weights, axis=1, keepdims=True)

    result, p = profiled(lambda: softmax(tv, x))
    np.testing.assert_allclose(result.numpy(), softmax(np, array), rtol=1e-5)
    assert [(k.bytes_read, k.bytes_written) for k in p.kernels] == [(passes * x.nbytes, x.nbytes)]


def test_outputs_over_one_space_share_a_kernel():
    array, x = uniform(3000)

    def step(x):
        momentum = 0.9 * x + 0.1
        return momentum, x * x, x - momentum

    results, p = profiled(lambda: step(x))
    for result, expected in zip(results, step(array)):
        np.testing.assert_array_equal(result.numpy(), expected)
    assert [(k.bytes_read, k.bytes_written) for k in p.kernels] == [(x.nbytes, 3 * x.nbytes)]


def test_a_named_broadcast_is_not_stored():
    array, x = uniform(200, 8)
    differences = x[:, None] - x[None]
    for _ in range(3):
        result, p = profiled(lambda: tv.sum(differences * differences, axis=2))
        assert traffic(p)[1] == result.nbytes
    expected = ((array[:, None] - array[None]) ** 2).sum(2)
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)


def test_output_follows_the_memory_order_of_the_input():
    _, x = uniform(5, 6, 7)
    _, plain = profiled(lambda: x + 1)
    _, permuted = profiled(lambda: tv.permute_dims(x, (2, 0, 1)) + 1)
    assert permuted.kernels[0].source == plain.kernels[0].source


def test_new_sizes_and_scalars_compile_nothing():
    def compute(size, low, high):
        array, x = uniform(size)
        result, p = profiled(lambda: x * low + high)
        np.testing.assert_array_equal(result.numpy(), array * low + high)
        return p.compiles

    compute(100, 2.0, 3.0)
    assert [compute(size, size / 7, size / 7) for size in (2, 16, 1024, 5001)] == [0] * 4


def test_a_write_costs_what_it_writes():
    _, x = uniform(5000, 8)
    row, indices = tv.ones(8, dtype=tv.float32), tv.asarray([4, 4, 900])
    with tv.profile() as p:
        pending = x[7] * 2
        x[7] = row
        x.reshape(-1)[8:16] += 1
        x.T[:, indices] = row[:, None]
        tv.evaluate(x)
    assert sum(traffic(p)) < 2000
    assert x[900].tolist() == x[7].tolist() == row.tolist() != pending.tolist()


def test_carried_state_is_not_computed_from_the_start_again():
    state = tv.zeros(5000)
    launches = []
    for step in range(1, 120):
        state = tv.maximum(state + 1, 0)
        with tv.profile() as p:
            assert float(tv.sum(state)) == 5000 * step
        launches += p.kernels
    assert max(len(k.source) for k in launches[60:]) <= max(len(k.source) for k in launches[:60])


def test_a_loop_that_reads_nothing_stays_bounded():
    array, x = uniform(64)
    total = tv.zeros(64, dtype=tv.int64)
    marks = tv.astype(x > 0.5, tv.int64)

    def advance(steps):
        nonlocal total
        with tv.profile() as p:
            for _ in range(steps):
                total = total + marks * 2
        return p

    advance(3000)
    later = advance(6000)
    assert later.compiles == 0
    assert 0 < len(later.kernels) < 600
    assert later.peak_bytes < 20 * total.nbytes
    np.testing.assert_array_equal(total.numpy(), (array > 0.5) * 18000)


def test_pending_work_does_not_hoard_dead_inputs(monkeypatch):
    monkeypatch.setattr("trivet.fusion.record.recorder._BYTE_BUDGET", 100_000)
    total = tv.zeros(5000)
    with tv.profile() as p:
        for _ in range(60):
            total = total + tv.asarray(np.ones(5000))
    assert p.peak_bytes < 400_000
    assert total.tolist() == [60] * 5000


def test_deeply_nested_reshapes():
    array, x = uniform(6, 10)
    array, x = array + 1, x + 1
    for turn in range(60):
        shape = [(4, 15), (5, 12), (3, 20)][turn % 3]
        array, x = array.T.reshape(shape), x.T.reshape(shape)
    np.testing.assert_array_equal(x.numpy(), array)


def test_positions_past_32_bits():
    start = 2**32 + 5
    assert tv.arange(2**33)[start : start + 3].tolist() == [start, start + 1, start + 2]
    assert tv.take(tv.arange(2**33), tv.asarray([-1, start])).tolist() == [2**33 - 1, start]
    assert tv.tril_mask((2**20, 2**20)).reshape(-1)[-(2**20) - 2 : -(2**20)].tolist() == [
        False,
        True,
    ]


def test_fusion_can_be_switched_off(triton_device, monkeypatch):
    monkeypatch.setenv("TRIVET_FUSION", "0")
    unfused = tv.Device("triton", "unfused", type(triton_device.backend)(triton_device.name))
    x = tv.asarray([1.0, 2.0], device=unfused)
    with tv.profile() as p:
        assert (-(x * 2 + 1)).tolist() == [-3, -5]
    assert [k.operations for k in p.kernels] == [("multiply",), ("add",), ("negative",)]


def test_slices_at_any_offset_share_a_few_kernels():
    array, x = uniform(500, 67)
    rng = np.random.default_rng(2)
    with tv.profile() as p:
        for _ in range(40):
            rows = rng.integers(0, 500, 6).tolist()
            tv.evaluate(tv.stack([x[row] for row in rows]), sum(x[row, 3] for row in rows))
    assert p.compiles <= 4
    assert x[rows[0]].tolist() == array[rows[0]].tolist()


def test_a_huge_pending_reader_does_not_block_a_small_write():
    array, x = uniform(200_000)
    differences = x[:, None] - x[None]
    with tv.profile() as p:
        x[0] = x[1] = 2
        tv.evaluate(x)
    assert traffic(p)[1] < 1.1 * x.nbytes
    assert differences[5, :2].tolist() == (array[5] - array[:2]).tolist()


def test_a_long_chain_is_cut_where_it_is_narrow():
    _, x = uniform(200_000)
    for _ in range(30):
        x = x * 1
    differences = x[:, None] - x[None]
    count = tv.zeros(1)
    for _ in range(2000):
        count = count + 1
    assert (count.item(), differences[7, 7].item()) == (2000, 0)


def test_a_reshape_that_must_copy_copies_once():
    array, x = uniform(30, 50)
    result, p = profiled(lambda: x.T.reshape(-1))
    assert (len(p.kernels), result.tolist()) == (1, array.T.ravel().tolist())


def test_a_small_lookup_in_an_axis_past_32_bits():
    x = tv.broadcast_to(tv.asarray([1.0]), (2**33,))
    assert x[tv.asarray([5, -1])][:1].tolist() == [1]


def pairwise_products(x):
    return tv.sum(x[:, None] * x[:40], axis=-1)


def test_an_extreme_of_sums_equals_one_of_them_whenever_they_are_read():
    products = pairwise_products(uniform(100, 20)[1])
    least = tv.min(products + 1, axis=1).numpy()
    np.testing.assert_array_equal(least, (products.numpy() + 1).min(axis=1))


def test_the_gradient_of_an_extreme_of_sums_finds_its_element_after_the_value_is_read():
    array, x = uniform(100, 20)

    def loss(x, bias):
        least = tv.min(pairwise_products(x) + bias, axis=1)
        tv.evaluate(least)
        return tv.sum(least)

    gradient = tv.grad(lambda bias: loss(x, bias))(tv.zeros(40, dtype=tv.float32))
    winners = (array @ array[:40].T).argmin(axis=1)
    assert gradient.tolist() == np.bincount(winners, minlength=40).tolist()
