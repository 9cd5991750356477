"""`scan`: how trees enter a loop, and how results and writes leave it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from trivet.backend.selection import get_backend
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_flag, as_int, check_callable, describe
from trivet.ops.creation.constructors import empty
from trivet.ops.creation.conversion import convert
from trivet.transforms.staging.loops import run_loop
from trivet.transforms.trees import Structure, flatten_transparent, spell
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError


def scan(
    function: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    length: int | None = None,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = function(carry, x)` for each `x` along the first axis of `xs`.

    It gives the last carry and the stacked `y`s. All three may be trees, and with no `xs`, `length`
    is the number of steps. The carry keeps its form, shapes and dtypes. The function is called
    once, and its operations are repeated, so it cannot read values. A write to the carry leaves the
    caller's tensors alone.

    >>> total, before = tv.scan(lambda total, x: (total + x, total), 0, tv.asarray([1, 2, 3]))
    >>> total.item(), before.tolist()
    (6, [0, 1, 3])
    """
    check_callable("scan", function)
    reverse = as_flag("scan", reverse, "reverse")
    carried, of_carry = flatten_transparent("scan", carry)
    scanned, of_xs = flatten_transparent("scan", xs)
    tensors = [x for x in (*carried, *scanned) if type(x) is Tensor]
    initial, rows = [[_as_tensor(x, tensors) for x in part] for part in (carried, scanned)]
    length = _length(length, rows, of_xs)
    if not (initial or rows):  # an operation needs an operand
        rows = [empty((length, 0))]
    of_ys: list[Structure] = []

    def step(carried: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        pair = function(of_carry.unflatten(carried), of_xs.unflatten(row))
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TrivetTypeError(
                f"scan: the function must return a pair (carry, y), got {describe(pair)}; "
                "y may be None"
            )
        ys, structure = flatten_transparent("scan", pair[1])
        of_ys.append(structure)
        return _next_carry(of_carry, initial, pair[0]), [_as_tensor(y, tensors) for y in ys]

    result = run_loop(step, initial, rows, length, reverse=reverse)
    for final, first in zip(result.carry, initial):
        final._is_scalar = first._is_scalar
    return of_carry.unflatten(result.carry), of_ys[-1].unflatten(result.ys)


def _as_tensor(leaf: Any, others: list[Tensor]) -> Tensor:
    """A Python float takes the precision of the others, as it would in arithmetic with them."""
    if type(leaf) is Tensor:
        return leaf
    floats = [dtypes.part_of(x.dtype) for x in others if x.dtype.is_inexact]
    dtype = None
    if floats and isinstance(leaf, float | complex) and not isinstance(leaf, np.generic):
        dtype = functools.reduce(dtypes.promote, floats)
        dtype = dtypes.complex_for(dtype) if isinstance(leaf, complex) else dtype
    result = convert("scan", leaf, others[0].device if others else get_backend(), dtype)
    result._is_scalar = not (result._shape or isinstance(leaf, np.ndarray))
    return result


def _length(given: int | None, rows: list[Tensor], structure: Structure) -> int:
    lengths = {} if given is None else {as_int("scan", given, "length"): "length"}
    for x, route in zip(rows, structure.routes()):
        if not x._shape:
            raise TrivetValueError(
                f"scan: xs{spell(route)} has no axis to scan over; stack the steps in one tensor"
            )
        lengths.setdefault(len(x), f"xs{spell(route)}")
    if not lengths:
        raise TrivetValueError("scan: needs xs or a length")
    if len(lengths) > 1:
        listed = ", ".join(f"{length} in {name}" for length, name in lengths.items())
        raise TrivetValueError(f"scan: the numbers of steps must be equal, got {listed}")
    if (length := next(iter(lengths))) < 0:
        raise TrivetValueError(f"scan: length must not be negative, got {length}")
    return length


def _next_carry(structure: Structure, initial: list[Tensor], carry: Any) -> list[Tensor]:
    leaves = structure.match("scan: the carry must keep its form", carry, is_strict=True)
    for at, (new, old) in enumerate(zip(leaves, initial)):
        if isinstance(new, int | float | complex | np.ndarray | np.generic):
            leaves[at] = new = convert("scan", new, old.device, old.dtype)
        if not (type(new) is Tensor and new._shape == old._shape and new._kind is old._kind):
            places = [f" on {x.device}" if type(x) is Tensor else "" for x in (old, new)]
            here, there = places if all(places) and places[0] != places[1] else ("", "")
            raise TrivetTypeError(
                f"scan: carry{spell(list(structure.routes())[at])} must keep its type, but a step "
                f"turns {describe(old)}{here} into {describe(new)}{there}"
            )
    return leaves
