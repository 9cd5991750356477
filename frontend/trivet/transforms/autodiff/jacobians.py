"""Whole matrices of derivatives: a pullback, or its transpose, mapped over a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend.selection import get_backend
from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.ops.creation.constructors import eye, ones_like
from trivet.ops.creation.conversion import convert
from trivet.transforms.autodiff.forward import Leaves, is_inexact, transposed
from trivet.transforms.autodiff.gradients import check_derivative_options, of_chosen, with_pullback
from trivet.transforms.batching.mapping import vmap
from trivet.transforms.trees import flatten, tree_leaves
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError

__all__ = ["hessian", "jacobian"]

# Forward mode must first transpose the pullback, so it needs a lead to be worth it.
_FORWARD_LEAD = 2


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The derivative of each element of a function's result by each of an argument, as a function.

    It has shape `result.shape + argument.shape`. For trees, each leaf of the result becomes a tree
    like the argument. `argnums` and `has_aux` are as for `grad`. The arguments must be real.

    >>> tv.jacobian(lambda x: x[:2] * x[2])(tv.asarray([1.0, 2.0, 3.0])).tolist()
    [[3.0, 0.0, 1.0], [0.0, 3.0, 2.0]]
    """
    return _jacobian("jacobian", function, argnums, has_aux)


def hessian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`, of shape `result.shape + argument.shape * 2`.

    >>> tv.hessian(lambda x: x[0] * x[1] ** 2)(tv.asarray([1.0, 3.0])).tolist()
    [[0.0, 6.0], [6.0, 2.0]]
    """
    return _jacobian("hessian", _jacobian("hessian", function, argnums, has_aux), argnums, has_aux)


def _jacobian(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    check_derivative_options(operation, function, argnums, has_aux)

    def tensors(leaves: Leaves) -> list[Tensor]:
        return [x if type(x) is Tensor else convert(operation, x, get_backend()) for x in leaves]

    @functools.wraps(function, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        restricted, primals = of_chosen(operation, function, argnums, args, kwargs)
        value, pullback, aux = with_pullback(operation, restricted, primals, has_aux)
        arguments, inner = flatten(operation, primals if np.ndim(argnums) else primals[0])
        results, outer = flatten(operation, value)
        inputs, outputs = tensors(arguments), tensors(results)
        if any(x.dtype.is_complex for x in inputs):
            raise TrivetTypeError(
                f"{operation}: needs real arguments, since a complex one has a derivative for each "
                "of its parts; pass those apart, or use jvp"
            )
        is_tall = _count(outputs) > _FORWARD_LEAD * _count(inputs)
        if is_tall or any(y.dtype.is_complex for y in outputs):
            push = transposed(operation, value, pullback)
            blocks = {(row, at): b for (at, row), b in _on_bases(push, inputs, -1).items()}
        else:
            blocks = _on_bases(lambda g: tree_leaves(pullback(outer.unflatten(g))), outputs, 0)
        rows = [
            inner.unflatten([_block(y, x, blocks.get((row, at))) for at, x in enumerate(inputs)])
            for row, y in enumerate(outputs)
        ]
        return (outer.unflatten(rows), aux) if has_aux else outer.unflatten(rows)

    return derivative


def _count(leaves: list[Tensor]) -> int:
    return sum([x.size for x in leaves if is_inexact(x)])


def _on_bases(
    linear: Callable[[Leaves], Leaves], leaves: list[Tensor], axis: int
) -> dict[tuple[int, int], Tensor]:
    """What a linear function gives for a one in each element, along a new axis.

    The key is the place of the leaf with the one, and that of the result.
    """

    def of_unit(at: int, unit: Tensor) -> dict[tuple[int, int], Tensor]:
        parts = linear([unit if place == at else None for place in range(len(leaves))])
        return {(at, place): part for place, part in enumerate(parts) if is_inexact(part)}

    blocks = {}
    for at, x in enumerate(leaves):
        if is_inexact(x) and x.size == 1:  # as for a loss, where a batch would only cost time
            blocks.update(of_unit(at, ones_like(x)))
        elif is_inexact(x):
            units = eye(x.size, dtype=x.dtype, device=x.device)
            mapped = vmap(functools.partial(of_unit, at), out_axes=axis)
            blocks.update(mapped(primitives.reshape(units, (x.size, *x._shape))))
    return blocks


def _block(y: Tensor, x: Tensor, found: Tensor | None) -> Tensor:
    """The derivatives of `y` by `x`, in the precision of `x` as a gradient is."""
    if found is None:
        return primitives.zeros(y._shape + x._shape, x._kind)
    dtype = dtypes.complex_for(x.dtype) if y.dtype.is_complex else x.dtype
    return convert("jacobian", primitives.reshape(found, y._shape + x._shape), x.device, dtype)
