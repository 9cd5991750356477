"""Derivatives and normalisations from 1e-30 to 1e30, against float64: right, or not finite."""

import math

import numpy as np
import pytest

import trivet as tv
from trivet import linalg, nn
from trivet_conformance import usable_devices

_random = np.random.default_rng(0).standard_normal
VECTOR, OTHER = np.array([0.31, -0.74, 1.37, -2.9]), np.array([1.7, 0.45, -0.83, -1.2])
POSITIVE, ROWS, TALL = abs(VECTOR), _random((3, 8)), _random((4, 3))
SQUARE = _random((3, 3)) + 2 * np.eye(3)
SYMMETRIC, HEADS = SQUARE @ SQUARE.T, _random((3, 1, 4, 8))

SCALES = {
    tv.float32: 10.0 ** np.array([-30, -22, -14, -5, 0, 1, 6, 13, 19, 22, 30]),
    tv.bfloat16: 10.0 ** np.array([-30, -14, 0, 1, 13, 22]),
    tv.float16: 10.0 ** np.array([-5, -2, 0, 1, 2, 4]),
}
TOLERANCES = {tv.float32: 2e-4, tv.bfloat16: 6e-2, tv.float16: 1e-2}


def like(values, x):
    return tv.asarray(values, dtype=x.dtype)


def named(module, names, *operands):
    return {name: (getattr(module, name), *operands) for name in names.split()}


def over_rows(function, rows=ROWS, **options):
    return lambda x: function(x, axis=-1, **options), rows


def normalisations(suffix, rows, **options):
    return {
        f"layer_norm{suffix}": (lambda x: nn.layer_norm(x, 8, like(ROWS[0], x), **options), rows),
        f"rms_norm{suffix}": (lambda x: nn.rms_norm(x, 8, **{"eps": 1e-5} | options), rows),
        f"batch_norm{suffix}": (
            lambda x: nn.batch_norm(x.T, None, None, training=True, **options),
            rows,
        ),
    }


# Each element of these must be right, however small it is beside the others.
ELEMENTWISE = {
    **named(tv, "abs square reciprocal exp expm1 log1p erf sin cos tan sinh cosh tanh", VECTOR),
    **named(tv, "asin acos atan asinh atanh", VECTOR / 3),
    **named(tv, "sqrt log log2 log10 acosh", POSITIVE),
    **named(nn, "relu sigmoid silu", VECTOR),
    **named(tv, "multiply divide hypot atan2 logaddexp remainder copysign maximum", VECTOR, OTHER),
    **named(tv, "prod cumulative_prod", VECTOR[:3]),
    **{f"pow-{p}": (lambda x, p=p: x**p, POSITIVE) for p in (-2, -0.5, 0.25, 3)},
    "pow": (tv.pow, POSITIVE, OTHER),
    "divisor": (lambda x: like(OTHER, x) / x, VECTOR),
    "scatter-mul": (lambda x, y: tv.scatter(x, [0, 1, 1, 2], y, reduce="mul"), VECTOR, OTHER),
}
# These must be right beside their largest element.
NORMWISE = {
    **{name: over_rows(getattr(tv, name)) for name in ("mean", "max", "var", "cumulative_sum")},
    **{name: over_rows(getattr(nn, name)) for name in ("log_softmax", "logsumexp")},
    **{
        f"norm-{order}": over_rows(linalg.vector_norm, ord=order)
        for order in (2, 1, 3, 0.5, -1, math.inf)
    },
    **named(linalg, "inv det", SQUARE),
    **named(linalg, "pinv svdvals matrix_norm", TALL),
    **named(linalg, "cholesky eigvalsh", SYMMETRIC),
    "std": over_rows(tv.std),
    "std-offset": over_rows(tv.std, ROWS + 1e5),
    "solve": (linalg.solve, SQUARE, TALL.T),
    "slogdet": (lambda x: linalg.slogdet(x).logabsdet, SQUARE),
    "pinv-with-cutoff": (lambda x: linalg.pinv(x, rtol=0.5), TALL),
    "qr": (lambda x: linalg.qr(x).Q, TALL),
    "svd": (lambda x: linalg.svd(x, full_matrices=False).U, TALL),
    "eigh": (lambda x: linalg.eigh(x).eigenvectors, SYMMETRIC),
    "linear": (nn.linear, TALL, SQUARE),
}
# These have a backend's own kernels, or are fused, and so run on every device.
NETWORKS = {
    "gelu": (nn.gelu, VECTOR),
    "softmax": over_rows(nn.softmax),
    "cross_entropy": (lambda x: nn.cross_entropy(x, [1, -100, 3]), ROWS),
    "attention": (lambda x: nn.attention(x, x * -0.01, like(HEADS[2], x), causal=True), HEADS[0]),
    "attention-of-values": (lambda x: nn.attention(*like(HEADS[:2] * 30, x), x), HEADS[2]),
    **normalisations("", ROWS),
    **normalisations("-offset", ROWS + 1e5, eps=1e-18),
    **normalisations("-no-eps", ROWS, eps=0),
}
# Squares of their operands may leave the range, and then they give NaN or an infinity.
MAY_BE_LOUD = ("layer_norm", "rms_norm", "batch_norm", "attention", "var", "det")


