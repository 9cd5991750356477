"""A library that casts operands as it works must give the bits of casting them first."""

import itertools
import operator
import tracemalloc

import numpy as np
import pytest

import trivet as tv
from trivet.backend import use_overrides

DTYPES = (
    tv.bool, tv.uint8, tv.int8, tv.uint32, tv.int64, tv.uint64, tv.bfloat16, tv.float16,
    tv.float32, tv.float64, tv.complex64,
)  # fmt: skip


def into_copy(update):
    return lambda x, y: update(x.copy(), y)


def assigned(x, y):
    x[::-1] = y
    return x


def element_assigned(x, y):
    x[0] = y[0] * 100
    return x


PROGRAMS = {
    **{f.__name__: f for f in (tv.subtract, tv.multiply, tv.divide, tv.floor_divide, tv.maximum)},
    **{f.__name__: f for f in (tv.greater, tv.not_equal, tv.logical_and, tv.atan2)},
    **{f.__name__: into_copy(f) for f in (operator.iadd, operator.imul, operator.imod)},
    **{f.__name__: into_copy(f) for f in (operator.ixor, operator.irshift, assigned)},
    "an element": into_copy(element_assigned),
    "0-d": lambda x, y: x + y[0],
    "pow": lambda x, y: x ** tv.astype(y != 0, y.dtype),
    "where": lambda x, y: tv.where(x != y, x, y),
    "where, a number": lambda x, y: tv.where(y != 0, x, 0.1),
    "clip": lambda x, y: tv.clip(x, y, 50),
    "clip, numbers": lambda x, _: tv.clip(x, -0.0, 20.5),
    "cumulative_sum": lambda x, y: tv.cumulative_sum(tv.astype(x != 7, x.dtype), dtype=y.dtype),
    "sum": lambda x, y: tv.sum(tv.astype(x != 7, x.dtype), dtype=y.dtype),
    "concat": lambda x, y: tv.concat([x, y[:0], y]),
}


def outcome(program, x, y):
    try:
        result = program(x, y).numpy()
    except tv.TrivetError as error:
        return str(error)
    if result.dtype.kind not in "biu":
        result[result != result] = 1234  # NaN's bits are free
    return result.dtype, result.tobytes()


def check(program, device, dtypes, size):
    values = np.random.default_rng(0).uniform(-100, 100, size).round(1)
    values[np.abs(values) < 1] = 7  # the sign of `maximum(0.0, -0.0)` is free
    operands = [tv.astype(tv.asarray(values, device=device), dtype) for dtype in dtypes]
    for x, y in itertools.permutations(operands, 2):
        with use_overrides(False):
            expected = outcome(program, x, y[::-1])
        for _ in range(2):  # the second call follows a plan
            assert outcome(program, x, y[::-1]) == expected, (x.dtype, y.dtype)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
def test_every_pair_of_dtypes(device, name):
    is_rounded_freely = name in ("multiply", "divide", "imul", "pow")  # for complex numbers
    for default in (tv.float32, tv.float64):
        with tv.default_dtype(default):
            check(PROGRAMS[name], device, DTYPES[: -1 if is_rounded_freely else None], 100)


@pytest.mark.parametrize("name", ["floor_divide", "pow", "clip", "clip, numbers", "imul"])
def test_operands_of_several_pieces(name):
    check(PROGRAMS[name], "numpy", (tv.uint8, tv.int64, tv.float32), 150_001)


@pytest.mark.parametrize(
    ("program", "results"),
    [
        (operator.mul, 1),
        (operator.floordiv, 1),
        (operator.pow, 1),
        (operator.imul, 0),
        (assigned, 0),
        (lambda x, mask: x != mask, 0.25),
        (lambda _, mask: mask > 0.5, 0.25),
        (lambda x, mask: tv.where(mask, x, mask), 1),
        (lambda x, mask: tv.clip(x, mask, 9), 1),
        (lambda x, mask: tv.concat([x, mask]), 2),
    ],
)
def test_numpy_copies_no_operand(program, results):
    x, mask = [tv.ones(4 * 10**6, dtype=dtype, device="numpy") for dtype in (tv.float32, tv.bool)]
    for _ in range(2):
        tracemalloc.start()
        program(x, mask)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < (results + 0.1) * x.nbytes
