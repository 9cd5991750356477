import contextlib
import io
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
import trivet.numpy as tnp
from trivet.numpy._calls import FUNCTIONS
from trivet.ops.elementwise.function import Elementwise
from trivet_conformance import usable_devices

LARGE = 2**24 + 1  # the first integer that float32 rounds


@pytest.fixture(autouse=True)
def _float32():
    tv.set_default_dtype(tv.float32)
    yield
    tv.set_default_dtype(tv.float64)


def in_place(i, f):
    f *= i
    return f


PROGRAMS = {
    "product": lambda i, f: i * f,
    "masked mean": lambda i, f: f.sum() / (i > 1).sum(),
    "quotient": lambda i, f: i / i,
    "numpy integer": lambda i, f: f * np.int64(3),
    "half": lambda i, f: i + f.astype(tv.bfloat16),
    "unsigned": lambda i, f: i + i.astype(tv.uint64),
    "root": lambda i, f: tv.sqrt(i) + tv.sqrt((i * i).astype(tv.uint8)),
    "where": lambda i, f: tv.where(i > 1, i, f),
    "clip": lambda i, f: tv.clip(i, f, 3),
    "concat": lambda i, f: tv.concat([i, f]),
    "matmul": lambda i, f: i @ f,
    "einsum": lambda i, f: tv.einsum("i,j", i, f),
    "moments": lambda i, f: tv.mean(i) + tv.std(i) + tv.var(i),
    "masked moments": lambda i, f: tnp.mean(i, where=i > 1) + tnp.std(i, where=i > 1),
    "bincount": lambda i, f: tv.bincount(i, f),
    "norm": lambda i, f: tv.linalg.vector_norm(i),
    "gradient": lambda i, f: tv.grad(lambda f: (f * i).sum() / i.sum())(f),
    "in place": in_place,
}


@pytest.mark.parametrize("device", usable_devices())
def test_integers_widen_nothing(device):
    def results():
        with tv.use_backend(device):
            for program in PROGRAMS.values():
                yield program(tv.asarray([1, 2, 4]), tv.asarray([0.5, 1.5, 3], dtype="f4")).numpy()

    with tv.default_dtype(tv.float64):
        expected = list(results())
    for name, found, wanted in zip(PROGRAMS, results(), expected):
        assert found.dtype == np.float32, name
        np.testing.assert_allclose(found, wanted, rtol=1e-6, err_msg=name)


SAMPLES = {
    "i": np.array([1, 2, 4]),
    "f": np.array([0.25, 0.5, 0.75], np.float32),
    "I": np.array([[2, 1, 0], [1, 3, 1], [0, 1, 4]]),
}
SIGNATURES = [*SAMPLES, *itertools.product(SAMPLES, repeat=2), "iii", "fii"]


def test_no_function_makes_float64_of_other_operands():
    ufuncs = {name: getattr(tnp, name) for name in tnp.__all__}
    functions = {name: f for name, f in ufuncs.items() if isinstance(f, tnp.ufunc)} | FUNCTIONS
    for module in tv, tv.linalg, tv.fft, tv.nn:
        functions |= {f"{module.__name__}.{n}": getattr(module, n) for n in module.__all__}
    wide, count = set(), 0
    for (name, function), signature in itertools.product(functions.items(), SIGNATURES):
        if "save" in name or "load" in name or "txt" in name:
            continue
        results = []
        with contextlib.suppress(Exception):  # most functions take other arguments
            results = tv.tree_leaves(function(*[tv.asarray(SAMPLES[key]) for key in signature]))
        made = [x.dtype for x in results if isinstance(x, tv.Tensor)]
        count += len(made)
        wide |= {name} if {tv.float64, tv.complex128} & {*made} else set()
    assert count > 2000
    assert wide == {"float_power", "frombuffer"}  # float64 is a part of what these mean


def test_float64_stays_where_it_is_given_or_asked_for():
    i, double = tv.arange(1, 4), tv.asarray(np.array([0.1, 0.2, 0.4]))
    results = [i * double, i * np.float64(2), tv.concat([i, double]), tv.mean(double)]
    results += [tv.bincount(i, double), tnp.cov(i, double), tnp.cov(i, dtype=np.float64)]
    results += [tnp.mean(i, None, "float64"), tnp.loadtxt(io.StringIO("1 2"), dtype=np.float64)]
    assert {x.dtype for x in results} == {tv.float64}
    assert tnp.loadtxt(io.StringIO("1 2")).dtype is tv.float32


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x * [0.1],
        lambda x: x == [0.1],
        lambda x: tv.isin(x, [0.1]),
        lambda x: tnp.append(x, 0.1),
        lambda x: tnp.concatenate([[0.1], x]),
        lambda x: tnp.searchsorted(x, 0.1),
        lambda x: tnp.polyval([0.1, 1], x),
        lambda x: tnp.divide(tv.asarray([1]), 3, out=x),
        lambda x: tnp.sum([0.1], dtype=np.float64),
        lambda x: tnp.linspace(0, 1, 4, dtype="float64"),
        lambda x: tnp.linspace(0, LARGE, 2, dtype=int),
    ],
)
def test_no_python_float_is_rounded_on_its_way_to_a_wider_dtype(program):
    with tv.default_dtype(tv.float64):
        expected = program(tv.asarray([0.1])).tolist()
    assert program(tv.asarray([0.1], dtype=tv.float64)).tolist() == expected


