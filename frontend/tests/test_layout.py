"""The stride arithmetic behind views, against NumPy's own."""

import itertools

import numpy as np

from trivet.types.layout import Layout, find_window

BASE = np.arange(7 * 6 * 4).reshape(7, 6, 4)
STEPS = [slice(None), slice(None, None, -1), slice(None, None, 2), slice(1, 3), 2]


def layout_of(view):
    strides = tuple(stride // view.itemsize for stride in view.strides)
    return Layout(view.shape, strides, int(view.flat[0]))


def reshapes():
    for box, axes in itertools.product(itertools.product(STEPS, repeat=3), [(0, 1, 2), (1, 0, 2)]):
        view = BASE.transpose(axes)[(*box, ...)]
        for first, second in itertools.product([1, 2, 3, 4], repeat=2):
            if view.size % (first * second) == 0:
                yield view, view.reshape(first, second, -1)


def test_reshape_is_a_view_just_where_numpy_gives_one():
    for view, reshaped in reshapes():
        layout = layout_of(view).reshaped(reshaped.shape)
        assert (layout is not None) == np.shares_memory(reshaped, BASE)
        if layout:
            positions = np.tensordot(layout.strides, np.indices(layout.shape), 1) + layout.offset
            np.testing.assert_array_equal(positions, reshaped)


def test_a_window_holds_the_elements_of_its_view():
    found = missed = 0
    for view, reshaped in reshapes():
        assert find_window(BASE.shape, layout_of(view)).frame == BASE.shape
        if np.shares_memory(reshaped, BASE):
            if window := find_window(BASE.shape, layout_of(reshaped)):
                picked = BASE.reshape(window.frame)[window.box].transpose(window.axes)
                np.testing.assert_array_equal(picked, reshaped.squeeze())
            found, missed = found + bool(window), missed + (not window)
    assert found > missed > 0
