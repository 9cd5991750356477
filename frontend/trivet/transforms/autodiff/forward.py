"""Forward mode, from the rules of reverse mode.

A pullback is linear in its cotangent. So its own pullback, wherever that is taken, is its
transpose: the map from the arguments' tangents to the results'.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.core import primitives
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_flag, check_callable, describe
from trivet.ops.creation.constructors import ones_like
from trivet.ops.creation.conversion import beside
from trivet.transforms.autodiff.gradients import with_pullback
from trivet.transforms.autodiff.linearity import transposing
from trivet.transforms.autodiff.tape import tapes_of
from trivet.transforms.trees import flatten, tree_leaves
from trivet.types.errors import TrivetTypeError, TrivetValueError

Leaves = list[Any]


def is_inexact(leaf: object) -> bool:
    return type(leaf) is Tensor and leaf._kind.dtype.is_inexact


def transposed(
    operation: str, value: Any, pullback: Callable[[Any], Any]
) -> Callable[[Leaves], Leaves]:
    """A function from a tangent for each leaf of the arguments to one for each leaf of `value`.

    In both lists None stands for zero.
    """
    results, structure = flatten(operation, value)

    def pull(seeds: Leaves) -> Leaves:
        cotangent, tapes = structure.unflatten(seeds), (*transposing.get(), *tapes_of(*seeds))
        return tree_leaves(call_with(transposing, tapes, lambda: pullback(cotangent)))

    # At zero, a rule would take a result for unused, and not say that it has no derivative.
    seeds = [ones_like(x) if is_inexact(x) else None for x in results]
    cotangents, push, _ = with_pullback(operation, pull, [seeds], False)
    likes = [primitives.zeros((), x._kind) if is_inexact(x) else None for x in cotangents]
    shapes = [np.shape(x) if like is None else x._shape for x, like in zip(cotangents, likes)]

    def checked(tangent: Any, like: Tensor | None, shape: tuple[int, ...]) -> Tensor | None:
        if tangent is None or like is None:
            return None
        given = beside(operation, tangent, like, like.dtype)
        if given.shape != shape:
            raise TrivetValueError(
                f"{operation}: a tangent has shape {given.shape}, but its primal has shape {shape}"
            )
        return given

    return lambda tangents: push(list(map(checked, tangents, likes, shapes)))[0]


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    /,
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Call a function, and get `(result, tangent)`, or with `has_aux` `(result, tangent, aux)`.

    `primals` are the arguments, and `tangents` a direction in the same form, with None for zero.
    The tangent of the result is its derivative in that direction; that of integers is zeros.

    >>> y, slope = tv.jvp(lambda x: x * x, (tv.asarray([1.0, 3.0]),), (tv.asarray([1.0, 10.0]),))
    >>> y.tolist(), slope.tolist()
    ([1.0, 9.0], [2.0, 60.0])
    """
    has_aux = as_flag("jvp", has_aux, "has_aux")
    check_callable("jvp", function)
    for name, given in (("primals", primals), ("tangents", tangents)):
        if not isinstance(given, tuple | list):
            raise TrivetTypeError(
                f"jvp: {name} must be a tuple with an entry for each argument, "
                f"got {describe(given)}"
            )
    structure = flatten("jvp", tuple(primals))[1]
    direction = structure.match("jvp", tuple(tangents), lambda part: part is None)
    value, pullback, aux = with_pullback("jvp", function, primals, has_aux)
    results, outline = flatten("jvp", value)
    pushed = transposed("jvp", value, pullback)(direction)
    tangent = outline.unflatten([_zero(x) if t is None else t for x, t in zip(results, pushed)])
    return (value, tangent, aux) if has_aux else (value, tangent)


def _zero(result: Any) -> Any:
    if type(result) is Tensor:
        return primitives.zeros(result._shape, result._kind)
    return np.zeros_like(result) if isinstance(result, np.ndarray) else type(result)()
