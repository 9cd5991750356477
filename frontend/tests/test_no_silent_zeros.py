"""A gradient is right, NaN or an error, and never zero because something was out of sight."""

import collections
import math
from types import SimpleNamespace

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices


@pytest.fixture(autouse=True, params=usable_devices())
def _device(request):
    with tv.use_backend(request.param):
        yield


def straight_through(function):
    custom = tv.custom_vjp(function)
    custom.defvjp(lambda *args: (function(*args), len(args)), lambda n, g: (g,) + (None,) * (n - 1))
    return custom


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: straight_through(lambda box: tv.round(box.x))(SimpleNamespace(x=x)),
        lambda x: straight_through(lambda x: SimpleNamespace(x=x * 2))(x).x,
        lambda x: tv.stop_gradient(collections.UserDict(x=x))["x"],
        lambda x: tv.vjp(lambda y: SimpleNamespace(y=y * 2), x)[0].y,
    ],
)
def test_a_tensor_inside_an_object_is_refused(loss):
    with pytest.raises(TypeError, match=r"cannot look for tensors|not among its positional"):
        tv.grad(loss)(1.0)


def test_writes_inside_a_custom_rule():
    def counted(x, calls):
        calls += 1
        return x * 1

    def doubled(x):
        x[...] *= 2
        return x

    calls = tv.zeros(())
    assert (tv.grad(straight_through(counted))(1.0, calls).item(), calls.item()) == (1, 1)
    with pytest.raises(TypeError, match="doubled: writes to a differentiated argument"):
        tv.grad(straight_through(doubled))(1.0)


def test_a_custom_rule_on_a_method():
    class Layer:
        @tv.custom_vjp
        def rounded(self, x):
            return tv.round(x)

        rounded.defvjp(lambda self, x: (tv.round(x), None), lambda _, g: (None, 3 * g))

    assert tv.grad(Layer().rounded)(0.2).item() == 3


@pytest.mark.parametrize(
    "function",
    [
        tv.linalg.inv,
        tv.linalg.det,
        lambda x: tv.linalg.slogdet(x).logabsdet,
        lambda x: tv.linalg.qr(x).R,
        lambda x: tv.linalg.solve(x, tv.ones(2)),
        lambda x: tv.linalg.solve(tv.eye(2) * x[1, 1], x),
    ],
)
def test_a_matrix_with_nan_has_a_nan_gradient(function):
    x = tv.asarray([[1.0, math.nan], [4, 5]])
    assert tv.any(tv.isnan(tv.grad(lambda x: tv.sum(function(x)))(x)))


@pytest.mark.parametrize("values", [tv.linalg.eigvalsh, tv.linalg.svdvals])
def test_no_second_derivative_where_values_repeat(values):
    def loss(x):
        return tv.sum(values(tv.eye(2) + x * tv.flip(tv.eye(2), axis=0)) ** 2)

    assert tv.grad(tv.grad(loss))(0.25).item() == pytest.approx(4)
    with pytest.raises(tv.UnsupportedError, match="no second derivative"):
        tv.grad(tv.grad(loss))(0.0)


def test_no_third_derivative_of_three_scattered_zeros():
    def cube(x):
        return tv.scatter(tv.ones(1), [0, 0, 0], x, reduce="mul")[0]

    third = tv.grad(tv.grad(tv.grad(cube)))
    assert third(2.0).item() == pytest.approx(6)
    with pytest.raises(tv.UnsupportedError, match="no third derivative"):
        third(0.0)


@pytest.mark.parametrize("diagonal", [(1e25, 1e25), (1e-30, 1e-12), (1e-25, 1e-25)])
def test_det_outside_the_range_has_its_cofactors(diagonal):
    gradient = tv.grad(tv.linalg.det)(tv.asarray(np.diag(diagonal), dtype=tv.float32))
    np.testing.assert_allclose(gradient.numpy(), np.diag(diagonal[::-1]), rtol=1e-5)


@pytest.mark.parametrize("scale", [1e19, 1e-24])
def test_singular_vectors_at_extreme_scales(scale):
    gradient = tv.grad(lambda x: tv.sum(tv.linalg.svd(x).U))
    x = tv.asarray([[1, 2], [3, 5]], dtype=tv.float32)
    np.testing.assert_allclose((gradient(x * scale) * scale).numpy(), gradient(x).numpy(), 1e-3)


def test_argnums_may_be_an_array():
    gradients = tv.grad(lambda x, y: x * y, argnums=np.array([0, 1]))(2.0, 3.0)
    assert [gradient.item() for gradient in gradients] == [3, 2]


def test_trees_keep_counters_and_refuse_a_leaf_for_none():
    assert tv.tree_map(abs, collections.Counter(a=-1)) == {"a": 1}
    with pytest.raises(ValueError, match="None and a leaf"):
        tv.tree_map(max, {"a": None}, {"a": 3})
