"""A call's answer depends neither on earlier calls nor on what other threads and tasks do."""

import asyncio
import gc
import itertools
import math
import operator
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
from trivet.core.bind import active_modes, value_of
from trivet.core.op import clear_function_caches
from trivet.transforms.autodiff.tape import Tape

SIDES = [3, 270]  # numba leaves the first to NumPy, and fuses work on the second


@pytest.fixture(params=["numpy", "torch:cpu", "numba"], autouse=True)
def device(request):
    clear_function_caches()
    with tv.use_backend(request.param) as opened:
        yield opened


def square(side):
    host = np.arange(side * side, dtype=np.float64).reshape(side, side)
    return host, tv.asarray(host)


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


# What a function keeps from one call to the next


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("take", [lambda x: x.T, lambda x: x[::-1], lambda x: x[0]])
def test_an_update_by_a_view_of_its_target_reads_first_and_shows_in_the_view(side, take):
    for _ in range(2):
        host, x = square(side)
        view = take(x)
        x += view
        host += take(host).copy()
        np.testing.assert_array_equal(x.numpy(), host)
        np.testing.assert_array_equal(view.numpy(), take(host))


@pytest.mark.filterwarnings("error:compile")
@pytest.mark.parametrize("order", [(1j, 1), (1, 1j)])
def test_real_and_complex_varying_numbers_are_told_apart(order):
    for unit in order:
        scaled = tv.compile(lambda x, rate, unit=unit: x * (rate * unit))
        for rate in map(float, range(12)):
            result = scaled(tv.ones(1), rate).item()
            assert (type(result), result) == (type(rate * unit), rate * unit)


def test_equal_numbers_of_other_types_are_told_apart():
    x = tv.ones(1, dtype=tv.int32)
    for _ in range(2):
        assert [(x * one).dtype for one in (True, 1, 1.0)] == [tv.int32, tv.int32, tv.float64]
        assert [math.copysign(1, (x * zero).item()) for zero in (0.0, -0.0)] == [1, -1]
        assert [(x >= bound).item() for bound in (1, 1.0, 1.5, 2**40)] == [True, True, False, False]


@pytest.mark.parametrize(
    "number", [np.True_, np.uint8(200), np.int64(2**53 + 1), np.float32(0.1), np.float64(2.0**53)]
)
@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "complex64"])
def test_numpys_scalars_promote_as_arrays_at_every_call(number, dtype):
    host = np.array([3, 2**53 + 1]).astype(dtype)
    x = tv.asarray(host)
    for function, _ in itertools.product((operator.add, operator.mul, operator.eq), range(2)):
        for found, expected in [
            (function(x, number), function(host, number)),
            (function(number, x), function(number, host)),
        ]:
            np.testing.assert_array_equal(found.numpy(), expected, strict=True)
    if np.can_cast(np.result_type(host, number), dtype, "same_kind"):
        for _ in range(2):
            x[:1] *= number
            host[:1] *= number
            np.testing.assert_array_equal(x.numpy(), host)


def test_operators_follow_the_default_dtype():
    x = tv.arange(3)
    for _ in range(2):
        assert (x * 0.5).dtype is tv.float64
        with tv.default_dtype(tv.float16):
            assert (x * 0.5).dtype is tv.float16


def test_a_later_call_checks_its_own_shapes_and_numbers():
    x = tv.ones(2, dtype=tv.uint8)
    x += x + 1
    x += 1
    for function in (operator.add, operator.iadd):
        with pytest.raises(ValueError, match="add: "):
            function(x, tv.ones(3, dtype=tv.uint8))
        with pytest.raises(OverflowError, match="add: "):
            function(x, 300)
    with pytest.raises(ValueError, match="cannot be written in place"):
        x += tv.ones((2, 2), dtype=tv.uint8)
    assert x.tolist() == [4, 4]


def test_results_are_fresh_unless_the_function_gives_its_operand():
    x = tv.ones(2)
    for _ in range(2):
        assert tv.astype(x, x.dtype, copy=False) is x
        for result in (tv.astype(x, x.dtype), +x, x * 1, x[0], tv.ones(2)):
            assert tv.all(result == 1)
            result += 5
    assert x.tolist() == [1, 1]


def test_no_array_is_kept():
    x = tv.ones(5)
    tv.evaluate(tv.std(x + x[::-1]))
    array = weakref.ref(x._array)
    del x
    gc.collect()
    assert array() is None


def test_a_loop_of_pullbacks_keeps_no_earlier_tapes():
    def count_tapes():
        gc.collect()
        return sum(type(item) is Tape for item in gc.get_objects())

    x, before = tv.ones(2), count_tapes()
    for _ in range(50):
        _, pullback = tv.vjp(tv.square, x)
    assert count_tapes() - before <= 2
    x += 1
    assert pullback(tv.ones(2))[0].tolist() == [2, 2]


# The library's own views


def test_subscripts_differ_by_integer_and_by_view():
    host = np.arange(60).reshape(3, 4, 5)
    x = tv.asarray(host)
    for i, j in np.ndindex(3, 4):
        assert x[i][j - 4, None, 1:].tolist() == host[i][j - 4, None, 1:].tolist()
        x[i][np.uint8(j), ::2] = host[i][j, ::2] = -j
    assert x.tolist() == host.tolist()
    with pytest.raises(IndexError, match="setitem: index 4 is out of range for axis 0 of size 4"):
        x[0][4, ::2] = 0
    with pytest.raises(TypeError, match="a slice takes integers"):
        x[0][0, None, 1.0:]


