"""A list of bound operations with slots, and the straight-line Python that repeats it."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trivet.core.bind import Native, bind, unwrap
from trivet.core.codegen import Source
from trivet.core.op import Op
from trivet.core.scopes import call_with
from trivet.core.tensor import Tensor, wrap
from trivet.types.defaults import chosen_float, scoped_float
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import IndexCheck
from trivet.types.layout import Shape

_NO_RESIDUAL: Any = object()  # since a backend's array may be None


class Slot(NamedTuple):
    """Stands for one value of a tensor."""

    number: int
    shape: Shape
    kind: Kind


class SlotTable(dict[int, tuple[weakref.ref[Tensor], Slot]]):
    """Tensors' slots by identity. It keeps no tensor alive, so an id may come round again."""

    def find(self, x: Tensor) -> Slot | None:
        entry = self.get(id(x))
        return entry[1] if entry and entry[0]() is x else None

    def assign(self, x: Tensor, slot: Slot) -> None:
        self[id(x)] = weakref.ref(x), slot


class Number(NamedTuple):
    """Stands for a varying float."""

    slot: int


class Step(NamedTuple):
    op: Op
    native: Native | None
    """The backend's call, if that alone always does the work."""
    args: Sequence[Any]
    results: Slot | tuple[Slot | None, ...]
    default_float: DType | None

    @property
    def may_raise(self) -> bool:
        """Whether other values could make it raise. Then it runs even if its result is unused."""
        return self.op.reads_values or any(type(a) is IndexCheck for a in leaves(self.args))

    def refuse_decline(self) -> None:
        self.op.check_may_decline([slot.kind for slot in leaves(self.results)])


class Assign(NamedTuple):
    """An input gets a new value."""

    position: int
    value: Slot


class Program:
    def __init__(self) -> None:
        self.inputs: list[Slot] = []
        self.steps: list[Step | Assign] = []
        self.constants: dict[Slot, Any] = {}
        self._numbers = itertools.count()

    def new_slot(self, like: Tensor) -> Slot:
        return Slot(next(self._numbers), like._shape, like._kind)

    def function(self, outputs: Sequence[Slot], *, bound: bool = False) -> Callable[..., Any]:
        """A `Replay` of the steps that matter, which lets go of each array after its last use.

        If it is `bound`, every step goes through `bind`, so that modes see it.
        """
        source = Source("replay", "state, numbers")

        def spell(item: Any, as_tensor: bool = False) -> str:
            if type(item) is Slot:
                is_constant = item in self.constants
                array = source.name(self.constants[item]) if is_constant else f"v{item.number}"
                if not as_tensor:
                    return array
                return f"{source.name(_wrapped)}({array}, {source.name(item)})"
            if type(item) is Number:
                return f"numbers[{item.slot}]"
            if type(item) in (list, tuple) and {Slot, Number} & set(map(type, leaves(item))):
                parts = "".join(f"{spell(part, as_tensor)}, " for part in item)
                return f"[{parts}]" if type(item) is list else f"({parts})"
            return source.name(item.dtype if type(item) is Kind and not as_tensor else item)

        def target(results: Any) -> str:
            if type(results) is tuple:
                return f"[{', '.join(map(target, results))}]"
            return spell(results) if results in live else "_"

        backwards, live = [f"return [{', '.join(map(spell, outputs))}]"], set(outputs)
        for step in reversed(self.steps):
            if isinstance(step, Assign):
                line, used = f"state[{step.position}] = {spell(step.value)}", {step.value}
            elif step.may_raise or live.intersection(leaves(step.results)):
                is_direct = step.native is not None and not bound
                args = [spell(arg, not is_direct) for arg in step.args]
                args = args if is_direct else [source.name(step), *args]
                function = source.name(step.native if is_direct else _interpret)
                line = f"{target(step.results)} = {function}({', '.join(args)})"
                if is_direct:
                    refusal = f"{source.name(step)}.refuse_decline()"
                    line = f"if ({line.replace('=', ':=', 1)}) is NotImplemented: {refusal}"
                used = {item for item in leaves(step.args) if type(item) is Slot}
            else:
                continue
            backwards += [f"del v{slot.number}" for slot in used - live - self.constants.keys()]
            backwards.append(line)
            live |= used
        source.lines += [f"{target(slot)} = state[{at}]" for at, slot in enumerate(self.inputs)]
        source.lines += reversed(backwards)
        return source.function()


def leaves(item: Any) -> Iterator[Any]:
    """What an operation's arguments or results hold, in lists and tuples too."""
    if type(item) in (list, tuple):
        for part in item:
            yield from leaves(part)
    else:
        yield item


def _wrapped(array: Any, slot: Slot) -> Tensor | None:
    return None if array is _NO_RESIDUAL else wrap(array, slot.shape, slot.kind)


def _interpret(step: Step, *args: Any) -> Any:
    if chosen_float() is step.default_float:
        results = bind(step.op, *args)
    else:
        results = call_with(scoped_float, step.default_float, lambda: bind(step.op, *args))
    if type(step.results) is Slot:
        return unwrap(results)
    return [_NO_RESIDUAL if x is None else unwrap(x) for x in results or ()]
