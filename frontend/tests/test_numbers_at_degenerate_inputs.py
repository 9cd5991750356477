"""Repeated values, masked classes, equal values and long sums: right, or loudly not."""

import cmath
import math

import numpy as np
import pytest

import trivet as tv
from trivet import linalg, nn
from trivet_conformance import usable_devices

WEIGHTS = np.array([[0.0, 2, -1], [3, 0, 4], [5, -6, 0]])
ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]


@pytest.fixture(params=usable_devices())
def device(request):
    with tv.use_backend(request.param):
        yield request.param


def floats(values, dtype=tv.float32):
    return tv.asarray(values, dtype=dtype)


def assert_close(actual, expected, rtol=1e-5, atol=0):
    np.testing.assert_allclose(actual.tolist(), expected, rtol, atol)


# Repeated eigenvalues and singular values


def of_eigenvalues(function):
    def matrix_function(x):
        values, vectors = linalg.eigh(x)
        return (vectors * function(values)) @ vectors.T

    return matrix_function


def of_singular_values(function):
    def matrix_function(x):
        u, s, vh = linalg.svd(x, full_matrices=False)
        return (u * function(s)) @ vh

    return matrix_function


@pytest.mark.parametrize("dtype", [tv.float64, tv.float32, tv.bfloat16])
@pytest.mark.parametrize(
    ("function", "matrix"),
    [
        (of_eigenvalues(tv.positive), np.eye(3)),
        (of_eigenvalues(tv.log), np.eye(3)),
        (of_eigenvalues(tv.positive), np.diag([1.0, 0, 0])),
        (of_eigenvalues(tv.exp), ROTATION * [1, 1, 2] @ ROTATION.T),
        (of_singular_values(tv.positive), np.eye(3)),
        (of_singular_values(tv.ones_like), ROTATION),
        (of_singular_values(tv.positive), np.zeros((3, 3))),
        (
            lambda x: tv.pad(of_singular_values(tv.positive)(x[:, :2]), ((0, 0), (0, 1))),
            WEIGHTS * 0,
        ),
    ],
)
def test_vectors_of_repeated_values_give_nan(function, matrix, dtype):
    gradient = tv.grad(lambda x: tv.sum(function(x) * floats(WEIGHTS, dtype)))
    assert tv.any(tv.isnan(gradient(floats(matrix, dtype))))


def test_the_vector_of_a_zero_singular_value_gives_nan():
    gradient = tv.grad(lambda x: of_singular_values(tv.positive)(x)[2, 1])
    assert not tv.all(tv.isfinite(gradient(tv.asarray([[1.0, 0], [0, 0], [0, 0]]))))


@pytest.mark.parametrize("rotation", [np.eye(3), ROTATION])
@pytest.mark.parametrize("others", [0.0, 1.0])
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: (lambda e: tv.sum(e[0]) + e[0][-1] * tv.sum(e[1][:, -1]) ** 2)(linalg.eigh(x)),
        lambda x: (lambda e: e[0][2] * tv.sum(e[1].T[[2]]) ** 2)(linalg.eigh(x)),
        lambda x: tv.sum(linalg.eigh(x).eigenvectors * tv.asarray([0, 0, 1.0])) ** 2,
        lambda x: (lambda f: tv.sum((f.U[:, :1] * f.S[:1]) @ f.Vh[:1]))(linalg.svd(x)),
    ],
)
def test_repeated_values_whose_vectors_go_unused_do_no_harm(loss, others, rotation):
    x, step = tv.asarray(rotation * [3, others, others] @ rotation.T), tv.asarray(WEIGHTS) * 1e-6
    slope = tv.sum(tv.grad(loss)(x) * step)
    assert_close(slope, (loss(x + step) - loss(x - step)).item() / 2, atol=1e-12)


def test_small_values_that_are_exact_do_not_repeat():
    x = floats(np.diag([1e-9, 2e-9, 1]))
    assert_close(tv.grad(lambda x: linalg.eigh(x).eigenvectors[0, 1])(x)[1, 0], 1e9)


