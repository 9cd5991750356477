"""`convolve` splits long work in ways that the conformance suite's short inputs never reach."""

import numpy
import pytest

import trivet.numpy as np


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("sizes", [(200_000, 5), (70_000, 131), (9000, 8000), (601, 602), (18, 17)])
def test_long_sequences_and_the_reach_of_a_nan(sizes, mode):
    rng = numpy.random.default_rng(0)
    a, v = (rng.integers(-9, 10, size) for size in sizes)
    holed_a, holed_v = (numpy.where(numpy.arange(len(x)) == 9, numpy.nan, x) for x in (a, v))
    for pair in [(a.astype("int8"), v.astype("int8")), (holed_a, v), (a, holed_v)]:
        own, theirs = np.correlate(*pair, mode), numpy.correlate(*pair, mode)
        numpy.testing.assert_array_equal(numpy.asarray(own), theirs, strict=True)
