"""The mode of one `vmap`, which turns an operation on an example into one on the whole batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from trivet.core import primitives
from trivet.core.batches import Batch, BatchError, batched
from trivet.core.bind import Mode, Modes, Native, levels, mode_stack, proceed, value_of
from trivet.core.op import Op, Pull, Rule
from trivet.core.program import leaves
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor, keepers_of
from trivet.core.tracking import alias, is_tracked
from trivet.transforms.autodiff.gradients import vjp
from trivet.transforms.autodiff.tape import drop_spent
from trivet.transforms.batching.call import BatchedCall

R = TypeVar("R")

_HOLDERS = (Tensor, list, tuple)


class Batcher(Mode):
    """Tapes opened inside it see single examples, and the modes outside it see whole batches."""

    is_batcher = True
    is_open = False
    """In a chain of nodes it stands where a tape does, but it follows no gradient."""

    def __init__(self, size: int) -> None:
        self.size, self.level = size, next(levels)
        self.is_spent = False

    def run(self, function: Callable[[], R]) -> R:
        try:
            return super().run(function)
        finally:
            self.is_spent = True

    def absence(self) -> BatchError:
        """The error for a use of a batched tensor outside the `vmap`."""
        if self.is_spent:
            return BatchError(
                "vmap: a batched tensor was used after its function returned; "
                "return it instead of storing it"
            )
        return BatchError(
            "vmap: a batched tensor was used in another thread; "
            "start that work with contextvars.copy_context().run"
        )

    def enter(self, stacked: Tensor) -> Tensor:
        """One example of a tensor's present value. A write to either leaves the other alone."""
        result = batched(self, alias(stacked, math.inf))
        keepers: Any = keepers_of(result)
        drop_spent(keepers)
        keepers.append(self)
        return result

    def varies(self, x: object) -> bool:
        """Whether this is a tensor with a value for each example."""
        if type(x) is not Tensor:
            return False
        batch = value_of(x)._array
        return type(batch) is Batch and batch.tape is self

    def outside(self, x: Tensor) -> Tensor:
        """A value as the modes outside see it: with the batch axis if it `varies`."""
        value = x if x._view is None else value_of(x)
        batch, node = value._array, value._node
        if type(batch) is Batch and batch.tape is self:
            batch.stacked._keepers = keepers_of(x)
            return batch.stacked
        return alias(x, self.level) if node is not None and node.tape.level > self.level else x

    def stacked(self, x: Tensor) -> Tensor:
        """The same, with the batch axis in any case. It is to be read only."""
        value = self.outside(x)
        return value if self.varies(x) else primitives.broadcast(value, (self.size, *x._shape))

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        varying = []
        for array in arrays:
            for part in array if type(array) is list else (array,):
                if type(part) is Batch and part.tape is self:
                    if self.is_spent:  # in a copy of the context that has outlived the call
                        raise part.absence()
                    varying.append(part.stacked)
        if not varying:
            return _each_tensor(self._adopt, proceed(op, args, native, arrays, below))
        if op.batching is None and op.derivative is None and op.definition is not None:
            return self._by_definition(op, args) if op.is_counted else NotImplemented
        call, outer = BatchedCall(op, self.size, varying), _each_tensor(self.outside, args)
        result = call_with(mode_stack, below, lambda: _on_batch(call, args, outer))
        return result if result is NotImplemented else _each_tensor(self._example, result)

    def _adopt(self, result: Tensor) -> Tensor:
        result._made_in = self.level
        return result

    def _example(self, stacked: Tensor) -> Tensor:
        return batched(self, stacked if stacked._view is None else alias(stacked, math.inf))

    def _by_definition(self, op: Op, args: Sequence[Any]) -> Any:
        try:
            return op.fall_back(_each_tensor(lambda x: alias(x, self.level + 1), args))
        except BatchError:
            raise BatchError(
                "vmap: the shape of this result depends on batched values, as that of x[mask], "
                "nonzero or unique does, so the examples' results could not be stacked; keep the "
                "shape fixed, as where(mask, x, 0) does"
            ) from None