def test_the_default_keeps_its_meaning_beside_float64():
    double = tv.ones((1, 1), dtype=tv.float64)
    assert tnp.asarray(double, dtype=float).dtype is double.astype(float).dtype is tv.float32
    assert tnp.apply_along_axis(lambda _: tv.ones(1), 0, double).dtype is tv.float32


@pytest.mark.parametrize("result_type", [tv.result_type, tnp.result_type])
def test_result_type_is_what_arithmetic_gives(result_type):
    dtypes = tv.int8, tv.int64, tv.uint64, tv.float16, tv.float32, tv.float64, tv.complex64
    for a, b in itertools.product([tv.ones(1, dtype=dtype) for dtype in dtypes], repeat=2):
        assert (a + b).dtype == result_type(a, b) == result_type(a.dtype, b.dtype)
        assert (a + 0.5).dtype == result_type(a, 0.5)


@pytest.mark.parametrize("default", [tv.float32, tv.float16], ids=str)
def test_no_integer_is_rounded_before_it_is_compared(default):
    large, below = tv.asarray([LARGE]), tv.asarray([LARGE - 1], dtype=tv.float32)
    with tv.default_dtype(default):
        for _ in range(2):  # the second call finds its loop
            assert [bool(large > below), bool(large == below), bool(below >= large)] == [1, 0, 0]
        assert not tv.isin(large, below)
        assert not tv.allclose(large, below, rtol=0, atol=0)
        assert (
            tv.searchsorted(below, large).item() == tv.searchsorted(large, LARGE + 0.5).item() == 1
        )
        assert tnp.intersect1d(large, below).size == 0


def test_statistics_keep_the_differences_between_large_integers():
    x = 10**12 + tv.asarray([0, 2, 4])
    assert tv.var(x, correction=1).item() == tnp.cov(x).item() == 4
    assert tnp.var(x, where=x > x[0]).item() == 1
    assert tnp.gradient(x).tolist() == [2, 2, 2]
    assert tnp.histogram(x, 2)[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("poisson", [1e12]), ("binomial", [10**12, 0.3]), ("geometric", [1e-9])],
)
def test_large_counts_are_drawn_as_under_float64(name, parameters):
    def draw():
        return getattr(tnp.random.default_rng(0), name)(*parameters, size=20).tolist()

    with tv.default_dtype(tv.float64):
        expected = draw()
    assert draw() == expected


def test_it_reaches_every_thread_and_a_block_hides_it_in_one():
    def made():
        return (tv.arange(2) * tv.ones(2, dtype=tv.float32)).dtype

    with ThreadPoolExecutor(1) as thread:
        with tv.default_dtype(float):
            assert (made(), thread.submit(made).result()) == (tv.float64, tv.float32)
        tv.set_default_dtype(tv.float64)
        assert made() is thread.submit(made).result() is tv.float64


def test_a_change_in_the_middle_of_a_call_leaves_no_wrong_loop(monkeypatch):
    resolve, x = Elementwise.resolve, tv.ones(2, dtype=tv.uint32)
    with monkeypatch.context() as patch:
        patch.setattr(
            Elementwise, "resolve", lambda *args: tv.set_default_dtype(float) or resolve(*args)
        )
        tv.atan2(x, x)
    tv.set_default_dtype(tv.float32)
    assert tv.atan2(x, x).dtype is tv.float32


def test_a_compiled_function_follows_it():
    compiled, x = tv.compile(lambda x: x / x), tv.arange(1, 3)
    for dtype in tv.float32, tv.float64, tv.float32:
        tv.set_default_dtype(dtype)
        assert [compiled(x).dtype for _ in range(3)] == [dtype] * 3


def test_a_compiled_function_that_sets_it_is_not_replayed():
    with pytest.warns(RuntimeWarning, match="set_default_dtype"):
        tv.compile(lambda: tv.set_default_dtype(tv.float32))()


def test_work_that_waits_keeps_the_default_that_it_began_under():
    pytest.importorskip("triton")
    with tv.use_backend("triton:cpu"):
        tv.set_default_dtype(tv.float64)
        spread = tv.std(tv.asarray([LARGE, LARGE + 1, LARGE + 3]))
        tv.set_default_dtype(tv.float16)
        assert spread.item() == pytest.approx(np.std([0, 1, 3]), rel=1e-7)
