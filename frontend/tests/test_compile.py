"""What `compile` promises beyond the conformance specs: its cache, its errors and its costs."""

import contextlib
import contextvars
import gc
import math
import sys
import threading
import tracemalloc
import types
import weakref

import numpy as np
import pytest

import trivet as tv


def counted(function):
    """The compiled function, and a list that grows whenever the function itself runs.

    A function that counted its own runs would change Python state, and so always run.
    """
    compiled, runs = tv.compile(function), []

    def note(frame, event, _):
        if event == "call" and frame.f_code is function.__code__:
            runs.append(None)

    def call(*args, **kwargs):
        sys.setprofile(note)
        try:
            return compiled(*args, **kwargs)
        finally:
            sys.setprofile(None)

    return call, runs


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
    traces.clear()
    assert [f(tv.ones(()), s).item() for s in (4.0, -3.0, 2.0)] == [4, 4, 2]
    assert not traces
    f, traces = counted(lambda x, s: x * math.sqrt(s))
    assert [f(tv.ones(()), s).item() for s in (4.0, 9.0)] == [2, 3]
    traces.clear()
    assert [f(tv.ones(()), s).item() for s in (4.0, 9.0)] == [2, 3]
    assert not traces


def test_floats_vary_inside_containers_and_each_call_writes_once():
    def step(w, options):
        w -= options["rate"] * options["betas"][1]
        return options, options["rate"] / 2

    (f, traces), w = counted(step), tv.zeros(())
    for rate in (1.0, 2.0, 3.0, 4.0):
        options = {"betas": (0.5, rate), "rate": rate}
        same, half = f(w, options)
        assert (same is options, type(half), half) == (True, float, rate / 2)
    assert (w.item(), len(traces)) == (-30, 2)


def test_a_float_varies_beside_one_that_the_function_also_finds_elsewhere():
    options = {"decay": 0.5}
    f, runs = counted(lambda x, rate, decay: x * rate * decay * options["decay"])
    results = [f(tv.ones(()), rate, options["decay"]).item() for rate in (4.0, 8.0, 12.0, 16.0)]
    assert (results, len(runs)) == ([1, 2, 3, 4], 2)
    assert f(tv.ones(()), 4.0, 2.0).item() == 4


def accumulates(x, state, rate):
    state["total"] += rate
    return x * state["total"]


def stores(x, state, rate):
    state["total"] = rate
    return x * state["total"]


def keeps_the_least(x, state, rate):
    state["best"].rate = min(rate, state["best"].rate)
    return x * rate


def keeps_a_multiple(x, state, rate):
    state["best"].rate = 2 * rate
    return x * rate


def looks_for_a_schedule(x, state, rate):
    return x * getattr(rate, "value", rate)


def sums(x, state, rate):
    return x * sum([rate] * 10)


@pytest.mark.parametrize(
    "function", [accumulates, stores, keeps_the_least, keeps_a_multiple, looks_for_a_schedule, sums]
)
@pytest.mark.filterwarnings("ignore:compile")
def test_a_first_float_that_changes_nothing_misleads_no_later_call(function):
    def outcomes(f):
        state = {"total": 0.0, "best": types.SimpleNamespace(rate=0.0)}
        for rate in (0.0, 0.0, 0.1, 0.1, -0.3):
            yield f(tv.ones(()), state, rate).item(), repr(state), type(state["best"].rate)

    assert list(outcomes(tv.compile(function))) == list(outcomes(function))


def test_a_token_from_the_traced_call_resets_its_variable():
    variable = contextvars.ContextVar("variable", default=0)
    with pytest.warns(RuntimeWarning, match="uncompiled"):
        variable.reset(tv.compile(lambda: (variable.set(1), print(end=""))[0])())
    assert variable.get() == 0


def test_a_function_cannot_tell_that_its_floats_vary():
    f = tv.compile(lambda x, s: x * s * (2 if type(s) is float else 3))
    assert [f(tv.ones(()), s).item() for s in (1.0, 2.0, 3.0)] == [2, 4, 6]
    rates = [0.0]
    f = tv.compile(lambda x, given: x * given[0] + rates[0])
    for rates[0] in (1.0, 2.0, 3.0):
        assert f(tv.ones(()), rates).item() == 2 * rates[0]
    small = []

    @tv.compile
    def f(x, s):
        if s < 1:
            small.append((s, x))
        return x * s

    x = tv.ones(())
    with pytest.warns(RuntimeWarning, match="changes `small`"):
        assert [f(x, s).item() for s in (4.0, 2.0, 0.5, 3.0)] == [4, 2, 0.5, 3]
    assert [(type(s), kept is x) for s, kept in small] == [(float, True)]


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


