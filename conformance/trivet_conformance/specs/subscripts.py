"""`x[key]`, `x[key] = value` and `index_put`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import bad_index, out_of_range
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call, Input, counting, tensor
from trivet_conformance.oracle import INT64, Array, Shape
from trivet_conformance.spec import (
    Example,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import bad_indices, not_a_tensor, read_only
from trivet_conformance.specs._keys import array_key, basic_key, mask_key
from trivet_conformance.specs._updates import index_put, reducing, updates

KeySampler = Callable[[Draw, Shape], Any]


def _lookup(key: KeySampler, draw: Draw) -> Call:
    x = draw.tensor(1 if key is array_key else 0)
    return Call(x, key(draw, x.shape))


def _write(key: KeySampler, draw: Draw, reduce: str | None = None) -> Call:
    lookup = _lookup(key, draw)
    selected = lookup.on_host().pass_to(operator.getitem)
    return Call(*lookup.args, updates(draw, selected.shape, reduce))


def _combining(reduce: str, draw: Draw) -> Call:
    key = draw.pick(array_key, array_key, array_key, basic_key, mask_key)
    return Call(*_write(key, draw, reduce).args, reduce=reduce)


def _by_key(sample: Callable[..., Call], count: int, **traits: Any) -> list[Sweep]:
    """`count` cases of basic and of array keys, and half as many of masks."""
    keys = {
        "basic": (basic_key, count),
        "arrays": (array_key, count),
        "mask": (mask_key, count // 2),
    }
    return [
        sweep
        for name, (key, own_count) in keys.items()
        for sweep in everywhere(functools.partial(sample, key), own_count, name=name, **traits)
    ]


def _setitem(x: Any, key: Any, value: Any) -> Any:
    """It returns the target, whose read is the last moment for an index error."""
    x[key] = value
    return x


def _assigned(x: Array, key: Any, value: Any) -> Any:
    return _setitem(x, ..., index_put(x, key, value))


def _key_errors(name: str, *value: Any) -> dict[str, Example]:
    def refused(key: Any, kind: type[Exception], text: str) -> Example:
        return refuses(Call(_X, key, *value), kind, f"{name}: {text}")

    return {
        **bad_indices(name, lambda x, i: Call(x, (slice(1, 3), i), *value), axis=1),
        "integer-out-of-range": Example(
            Call(_X, (0, -4), *value), bad_index(name, -4, 1, 3, may_wait=False)
        ),
        "second-array-out-of-range": Example(
            Call(_X, (tensor([0, 1], "int64"), tensor([0, 3], "int64")), *value),
            bad_index(name, 3, 1, 3, may_wait=True),
        ),
        "too-many": refused((0, 0, 0), IndexError, "3 indices are too many for shape (2, 3)"),
        "two-ellipses": refused((..., ...), IndexError, "an index can have only one ellipsis"),
        "float": refused(1.0, IndexError, "indices must be integers, got float"),
        "zero-step": refused(slice(0, 1, 0), ValueError, "a slice's step cannot be zero"),
        "fractional-bound": refused(
            slice(0.5, 1, 1), TypeError, "a slice takes integers or None, got float, int, int"
        ),
        "arrays-differ": refused(
            ([0, 1], [0, 1, 2]),
            IndexError,
            "indices of shapes (2,) and (3,) do not broadcast together",
        ),
        "mask-differs": refused(
            tensor([1, 0, 1], bool),
            IndexError,
            "dimension 0 differs: x has shape (2, 3), the mask has shape (3,)",
        ),
    }


def _into_copy(x: tv.Tensor, key: Any, value: Any) -> Any:
    return _setitem(x.copy(), key, value)


def _past_2_to_the_31() -> tuple[tv.Tensor, tv.Tensor]:
    size = 2**31 + 8
    x = tv.asarray(np.zeros(size, np.int8))
    x[-2:] = 3
    x[tv.asarray([size - 4, 5])] = tv.asarray([1, 2], dtype=tv.int8)
    return x[-5:] + 1, x[tv.asarray([5, size - 4, -1])]


_X = counting(2, 3)

SPECS = [
    Spec(
        "Tensor.__getitem__",
        operator.getitem,
        _by_key(_lookup, 39),
        {
            **_key_errors("getitem"),
            "arrays-apart-come-first": gives(
                Call(counting(2, 3, 2), (1, slice(None), [0, 1])), [[6, 8, 10], [7, 9, 11]]
            ),
            "bounds-past-64-bits": gives(Call(counting(2), slice(-(2**70), 2**70)), [0, 1]),
            "tensor-as-a-bound": scenario(
                lambda x, stop: x[:stop],
                np.array([0, 1], "float32"),
                counting(3),
                tensor(2, "int32"),
            ),
            "past-2-to-the-31": scenario(
                _past_2_to_the_31,
                (np.array([1, 2, 1, 4, 4], "int8"), np.array([2, 1, 3], "int8")),
                heavy=True,
                needs=[INT64],
            ),
        },
        composite="getitem",
        views=True,
    ),
    Spec(
        "Tensor.__setitem__",
        _assigned,
        _by_key(_write, 39, layouts=WRITABLE_LAYOUTS),
        {
            **_key_errors("setitem", 9),
            "broadcast-target": Example(
                Call(Input(_X.base, "broadcast"), 0, 1), read_only("setitem")
            ),
            "value-differs": refuses(
                Call(_X, 0, counting(2)),
                ValueError,
                "setitem: shape (2,) does not broadcast to (3,)",
            ),
            "value-too-large": Example(
                Call(counting(2, dtype="uint8"), 0, -1), out_of_range("setitem", -1, "uint8")
            ),
            "nan-as-integer": Example(
                Call(counting(2, dtype="int32"), 0, nan), out_of_range("setitem", nan, "int32")
            ),
            "value-is-cast": scenario(
                _into_copy,
                np.array([127, -1], "int8"),
                counting(2, dtype="int8"),
                ...,
                tensor([300, -1.5]),
            ),
            "value-with-leading-unit-axes": scenario(
                _into_copy, np.array([[0, 1, 2], [0, 1, 2]], "float32"), _X, 1, counting(1, 1, 3)
            ),
        },
        function=_setitem,
        composite="setitem write_broadcast",
        views=True,
    ),
    Spec(
        "index_put",
        index_put,
        [*_by_key(_write, 6), *reducing(_combining)],
        {
            **not_a_tensor("index_put", 0, 1),
            **_key_errors("index_put", 9),
            "add-repeats": gives(
                Call(counting(2, 2), ([0, 0, 1], [1, 1, 0]), 1, reduce="add"), [[0, 3], [3, 3]]
            ),
        },
    ),
    Spec(
        "Tensor.__contains__",
        examples={"number": scenario(lambda x: [5 in x, 2.5 in x], [True, False], _X)},
    ),
]
