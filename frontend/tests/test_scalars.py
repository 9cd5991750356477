"""A 0-d tensor that stands for one of NumPy's scalars survives an augmented assignment."""

import copy
import functools
import itertools
import math
import operator
import pickle

import numpy
import pytest

import trivet as tv
import trivet.numpy
from trivet.backend import use_overrides
from trivet_conformance import usable_devices

SCALARS = [
    "x[1]", "x[x.argmax()]", "x.reshape(2, 2)[0, 1]", "x[::-1][0]", "next(iter(x))",
    "x[0, ...][()]", "x.sum()", "x.std(ddof=1)", "x @ x", "x.dot(x)", "x.flat[1]",
    "x[1].copy()", "copy.copy(x[1])",
    "x[1].astype(float)", "x[1].real", "-x[1]", "2 * x[1]", "x[0, ...] / x[1]", "x[1] ** 3",
    "2 ** x[1]", "np.sqrt(x[0, ...])", "np.sqrt(2.0)", "np.mean(x)", "np.median(x)",
    "np.add.reduce(x)", "np.modf(x[0, ...])[1]", "numpy.sum(x)", "x[1] * numpy.float32(2)",
]  # fmt: skip
ARRAYS = [
    "x[0, ...]", "x[1][...]", "x[:1].reshape(())", "np.zeros(())", "np.array(x[1])",
    "np.asarray(x[1])", "np.where(x[0] > 0, x[1], 0)", "np.sum(x, out=np.zeros(()))",
    "np.add(x[0], 1, out=(np.zeros(()),))",
]  # fmt: skip
OWN_SCALARS = ["tv.exp(x[1])", "tv.clip(x[1], 0, 5)", "tv.stop_gradient(x[1])", "tv.log2(x[1])"]
OWN_ARRAYS = ["tv.sum(x)", "tv.matmul(x, x)", "0.1 * tv.asarray(1.0)", "tv.std(x[1])"]
VALUES = [1.0, 2.0, 4.0, 3.0]


def after_an_update(text, np):
    make = eval(f"lambda x: {text}", {"np": np, "numpy": numpy, "tv": tv, "copy": copy})

    def function(x):
        before = after = make(x * 1)
        after += 1
        return after - before

    return function


def is_left_alone(s):
    return operator.iadd(s, 1) is not s


@pytest.fixture(params=[True, False], ids=["overrides", "definitions"])
def overridden(request):
    with use_overrides(request.param):
        yield