def doubles(x):
    return tv.astype(x, tv.float64).numpy()


def rounded(values, dtype):
    return doubles(tv.asarray(np.asarray(values), dtype=dtype, device="numpy"))


def result_and_cotangents(function, operands, cotangent, dtype, device):
    with tv.use_backend(device):
        result, pull = tv.vjp(function, *[tv.asarray(x, dtype=dtype) for x in operands])
        return [doubles(x) for x in (result, *pull(tv.asarray(cotangent, dtype=dtype)))]


def sweep(name, device, dtype, scales):
    function, *bases = (ELEMENTWISE | NORMWISE | NETWORKS)[name]
    limits, compared = tv.finfo(dtype), 0
    for scale in scales:
        operands = [rounded(base * scale, dtype) for base in bases]
        with tv.use_backend("numpy"):
            if not all(np.isfinite(x).all() for x in operands):
                continue
            result = function(*map(tv.asarray, operands)).numpy()
        may_be_loud = name.startswith(MAY_BE_LOUD) and not 1e-5 <= scale <= 1e6
        inside = np.isfinite(result) & (abs(result) < limits.max)
        largest = np.max(abs(result), where=inside, initial=0)
        weights = np.where(inside, np.cos(np.arange(result.size) * 1.7).reshape(result.shape), 0)
        # A loss that was scaled up, and one such as the logarithm of the result.
        for size in (64, 1 / largest if 1 / limits.max < largest else 1):
            cotangent = rounded(weights * size, dtype)
            arguments = function, operands, cotangent
            exact = result_and_cotangents(*arguments, tv.float64, "numpy")
            actual = result_and_cotangents(*arguments, dtype, device)
            first = name.startswith("std")  # its value is infinite where the variance is
            for got, expected in zip(actual[first:], exact[first:]):
                fits = np.isfinite(expected) & (abs(expected) < limits.max / 2)
                sizes = abs(np.where(np.isfinite(expected), expected, 0))
                allowed = TOLERANCES[dtype] * (sizes if name in ELEMENTWISE else sizes.max())
                with np.errstate(invalid="ignore"):
                    is_right = abs(got - expected) <= allowed + limits.smallest_normal
                is_excused = ~np.isfinite(got) & (may_be_loud or not inside.all())
                assert (is_right | is_excused | ~fits).all(), (scale, size, got, expected)
                compared += (is_right & fits).sum()
    assert compared


@pytest.mark.parametrize("name", ELEMENTWISE | NORMWISE)
def test_rules(name):
    for dtype, scales in SCALES.items():
        sweep(name, "numpy", dtype, scales)


