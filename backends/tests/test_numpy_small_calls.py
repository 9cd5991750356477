"""The NumPy backend's quicker calls for scalars and small arrays give the usual answers."""

import itertools

import numpy as np
import pytest

import trivet as tv
from trivet.backend import REAL_DTYPES
from trivet_numpy.backend import NumPyBackend

NUMPY = NumPyBackend("cpu")
ON_BITS = ("bitwise_and", "bitwise_or", "bitwise_xor", "equal")
ON_NUMBERS = ("add", "subtract", "multiply", "remainder", "less", "less_equal", "negative", "abs")


def edge_values(dtype):
    if dtype.is_float:
        info = tv.finfo(dtype)
        sizes = [0.0, 0.1, 1, 3, 7.3, info.smallest_normal / 2, info.max, np.inf, np.nan]
        return np.array([*sizes, *[-size for size in sizes]]).astype(dtype.numpy)
    least, greatest = dtype.limits
    values = least, -3, -1, 0, 1, 3, dtype.bits - 1, dtype.bits, greatest
    return np.array([value for value in values if least <= value <= greatest], dtype.numpy)


def primitives_of(dtype):
    if dtype.is_float:
        return (*ON_NUMBERS, "divide", "equal")
    shifts = "bitwise_left_shift", "bitwise_right_shift"
    return ON_BITS if dtype.is_bool else (*ON_NUMBERS, *ON_BITS, *shifts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_scalars_give_the_bits_of_arrays(dtype):
    values = edge_values(dtype)
    for name in primitives_of(dtype):
        primitive, count = getattr(NUMPY, name), 1 if name in ("negative", "abs") else 2
        for scalars in itertools.product(values, repeat=count):
            (expected,) = primitive(*[np.full(1, scalar) for scalar in scalars])
            for operands in (scalars, (*scalars[:-1], np.array(scalars[-1]))):
                found = primitive(*operands)
                assert found.dtype == expected.dtype, (name, operands)
                are_nan = found != found and expected != expected
                assert are_nan or found.tobytes() == expected.tobytes(), (name, operands)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_small_products_keep_the_nan_of_zero_times_infinity(dtype):
    for rows, inner, columns in itertools.product([(), (1,), (3,)], [1, 2], [(), (1,), (3,)]):
        for left, right in itertools.permutations([0, np.inf]):
            a = tv.asarray(np.full((*rows, inner), left, dtype), device="numpy")
            b = tv.asarray(np.full((inner, *columns), right, dtype), device="numpy")
            assert tv.all(tv.isnan(a @ b)), (a.shape, b.shape)