@pytest.mark.parametrize("dtype", [tv.float32, tv.float64])
def test_det_of_matrices_that_are_singular_but_for_rounding(device, dtype):
    left, right = np.random.default_rng(2).standard_normal((2, 6, 3, 2))
    for x in left @ right.mT:
        after, last = np.roll(x, -1, 0), np.roll(x, -2, 0)
        slope, pull = tv.vjp(tv.grad(linalg.det), floats(x, dtype))
        assert_close(tv.grad(linalg.det)(floats(x, dtype)), np.cross(after, last), atol=1e-4)
        assert_close(slope, np.cross(after, last), atol=1e-4)
        curve = np.cross(np.roll(WEIGHTS, -1, 0), last) + np.cross(after, np.roll(WEIGHTS, -2, 0))
        assert_close(pull(floats(WEIGHTS, dtype))[0], curve, atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)])
def test_pinv_follows_the_values_below_its_cutoff(shape):
    rng = np.random.default_rng(1)
    u, _, vh = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
    x, step = tv.asarray(u * [2, 1, 0.6] @ vh), tv.asarray(rng.standard_normal(shape)) * 1e-6

    def loss(x):
        return tv.sum(tv.sin(linalg.pinv(x, rtol=0.4)))

    assert_close(tv.sum(tv.grad(loss)(x) * step), (loss(x + step) - loss(x - step)).item() / 2)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: tv.sum(linalg.svd(x[:, :2]).U[:, 0] ** 3),
        lambda x: tv.sum(linalg.qr(x[:, :2], mode="complete").Q[:, 0] ** 3),
        lambda x: tv.sum(linalg.pinv(x, rtol=0.5)),
        lambda x: tv.sum(tv.grad(lambda x: tv.sum(linalg.svdvals(x) ** 3))(x)),
        lambda x: tv.sum(tv.grad(linalg.det)(x) ** 2),
    ],
)
def test_rules_that_look_at_values_compile(loss):
    compiled = tv.compile(tv.grad(loss))
    for x in (WEIGHTS, WEIGHTS + 1, WEIGHTS.T):
        assert_close(compiled(tv.asarray(x)), tv.grad(loss)(tv.asarray(x)).tolist(), atol=1e-12)


def test_a_compiled_gradient_refuses_at_a_later_call():
    compiled = tv.compile(tv.grad(lambda x, w: tv.sum(linalg.svd(x).U * w)))
    x = tv.asarray([[1.0], [2.0]])
    for _ in range(3):
        compiled(x, tv.asarray([1.0, 0.0]))
    with pytest.raises(tv.UnsupportedError, match="past the rank"):
        compiled(x, tv.asarray([1.0, 1.0]))


# Products whose factors span the range


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (tv.prod, [1e30, 1, 1e-25, 1e-25], [0, 1e-20, 1e5, 1e5]),
        (lambda x: tv.cumulative_prod(x)[1], [1e-30, 1e20, 1e20], [1e20, 1e-30, 0]),
        (lambda x: tv.cumulative_prod(x)[3], [1e30, 1, 1e-25, 1e-25], [0, 1e-20, 1e5, 1e5]),
        (lambda x: tv.sum(tv.cumulative_prod(x)), [2, 0, 1e30, 1e30], [1, math.inf, 0, 0]),
    ],
)
def test_products_of_huge_and_tiny_factors(device, function, x, expected):
    assert_close(tv.grad(function)(floats(x)), expected)


@pytest.mark.parametrize("size", [1e-320, 1e-125, 1e125, 4e307])
def test_the_direction_of_a_float64_norm(size):
    x = np.array([3.0, 4.0]) * size
    for norm in (linalg.vector_norm, lambda x: tv.hypot(*x)):
        assert_close(tv.grad(norm)(tv.asarray(x)), [0.6, 0.8], 1e-12)


# Half precision


def written_between_reads(w):
    buffer, total = tv.concat([w, w]), 0
    for step in range(320):
        total = total + tv.astype(buffer[0, 0], tv.float32)
        buffer.reshape(-1)[-1] = step
    return total


def used_320_times(use):
    return lambda w: sum(tv.sum(tv.astype(use(w), tv.float32)) for _ in range(320))


@pytest.mark.parametrize(
    "loss",
    [
        used_320_times(lambda w: w),
        used_320_times(lambda w: w.T @ tv.ones((1, 1), dtype=w.dtype)),
        used_320_times(lambda w: w[0, :1]),
        used_320_times(lambda w: nn.embedding([0], w)),
        written_between_reads,
    ],
)
def test_the_parts_of_a_half_gradient_add_in_float32(loss):
    gradient = tv.grad(loss)(tv.ones((1, 2), dtype=tv.bfloat16))
    assert (gradient.dtype, gradient[0, 0].item()) == (tv.bfloat16, 320)