@pytest.mark.parametrize("device", usable_devices())
@pytest.mark.parametrize("name", NETWORKS)
def test_networks(name, device):
    if device.startswith(("numpy", "torch")):
        for dtype, scales in SCALES.items():
            sweep(name, device, dtype, scales)
    else:
        sweep(name, device, tv.float32, [1e-22, 1, 1e19])


@pytest.mark.parametrize("device", usable_devices())
@pytest.mark.parametrize(("dtype", "most"), [(tv.float32, 30), (tv.float64, 250)])
def test_std_outlasts_the_variance(device, dtype, most):
    scales = 10.0 ** np.array([-most, -most * 0.7, 0, most / 2])
    x = tv.asarray(ROWS[0] * scales[:, None], dtype=dtype, device=device)
    np.testing.assert_allclose(tv.std(x, axis=1).numpy(), ROWS[0].std() * scales, rtol=1e-6)
    np.testing.assert_allclose(tv.std(x[0]).item(), ROWS[0].std() * scales[0], rtol=1e-6)


@pytest.mark.parametrize("device", usable_devices())
def test_slopes_of_long_tensors_far_out(device):
    x = np.linspace(-40, 40, 5001).astype(np.float32)
    for function, root in [(tv.tanh, np.cosh), (nn.sigmoid, lambda x: 2 * np.cosh(x / 2))]:
        slopes = result_and_cotangents(function, [x], np.ones_like(x), tv.float32, device)[1]
        np.testing.assert_allclose(slopes, root(x.astype(float)) ** -2, rtol=2e-6)


@pytest.mark.parametrize("small", [1e-25, 1e25])
def test_second_derivatives_of_running_products(small):
    large = small**-0.8
    x = tv.asarray([small, small, large, large, large], dtype=tv.float32, device="numpy")
    row = tv.grad(lambda x: tv.grad(lambda y: tv.cumulative_prod(y)[-1])(x)[3])(x)
    across = small * large * large
    expected = [across, across, small * small * large, 0, small * small * large]
    np.testing.assert_allclose(row.numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("product", [tv.prod, lambda x: tv.cumulative_prod(x)[-1]])
def test_a_second_derivative_outlasts_the_first(product):
    x = tv.full(4, 1e-16, dtype=tv.float32, device="numpy")
    row = tv.grad(lambda x: tv.grad(product)(x)[0])(x)
    np.testing.assert_allclose(row.numpy(), [0, 1e-32, 1e-32, 1e-32], rtol=1e-5)


def error_in(dtype, loss, x):
    """The gradient's greatest error, as a share of its greatest element."""
    with tv.use_backend("numpy"):
        x = tv.asarray(x, dtype=dtype)
        got, exact = [doubles(tv.grad(loss)(each)) for each in (x, tv.astype(x, tv.float64))]
    return abs(got - exact).max() / abs(exact).max()


def test_whitening_of_features_that_fade():
    """The least eigenvalues are close beside the greatest, yet rounding barely moves the result."""
    random = np.random.default_rng(0).standard_normal
    data, weights = random((200, 40)) * 0.8 ** np.arange(40), random((40, 40))

    def loss(x):
        values, vectors = linalg.eigh(x.T @ x / 200)
        return tv.sum((vectors * (values + 1e-3) ** -0.5) @ vectors.T * like(weights, x))

    assert error_in(tv.float32, loss, data) < 1e-3


@pytest.mark.parametrize("dtype", [tv.bfloat16, tv.float16])
def test_qr_of_columns_that_all_but_depend_on_each_other(dtype):
    def loss(x):
        q, r = linalg.qr(x)
        return tv.sum(q @ r * like(ROWS[:, :4].T, x))

    x = TALL.copy()
    assert error_in(dtype, loss, x) < TOLERANCES[dtype]
    x[:, 1] = TALL[:, 0] + TALL[:, 1] * tv.finfo(dtype).eps
    assert math.isnan(error_in(dtype, loss, x))
