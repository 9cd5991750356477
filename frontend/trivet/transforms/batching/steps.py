"""A call that each tape takes for one step, whatever `vmap`s lie between the tapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from trivet.core import primitives
from trivet.core.batches import batched, batchers_of
from trivet.core.bind import active_tracer, value_of
from trivet.core.op import Op
from trivet.core.program import leaves
from trivet.core.tensor import Tensor, scalar_like
from trivet.transforms.autodiff.tape import Tape
from trivet.transforms.batching.batcher import Batcher, map_examples
from trivet.transforms.trees import flatten, map_tensors, tree_leaves
from trivet.types import dtypes

StepPull = Callable[[Any, Any], Sequence[Tensor | None]]
"""From the results' cotangents and the residuals, a cotangent of just each argument's shape."""


def attach_step(
    op: Op,
    tapes: Sequence[Tape],
    pull: StepPull,
    residuals: Any,
    args: Sequence[Any],
    results: list[Tensor],
) -> list[Tensor]:
    """Put new, untracked results on the tapes, the outermost first, and give them as they are then.

    A tape outside a `vmap` holds whole batches, so it gets `pull` mapped over the examples.
    """
    tensors = [x for x in (*args, *results, *tree_leaves(residuals)) if type(x) is Tensor]
    batchers = [batcher for x in tensors for batcher in batchers_of(value_of(x))]
    batcher = max(batchers, key=lambda each: each.level, default=None)
    stager: Any = active_tracer()
    if stager and stager.level > (batcher.level if batcher else 0):
        # The tapes outside a `checkpoint` or a `scan` see the step when its log is run again.
        if outer := [tape for tape in tapes if tape.level < stager.level]:
            stager.attach_step(op, outer, pull, residuals, args, results)
            tapes = tapes[len(outer) :]
    elif batcher and (outer := [tape for tape in tapes if tape.level < batcher.level]):
        stacked = attach_step(
            op,
            outer,
            _mapped(batcher, pull, residuals, args),
            map_tensors(op.name, batcher.outside, residuals),
            [batcher.outside(x) if type(x) is Tensor else x for x in args],
            [
                batcher.outside(x) if batcher.varies(x) else primitives.copy(batcher.stacked(x))
                for x in results
            ],
        )
        results = [scalar_like(batched(batcher, x), like) for x, like in zip(stacked, results)]
        tapes = tapes[len(outer) :]
    for tape in tapes:
        kept = map_tensors(op.name, tape.keep, residuals)
        tape.attach_several(op, [(pull, [kept], tape.parents_of(args))], results)
    return results


def _mapped(batcher: Batcher, pull: StepPull, residuals: Any, args: Sequence[Any]) -> StepPull:
    size, have_axis = batcher.size, list(map(batcher.varies, args))
    flags = [batcher.varies(x) for x in tree_leaves(residuals) if type(x) is Tensor]

    def mapped(g: Any, residuals: Any) -> list[Tensor | None]:
        kept, structure = flatten("vmap", residuals)
        parts = map_examples(
            size,
            lambda g, kept: list(pull(g, structure.unflatten(kept))),
            (g, kept),
            [True for part in leaves(g) if part is not None] + flags,
        )
        return [
            x
            if x is None or has_axis
            else primitives.accumulate("sum", x, (0,), dtypes.widened(x.dtype))
            for x, has_axis in zip(parts, have_axis)
        ]

    return mapped
