"""NumPy casts operands inside its loops."""

import itertools
import tracemalloc

import numpy as np
import pytest

import trivet as tv
from trivet.backend import use_overrides


@pytest.mark.parametrize(
    "function", [tv.multiply, tv.greater, tv.not_equal, tv.logical_and, tv.atan2]
)
def test_casting_in_the_loop_gives_the_bits_of_casting_first(function):
    values = np.random.default_rng(0).uniform(-100, 100, 9000).round(1)
    dtypes = tv.bool, tv.uint8, tv.int64, tv.uint64, tv.bfloat16, tv.float16, tv.float32
    operands = [tv.astype(tv.asarray(values, device="numpy"), dtype) for dtype in dtypes]
    pairs = list(itertools.permutations(operands, 2))
    found = [function(x, y[::-1]).numpy() for x, y in pairs]
    with use_overrides(False):
        for (x, y), result in zip(pairs, found):
            expected = function(x, y[::-1]).numpy()
            assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    "program", [lambda x, mask: x * mask, tv.not_equal, lambda _, mask: mask > 0.5]
)
def test_an_operand_of_another_dtype_is_not_copied(program):
    x, mask = [tv.ones(10**6, dtype=dtype, device="numpy") for dtype in (tv.float32, tv.bool)]
    for _ in range(2):  # the second call follows a plan
        tracemalloc.start()
        size = program(x, mask).nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.2 * size