def test_a_view_assigned_to_itself_is_written_when_it_is_another():
    f, data = tv.compile(lambda x, y: x.__setitem__(..., y)), tv.arange(4).reshape(2, 2)
    f(data[0], data[0])
    f(data[0], data[1])
    assert data.tolist() == [[2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda f, i: f(tv.ones(2), i, 0.5), "`count` changed; an integer can vary"),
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


def test_state_that_keeps_changing_is_named_once():
    options = {"rate": 0.0}
    f = tv.compile(lambda x: x * options["rate"])
    rates = list(map(float, range(100)))
    with pytest.warns(RuntimeWarning, match=r"`options\['rate'\]` changed; pass it") as caught:
        results = [options.update(rate=rate) or f(tv.ones(())).item() for rate in rates]
    assert (results, len(caught)) == (rates, 1)


def test_calls_that_can_be_replayed_are_beside_those_that_cannot():
    log = []

    def step(x, is_logged):
        if is_logged:
            log.append(x)
        return x + 1

    f, runs = counted(step)
    with pytest.warns(RuntimeWarning, match="changes `log`"):
        [f(tv.ones(()), call % 2 == 0) for call in range(40)]
    runs.clear()
    assert (f(tv.ones(()), False).item(), len(log), runs) == (2, 20, [])


@pytest.mark.filterwarnings("ignore:compile")
def test_the_cache_is_bounded():
    f = tv.compile(lambda x, setting: x + 1)
    first = type("Setting", (), {})
    f(tv.ones(1), first)
    reference = weakref.ref(first)
    del first
    for number in range(64):
        f(tv.ones(1), number)
    gc.collect()
    assert reference() is None


def test_a_trace_keeps_no_argument_or_result():
    f = tv.compile(lambda x, s: tv.square(x) * s)
    for _ in range(2):
        x = tv.ones(3)
        y = f(x, 2.0)
        references = [weakref.ref(item) for item in (x, y, x._array, y._array)]
        del x, y
        gc.collect()
        assert [reference() for reference in references] == [None] * 4


def test_errors_are_the_functions_own():
    with pytest.raises(TypeError, match="sum: axis must be an integer, got float"):
        tv.compile(tv.sum)(tv.ones(1), axis=0.0)


def test_a_function_that_changes_its_arguments_gets_the_callers_own():
    @tv.compile
    def f(parameters, kept, x):
        parameters.update(w=parameters["w"] + 1)
        kept.append(x)

    parameters, kept, x = {"w": tv.zeros(())}, [], tv.zeros(2)
    with pytest.warns(RuntimeWarning, match="changes `"):
        [f(parameters, kept, x) for _ in range(4)]
    assert (parameters["w"].item(), [each is x for each in kept]) == (4, [True] * 4)


def test_a_gradient_in_another_thread_leaves_replays_on():
    f, runs = counted(lambda x: x * x)
    results = []

    def loss(w):
        def work():
            results.extend([f(tv.ones(())), f(tv.ones(())), len(runs), f(w), f(w[...])])

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        return results[3] + results[4]

    assert tv.grad(loss)(3.0).item() == 12
    assert results[2] == 1


def test_a_debugger_sees_the_traced_call():
    def f(x):
        return x + 1

    events, outer = [], sys.gettrace()

    def debugger(frame, event, _):
        if frame.f_code is f.__code__:
            events.append(event)
            return debugger
        return None

    sys.settrace(debugger)
    try:
        compiled = tv.compile(f)
        compiled(tv.ones(1)), compiled(tv.ones(1))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(outer)
    assert events == ["call", "line", "return"]


@contextlib.contextmanager
def counting_failures(count):
    try:
        yield
    except IndexError:
        count += 1


class Forgiving:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        return True


def with_except(w, failures, at, rate):
    w += rate
    try:
        w *= tv.ones(2)[at] * 2
    except IndexError:
        failures += 1
    w += 1


def with_finally(w, failures, at, rate):
    try:
        w += rate
        tv.ones(2)[at]
    finally:
        failures += w


def with_generator(w, failures, at, rate):
    with counting_failures(failures):
        w += rate
        w += tv.ones(2)[at]


def with_class(w, failures, at, rate):
    with Forgiving():
        w += rate
        w += tv.ones(2)[at]
    failures += 1


STACK = []


def with_state_put_back(w, failures, at, rate):
    w += [STACK.append(None), tv.ones(2)[at] * len(STACK), STACK.pop()][1]


def without_handler(w, failures, at, rate):
    w += rate
    tv.ones(2)[at]
    failures += 1


@pytest.mark.parametrize(
    "function",
    [with_except, with_finally, with_generator, with_class, with_state_put_back, without_handler],
)
@pytest.mark.parametrize("rates", [[1.0] * 6, [1.0, 1.0, 2.0, 3.0, 4.0, 5.0]])
@pytest.mark.filterwarnings("ignore:compile")
def test_an_error_in_a_replay_reaches_the_functions_handlers(function, rates):
    def outcomes(f):
        w, failures = tv.zeros(()), tv.zeros(())
        STACK.clear()
        for at, rate in zip([0, 1, 5, 0, 7, 1], rates):
            try:
                f(w, failures, tv.asarray(at), rate)
            except IndexError as error:
                yield str(error)
            yield w.item(), failures.item()

    assert list(outcomes(tv.compile(function))) == list(outcomes(function))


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