def _each_tensor(function: Callable[[Tensor], Any], item: Any) -> Any:
    """An operation's arguments or results, with `function` of each tensor."""
    if type(item) is Tensor:
        return function(item)
    if type(item) is list or type(item) is tuple:
        return type(item)([_each_tensor(function, x) if type(x) in _HOLDERS else x for x in item])
    return item


def _on_batch(call: BatchedCall, example: Sequence[Any], args: Sequence[Any]) -> Any:
    op = call.op
    # No backend is asked for the results of an empty batch.
    if not call.size and type(types := op.type_rule(*example)) in (tuple, list):
        zeros = [own and primitives.zeros((0, *own[0]), own[1]) for own in _listed(types)]
        return tuple(zeros) if type(types) is list else zeros[0]
    result = NotImplemented if op.batching is None else op.batching(call, *args)
    if result is not NotImplemented:
        return result
    if op.definition is None:
        return _one_by_one(call, args)
    if op.derivative is not None and is_tracked(*leaves(args)):
        return _with_own_derivative(call, args)
    return NotImplemented


def _listed(types: Any) -> Any:
    return types if type(types) is list else [types]


def _one_by_one(call: BatchedCall, args: Sequence[Any]) -> Any:
    """For an operation that has neither a rule nor a definition."""

    def example(at: int, x: Tensor) -> Tensor:
        return x[at, ...] if call.is_batched(x) else x

    def joined(parts: Sequence[Any]) -> Any:
        if type(parts[0]) is Tensor:
            return primitives.concat([primitives.reshape(x, (1, *x._shape)) for x in parts], 0)
        return parts[0] and tuple(map(joined, zip(*parts)))

    picks = [functools.partial(example, at) for at in range(call.size)]
    return joined([call.op(*_each_tensor(pick, args)) for pick in picks])


def map_examples(size: int, function: Callable[..., Any], args: Any, flags: Sequence[bool]) -> Any:
    """`vmap` for an operation's arguments and results. A flag says that a tensor is batched."""
    batcher, flag = Batcher(size), iter(flags)

    def mapped() -> Any:
        result = function(*_each_tensor(lambda x: batcher.enter(x) if next(flag) else x, args))
        return _each_tensor(lambda x: primitives.copy(batcher.stacked(x)), result)

    return batcher.run(mapped)


def _with_own_derivative(call: BatchedCall, args: Sequence[Any]) -> Any:
    """The definition on a batch, as one step for the tapes outside, which must not go through it.

    Its derivative is the operation's own, mapped over the examples.
    """
    op, size = call.op, call.size
    tensors = [x for x in leaves(args) if type(x) is Tensor]
    flags = list(map(call.is_batched, tensors))
    outline = _each_tensor(lambda _: Tensor, args)

    def operation(*given: Tensor) -> Any:
        return op(*_filled(outline, iter(given)))

    def pull(g: Any, wanted: tuple[bool, ...], *given: Tensor) -> list[Tensor | None]:
        def of_example(g: Any, *own: Tensor) -> list[Tensor | None]:
            def of_wanted(chosen: list[Any]) -> Any:
                result = operation(*[x if y is None else y for x, y in zip(own, chosen)])
                is_one = op.has_residuals or (type(result) is tuple and len(result) == 1)
                return result[0] if is_one else result

            pullback = vjp(of_wanted, [x if flag else None for x, flag in zip(own, wanted)])[1]
            return pullback(g)[0]  # type: ignore[no-any-return]

        of_results = [True for part in leaves(g) if part is not None]
        # The cotangent of a shared argument is summed over the batch, as after any broadcast.
        return map_examples(size, of_example, (g, *given), of_results + flags)  # type: ignore[no-any-return]

    needs = ((None, False), *[(at, False) for at in range(len(tensors))])
    return Op(
        op.name,
        lambda *_: [],
        definition=lambda *given: map_examples(size, operation, given, flags),
        derivative=Rule({}, Pull(pull, needs)),
        residuals=op.residuals,
    )(*tensors)


def _filled(outline: Any, tensors: Any) -> Any:
    if type(outline) is list or type(outline) is tuple:
        return type(outline)([_filled(part, tensors) for part in outline])
    return next(tensors) if outline is Tensor else outline
