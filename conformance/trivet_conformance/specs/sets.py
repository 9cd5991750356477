"""Distinct values, membership and counts."""

from __future__ import annotations

from math import nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import BOOL, FLOAT64, INTEGERS, Array, working
from trivet_conformance.spec import (
    Example,
    Gradient,
    Spec,
    Sweep,
    everywhere,
    gives,
    one_tensor,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import not_a_tensor

_FIELDS = ("values", "indices", "inverse_indices", "counts")


def _unique_all(x: Array) -> dict[str, Array]:
    # Asked for the indices, NumPy sorts stably.
    _, indices, inverse, counts = np.unique(working(x), True, True, True, equal_nan=False)
    return dict(zip(_FIELDS, (x.ravel()[indices], indices, inverse.reshape(x.shape), counts)))


_COMPLEX = np.array([1 + 2j, complex(0, nan), 1 + 1j, complex(nan, 0), 2, 1 + 2j], "complex64")
_ZEROS_AND_NANS = np.array([nan, -0.0, 1, 0.0, nan], "float32")


def _unique(name: str, fields: tuple[str, ...], composite: str) -> Spec:
    def function(x: Any) -> tuple[Any, ...]:
        result = getattr(tv, name)(x)
        if len(fields) == 1:
            return (result,)
        assert result._fields == fields
        return tuple(result)

    def reference(x: Array) -> tuple[Array, ...]:
        return tuple(map(_unique_all(x).__getitem__, fields))

    def written_down(
        x: Array, indices: list[int], inverse: list[int], counts: list[int]
    ) -> Example:
        answers = dict(zip(_FIELDS, (x[indices], *map(np.array, (indices, inverse, counts)))))
        return Example(Call(Input(x)), tuple(answers[field] for field in fields))

    examples = {
        **not_a_tensor(name),
        "zeros-and-nans": written_down(
            _ZEROS_AND_NANS, [1, 2, 0, 4], [2, 0, 1, 0, 3], [2, 1, 1, 1]
        ),
        "complex": written_down(_COMPLEX, [2, 0, 4, 1, 3], [1, 3, 0, 4, 2, 1], [1, 2, 1, 1, 1]),
    }
    composite += " counted_unique"
    return Spec(name, reference, everywhere(one_tensor), examples, function, composite=composite)


def _sought(draw: Draw) -> Call:
    values = draw.array(draw.shape())
    members = np.concatenate([values.ravel()[::3][:20], draw.array((12,))])
    members = draw.pick(members, members, members[:3], members[:12].reshape(3, 4), members[:0])
    return Call(draw.main(values), draw.other(members), invert=draw.pick(False, True))


def _isin(x1: Array, x2: Array, *, invert: bool) -> Any:
    return (x1[..., None] == x2.ravel()).any(-1) != invert


def _binned(draw: Draw) -> Call:
    size = draw.pick(0, 1, 13, 1031)
    x = draw.main(draw.rng.integers(0, draw.pick(3, 100), size).astype(draw.dtype))
    weights = draw.other(draw.rng.integers(-9, 9, size).astype(draw.pick("float32", "int8")))
    return Call(x, draw.pick(None, weights), draw.pick(0, 2, 120))


def _weighted(draw: Draw) -> Call:
    size = draw.shape(1)[0]
    return Call(Input(draw.rng.integers(0, 4, size, "int32")), draw.main(draw.array((size,))), 2)


def _bincount(x: Array, weights: Array | None, minlength: int) -> Any:
    counts = np.bincount(x.astype(np.intp), weights, minlength)
    return counts if weights is None else tolerances.either_zero(counts, FLOAT64)


def _one_full_bin() -> tv.Tensor:
    return tv.bincount(tv.zeros(300_000, dtype=tv.int8), tv.full(300_000, 0.1, dtype=tv.float64))


_BINS = counting(3, dtype="int32")

SPECS = [
    _unique("unique_values", ("values",), "counted_unique"),
    _unique("unique_counts", ("values", "counts"), "counted_unique"),
    _unique("unique_inverse", ("values", "inverse_indices"), "grouped"),
    _unique("unique_all", _FIELDS, "run_numbers"),
    Spec(
        "isin",
        _isin,
        everywhere(_sought, 20),
        {
            "number-first": gives(Call(2, _BINS), True, bool),
            "number-second": gives(Call(_BINS, 2**40, invert=True), [1, 1, 1], bool),
            "list": gives(Call(_BINS, [2, 0.5]), [0, 0, 1], bool),
            "nan-and-zeros": gives(
                Call(tensor([nan, 0.0]), tensor([nan, -0.0] * 9)), [False, True], bool
            ),
            "complex": gives(
                Call(Input(_COMPLEX), Input(np.tile(_COMPLEX[:2], 9))), [1, 0, 0, 0, 0, 1], bool
            ),
            "int64-with-uint64": gives(
                Call(tensor([-1, 2**62, 2**62 + 1], "int64"), tensor([2**64 - 1, 2**62], "uint64")),
                [False, True, False],
                bool,
            ),
            "no-tensor": refuses(
                Call(1, 2), TypeError, "isin: needs a Tensor, got int and int; convert with asarray"
            ),
        },
    ),
    Spec(
        "bincount",
        _bincount,
        [Sweep("any", _binned, 18, (BOOL, *INTEGERS), ("odd",), values=("ordinary",))],
        {
            **not_a_tensor("bincount"),
            "full-bin": scenario(
                _one_full_bin,
                tolerances.long_sum([3e5 * 0.1], FLOAT64),
                heavy=True,
                needs=[FLOAT64],
            ),
            "floats": refuses(
                Call(counting(3)), TypeError, "bincount: needs integers, got float32"
            ),
            "matrix": refuses(
                Call(tensor([[1]], "int8")), ValueError, "bincount: x must be 1-D, got shape (1, 1)"
            ),
            "negative": refuses(
                Call(tensor([1, -2], "int8")), ValueError, "bincount: x cannot be negative, got -2"
            ),
            "huge": refuses(
                Call(tensor([2**64 - 1], "uint64")),
                ValueError,
                f"bincount: shape ({2**64},) has too many elements to exist",
            ),
            "negative-minlength": refuses(
                Call(_BINS, minlength=-1),
                ValueError,
                "bincount: minlength cannot be negative, got -1",
            ),
            "weights-differ": refuses(
                Call(_BINS, [1.0]), ValueError, "bincount: weights must have shape (3,), got (1,)"
            ),
        },
        gradient=Gradient(_weighted),
        composite="counted_bins",
    ),
]
