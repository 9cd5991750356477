"""`vmap`: how arguments enter a batch, and how results and writes leave it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from trivet.backend.selection import get_backend
from trivet.core import primitives, views
from trivet.core.batches import BatchError
from trivet.core.tensor import Tensor, keepers_of
from trivet.core.tracking import alias
from trivet.ops.checks.arguments import (
    as_int,
    check_callable,
    check_tensor,
    describe,
    is_torch_tensor,
    possible_shape,
)
from trivet.ops.creation.conversion import convert
from trivet.transforms.batching import rules_composites, rules_primitives
from trivet.transforms.batching.batcher import Batcher
from trivet.transforms.batching.call import moved
from trivet.transforms.trees import Structure, flatten, flatten_transparent, spell
from trivet.types.errors import TrivetTypeError, TrivetValueError

_REGISTERED = rules_composites, rules_primitives


def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that maps this one over an axis of its arguments, and stacks the results.

    `function` is written for one example, and is called once, on batched tensors. `in_axes` is the
    axis to map over, None for an argument that all examples share, or a tuple with one of those for
    each positional argument; for a tree it may be a tree of them. Arrays passed by keyword are
    mapped over their first axis. `out_axes` says in the same way where results get the new axis.
    A write to a mapped argument reaches the caller's tensor when the function returns.

    >>> x = tv.asarray([[1, 2, 3], [4, 5, 6]])
    >>> tv.vmap(lambda row, i: row[i])(x, tv.asarray([2, 0])).tolist()
    [3, 4]
    >>> tv.vmap(tv.matmul, in_axes=(1, None))(x, tv.asarray([10, 1])).tolist()
    [14, 25, 36]
    """
    check_callable("vmap", function)

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten("vmap", (args, kwargs))
        axes = _axes_of_arguments(in_axes, args, structure, leaves)
        sources = {
            at: _source(leaf, axis, structure, at)
            for at, (leaf, axis) in enumerate(zip(leaves, axes))
            if axis is not None
        }
        batcher = Batcher(_common_size(sources, structure))
        shared = [x for x, axis in zip(leaves, axes) if axis is None and type(x) is Tensor]

        def call() -> Any:
            entries = {at: _Entry.of(batcher, source) for at, source in sources.items()}
            given = [entries[at].example if at in entries else x for at, x in enumerate(leaves)]
            own_args, own_kwargs = structure.unflatten(given)
            results, outline = flatten_transparent("vmap", function(*own_args, **own_kwargs))
            places = _axes("out_axes", outline, out_axes)
            taken: set[int] = set()
            device = next(iter(sources.values())).tensor.device
            for at, (x, place) in enumerate(zip(results, places)):
                is_data = place is not None and not isinstance(x, Tensor | str)
                own = convert("vmap", x, device) if is_data else x
                results[at] = _result(batcher, own, place, taken)
            return results, outline, _writes(batcher, list(entries.values()), shared)

        results, outline, writes = batcher.run(call)
        for target, values in writes:
            target[...] = values
        return outline.unflatten(results)

    return mapped


class _Source(NamedTuple):
    tensor: Tensor
    axis: int


class _Entry(NamedTuple):
    source: _Source
    example: Tensor
    array: Any
    """That of `example` before any write."""

    @staticmethod
    def of(batcher: Batcher, source: _Source) -> _Entry:
        x = source.tensor
        # Memory that another library has is written in place, whoever needs the old values.
        x = primitives.copy(x) if views.is_shared(x) else x
        example = batcher.enter(moved(x, source.axis, 0))
        example._is_scalar = not example._shape  # as an item of a loop over a vector is
        return _Entry(source, example, example._array)


def _is_axis(item: object) -> bool:
    return item is None or isinstance(item, Number)


def _axes(name: str, structure: Structure, axes: Any) -> list[int | None]:
    found = structure.match(f"vmap: {name}", axes, _is_axis)
    return [None if axis is None else as_int("vmap", axis, f"each of {name}") for axis in found]


