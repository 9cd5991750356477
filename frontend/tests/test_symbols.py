"""Wherever the guards of a plan's symbols hold, their answers are those of ints."""

import contextlib
import itertools
import operator
import random

import numpy as np
import pytest

from trivet.fusion.plan.patterns import VARIES, Matcher, MismatchError, generalised
from trivet.fusion.plan.subscripts import subscripted
from trivet.fusion.plan.symbols import spelled
from trivet.types.layout import row_major

OPERATIONS = [
    operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max,
    operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge,
    lambda a, b: -a, lambda a, b: abs(a), lambda a, b: a or b, lambda a, b: divmod(a, b)[1],
    lambda a, b: 3 * a - 2 * b, lambda a, b: a.bit_length(), lambda a, b: int(a / b),
    lambda a, b: a if a < 2.5 else b, lambda a, b: len(range(a)),
]  # fmt: skip


def traced(function, pattern, example):
    """What the function gives for other arguments by its trace, or None where a guard fails."""
    matcher, needed = Matcher(pattern, example), set()
    results = ", ".join([spelled(0 + result, needed) for result in function(*matcher.arguments)])
    match, names = matcher.function(needed)
    code = eval(f"lambda {', '.join(names)}: [{results}]")
    return lambda *arguments: None if (found := match(list(arguments))) is None else code(*found)


def random_function(rng):
    steps = [(rng.choice(OPERATIONS), rng.random(), rng.random()) for _ in range(rng.randint(1, 6))]
    constants = [rng.randint(-4, 6) for _ in range(2)]

    def function(*arguments):
        values = [*constants, *arguments]
        for operation, *places in steps:
            values.append(operation(*[values[int(at**0.5 * len(values))] for at in places]) + 0)
        return values

    return function


def test_random_arithmetic_and_comparisons():
    rng, held = random.Random(0), 0
    points = list(itertools.product(range(-6, 7), repeat=2))
    for _ in range(1500):
        function, example = random_function(rng), rng.choice(points)
        try:
            wanted = function(*example)
        except ZeroDivisionError:
            continue
        trace = traced(function, [VARIES, VARIES], example)
        assert trace(*example) == wanted
        for point in points:
            if (got := trace(*point)) is not None:
                with contextlib.suppress(ZeroDivisionError):  # whose quotient a trace may not need
                    assert got == function(*point), (example, point)
                    held += 1
    assert held > 50_000  # or guards that refuse everything would pass


def test_a_comparison_guards_no_more_than_its_answer():
    trace = traced(lambda n: [2 * n + 1 > 6, n != 5], [VARIES], [9])
    assert [n for n in range(-3, 12) if trace(n)] == [3, 4, 6, 7, 8, 9, 10, 11]


def test_subscripts_with_any_bounds():
    def place(size, key, shape):
        if 0 in shape:
            return [-1]
        layout = subscripted(row_major((size,)), key, shape)
        return [layout.offset, *layout.strides, *layout.shape]

    def arguments(size, key):
        return size, key, np.empty(size)[key].shape

    bounds = [-7, -3, -1, 0, 1, np.int8(2), 7]
    keys = [slice(*parts) for parts in itertools.product(bounds, bounds, [-2, -1, 1, 3])]
    cases = [arguments(size, key) for size in (1, 2, 5) for key in keys]
    pattern = VARIES, slice(VARIES, VARIES, VARIES), (VARIES,)
    for example in cases[::7]:
        trace = traced(place, pattern, example)
        assert trace(*example) is not None
        for size, key, shape in cases:
            if (got := trace(size, key, shape)) not in (None, [-1]):
                offset, step, length = got
                assert [offset + step * at for at in range(length)] == list(range(size)[key])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1, slice(1, 2)),
        (slice(None, 2), slice(1, 2)),
        ((1, 2), (1, 2, 3)),
        (True, False),
        (0.5, 1.5),
    ],
)
def test_only_integers_vary(old, new):
    with pytest.raises(MismatchError):
        generalised(old, new)


def test_a_plan_holds_for_the_nan_that_it_was_made_for():
    example = [float("nan"), 3]
    match, _ = Matcher([example[0], VARIES], example).function(set())
    assert match(example) == []
