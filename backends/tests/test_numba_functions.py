"""The kernels' own transcendental functions and half types, over far more values than the suite."""

import math

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import trivet as tv
from trivet_conformance import oracle
from trivet_conformance.referee import exactly

pytestmark = pytest.mark.usefixtures("all_in_kernels")

COUNT = 100_000
FLOATS = [np.float32, np.float64]
MEASURED_EXACTLY = 100  # of the results that seem worst, if the reference is no more precise


def samples(dtype, seed=0):
    """Any bits at all, the ranges where functions are used, and where they change their formula."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    parts = [
        np.frombuffer(random.bytes(COUNT * limits.bits // 8), dtype),
        *[random.uniform(-size, size, COUNT) for size in (1, 7, 110, 750, 2.0**21)],
        1 + random.normal(0, 1e-3, COUNT),
        np.arange(COUNT) * (math.pi / 2),
        np.arange(-500, 500) * float(limits.smallest_subnormal),
        [-0.0, -1, math.inf, -math.inf, math.nan, limits.max, limits.min],
    ]
    with np.errstate(invalid="ignore"):
        return np.concatenate(parts, dtype=dtype)


@np.errstate(all="ignore")
def worst_ulps(function, reference, *operands):
    dtype = operands[0].dtype
    found = function(*map(tv.asarray, operands)).numpy()
    precise = reference(*map(oracle.precise, operands))
    nearest = precise.astype(dtype)
    is_special = ~np.isfinite(nearest) | (precise == 0)
    is_coarse = precise.dtype == dtype
    if is_coarse:  # such a reference cannot tell zero from what underflows
        is_special &= (precise != 0) | (np.abs(found) != np.finfo(dtype).smallest_subnormal)
    np.testing.assert_array_equal(found[is_special], nearest[is_special])
    assert (np.signbit(found) == np.signbit(nearest))[~np.isnan(nearest)].all()
    spacing = np.spacing(
        np.abs(nearest) / 2 * 2 - np.abs(nearest) * (nearest == np.finfo(dtype).max) / 2
    )
    errors = np.where(is_special, 0, np.abs((found - precise) / spacing))
    if not is_coarse:
        return float(errors.max())
    assert not np.isnan(errors).any()

    def exact_error(at):
        exact = exactly(function.__name__, *[operand[at] for operand in operands])
        return float(abs(exact - found[at].item()) / spacing[at].item())

    worst = np.argsort(errors)[-MEASURED_EXACTLY:]
    return max(map(exact_error, worst[errors[worst] > 0]), default=0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "ulps"),
    [
        ("exp", 1.2),
        ("expm1", 2),
        ("log", 1.2),
        ("log1p", 1.5),
        ("sin", 2.5),
        ("cos", 2.5),
        ("tanh", 3),
    ],
)
def test_functions_of_one_number(name, ulps, dtype):
    assert worst_ulps(getattr(tv, name), getattr(np, name), samples(dtype)) <= ulps


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 1.5), (np.float64, 4)])
def test_erf_beside_scipys_in_float64(dtype, ulps):
    def reference(x):
        return scipy.special.erf(x.astype(np.float64))

    assert worst_ulps(tv.erf, reference, samples(dtype)) <= ulps


@pytest.mark.parametrize("dtype", FLOATS)
def test_atan2(dtype):
    y, x = samples(dtype), samples(dtype, 1)
    for other in (x, x[::-1], np.roll(x, 3)):
        assert worst_ulps(tv.atan2, np.arctan2, y, other) <= 3


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_pow(dtype):
    x, y = samples(dtype), samples(dtype, 1)
    # The logarithm's error counts most where the result is nearly out of range.
    extreme = (np.log(np.finfo(dtype).max) * 0.99 / np.log(np.abs(x))).astype(dtype)
    for exponent in (y, y[::-1], y.round(), extreme, -extreme):
        assert worst_ulps(tv.pow, np.power, x, exponent) <= 1.5


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@np.errstate(all="ignore")
def test_every_half_and_every_tie_between_two_converts_as_in_numpy(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = halves.astype(np.float32)
    np.testing.assert_array_equal(tv.asarray(halves).astype(tv.float32).numpy(), wide)
    assert tv.asarray(halves).copy().numpy().tobytes() == halves.tobytes()

    ties = (wide[:-1].astype(np.float64) / 2 + wide[1:] / 2).astype(np.float32)
    x = np.concatenate(
        [*[np.nextafter(ties, to) for to in (0, ties, 2 * ties)], samples(np.float32)]
    )
    found = tv.asarray(x).astype(getattr(tv, dtype.__name__)).numpy()
    is_nan = np.isnan(x)
    assert np.isnan(found[is_nan]).all()
    assert found[~is_nan].tobytes() == x.astype(dtype)[~is_nan].tobytes()
