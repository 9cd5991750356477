"""What `compile` promises beyond the conformance specs: its cache, its errors and its costs."""

import dataclasses
import gc
import math
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import trivet as tv


def counted(function):
    """The compiled function, and a list that grows with each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return tv.compile(traced), traces


def test_the_signature_decides_when_to_trace():
    f, traces = counted(lambda x, y=None, *, n=1: x * n)
    x, y = tv.ones(3), tv.ones(3)
    calls = [
        lambda: f(x),
        lambda: f(tv.ones(4)),
        lambda: f(tv.ones(3, dtype=tv.float32)),
        lambda: f(x, n=2),
        lambda: f(x, n=True),
        lambda: f(x, y),
        lambda: f(x, x),
        tv.default_dtype(tv.float32)(lambda: f(x)),
    ]
    for count, call in enumerate(calls, 1):
        call(), call()
        assert len(traces) == count


def test_a_branch_on_a_float_holds_for_its_outcome_and_a_conversion_for_its_value():
    f, traces = counted(lambda x, s: x * s if s > 0 else x - s)
    assert [f(tv.ones(()), s).item() for s in (2.0, 3.0, -1.0, -2.0)] == [2, 3, 2, 3]
    assert len(traces) == 2
    f, traces = counted(lambda x, s: x * math.sqrt(s))
    assert [f(tv.ones(()), s).item() for s in (4.0, 9.0, 4.0)] == [2, 3, 2]
    assert len(traces) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: x * (1 - s) ** 2 / -s,
        lambda x, s: x**s,
        lambda x, s: tv.astype(x, tv.int32) < s,
        lambda x, s: tv.astype(x, tv.int8) * s,
        lambda x, s: tv.astype(x, tv.complex64) * s,
        lambda x, s: tv.astype(x, tv.float16) + s,
        lambda x, s: tv.asarray([s, 2 * s]),
        lambda x, s: tv.asarray([s], dtype=tv.int32),
        lambda x, s: tv.full(2, s, dtype=tv.float32),
        lambda x, s: tv.full(2, s, dtype=tv.int32),
        lambda x, s: tv.clip(x, -s, s),
        lambda x, s: tv.where(x > s, s, x),
        lambda x, s: tv.pad(x, 1, constant_values=s),
        lambda x, s: tv.linspace(0, s, 3),
        lambda x, s: tv.arange(0, 3, s),
        lambda x, s: tv.var(x, correction=s),
        lambda x, s: x * (np.float32(0.1) * s) + s * np.float32(0.1),
        lambda x, s: x * round(s, 0) + int(s) + max(s, 1),
        lambda x, s: x * (s - 1) ** 0.5,
        lambda x, s: tv.grad(lambda t: tv.sum(x * t * s))(s),
        lambda x, s: tv.random.uniform(tv.random.key(0), (3,), high=s),
    ],
)
def test_a_float_gives_the_bits_of_the_plain_call(function):
    x, compiled = tv.asarray([0.3, 1.7, 2.1], dtype=tv.float32), tv.compile(function)
    for s in (0.1, 2.0, 0.5, 1.3):
        got, expected = compiled(x, s), function(x, s)
        assert (got.dtype, got.numpy().tobytes()) == (expected.dtype, expected.numpy().tobytes())


def test_an_error_in_float_arithmetic_comes_after_the_writes_before_it():
    @tv.compile
    def f(x, s):
        x += 1
        return 1 / s

    x = tv.zeros(())
    assert [f(x, 2.0), f(x, 4.0)] == [0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        f(x, 0.0)
    assert x.item() == 3


def test_views_that_are_only_read_may_lie_anywhere():
    f, traces = counted(lambda x, y: x.reshape(2, 2)[0] + y[1:3])
    data = tv.arange(12)
    assert [f(data[i : i + 4], data[i + 1 : i + 5]).tolist() for i in (0, 3)] == [[2, 4], [8, 10]]
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda f, i: f(tv.ones(2), i, 0.5), "`count` changed"),
        (lambda f, i: f(tv.ones(i + 1), 1, 0.5), "`x` changed"),
        (lambda f, i: f(tv.ones(2), 1, rate=i / 8), "`rate` is a float"),
        (lambda f, i: f(tv.ones((9, 2))[i], 1, 0.5), "`x` is a view"),
    ],
)
def test_repeated_tracing_warns_with_the_argument(call, named):
    @tv.compile
    def f(x, count, rate):
        x *= count * math.exp(rate)

    for i in range(8):
        call(f, i)
    with pytest.warns(RuntimeWarning, match=f"traced 9 times; argument {named}") as caught:
        call(f, 8)
    assert caught[0].filename == __file__


def test_a_name_that_gets_another_tensor_is_read_anew():
    scale, layers = tv.ones(()), [{"bias": tv.zeros(())}]
    f = tv.compile(lambda x: x * scale + layers[0]["bias"])
    x, old = tv.ones(()), weakref.ref(scale)
    results = [f(x).item(), f(x).item()]
    scale = scale * 2
    results.append(f(x).item())
    layers[0] = {"bias": tv.ones(())}
    assert [*results, f(x).item()] == [1, 1, 2, 3]
    assert old() is None


def test_state_made_at_the_first_call_is_used_by_the_others():
    state = {}

    def accumulate(x):
        if not state:
            state["total"] = tv.zeros_like(x)
        state["total"] += x
        return state["total"] * 1

    f, traces = counted(accumulate)
    assert [f(tv.ones(())).item() for _ in range(4)] == [1, 2, 3, 4]
    assert len(traces) == 2


def test_a_function_that_rebinds_what_it_reads_is_right_but_warns():
    class Counter:
        def __init__(self):
            self.total = tv.zeros(())

        @tv.compile
        def add(self, amount):
            self.total = self.total + amount

    counter = Counter()
    for amount in range(8):
        counter.add(float(amount))
    with pytest.warns(RuntimeWarning, match="Counter.add .* keeps getting a new tensor"):
        counter.add(8.0)
    assert counter.total.item() == 36


@pytest.mark.filterwarnings("ignore:compile")
def test_the_cache_is_bounded():
    class Setting:
        pass

    f = tv.compile(lambda x, setting: x + 1)
    first = Setting()
    f(tv.ones(1), first)
    reference = weakref.ref(first)
    del first
    for _ in range(64):
        f(tv.ones(1), Setting())
    assert reference() is None


def test_a_trace_keeps_no_argument_or_result():
    f = tv.compile(lambda x, s: tv.square(x) * s)
    for _ in range(2):
        x = tv.ones(3)
        y = f(x, 2.0)
        references = [weakref.ref(item) for item in (x, y, x._data, y._data)]
        del x, y
        gc.collect()
        assert [reference() for reference in references] == [None] * 4


def test_a_read_is_refused_with_its_line():
    def f(x):
        return x if x.sum() > 0 else -x

    line = f.__code__.co_firstlineno + 1
    with pytest.raises(tv.TrivetError, match=rf"test_compile.py, line {line} \(`return x if"):
        tv.compile(f)(tv.ones(2))
    assert tv.ones(()).item() == 1


def test_what_later_calls_could_not_repeat_is_refused():
    @dataclasses.dataclass
    class Box:
        x: tv.Tensor

    with pytest.raises(TypeError, match="returned a Box"):
        tv.compile(Box)(tv.ones(1))
    with pytest.raises(ValueError, match="changed a list or dictionary"):
        tv.compile(lambda p: p.update(w=p["w"] + 1))({"w": tv.ones(1)})
    with pytest.raises(TypeError, match="NumPy array"):
        tv.compile(lambda x: x)(np.ones(1))
    with pytest.raises(TypeError, match="sum: axis must be an integer, got float"):
        tv.compile(tv.sum)(tv.ones(1), axis=0.0)


def test_what_the_function_keeps_stays_usable_and_apart():
    kept = []
    x = tv.zeros(2)
    tv.compile(lambda x, s: kept.extend([x, s]))(x, 2.0)
    x[0] = 1
    assert (kept[0] + kept[1]).tolist() == [2, 2]


def test_other_threads_are_not_traced():
    x, seen = tv.ones(2), []

    @tv.compile
    def f(y):
        thread = threading.Thread(target=lambda: seen.append((x + 1).tolist()))
        thread.start()
        thread.join()
        return y + 1

    assert f(x).tolist() == f(x).tolist() == [2, 2]
    assert seen == [[2, 2]]


def test_a_replay_skips_unused_work_and_reports_the_rest():
    f = tv.compile(lambda x: (tv.sin(x), tv.exp(x) * 2)[1])
    x = tv.ones(4)
    f(x)
    with tv.profile() as p:
        f(x)
    assert [(k.name, k.bytes_written) for k in p.kernels] == [("exp", 32), ("multiply", 32)]


def test_a_replay_frees_as_it_goes_and_writes_in_place():
    @tv.compile
    def f(x, cache, at):
        for _ in range(20):
            x = x + 1
        cache[at] = x

    arguments = tv.ones(50_000), tv.zeros((20, 50_000)), tv.asarray(1)
    f(*arguments)
    tracemalloc.start()
    f(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * arguments[0].nbytes


def test_an_override_may_decline_only_on_a_replay():
    f = tv.compile(lambda x: (tv.linalg.vector_norm(x), tv.exp(tv.astype(x, tv.complex128))))
    f(tv.asarray([3.0, 4.0]))
    assert f(tv.asarray([3e200, 4e200]))[0].item() == pytest.approx(5e200)
    assert f(tv.asarray([-math.inf, 0.0]))[1].tolist() == [0, 1]
