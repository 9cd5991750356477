"""Gathers and scatters by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import bad_index
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import DTYPES, FLOAT64, Array, Shape
from trivet_conformance.spec import (
    Example,
    Function,
    Sampler,
    Spec,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import axis_errors, bad_indices, not_a_tensor
from trivet_conformance.specs._keys import picked_shape
from trivet_conformance.specs._programs import SUM_OF_TENTHS, TENTHS, repeatable, stored
from trivet_conformance.specs._updates import index_put, reducing, updates


def _take(x: Array, indices: Any, axis: int) -> Any:
    return x[_on_axis(x, indices, axis)].copy()


def _on_axis(x: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim) + (np.asarray(indices, np.intp),)


def _gather(x: Array, indices: Any, *, axis: int, batch_dims: int) -> Array:
    indices, axis = np.asarray(indices), axis % x.ndim
    result = np.empty(x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1 :], x.dtype)
    for batch in np.ndindex(x.shape[:batch_dims]):
        result[batch] = _take(x[batch], indices[batch], axis - batch_dims)
    return result


def _select(x: Array, indices: Any) -> Array:
    return _gather(x, indices, axis=np.ndim(indices), batch_dims=np.ndim(indices))


def _along_axis(x: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    key: list[Array] = list(np.indices(x.shape, sparse=True))
    key[axis] = np.asarray(indices, np.intp)
    return tuple(key)


def _tensor_and_axis(draw: Draw) -> tuple[Input, int]:
    x = draw.tensor(1)
    return x, draw.axis(len(x.shape))


def _slices(draw: Draw) -> Call:
    x, axis = _tensor_and_axis(draw)
    return Call(x, draw.indices(picked_shape(draw, x.shape[axis]), x.shape[axis]), axis=axis)


def _vector_of_slices(draw: Draw) -> Call:
    x, axis = _tensor_and_axis(draw)
    shape = picked_shape(draw, x.shape[axis])[-1:] or (3,)
    return Call(x, draw.indices(shape, x.shape[axis]), axis=axis)


def _batches(draw: Draw) -> Call:
    x = draw.tensor(2)
    axis = draw.pick(-1, draw.axis(len(x.shape)))
    batch_dims = draw.pick(axis % len(x.shape), draw.integer(0, axis % len(x.shape)))
    shape = x.shape[:batch_dims] + picked_shape(draw, x.shape[axis])
    return Call(x, draw.indices(shape, x.shape[axis]), axis=axis, batch_dims=batch_dims)


def _one_for_each(draw: Draw) -> Call:
    x = draw.main(draw.array((3, *draw.shape())))
    axis = draw.pick(*[axis for axis, size in enumerate(x.shape) if size])
    return Call(x, draw.indices(x.shape[:axis], x.shape[axis]))


def _elements(draw: Draw) -> Call:
    x, axis = _tensor_and_axis(draw)
    shape = [draw.pick(size, size, 1) for size in x.shape]
    shape[axis] = (picked_shape(draw, x.shape[axis]) or (3,))[-1]
    return Call(x, draw.indices(tuple(shape), x.shape[axis]), axis=axis)


def _scattering(name: str, sample: Sampler, key: Function, examples: Mapping[str, Example]) -> Spec:
    def reference(x: Array, indices: Any, values: Any, *, axis: int, reduce: str | None) -> Any:
        return index_put(x, key(x, indices, axis), values, reduce)

    def with_updates(reduce: str | None, draw: Draw) -> Call:
        call = sample(draw)
        (x, indices), axis = call.on_host().args, call.kwargs["axis"]
        values = updates(draw, x[key(x, indices, axis)].shape, reduce)
        return Call(*call.args, values, axis=axis, reduce=reduce)

    text = f"{name}: reduce must be None, 'add', 'mul', 'min' or 'max', got 'sum'"
    errors = {
        **axis_errors(name, [0], 1),
        **bad_indices(name, lambda x, indices: Call(x, indices, 1, axis=0), axis=0, shape=(5,)),
        "unknown-reduce": refuses(Call(counting(2), [0], 1, reduce="sum"), ValueError, text),
        "updates-differ": refuses(
            Call(counting(3), [0, 1], counting(3)),
            ValueError,
            f"{name}: shape (3,) does not broadcast to (2,)",
        ),
    }
    sweeps = [*everywhere(functools.partial(with_updates, None)), *reducing(with_updates)]
    return Spec(name, reference, sweeps, {**errors, **examples})


def _index_select_examples() -> dict[str, Example]:
    """Every axis of a batch of images, stored with the batch outermost and innermost."""
    images, indices = counting(2, 3, 2, 3), tensor([1, 1, 0], "int32")

    def example(order: Shape, axis: int) -> Example:
        return scenario(
            lambda x, i: tv.index_select(tv.permute_dims(x, order), i, axis=axis),
            images.base.transpose(order).take([1, 1, 0], axis),
            images,
            indices,
        )

    orders = {"outermost": (0, 1, 2, 3), "innermost": (3, 2, 0, 1)}
    return {
        f"axis-{axis}-batch-{place}": example(order, axis)
        for place, order in orders.items()
        for axis in range(4)
    }


def _into_one_bin(count: int, value: float, dtype: str = "float32") -> Callable[[], tv.Tensor]:
    return lambda: tv.scatter(
        stored(2, 0, dtype), stored(count, 1, "int32"), stored(count, value, dtype), reduce="add"
    )[1]


def _index(values: Any) -> Input:
    return tensor(values, "int32")


def _unpaired(name: str, dimension: int, x: Input, indices: Shape, **options: int) -> Example:
    shapes = f"x has shape {x.shape}, indices have shape {indices}"
    call = Call(x, _index(np.zeros(indices)), **options)
    return refuses(call, ValueError, f"{name}: dimension {dimension} differs: {shapes}")


_ROWS, _CUBE = tensor([[2, 4, 6], [-1, -3, -5]]), counting(2, 3, 4)
_REPEATED_ROW = Input(np.array([[5, 6, 7], [5, 6, 7]], "float32"), "broadcast")
_ONES, _UPDATES = tensor(np.ones((3, 2))), tensor([[2, 3], [4, 5], [6, 7]])

SPECS = [
    Spec(
        "take",
        _take,
        everywhere(_slices),
        {
            **axis_errors("take", [0]),
            **bad_indices("take", lambda x, indices: Call(x, indices, axis=1), axis=1),
            "vector-without-axis": gives(Call(counting(3), [2, -3]), [2, 0]),
            "from-transposed": gives(
                Call(Input(counting(3, 5).base.T, "permuted"), _index([4, 0, 4, 2]), axis=0),
                [[4, 9, 14], [0, 5, 10], [4, 9, 14], [2, 7, 12]],
            ),
            "narrow-negative-index": gives(Call(counting(300), tensor([-1], "int8")), [299]),
            "one-past-the-end": Example(
                Call(counting(3, 2), _index([0, 3]), axis=0),
                bad_index("take", 3, 0, 3, may_wait=True),
            ),
            "from-nothing": Example(
                Call(counting(0), _index([0])), bad_index("take", 0, 0, 0, may_wait=True)
            ),
            "matrix-without-axis": refuses(
                Call(_ROWS, [0]), ValueError, "take: needs an axis for shape (2, 3)"
            ),
        },
    ),
    Spec(
        "index_select",
        _take,
        everywhere(_vector_of_slices),
        {
            **axis_errors("index_select", [0]),
            **bad_indices("index_select", lambda x, indices: Call(x, indices, axis=-1), axis=1),
            **_index_select_examples(),
            "matrix-of-indices": refuses(
                Call(_ROWS, [[0]], axis=0),
                ValueError,
                "index_select: indices must be 1-D, got shape (1, 1)",
            ),
        },
    ),
    Spec(
        "gather",
        _gather,
        everywhere(_batches, 2 * len(DTYPES)),
        {
            **axis_errors("gather", [0]),
            **bad_indices("gather", lambda x, i: Call(x, i, axis=1, batch_dims=1), axis=1),
            "per-row": gives(
                Call(_REPEATED_ROW, _index([[2, 0], [1, 1]]), axis=1, batch_dims=1),
                [[7, 5], [6, 6]],
            ),
            "batch-of-rows": gives(
                Call(_ROWS, _index([[1, 1], [0, 1]])),
                [[[-1, -3, -5], [-1, -3, -5]], [[2, 4, 6], [-1, -3, -5]]],
            ),
            "batch-out-of-range": Example(
                Call(_ROWS, _index([[0, 0], [17, 0]])), bad_index("gather", 17, 0, 2, may_wait=True)
            ),
            "batches-differ": _unpaired("gather", 0, _CUBE, (6, 2), axis=1, batch_dims=1),
            "batch-past-the-axis": refuses(
                Call(_ROWS, [0, 0], batch_dims=1),
                ValueError,
                "gather: batch_dims must be from 0 to 0 for axis 0 "
                "and indices of shape (2,), got 1",
            ),
        },
    ),
    Spec(
        "select",
        _select,
        everywhere(_one_for_each),
        {
            **not_a_tensor("select", 0),
            **bad_indices("select", Call, axis=1),
            "scalar-index": gives(Call(_ROWS, _index(1)), [-1, -3, -5]),
            "one-per-row": gives(Call(_ROWS, _index([2, 0])), [6, -1]),
            "last-of-three": gives(
                Call(_CUBE, _index([[3, 0, 1], [2, 2, 0]])), [[3, 4, 9], [14, 18, 20]]
            ),
            "middle-of-three": gives(
                Call(_CUBE, _index([2, 0])), [[8, 9, 10, 11], [12, 13, 14, 15]]
            ),
            "broadcast-input": gives(Call(_REPEATED_ROW, _index([2, 1])), [7, 6]),
            "scalar-out-of-range": Example(
                Call(tensor([5, 6, 7]), _index(9)), bad_index("select", 9, 0, 3, may_wait=True)
            ),
            "shapes-differ": _unpaired("select", 1, _CUBE, (2, 5)),
            "no-axis-left": refuses(
                Call(counting(2), [0, 0]),
                ValueError,
                "select: indices need fewer dimensions than x: "
                "x has shape (2,), indices have shape (2,)",
            ),
        },
    ),
    Spec(
        "take_along_axis",
        lambda x, indices, axis: x[_along_axis(x, indices, axis)],
        everywhere(_elements),
        {
            **axis_errors("take_along_axis", [[0]]),
            **bad_indices("take_along_axis", Call, axis=0, shape=(5,)),
            "narrower-index": gives(
                Call(counting(3, 5, dtype="int32"), _index([[4, 1], [0, 0], [3, 2]]), axis=1),
                [[4, 1], [5, 5], [13, 12]],
                "int32",
            ),
            "negative-index": gives(
                Call(tensor([[10, 20, 30], [40, 50, 60]], "int32"), _index([[-1, 0], [-3, -2]])),
                [[30, 10], [40, 50]],
                "int32",
            ),
            "x-broadcasts": gives(Call(tensor([[5, 6, 7]]), _index([[2], [0]])), [[7], [5]]),
            "shapes-differ": _unpaired("take_along_axis", 0, _ROWS, (3, 1)),
            "ranks-differ": refuses(
                Call(_ROWS, [0]),
                ValueError,
                "take_along_axis: the number of dimensions differs: "
                "x has shape (2, 3), indices have shape (1,)",
            ),
        },
        composite="gather_along_axis",
    ),
    _scattering(
        "scatter",
        _slices,
        _on_axis,
        {
            "one-row": gives(
                Call(_ONES, tensor([1], "int32"), tensor([[2, 3]])), [[1, 1], [2, 3], [1, 1]]
            ),
            "last-wins": gives(Call(_ONES, _index([2, 0, 2]), _UPDATES), [[4, 5], [1, 1], [6, 7]]),
            "last-of-many-wins": gives(
                Call(counting(3), _index(np.arange(9000) % 2), counting(9000)), [8998, 8999, 2]
            ),
            "last-wins-from-either-end": gives(
                Call(counting(3), _index([-1, 2, 0, -3]), tensor([5, 6, 7, 8])), [8, 1, 6]
            ),
            "add-repeats": gives(
                Call(_ONES, _index([2, 0, 2]), _UPDATES, reduce="add"), [[5, 6], [1, 1], [9, 11]]
            ),
            "float16-small-addends": scenario(
                _into_one_bin(6000, 0.5, "float16"), np.float16(3000)
            ),
            "long-sum": scenario(_into_one_bin(TENTHS, 0.1), SUM_OF_TENTHS),
            "long-sum-in-float64": scenario(
                _into_one_bin(TENTHS, 0.1, "float64"),
                tolerances.long_sum(TENTHS * 0.1, FLOAT64),
                needs=[FLOAT64],
            ),
            "twenty-million-ones": scenario(
                _into_one_bin(20_000_000, 1), np.float32(2e7), heavy=True
            ),
            "repeatable": repeatable(
                lambda x: tv.scatter(x[:7], tv.arange(x.size) % 7, x, reduce="add"), 20_000
            ),
        },
    ),
    _scattering(
        "scatter_along_axis",
        _elements,
        _along_axis,
        {"one-hot": gives(Call(counting(2, 3), [[2], [0]], -1), [[0, 1, -1], [-1, 4, 5]])},
    ),
]