@pytest.mark.parametrize("text", SCALARS + ARRAYS)
def test_the_cases_are_numpys_own(text):
    assert after_an_update(text, numpy)(numpy.array(VALUES)) == pytest.approx(
        float(text in SCALARS)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("overridden")
@pytest.mark.parametrize("text", SCALARS + ARRAYS + OWN_SCALARS + OWN_ARRAYS)
def test_an_update_is_the_same_plain_differentiated_and_replayed(text):
    function, x = after_an_update(text, trivet.numpy), tv.asarray(VALUES)
    compiled = tv.compile(function)
    results = [function(x), function(x), tv.vjp(function, x)[0], compiled(x), compiled(x)]
    assert [result.item() for result in results] == pytest.approx(
        [float(text in SCALARS + OWN_SCALARS)] * 5
    )


@pytest.mark.parametrize("device", usable_devices())
def test_a_loop_keeps_each_value(device):
    steps = tv.asarray([1, 2], device=device)
    t, times = steps[0], []
    for _ in range(3):
        times.append(t)
        t += 0.5
    assert [t.item() for t in times] == [1, 1.5, 2]
    t *= steps
    assert t.tolist() == [2.5, 5]
    steps[1] += 1.75
    assert steps.tolist() == [1, 3]


def test_an_assignment_still_writes_to_a_scalar():
    s = tv.ones(2).sum()
    s[...] = 5
    assert s.item() == 5
    assert is_left_alone(s)


def test_a_0d_array_is_updated_after_a_vector_was():
    for x in (tv.ones(2), tv.ones(2), tv.sum(tv.ones(1))):
        assert operator.iadd(x, 1.0) is x
        assert tv.all(x == 2)


def test_powers_in_place_are_checked_like_any_other():
    s = tv.asarray([2])[0]
    assert (s**3).item() == 8
    with pytest.raises(ValueError, match="negative power"):
        s **= -1


@pytest.mark.filterwarnings("error")
def test_a_replay_tells_scalars_from_arrays_and_returns_each():
    @tv.compile
    def step(s):
        s += 1
        return s, tv.sum(s)

    for _ in range(3):
        scalar, array = tv.ones(1)[0], tv.ones(())
        results = [*step(scalar), *step(array)]
        assert (scalar.item(), array.item()) == (1, 2)
        assert list(map(is_left_alone, results)) == [True, False, False, False]


def test_a_gradient_follows_both_values_and_is_an_array():
    def function(x):
        before = x
        x *= 3
        return x * before

    for x in (2.0, tv.full(1, 2.0)[0]):
        gradient = tv.grad(function)(x)
        assert gradient.item() == 12
        assert not is_left_alone(gradient)
    assert tv.grad(function)(tv.asarray(2.0)).item() == 36


@pytest.mark.parametrize(
    "text",
    [
        "sorted({label: 0 for label in k}) == [1, 3]", "{3: 'a'}[k[0]]", "x[0] in {1.5}",
        "len({x[1], x[1]})", "str(k[0]) + '%s' % x.astype('f4')[2] + str(k[0] > 0)",
        "[0] * k.max()", "k[1] * (1, 2)", "'-' * k[0]", "math.trunc(x[0])", "x[0].is_integer()",
        "isinstance(x[0], np.ndarray), isinstance(x[0, ...], np.ndarray)",
        "[np.isscalar(pickle.loads(pickle.dumps(s))) for s in (x[0], x[0, ...])]",
    ],
)  # fmt: skip
def test_a_scalar_serves_python_as_numpys_does(text):
    def outcome(np):
        arrays = {"x": np.array([1.5, np.nan, 0.1]), "k": np.array([3, 1, 3])}
        return repr(eval(text, {"np": np, "math": math, "pickle": pickle, **arrays}))

    assert outcome(trivet.numpy) == outcome(numpy)


def test_only_a_scalar_that_no_gradient_follows_has_a_hash():
    for x in (tv.ones(1), tv.ones(())):
        with pytest.raises(tv.TrivetError, match="hash: a tensor is unhashable"):
            hash(x)
    with pytest.raises(tv.TrivetError, match="hash: a gradient cannot follow"):
        tv.grad(functools.cache(tv.exp))(1.0)


ROW_READS = [
    "r = x[i]", "r = x[i].reshape(2, 2).T", "r = x[1:, i, None][::-1]", "r = x.T[..., i] * 2",
    "r = x[i]; x *= 2", "x[i] *= x[0]; r = x", "r = x.T[i]; r += x[:, 0]; r = r * x.sum()",
    "r = x[i, 1:]; r[[0, 2]] = x[0, 0]", "x[0] = x[i]; r = x", "r = x[i]; i += 1; x += 1",
    "r = x.reshape(3, 2, 2)[i][i % 2]; r *= 3", "r = x[i.copy()[...]]; r += 1",
]  # fmt: skip
ROW_WRITES = ["x[i][1] = x[0, 0]; r = x", "r = x[:, i][1:]; r *= r", "r = x[i][::-1]; r.sort()"]


def with_a_row(text):
    namespace = {}
    exec(f"def f(x, k):\n i = k.argmax()\n {text}\n return r", namespace)
    return namespace["f"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", usable_devices())
@pytest.mark.parametrize("text", ROW_READS + ROW_WRITES)
def test_an_integer_scalar_indexes_as_an_int(text, device):
    plain = with_a_row(text)
    functions = [plain, tv.compile(plain)] if text in ROW_READS else [plain]
    for function, k in itertools.product(functions, ([0, 1, 0], [0, 0, 1], [1, 0, 0])):
        host = numpy.arange(1.0, 13).reshape(3, 4)
        x = tv.asarray(host, device=device)
        result, expected = function(x, tv.asarray(k, device=device)), plain(host, numpy.array(k))
        assert result.tolist() == expected.tolist()
        result[-1] = expected[-1] = -1
        assert x.tolist() == host.tolist()


@pytest.mark.filterwarnings("ignore:compile")
@pytest.mark.parametrize("text", ROW_READS + ROW_WRITES)
def test_a_gradient_follows_the_view_by_a_scalar(text):
    def total(x, k):
        x = x * 1
        return (with_a_row(text)(x, k) ** 2).sum() + x.sum()

    host, step = numpy.arange(1.0, 13).reshape(3, 4), numpy.cos(numpy.arange(12)).reshape(3, 4)
    compiled = tv.compile(tv.grad(total))
    for k in numpy.eye(3):
        slope = (total(host + 1e-6 * step, k) - total(host - 1e-6 * step, k)) / 2e-6
        for gradient in (tv.grad(total), compiled):
            found = gradient(tv.asarray(host), tv.asarray(k)).numpy()
            assert (found * step).sum() == pytest.approx(slope, rel=1e-5)


def test_a_view_keeps_the_value_that_its_scalar_had():
    x, i = tv.zeros((2, 1)), tv.arange(2)[0]
    row = x[i]
    i[...] = 1
    row += 1
    assert x.tolist() == [[1], [0]]
    with pytest.raises(IndexError, match="getitem: index 2 is out of range"):
        x[i + 1]


@pytest.mark.filterwarnings("error")
def test_a_compiled_function_takes_the_view_by_a_scalar():
    @tv.compile
    def scale(row):
        row *= 2
        return row.sum()

    x = tv.asarray([[1, 2], [3, 4]])
    assert [scale(x[i]).item() for i in tv.asarray([0, 1, 0])] == [6, 14, 12]
    assert x.tolist() == [[4, 8], [6, 8]]