def test_parts_may_pass_the_range_of_float16_on_the_way(device):
    def loss(w):
        return sum(tv.sum(tv.astype(w * factor, tv.float32)) for factor in (-6e4, 6e4, 6e4))

    assert tv.grad(loss)(tv.ones(2, dtype=tv.float16)).tolist() == [6e4, 6e4]


# Normalisation


@pytest.mark.parametrize("value", [0.05, 12345.678, 1.2345678e9, 1e22])
def test_equal_values_normalise_to_zero(device, value):
    x = tv.full((768, 2), value, dtype=tv.float32)
    assert not tv.any(nn.layer_norm(x.T, 768))
    assert not tv.any(nn.batch_norm(x, None, None, training=True))
    assert not tv.any(tv.grad(tv.std)(x))


@pytest.mark.parametrize("offset", [0, 100])
def test_batch_norm_of_many_rows(offset):
    pytest.importorskip("torch")
    with tv.use_backend("torch:cpu"):
        x = tv.tile(floats([[-0.9, -0.9], [1.3, 1.3]]) + offset, (200_000, 1))
        assert_close(nn.batch_norm(x, None, None, training=True)[:2, 0], [-1, 1], 1e-4)


def test_running_statistics_with_an_offset(device):
    x, mean, var = floats([[1e6 + 1], [1e6 + 2], [1e6 + 6]]), floats([0]), floats([1])
    nn.batch_norm(x, mean, var, training=True, momentum=1)
    assert_close(tv.concat([mean - 1e6, var]), [3, 7])
    assert_close(nn.batch_norm(x, mean, var, eps=0)[:, 0] * 7**0.5, [-2, -1, 3])


# Masks


def test_a_masked_class_of_no_chance_or_weight_costs_nothing(device):
    logits = floats([[0, 0, -math.inf]] * 2)
    for target, weight in ((floats([[0.75, 0.25, 0]] * 2), None), ([0, 2], floats([1, 1, 0]))):
        loss, gradient = tv.value_and_grad(nn.cross_entropy)(logits, target, weight)
        assert_close(loss, math.log(2))
        assert tv.all(tv.isfinite(gradient))


@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize("held", [-math.inf, math.nan])
def test_an_ignored_position_has_no_gradient(device, held, smoothing):
    gradient = tv.grad(lambda x: nn.cross_entropy(x, [0, -100], label_smoothing=smoothing))
    slope = (1 - smoothing) / 2
    assert_close(gradient(floats([[0, 0], [held, held]])), [[-slope, slope], [0, 0]])


def test_cross_entropy_is_linear_in_a_cotangent_of_zero():
    _, pull = tv.vjp(lambda x: nn.cross_entropy(x, [0]), floats([[0, math.log(3)]]))
    assert_close(tv.grad(lambda g: pull(g)[0][0, 1])(floats(0)), 0.75)


@pytest.mark.parametrize("offset", [-1e9, float(np.finfo("float32").min), 1e6])
def test_attention_under_a_large_bias(device, offset):
    query, key = tv.zeros((1, 1, 8), dtype=tv.float32), tv.ones((1, 4, 8), dtype=tv.float32)
    bias = tv.full((1, 4), offset, dtype=tv.float32)
    gradient = tv.grad(lambda value: tv.sum(nn.attention(query, key, value, bias=bias)))(key)
    assert_close(gradient, np.full((1, 4, 8), 0.25))


def test_attention_takes_no_overflow_for_a_mask(device):
    query = tv.full((1, 2, 4), 1e20, dtype=tv.float32)
    assert tv.all(tv.isnan(nn.attention(query, -query, tv.ones_like(query))))


# Leaving trivet


@pytest.mark.parametrize(
    "read",
    [float, complex, math.exp, cmath.exp, np.float64, lambda x: math.fsum([x]), "%f".__mod__],
)
def test_python_takes_no_tracked_tensor_for_a_number(read):
    with pytest.raises(TypeError, match="a gradient cannot follow this tensor"):
        tv.grad(lambda x: x * (read(x) is None))(1.0)
    assert tv.grad(lambda x: x * x.item() * float(tv.stop_gradient(x)))(2.0).item() == 4