def test_a_view_keeps_the_place_that_its_scalars_had():
    x, (start, stop) = tv.reshape(tv.arange(12), (3, 4)).copy(), tv.asarray([1, 3])
    part = x[start, start:stop]
    start[...] = 0
    x @= 2 * tv.eye(4, dtype=x.dtype)
    x[start] += 1
    assert part.tolist() == [10, 12]
    assert x[:stop, start].tolist() == [1, 8, 16]
    with pytest.raises(IndexError, match="getitem: index 3 is out of range for axis 0 of size 3"):
        x[stop]
    with pytest.raises(TypeError, match="a slice takes integers"):
        x[: stop * 1.0]


@pytest.mark.parametrize("side", SIDES)
def test_updates_of_views_read_an_overlap_first_and_reach_other_views(side):
    host, x = square(side)
    flat = x.reshape(-1)
    for _ in range(2):
        for own in (x, host):
            own[1:] -= own[:-1]
            own.T[1, ::2] *= 2
            turned = own.T
            turned += own
        np.testing.assert_array_equal(flat.numpy(), host.reshape(-1))


def test_a_base_that_has_moved_still_gets_the_librarys_views():
    x = tv.ones((2, 2))
    first = x[0]
    for _ in range(5):
        row = x[1]
        x @= tv.eye(2)
        view = x[1]
        assert value_of(view) is view
        assert row.tolist() == first.tolist() == [1, 1]
        del view


def _double_by_product(x):
    x @= 2 * tv.eye(len(x))


def _double_under_pullback(x):
    _, pullback = tv.vjp(tv.square, x)
    x *= 2
    assert tv.all(pullback(tv.ones_like(x))[0] == x)


@tv.compile
def _double_by_replay(x):
    x *= 2


def _double_from_outside(x):
    np.from_dlpack(x)[...] *= 2


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    "double", [_double_by_product, _double_under_pullback, _double_by_replay, _double_from_outside]
)
def test_views_follow_their_base_wherever_it_moves(side, double):
    host, x = square(side)
    row, backwards = x[1], x[::-1]
    for step in range(3):
        earlier, expected = x + 1, host + 1
        double(x)
        host *= 2
        row[0] = host[1, 0] = step
        row[1:] += 1
        host[1, 1:] += 1
        np.testing.assert_array_equal(row.numpy(), host[1])
        np.testing.assert_array_equal(backwards.numpy(), host[::-1])
        np.testing.assert_array_equal(earlier.numpy(), expected)


def test_writes_by_index_reach_views_and_read_an_overlap_first():
    x, index = tv.zeros(4), tv.asarray([1, 2])
    backwards = x[::-1]
    for step in range(3):
        x[index] = tv.full(2, float(step))
        x[0] = -step
        assert backwards.tolist() == [0, step, step, -step]
    x[index] = x[:2]
    assert x.tolist() == [-2, -2, 2, 0]


# Threads and tasks


def test_a_gradient_in_one_thread_changes_nothing_in_another():
    weights = tv.asarray([1.0, 2.0])

    def elsewhere():
        doubled = weights * 2
        doubled[0] += 1
        return doubled.numpy().tolist(), tv.grad(lambda w: tv.sum(w**3))(weights).tolist()

    def loss(w):
        with tv.profile() as p:
            assert in_thread(elsewhere) == ([3, 4], [3, 12])
        assert not p.kernels
        return tv.sum(w * w)

    assert tv.grad(loss)(weights).tolist() == [2, 4]


def test_tracked_tensors_bring_their_gradients_into_another_thread():
    def work(x):
        buffer = tv.zeros(3, device=x.device)
        tail = buffer[1:]
        tail[...] = x * x
        tail *= x
        buffer[0] = x[0]
        return tv.sum(buffer)

    slope = tv.grad(lambda x: in_thread(lambda: work(x)))
    x = tv.asarray([1.0, 2.0])
    assert slope(x).tolist() == [4, 12]
    assert tv.grad(lambda x: tv.sum(slope(x)))(x).tolist() == [6, 12]


def test_a_task_that_outlives_a_gradient_sees_constants():
    async def later(y):
        y += 1
        return y.numpy().tolist(), tv.grad(lambda x: tv.sum(x * y))(y).tolist()

    async def main():
        def loss(w):
            return tv.sum(w), asyncio.ensure_future(later(w * 2))

        return await tv.grad(loss, has_aux=True)(tv.ones(2))[1]

    assert asyncio.run(main()) == ([3, 3], [3, 3])


# Ctrl-C


def interruptions(work):
    """Run it again and again, each time with Ctrl-C at a later one of trivet's calls."""
    for point in itertools.count():
        calls = itertools.count(-point)

        def interrupt(frame, event, _, calls=calls):
            is_own = frame.f_globals["__name__"].startswith("trivet.core")
            # Python would only print an error from a generator that it is closing.
            is_function = frame.f_code.co_name != "<genexpr>"
            if event in ("call", "c_return") and is_own and is_function and not next(calls):
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            work()
        except KeyboardInterrupt:
            pass
        else:
            return
        finally:
            sys.setprofile(None)
        yield


@pytest.mark.parametrize("key", [0, slice(2), [0, 1]])
def test_views_agree_with_their_base_after_an_interrupted_write(key):
    x = tv.zeros(4)
    backwards = x[::-1]

    def write():
        x[key] += 1

    assert not tv.any(backwards)
    for _ in interruptions(write):
        assert backwards.tolist() == x.tolist()[::-1]
        x += 1
        assert backwards.tolist() == x.tolist()[::-1]


def test_an_interrupted_profile_records_nothing_more():
    def measure():
        with tv.profile():
            pass

    for _ in interruptions(measure):
        assert not active_modes()
