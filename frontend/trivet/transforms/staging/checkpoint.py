"""`checkpoint`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from trivet.core.op import Op, Rule
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias, is_tracked
from trivet.ops.checks.arguments import check_callable
from trivet.transforms.autodiff.tape import is_differentiating, tapes_of
from trivet.transforms.batching.steps import attach_step
from trivet.transforms.staging.stager import Stager, overwrite_mark

P = ParamSpec("P")
R = TypeVar("R")

_CHECKPOINT = Op("checkpoint", lambda *_: None, derivative=Rule({}))


def checkpoint(function: Callable[P, R], /) -> Callable[P, R]:
    """A function that does what this one does, but whose gradient keeps only what it reads.

    The backward pass computes the rest again from a log of its operations. The function itself runs
    once, so it may close over weights, draw random numbers and write to running statistics.

    >>> block = tv.checkpoint(lambda x: tv.square(3 * x))
    >>> tv.grad(block)(2.0).item()
    36.0
    """
    check_callable("checkpoint", function)

    @functools.wraps(function, updated=())
    def checkpointed(*args: P.args, **kwargs: P.kwargs) -> R:
        if not is_differentiating():
            return function(*args, **kwargs)
        stager = Stager("checkpoint")
        result = stager.run(lambda: function(*args, **kwargs))
        _put_on_tapes(stager)
        return result

    return checkpointed


def _put_on_tapes(stager: Stager) -> None:
    """Make one step of the call. Its results are all that outlives it, returned or not."""
    made = [(x, slot) for x, slot in stager.survivors() if slot not in stager.inputs]
    outputs = [(x, slot) for x, slot in made if stager.outer_tapes(x)]
    if not outputs:
        return
    staged = stager.staged([], [slot for _, slot in outputs])
    inputs = [stager.inputs[slot].value for slot in staged.inputs]
    tracked = {at for at, x in enumerate(inputs) if is_tracked(x)}

    def pull(g: Any, kept: list[Tensor]) -> list[Tensor | None]:
        given = enumerate(g if type(g) is tuple else (g,))
        cotangents = {at: part for at, part in given if part is not None}
        parts = staged.pull_back(kept, sorted(tracked & staged.sources_of(cotangents)), cotangents)
        return list(map(parts.get, range(len(kept))))

    fresh = [alias(x) for x, _ in outputs]
    results = attach_step(_CHECKPOINT, tapes_of(*inputs), pull, inputs, inputs, fresh)
    for (x, _), result in zip(outputs, results):
        overwrite_mark(x, result)
