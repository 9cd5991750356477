"""Shapes and the order of elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import DTYPES, Array, common_dtype
from trivet_conformance.spec import (
    Example,
    Function,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    gives,
    one_tensor,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import (
    axis_errors,
    axis_out_of_range,
    needs_matrices,
    not_a_tensor,
    too_many_dimensions,
)
from trivet_conformance.specs._keys import regrouped

_X = counting(2, 3)


def _view(
    name: str,
    reference: Function,
    sample: Sampler,
    examples: Mapping[str, Example],
    count: int | None = 5,
    function: Function | None = None,
) -> Spec:
    return Spec(name, reference, everywhere(sample, count), examples, function, views=True)


def _new_shape(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, regrouped(draw, x.shape), copy=draw.pick(None, None, None, True, False))


def _sizes_as_arguments(draw: Draw) -> Call:
    x = draw.tensor()
    return draw.pick(Call(x, -1), Call(x, (1, -1)), Call(x, 1, math.prod(x.shape)))


def _reshape(x: Array, shape: tuple[int, ...], *, copy: bool | None) -> Any:
    try:
        return np.reshape(x, shape, copy=copy)
    except ValueError:
        sizes = np.reshape(x, shape).shape
        return Raises(
            ValueError, f"reshape: copy=False, but this view needs a copy to become {sizes}"
        )


def _new_order(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, tuple(a - draw.pick(0, len(x.shape)) for a in draw.permutation(len(x.shape))))


def _moves(draw: Draw) -> Call:
    x = draw.tensor(2)
    ndim = len(x.shape)
    several = Call(x, draw.permutation(ndim)[:2], draw.permutation(ndim)[:2])
    return draw.pick(several, Call(x, draw.axis(ndim), draw.axis(ndim)))


def _two_axes(draw: Draw) -> Call:
    x = draw.tensor(2)
    return Call(x, draw.axis(len(x.shape)), draw.axis(len(x.shape)))


def _new_axes(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=draw.pick(draw.axis(len(x.shape) + 1), (0, -1)))


def _unit_axes(draw: Draw) -> Call:
    x = draw.main(draw.array((1, *draw.shape(), 1)))
    return Call(x, axis=draw.pick(None, 0, -1, (-1, 0)))


def _some_axes(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=draw.axes(len(x.shape)))


def _flip(x: Array, axis: Any) -> Array:
    return np.flip(x, axis) if x.ndim else x  # NumPy's own would give a scalar, not a view


def _larger_shape(draw: Draw) -> Call:
    shape = draw.shape()
    return Call(draw.main(draw.array(draw.broadcastable(shape))), draw.pick(shape, (2, *shape)))


def _broadcastable(draw: Draw) -> Call:
    shape = draw.shape()
    other = draw.array(draw.broadcastable(shape), draw.pick(*DTYPES))
    return Call(draw.main(draw.array(shape)), draw.other(other))


def _broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(np.broadcast_to(x, shape) for x in arrays)


def _parts(draw: Draw, shapes: list[tuple[int, ...]]) -> list[Input]:
    dtype = draw.pick(draw.dtype, draw.dtype, draw.pick(*DTYPES))
    others = [draw.other(draw.array(shape, dtype)) for shape in shapes[1:]]
    return [draw.main(draw.array(shapes[0])), *others]


def _to_concat(draw: Draw) -> Call:
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    before, after = shape[:axis], shape[axis:][1:]
    others = [(*before, size, *after) for size in draw.pick((), (2,), (0, 3), (1, 1, 2))]
    return Call(_parts(draw, [shape, *others]), axis=draw.pick(axis, axis, axis, None))


def _to_stack(draw: Draw) -> Call:
    shape = draw.shape()
    return Call(_parts(draw, [shape] * draw.pick(1, 2, 3)), axis=draw.axis(len(shape) + 1))


def _joining(name: str, sample: Sampler, examples: Mapping[str, Example]) -> Spec:
    def reference(parts: list[Array], axis: int | None) -> Any:
        return getattr(np, name)([part.astype(common_dtype(*parts)) for part in parts], axis=axis)

    shapes = "item 0 has shape (2, 3), item 1 has shape"
    errors = {
        "nothing": refuses(Call([]), ValueError, f"{name}: needs at least one tensor"),
        "sizes-differ": refuses(
            Call([_X, counting(2, 4)]), ValueError, f"{name}: dimension 1 differs: {shapes} (2, 4)"
        ),
        "ranks-differ": refuses(
            Call([_X, counting(3)]),
            ValueError,
            f"{name}: the number of dimensions differs: {shapes} (3,)",
        ),
        "not-a-tensor": refuses(
            Call([_X, [1]]),
            TypeError,
            f"{name}: item 1 must be a Tensor, got list; convert it with asarray",
        ),
    }
    composite = "concat_mixed" if name == "concat" else None
    return Spec(name, reference, everywhere(sample), {**errors, **examples}, composite=composite)


def _along_shortest_axis(draw: Draw) -> Call:
    x = draw.main(draw.array(draw.pick((3,), (3, *draw.shape()), (*draw.shape(), 2))))
    return Call(x, axis=int(np.argmin(x.shape)))


def _flipped_with_batch_innermost(axis: tuple[int, ...]) -> Example:
    order, x = (3, 2, 0, 1), counting(2, 3, 2, 3)
    expected = np.flip(x.base.transpose(order), axis)
    return scenario(lambda x: tv.flip(tv.permute_dims(x, order), axis=axis), expected, x)


_DEEP = counting(2, *[1] * 14, 3, *[1] * 15, 2)

SPECS = [
    _view(
        "reshape",
        _reshape,
        _new_shape,
        {
            **not_a_tensor("reshape", 1),
            "size-differs": refuses(
                Call(_X, (4, -1)),
                ValueError,
                "reshape: shape (2, 3) has 6 elements and cannot become (4, -1)",
            ),
            "two-unknown-sizes": refuses(
                Call(_X, (-1, -1)),
                ValueError,
                "reshape: shape (2, 3) has 6 elements and cannot become (-1, -1)",
            ),
            "33-dimensions": Example(Call(tensor(1), (1,) * 33), too_many_dimensions("reshape")),
        },
        count=2 * len(DTYPES),
    ),
    _view(
        "Tensor.reshape",
        np.ndarray.reshape,
        _sizes_as_arguments,
        {},
        count=3,
    ),
    _view(
        "permute_dims",
        np.permute_dims,
        _new_order,
        {
            **not_a_tensor("permute_dims", (0,)),
            "cycle": gives(Call(counting(1, 2, 3), (2, 0, 1)), [[[0, 3]], [[1, 4]], [[2, 5]]]),
            "32-dimensions": Example(Call(_DEEP, range(31, -1, -1)), _DEEP.base.T),
            "too-few-axes": refuses(
                Call(_X, (0,)), ValueError, "permute_dims: shape (2, 3) needs 2 axes, got (0,)"
            ),
            "axis-repeated": refuses(
                Call(_X, (0, 0)), ValueError, "permute_dims: an axis is repeated in (0, 0)"
            ),
        },
        count=None,
    ),
    _view(
        "moveaxis",
        np.moveaxis,
        _moves,
        {
            "unpaired": refuses(
                Call(_X, (0, 1), 0),
                ValueError,
                "moveaxis: axes (0, 1) and destinations (0,) must pair up",
            )
        },
    ),
    _view(
        "swapaxes",
        np.swapaxes,
        _two_axes,
        {
            "axis-too-high": Example(Call(_X, 0, 2), axis_out_of_range("swapaxes", 2, 2)),
            "keywords": gives(Call(counting(1, 2), axis1=0, axis2=1), [[0], [1]]),
        },
    ),
    _view(
        "matrix_transpose",
        np.matrix_transpose,
        lambda draw: Call(draw.tensor(2)),
        needs_matrices("matrix_transpose", counting(3)),
    ),
    _view(
        "Tensor.mT",
        np.matrix_transpose,
        lambda draw: Call(draw.tensor(2)),
        {},
        count=2,
        function=operator.attrgetter("mT"),
    ),
    _view(
        "Tensor.T",
        np.transpose,
        lambda draw: Call(draw.tensor()),
        {},
        count=2,
        function=operator.attrgetter("T"),
    ),
    _view(
        "expand_dims",
        np.expand_dims,
        _new_axes,
        {
            "axis-too-high": Example(Call(_X, axis=3), axis_out_of_range("expand_dims", 3, 3)),
            "33-dimensions": Example(Call(_DEEP), too_many_dimensions("expand_dims")),
        },
    ),
    _view(
        "squeeze",
        np.squeeze,
        _unit_axes,
        {
            **axis_errors("squeeze", several=True),
            "longer-axis": refuses(
                Call(_X, axis=1), ValueError, "squeeze: axis 1 of shape (2, 3) must have size 1"
            ),
        },
    ),
    _view(
        "flip",
        _flip,
        _some_axes,
        {
            **axis_errors("flip", several=True),
            **{
                f"batch-innermost-{''.join(map(str, axis))}": _flipped_with_batch_innermost(axis)
                for axis in [(1,), (2, 3), (0, 1, 3), (0, 1, 2, 3)]
            },
        },
        count=None,
    ),
    _view(
        "broadcast_to",
        np.broadcast_to,
        _larger_shape,
        {
            "smaller": refuses(
                Call(_X, (3,)), ValueError, "broadcast_to: shape (2, 3) does not broadcast to (3,)"
            ),
            "past-2-to-the-31": scenario(
                lambda x: tv.broadcast_to(x, (2**31, 2, 3))[-1] + 1, _X.base + 1, _X, heavy=True
            ),
        },
        count=None,
    ),
    _view(
        "broadcast_arrays",
        _broadcast_arrays,
        _broadcastable,
        {
            "nothing": Example(Call(), ()),
            "shapes-differ": refuses(
                Call(_X, counting(2)),
                ValueError,
                "broadcast_arrays: shapes (2, 3) and (2,) do not broadcast together",
            ),
        },
    ),
    _joining(
        "concat",
        _to_concat,
        {
            "many-parts": gives(Call([tensor([n]) for n in range(40)]), range(40)),
            "axis-too-high": Example(Call([_X], axis=2), axis_out_of_range("concat", 2, 2)),
        },
    ),
    _joining(
        "stack",
        _to_stack,
        {"axis-too-high": Example(Call([_X], axis=3), axis_out_of_range("stack", 3, 3))},
    ),
    _view("unstack", np.unstack, _along_shortest_axis, axis_errors("unstack")),
    Spec(
        "Tensor.__iter__",
        tuple,
        [Sweep("rows", lambda draw: Call(draw.main(draw.array(draw.pick((3,), (2, 3))))), 4)],
        {
            "0d": refuses(
                Call(tensor(1)), TypeError, "iter: a 0-d tensor has no axis to iterate over"
            )
        },
        function=tuple,
        views=True,
    ),
    Spec(
        "Tensor.__len__",
        len,
        [Sweep("rows", one_tensor, 2, shapes=("odd", "empty"))],
        {"0d": refuses(Call(tensor(1)), TypeError, "len: a 0-d tensor has no length")},
    ),
]
