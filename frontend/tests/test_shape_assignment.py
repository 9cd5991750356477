"""`x.shape = shape` changes that one tensor, and keeps its memory."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices


@pytest.fixture(autouse=True, params=usable_devices())
def device(request):
    with tv.use_backend(request.param):
        yield


def test_other_names_see_the_shape_and_writes_reach_the_base():
    def program(xp):
        base = xp.arange(12)
        same = base
        first = base[:2].sum()
        base.shape = 2, -1
        row, other = base[1], base[0]
        row.shape = 3, 2
        row[1] = -1
        base[:, 0] += 100
        return [x.tolist() for x in (same, first, row, other)]

    assert program(tv) == program(np)


def test_a_gradient_has_the_shape_that_the_argument_came_with():
    def loss(x):
        squares = x * x
        x.shape = squares.shape = 2, 2
        return (squares[0] * x[1]).sum()

    assert tv.grad(loss)(tv.asarray([1.0, 2.0, 3.0, 4.0])).tolist() == [6, 16, 1, 4]


def test_a_compiled_function_sees_the_new_shape():
    x = tv.arange(4)
    total = tv.compile(lambda: x.sum(axis=0))
    assert total().tolist() == 6
    x.shape = 2, 2
    assert total().tolist() == [2, 4]


def test_a_view_stands_in_the_way_as_long_as_it_exists():
    x = tv.arange(12)
    view = x
    for _ in range(10):
        view = view[1:]
    with pytest.raises(AttributeError, match="while the tensor has views"):
        x.shape = 3, 4
    assert view.tolist() == [10, 11]
    del view
    x.shape = 3, 4
    assert x[2].tolist() == [8, 9, 10, 11]


def test_a_refusal_leaves_the_tensor_as_it_was():
    x = tv.arange(6).reshape(2, 3).T
    with pytest.raises(ValueError, match="has 6 elements"):
        x.shape = 5
    with pytest.raises(AttributeError, match="needs a copy"):
        x.shape = 6
    with pytest.raises(AttributeError, match="in a compiled function"):
        tv.compile(lambda y: setattr(y, "shape", (3, 2, 1)))(x)
    assert x.tolist() == [[0, 3], [1, 4], [2, 5]]
