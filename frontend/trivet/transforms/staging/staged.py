"""A logged function, which any transform can run again, since each step goes through `bind`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from trivet.core import writes
from trivet.core.program import Slot, Step, leaves
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor
from trivet.core.tracking import alias
from trivet.transforms.autodiff.gradients import pull_once
from trivet.types.defaults import chosen_float, scoped_float


def slots_in(item: Any) -> list[Slot]:
    return [leaf for leaf in leaves(item) if type(leaf) is Slot]


class Staged:
    """A function from the values of its inputs to those of its outputs.

    It may consume an input's memory, unless a tape or a `vmap` keeps that.
    """

    def __init__(
        self, steps: Sequence[Step], inputs: Sequence[Slot], outputs: Sequence[Slot], checks: bool
    ) -> None:
        """Steps that no output needs are dropped. With `checks`, those that may raise stay."""
        self.inputs, self.outputs = inputs, outputs
        self.used = set(outputs)
        self._plan: list[tuple[Step, set[Slot]]] = []
        """Each step, and the values that it is the last to use."""
        for step in reversed(steps):
            if not self.used.isdisjoint(slots_in(step.results)) or (checks and step.may_raise):
                last = set(slots_in(step.args)) - self.used
                self._plan.append((step, last))
                self.used |= last
        self._plan.reverse()

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        # Aliases, since a step may move its operand to other memory.
        values = {slot: alias(x, math.inf) for slot, x in zip(self.inputs, inputs)}

        def value(item: Any) -> Any:
            if type(item) is Slot:
                return values[item]
            return type(item)(map(value, item)) if type(item) in (list, tuple) else item

        def run(step: Step) -> None:
            args = value(step.args)
            if step.op.consumes:
                args[0] = alias(args[0], math.inf)
                writes.prepare_write(args[0])
            values.update(zip(leaves(step.results), leaves(step.op(*args))))

        for step, last in self._plan:
            if chosen_float() is step.default_float:
                run(step)
            else:
                call_with(scoped_float, step.default_float, functools.partial(run, step))
            for slot in last:
                del values[slot]
        return [values[slot] for slot in self.outputs]

    def restricted(self, places: Collection[int]) -> Staged:
        """What gives only the outputs at these places, for inputs that have passed all checks."""
        steps = [step for step, _ in self._plan]
        return Staged(steps, self.inputs, [self.outputs[at] for at in places], False)

    def sources_of(self, places: Collection[int]) -> set[int]:
        """The places of the inputs that the outputs at these places depend on."""
        used = self.restricted(places).used
        return {at for at, slot in enumerate(self.inputs) if slot in used}

    def pull_back(
        self, inputs: Sequence[Tensor], wanted: Collection[int], cotangents: dict[int, Tensor]
    ) -> dict[int, Tensor]:
        """Run it again, for the cotangents of the wanted inputs from those of some outputs."""
        function: Callable[..., list[Tensor]] = self.restricted(cotangents)
        parts: dict[int, Tensor] = pull_once(
            lambda chosen: function([chosen.get(at, x) for at, x in enumerate(inputs)]),
            {at: inputs[at] for at in wanted},
            list(cotangents.values()),
        )
        return parts
