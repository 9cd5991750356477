"""How results are compared, classified and shown, alone and under pytest."""

import subprocess
import sys
import textwrap
from math import inf, nan

import numpy as np
import pytest

import trivet as tv
from trivet.backend import DTYPES
from trivet_conformance import Outcome, generate, run_case, tolerances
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
        the result is wrong in 3 of 6 elements
        worst at (5,): expected -73, got 27, off by 100 where 0 is allowed
        expected values of shape (6,) and dtype int8:
        [  3,   1,  -1,  -3,   0, -73]
        actual values of shape (6,) and dtype int8:
        [ 3, -3,  3, -3,  0, 27]
        argument 1 = contiguous tensor of shape (6,) and dtype int8:
        [ 11, -11,  11, -11, -12, 127]
        argument 2 = contiguous tensor of shape (6,) and dtype int8:
        [   4,    4,   -4,   -4,    4, -100]""")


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


@pytest.mark.parametrize(
    ("attributes", "summary"),
    [
        ("", "3 passed"),
        ("abs=None", "1 failed, 2 passed"),
        ("abs=None, known_gaps={'*/abs/*': 'not yet'}", "2 passed, 1 xfailed"),
        ("dtypes=[tv.int32]", "1 failed, 2 skipped"),
    ],
)
def test_an_outside_package_gets_ordinary_tests(tmp_path, attributes, summary):
    source = f"""
        import trivet as tv
        from trivet_conformance import testgen
        from trivet_conformance.inputs import Call, tensor
        from trivet_conformance.spec import Spec, gives
        from trivet_numpy.backend import NumPyBackend

        backend = type("Mine", (NumPyBackend,), dict({attributes}))("cpu")
        examples = dict(one=gives(Call(tensor(-1)), 1))
        specs = dict(mine=[Spec(name, examples=examples) for name in ("abs", "negative")])
        suite = testgen(tv.Device("mine", "cpu", backend), specs=specs)
    """
    (tmp_path / "test_mine.py").write_text(textwrap.dedent(source))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1].startswith(f"{summary} in")
