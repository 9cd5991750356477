"""A failure shows the elements that differ, and says how."""

import itertools
import re
from math import inf, nan

import numpy as np
import pytest

from trivet_conformance import Mismatch, tolerances
from trivet_conformance.comparison import compare, compare_arrays
from trivet_conformance.expectations import Near
from trivet_conformance.oracle import FLOAT32, INEXACT, precise
from trivet_conformance.values import edges

f32, c64 = np.float32, np.complex64


def lines(actual, expected):
    with pytest.raises(Mismatch) as caught:
        compare_arrays("it", np.asarray(actual), expected)
    return str(caught.value).splitlines()


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        (f32(nan), f32(1), "expected 1.0, got nan, NaN in place of a number"),
        (f32(inf), f32(nan), "expected nan, got inf, an infinity in place of NaN"),
        (f32(inf), f32(-inf), "expected -inf, got inf, an infinity of the wrong sign"),
        (f32(1), tolerances.function(1e39, FLOAT32), "got 1.0, a number in place of an infinity"),
        (
            f32(0),
            f32(1e-40),
            "off by 1e-40 where 0 is allowed; zero in place of a subnormal number",
        ),
        (f32(-0.0), tolerances.function(0.0, FLOAT32), "where the sign of a zero counts"),
        (np.float64(1 + 2**-52), np.float64(1), "got 1.0000000000000002, off by 2.22e-16 where"),
        (f32(2), Near(precise(1), FLOAT32, precise(0.9999), True), "by 1 where 0.9999 is allowed"),
        (f32(1), Near(precise(1 + 2**-30), FLOAT32, precise(0), True), "expected 1.0000000009"),
        (c64(complex(nan, 2)), c64(complex(nan, 1)), "in the imaginary part, off by 1 where 0 is"),
        (c64(complex(-0.0, inf)), c64(complex(0, inf)), "real part, where the sign of a zero"),
        (np.uint64(2**63 + 1), np.uint64(2**63), "got 9223372036854775809, off by 1"),
        (np.uint8([255]).view(bool), np.array([True]), "got True stored as the byte 255"),
    ],
)
def test_each_kind_of_difference_is_named(actual, expected, said):
    assert said in lines(actual, expected)[1]


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_no_two_edge_values_look_alike_or_are_off_by_nan(dtype):
    values = edges(dtype)
    for actual, expected in [*itertools.pairwise(values), *zip(values, np.roll(values, 21))]:
        wanted, got, how = re.search(
            r"expected (\S+), got (\S+)[,;] (.*)", lines(actual, np.asarray(expected))[1]
        ).groups()
        assert wanted != got
        assert not re.search(r"off by (nan|inf|0 )|too far", how)


def test_a_long_result_shows_its_worst_elements_and_where_the_rest_lie():
    actual = np.zeros((3, 5000), f32)
    actual[1:, 4096:4100] = [1, 2, 4, 3]
    headline, worst, *others, rest = lines(actual, np.zeros_like(actual))
    assert headline == "it is wrong in 8 of 15000 elements of float32"
    assert worst == "worst at (1, 4098): expected 0.0, got 4.0, off by 4 where 0 is allowed"
    assert len(others) == 4
    assert rest == "  and 3 more; all lie within [1:3, 4096:4100] of the shape (3, 5000)"


def test_a_long_python_value_shows_its_first_difference():
    expected = np.zeros((30, 30)).tolist()
    actual = [row.copy() for row in expected]
    actual[17][3] = -0.0
    with pytest.raises(Mismatch, match=r"is at \[17\]\[3\]: expected 0.0, got -0.0$"):
        compare("it", actual, expected)
    with pytest.raises(Mismatch, match=r"expected \.\.\.a{50}b', got \.\.\.a{50}c'$"):
        compare("it", "a" * 900 + "c", "a" * 900 + "b")
