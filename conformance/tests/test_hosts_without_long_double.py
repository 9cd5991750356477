"""The suite is as strict and as lenient where the long double is a double, as on Apple silicon."""

import numpy as np
import pytest

from trivet_conformance import Outcome, generate, oracle, run_case, tolerances
from trivet_conformance.comparison import Mismatch, compare_arrays
from trivet_conformance.referee import exactly, refereed
from trivet_conformance.specs import families

REFERENCES = {spec.name: spec.reference for family in families().values() for spec in family}


@pytest.fixture(autouse=True)
def _long_double_is_double(monkeypatch):
    monkeypatch.setattr(np, "longdouble", np.float64)
    monkeypatch.setattr(np, "clongdouble", np.complex128)
    assert oracle.precise(1).dtype == np.float64


@pytest.mark.parametrize(("device", "step"), [("numpy", 1), ("torch:cpu", 3)])
def test_the_cases_in_64_bits_pass(device, step):
    cases = [case for case in generate(device) if "float64" in case.id or "complex128" in case.id]
    results = [run_case(case, device) for case in cases[::step] if not case.is_gradient]
    assert len(results) > 500
    assert [f"{r.id}: {r.detail}" for r in results if r.outcome is Outcome.FAILED] == []


def off_by(ulps, name, operands):
    """Results that far from the exact ones, on alternate sides, to the nearest float."""
    exact = [exactly(name, *numbers) for numbers in zip(*operands)]
    nearest = np.array([complex(value) for value in exact])
    steps = ulps * tolerances.ulp(nearest, oracle.FLOAT64) * (-1) ** np.arange(len(exact))
    moved = np.array([complex(value + float(step)) for value, step in zip(exact, steps)])
    return moved if np.iscomplexobj(operands[0]) else moved.real


@pytest.mark.parametrize(
    ("name", "count", "is_complex", "ulps"),
    [
        ("exp", 1, False, tolerances.FUNCTION_ULPS),
        ("atan2", 2, False, tolerances.FUNCTION_ULPS),
        ("tan", 1, True, tolerances.COMPLEX_FUNCTION_ULPS),
        ("expm1", 1, True, tolerances.COMPLEX_FUNCTION_ULPS),
        ("log1p", 1, True, tolerances.COMPLEX_FUNCTION_ULPS),
        ("divide", 2, True, tolerances.COMPLEX_ARITHMETIC_ULPS),
        ("square", 1, True, tolerances.COMPLEX_ARITHMETIC_ULPS),
    ],
)
@np.errstate(all="ignore")
def test_a_tolerance_ends_where_it_is_said_to(name, count, is_complex, ulps):
    real, imag = np.random.default_rng(0).normal(0, 1, (2, count, 100))
    operands = real + 1j * imag if is_complex else real
    expected = REFERENCES[name](*operands)
    compare_arrays("the result", off_by(ulps - 0.51, name, operands), expected)
    with pytest.raises(Mismatch, match="wrong in 100 of 100"):
        compare_arrays("the result", off_by(ulps + 1.01, name, operands), expected)


@np.errstate(all="ignore")
def test_results_at_the_ends_of_the_range_are_judged_as_elsewhere():
    limits = np.finfo(np.float64)
    expected = REFERENCES["hypot"](np.array([limits.max]), np.array([limits.max * 2.0**-25.5]))
    for result in (limits.max, np.inf):
        compare_arrays("the result", np.array([result]), expected)
    expected = REFERENCES["exp"](np.array([-746.0, 720]))
    compare_arrays("the result", np.array([limits.smallest_subnormal, np.inf]), expected)
    with pytest.raises(Mismatch, match="wrong in 2 of 2"):
        compare_arrays(
            "the result", np.array([9 * limits.smallest_subnormal, limits.max]), expected
        )


def test_an_error_that_a_backend_shares_with_the_reference_is_caught():
    x = np.linspace(1, 2, 50)
    wrong = np.exp(x) * (1 + 2.0**-48)
    expected = refereed("exp", lambda values: tolerances.function(values, x.dtype), wrong, x)
    with pytest.raises(Mismatch):
        compare_arrays("the result", wrong, expected)
