"""A warm call skips its checks, and must still be the same call."""

import gc
import math
import weakref

import numpy as np
import pytest

import trivet as tv
from trivet.core import routines
from trivet.ops.reduce import reductions
from trivet_conformance import Outcome, generate, run_case

WARM = 2 * routines._REHEARSED_CALL


@pytest.fixture(params=["numpy", "torch:cpu"], autouse=True)
def device(request):
    with tv.use_backend(request.param) as opened:
        yield opened


def warm(function, *args, **options):
    for _ in range(WARM):
        function(*args, **options)


def test_cases_hold_when_rehearsed_and_when_repeated(device, monkeypatch):
    monkeypatch.setattr(routines, "_REHEARSED_CALL", 1)
    for case in generate(device)[::11]:
        for _ in range(2):
            result = run_case(case, device)
            assert result.outcome is not Outcome.FAILED, f"{case.id}: {result.detail}"


def test_a_warm_call_makes_no_checks_and_sees_new_values(monkeypatch):
    warm(tv.var, tv.ones((2, 2)), axis=1)
    monkeypatch.setattr(reductions, "as_axes", None)
    assert tv.var(tv.asarray([[1.0, 0.0], [5.0, 4.0]]).T, axis=1).tolist() == [4, 4]


def test_equal_arguments_of_other_types_are_told_apart():
    x = tv.ones((2, 2))
    warm(tv.sum, x, axis=(1,))
    warm(tv.full, 1, 0.0)
    warm(tv.full, 1, 1)
    for axis in (True, 1.0):
        with pytest.raises(TypeError, match="axis must be an integer"):
            tv.sum(x, axis=(axis,))
    assert math.copysign(1, tv.full(1, -0.0).item()) == -1
    assert [tv.full(1, one).dtype for one in (True, 1, 1.0)] == [tv.bool, tv.int64, tv.float64]


def test_creation_follows_the_default_dtype_and_device():
    warm(tv.zeros, 3)
    with tv.default_dtype(tv.float16):
        assert tv.zeros(3).dtype is tv.float16
    for name in ("numpy", "torch:cpu"):
        with tv.use_backend(name) as other:
            assert tv.zeros(3).device is other


def test_one_tensor_given_twice_does_not_tie_the_operands():
    x = tv.asarray([1.0, 2.0])
    warm(tv.matmul, x, x)
    assert tv.matmul(x, x * 10).item() == 50


def test_results_are_fresh_unless_the_function_gives_its_operand():
    x = tv.ones(2)
    for _ in range(WARM):
        assert tv.astype(x, x.dtype, copy=False) is x
        for result in (tv.astype(x, x.dtype), tv.ones(2)):
            assert result.tolist() == [1, 1]
            result[0] = 5


def test_values_that_need_other_work_get_it():
    warm(tv.linalg.inv, tv.eye(2))
    assert np.isnan(tv.linalg.inv(tv.full((2, 2), math.inf)).numpy()).all()
    warm(tv.linalg.vector_norm, tv.ones(4))
    assert tv.linalg.vector_norm(tv.full(4, 1e300)).item() == 2e300
    warm(tv.repeat, tv.ones(2), tv.asarray([1, 1]))
    assert tv.repeat(tv.ones(2), tv.asarray([3, 1])).shape == (4,)


def test_errors_are_worded_as_ever():
    warm(tv.linalg.inv, tv.eye(2))
    with pytest.raises(tv.TrivetError, match="inv: the matrix is singular"):
        tv.linalg.inv(tv.ones((2, 2)))
    warm(tv.take, tv.ones(3), tv.asarray([0]))
    with pytest.raises(IndexError, match="take: index 7 is out of range for axis 0 of size 3"):
        tv.take(tv.ones(3), tv.asarray([7]))


def test_warm_writes_reach_views_and_read_an_overlap_first():
    x, index = tv.zeros(4), tv.asarray([1, 2])
    backwards = x[::-1]
    for step in range(WARM):
        x[index] = tv.full(2, float(step))
        x[0] = -step
        assert backwards.tolist() == [0, step, step, -step]
    x[index] = x[:2]
    assert x.tolist() == [-step, -step, step, 0]


def test_gradients_and_profiles_see_a_warm_function():
    x = tv.ones(4)
    warm(tv.mean, x)
    assert tv.grad(tv.mean)(x).tolist() == [0.25] * 4
    with tv.profile() as p:
        tv.mean(x)
    assert [kernel.name for kernel in p.kernels] == ["sum", "divide"]


def test_no_array_is_kept():
    x = tv.ones(5)
    warm(tv.std, x)
    array = weakref.ref(x._data)
    del x
    gc.collect()
    assert array() is None


def test_subscripts_of_one_pattern_differ_by_integer_and_by_view():
    host = np.arange(60).reshape(3, 4, 5)
    x = tv.asarray(host)
    for i, j in np.ndindex(3, 4):
        assert x[i][j - 4, None, 1:].tolist() == host[i][j - 4, None, 1:].tolist()
        x[i][j, ::2] = host[i][j, ::2] = -j
    assert x.tolist() == host.tolist()
    with pytest.raises(IndexError, match="setitem: index 4 is out of range for axis 0 of size 4"):
        x[0][4, ::2] = 0
    with pytest.raises(TypeError, match="a slice takes integers"):
        x[0][0, None, 1.0:]


def test_a_warm_list_of_indices_gives_fresh_results():
    for step in range(WARM):
        x = tv.arange(4) * step
        picked = x[[3, -4]]
        assert picked.tolist() == [3 * step, 0]
        picked += 1
        x[[1, 2]] = [7, 8]
        assert x.tolist() == [0, 7, 8, 3 * step]


def test_a_warm_masked_write_counts_its_mask():
    x, values = tv.zeros(3), tv.asarray([1.0, 2.0])
    warm(x.__setitem__, tv.asarray([True, False, True]), values)
    with pytest.raises(ValueError, match=r"shape \(2,\) does not broadcast to \(3,\)"):
        x[tv.ones(3, dtype=tv.bool)] = values * 5
    assert x.tolist() == [1, 0, 2]
