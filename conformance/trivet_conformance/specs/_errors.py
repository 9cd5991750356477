"""Refusals that functions of several families share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from trivet_conformance.expectations import Raises, bad_index
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import COMPLEXES, NUMBERS, DType, Shape
from trivet_conformance.spec import Example, refuses


def not_a_tensor(name: str, *args: Any, **kwargs: Any) -> dict[str, Example]:
    """A list in place of the tensor that comes before these arguments."""
    text = f"{name}: x must be a Tensor, got list; convert it with asarray"
    return {"not-a-tensor": refuses(Call([1], *args, **kwargs), TypeError, text)}


def axis_out_of_range(name: str, axis: int, ndim: int) -> Raises:
    text = f"{name}: axis {axis} is out of range for {ndim} dimensions"
    return Raises(np.exceptions.AxisError, text)


def axis_errors(name: str, *args: Any, several: bool = False) -> dict[str, Example]:
    """For `name(x, *args, axis=...)`, where the axis may be `several`."""
    x = counting(2, 3)
    errors = {
        **not_a_tensor(name, *args, axis=0),
        "axis-too-high": Example(Call(x, *args, axis=2), axis_out_of_range(name, 2, 2)),
        "axis-too-low": Example(Call(x, *args, axis=-3), axis_out_of_range(name, -3, 2)),
        "axis-not-an-integer": refuses(
            Call(x, *args, axis=1.0), TypeError, f"{name}: axis must be an integer, got float"
        ),
    }
    if several:
        text = f"{name}: an axis is repeated in (1, -1)"
        errors["axis-repeated"] = refuses(Call(x, *args, axis=(1, -1)), ValueError, text)
    return errors


def needs_matrices(name: str, argument: Any) -> dict[str, Example]:
    text = f"{name}: needs 2 or more dimensions, got shape (3,)"
    return {"vector": refuses(Call(argument), ValueError, text)}


def not_real(name: str, dtype: DType) -> Raises:
    return Raises(TypeError, f"{name}: needs real numbers, got {dtype}")


def loses_a_part(name: str, source: DType, target: DType) -> Raises | None:
    """The refusal of a cast from complex to real numbers, if this is one."""
    if source not in COMPLEXES or target not in NUMBERS:
        return None
    text = f"{name}: {target} cannot hold {source} values; take real, imag or abs first"
    return Raises(TypeError, text)


def read_only(name: str) -> Raises:
    return Raises(ValueError, f"{name}: a broadcast view is read-only; write to a copy()")


def too_many_dimensions(name: str) -> Raises:
    return Raises(ValueError, f"{name}: a tensor has at most 32 dimensions, got 33")


def bad_indices(
    name: str, call: Callable[[Any, Any], Call], *, axis: int, shape: Shape = (1100, 5)
) -> dict[str, Example]:
    """For a `call` of a tensor and 1100 indices into its `axis`, whose size is 5."""
    x = counting(*shape)

    def with_one(index: int, place: int, dtype: str | None) -> Example:
        indices = [1] * 1100
        indices[place] = index
        given = tensor(indices, dtype) if dtype else indices
        return Example(call(x, given), bad_index(name, index, axis, 5, may_wait=bool(dtype)))

    text = f"{name}: indices must be integers, got a tensor of float32"
    return {
        "index-at-the-size": with_one(5, 0, "int8"),
        "index-too-low": with_one(-6, -1, "int32"),
        "index-past-32-bits": with_one(2**32 + 1, 7, "int64"),
        "index-that-wraps-to-minus-one": with_one(2**64 - 1, 7, "uint64"),
        "index-in-a-list": with_one(5, -1, None),
        "index-not-an-integer": refuses(call(x, counting(1100)), IndexError, text),
    }
