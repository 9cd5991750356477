"""How results are compared, classified and shown."""

import textwrap
from math import inf, nan

import numpy as np
import pytest

import trivet as tv
from trivet.backend import DTYPES
from trivet_conformance import (
    Call,
    Outcome,
    Spec,
    Suite,
    Sweep,
    counting,
    generate,
    gives,
    run_case,
    run_suite,
    tolerances,
)
from trivet_conformance.comparison import Mismatch, compare
from trivet_conformance.oracle import FLOAT32

GREATEST = float(np.finfo(np.float32).max)


def run(device, case_id):
    (case,) = [case for case in generate(device) if case.id == case_id]
    return run_case(case, device)


def agrees(actual, expected):
    try:
        compare("it", tv.asarray(actual, dtype=tv.float32), expected)
    except Mismatch:
        return False
    return True


@pytest.mark.parametrize(
    ("actual", "expected", "verdict"),
    [
        (1 + 5 * 2**-23, 1, True),
        (1 + 6 * 2**-23, 1, False),
        (0.0, 1e-60, True),
        (1e-45, 0.0, False),
        (0.0, -0.0, False),
        (nan, nan, True),
        (nan, 1, False),
        (1, nan, False),
        (nan, inf, False),
        (inf, GREATEST, True),
        (inf, 1e38, False),
        (inf, 1e60, True),
        (GREATEST, 1e60, False),
        (GREATEST, inf, False),
        (-inf, inf, False),
    ],
)
def test_the_tolerance_of_a_function(actual, expected, verdict):
    assert agrees(actual, tolerances.function(expected, FLOAT32)) is verdict


def test_exact_means_every_bit_but_those_of_a_nan():
    assert agrees([-nan, -0.0], np.float32([nan, -0.0]))
    assert not agrees(0.0, np.float32(-0.0))
    assert not agrees([1], np.float32(1))
    assert not agrees(1, np.float64(1))


def test_a_failure_shows_inputs_expected_actual_and_the_worst_element(altered_numpy):
    device = altered_numpy(remainder=lambda self, a, b: np.fmod(a, b))
    result = run(device, "arithmetic/remainder/signs")
    assert result.outcome is Outcome.FAILED
    assert result.detail == textwrap.dedent("""\
        the result is wrong in 3 of 6 elements of int8
        worst at (5,): expected -73, got 27, off by 100
         also at (1,): expected 1, got -3, off by 4
         also at (2,): expected -1, got 3, off by 4
        argument 1 has 127 at (5,), -11 at (1,), 11 at (2,)
        argument 2 has -100 at (5,), 4 at (1,), -4 at (2,)
        argument 1 = contiguous tensor of shape (6,) and dtype int8:
        [ 11, -11,  11, -11, -12, 127]
        argument 2 = contiguous tensor of shape (6,) and dtype int8:
        [   4,    4,   -4,   -4,    4, -100]""")


def test_a_lost_sign_of_zero_is_called_that(altered_numpy):
    device = altered_numpy(floor=lambda self, x: np.floor(x) + 0)
    (fault,) = run_suite(device, patterns=["Backend.floor/*float32"]).devices[0].faults
    assert "expected -0.0, got 0.0, where the sign of a zero counts" in fault.failures[0].detail


def test_no_narrow_gradient_is_asked_for_that_cancellation_has_destroyed():
    """The first draw normalises seven equal rows, whose gradients are large and sum to zero."""
    case = "nn_normalization/nn.batch_norm/gradient/narrow/bfloat16-broadcast-3"
    Suite("numpy", seed=5, full=True).check(case)


def test_a_backend_s_own_exception_fails_with_its_traceback(altered_numpy):
    result = run(altered_numpy(remainder=lambda self, a, b: 1 / 0), "arithmetic/remainder/signs")
    assert result.outcome is Outcome.FAILED
    assert "ZeroDivisionError" in result.detail


def test_a_missing_dtype_is_unsupported(altered_numpy):
    device = altered_numpy(dtypes=[dtype for dtype in DTYPES if dtype is not tv.int8])
    assert run(device, "arithmetic/remainder/signs").outcome is Outcome.UNSUPPORTED


def test_a_known_gap_must_fail(altered_numpy):
    gaps = {"*/remainder/*": "it truncates"}
    device = altered_numpy(known_gaps=gaps, remainder=lambda self, a, b: np.fmod(a, b))
    assert run(device, "arithmetic/remainder/signs")[1:3] == (Outcome.KNOWN_GAP, "it truncates")
    mended = run(altered_numpy(known_gaps=gaps), "arithmetic/remainder/signs")
    assert mended.outcome is Outcome.FAILED
    assert "'*/remainder/*'" in mended.detail


def test_a_failure_in_a_long_array_shows_the_inputs_at_the_worst_element(altered_numpy):
    def wrong_in_the_middle(self, x):
        return np.where(x == 500, x, -x)

    example = gives(Call(counting(1000, dtype="int32")), -np.arange(1000), "int32")
    specs = {"mine": [Spec("negative", examples={"long": example})]}
    (device,) = run_suite(altered_numpy(negative=wrong_in_the_middle), specs=specs).devices
    assert "worst at (500,): expected -500, got 500" in device.failures[0].detail
    assert "argument 1 has 500 at (500,)" in device.failures[0].detail


def test_a_wrong_gradient_shows_its_worst_element(altered_numpy):
    def wrong_in_one_element(self, x):
        result = np.array(np.cos(x))
        result.flat[0] += 1
        return result

    device = altered_numpy(cos=wrong_in_one_element)
    (report,) = run_suite(device, patterns=["/sin/gradient/floats/"]).devices
    assert report.failures[0].detail.count(": expected") == 2  # the product, and that element
    assert "worst at (" in report.failures[0].detail


def test_the_worst_error_is_measured_in_ulps():
    three_ulps_off = tv.asarray([1, 1 + 3 * 2**-23, 1e9], dtype=tv.float32)
    assert compare("it", three_ulps_off, tolerances.function([1, 1, 1e9], FLOAT32)) == 3
    cancelled = tolerances.accumulated([1e-9, 1], FLOAT32, 1e-6)
    assert compare("it", tv.asarray([2**-22, 1], dtype=tv.float32), cancelled) == pytest.approx(
        2, 0.01
    )


def test_looking_into_a_failure_leaves_the_backend_its_own_state(altered_numpy):
    def remainder(self, a, b):
        self.calls += 1
        return a

    device = altered_numpy(calls=0, remainder=remainder)
    (report,) = run_suite(device, patterns="remainder/signs").devices
    assert "remainder" in report.failures[0].calls
    assert device.backend.calls == 2
    assert "remainder" not in vars(device.backend)


def test_a_faulty_spec_fails_its_case():
    specs = {"mine": [Spec("abs", np.abs, [Sweep("any", lambda draw: 1 / 0, 1)], gradient=None)]}
    (device,) = run_suite("numpy", specs=specs).devices
    assert device.failures[0].detail.startswith("the spec is at fault")


def test_only_an_installed_backend_can_go_to_a_worker(altered_numpy):
    with pytest.raises(ValueError, match="pass jobs=0"):
        run_suite(altered_numpy(), jobs=1)