def _axes_of_arguments(
    in_axes: Any, args: tuple[Any, ...], structure: Structure, leaves: list[Any]
) -> list[int | None]:
    if isinstance(in_axes, tuple | list):
        if len(in_axes) != len(args):
            raise TrivetValueError(
                f"vmap: in_axes has {len(in_axes)} entries, "
                f"but the call has {len(args)} positional arguments"
            )
    elif not _is_axis(in_axes):
        raise TrivetTypeError(
            "vmap: in_axes must be an integer, None or a tuple with an entry for each positional "
            f"argument, got {describe(in_axes)}"
        )
    axes = _axes("in_axes", structure.children[0], in_axes)
    return axes + [0 if isinstance(x, Tensor | np.ndarray) else None for x in leaves[len(axes) :]]


def _name(structure: Structure, at: int) -> str:
    _, (_, argument), *rest = list(structure.routes())[at]
    return f"argument {argument}{spell(tuple(rest))}"


def _source(leaf: Any, axis: int, structure: Structure, at: int) -> _Source:
    if isinstance(leaf, np.ndarray):
        leaf = convert("vmap", leaf, get_backend())
    if is_torch_tensor(leaf):
        check_tensor("vmap", leaf, _name(structure, at))
    if type(leaf) is not Tensor:
        raise TrivetTypeError(
            f"vmap: needs a tensor to map over in {_name(structure, at)}, got {describe(leaf)}; "
            "give it None in in_axes if the examples share it"
        )
    if not -leaf.ndim <= axis < leaf.ndim:
        raise TrivetValueError(
            f"vmap: cannot map over axis {axis} of {_name(structure, at)}, "
            f"which has shape {leaf.shape}"
        )
    return _Source(leaf, axis % leaf.ndim)


def _common_size(sources: dict[int, _Source], structure: Structure) -> int:
    sizes = {source.tensor._shape[source.axis]: at for at, source in reversed(sources.items())}
    if not sizes:
        raise TrivetValueError("vmap: needs at least one tensor to map over")
    if len(sizes) > 1:
        pairs = sorted(sizes.items(), key=lambda pair: pair[1])
        listed = ", ".join(f"{size} in {_name(structure, at)}" for size, at in pairs)
        raise TrivetValueError(f"vmap: the mapped axes must have one size, got {listed}")
    return next(iter(sizes))


def _result(batcher: Batcher, x: Any, axis: int | None, taken: set[int]) -> Any:
    """A result with the batch axis, in memory of its own. Others have the memory in `taken`."""
    if axis is None or type(x) is not Tensor:
        if batcher.varies(x):
            raise BatchError("vmap: out_axes is None for a result that differs between examples")
        return x
    possible_shape("vmap", (batcher.size, *x._shape))
    if not -x.ndim - 1 <= axis <= x.ndim:
        raise TrivetValueError(
            f"vmap: out_axes has axis {axis} for a result of shape {x.shape} in each example"
        )
    stacked, keepers = moved(batcher.stacked(x), 0, axis % (x.ndim + 1)), keepers_of(x)
    is_whole = x._view is None or (x._view.writable and x.size == x._view.base.size)
    is_private = batcher.varies(views.base_of(x)) and batcher not in keepers  # type: ignore[comparison-overlap]
    if is_whole and is_private and id(keepers) not in taken:
        taken.add(id(keepers))
        return alias(stacked, math.inf)
    return primitives.copy(stacked)


def _writes(
    batcher: Batcher, entries: list[_Entry], shared: list[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    """Each mapped argument that the function wrote to, and its new values."""
    writes = []
    for entry in entries:
        if entry.example._array is not entry.array:
            target, axis = entry.source
            others = [other.source.tensor for other in entries if other is not entry] + shared
            if any(views.base_of(other) is views.base_of(target) for other in others):
                raise BatchError(
                    "vmap: the function writes to a mapped argument that is a view of the same "
                    "tensor as another argument, which would not show the write; pass that tensor "
                    "once, or a copy()"
                )
            writes.append((target, moved(batcher.stacked(entry.example), 0, axis)))
    return writes
