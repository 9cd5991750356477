"""Operations, each declared once. Their registry is the list of what a backend may override."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from trivet.core.bind import Native, bind, device_among
from trivet.core.tensor import Tensor
from trivet.types.device import Kind
from trivet.types.errors import BackendError
from trivet.types.layout import Shape

if TYPE_CHECKING:
    from trivet.backend.protocol import Backend

P = ParamSpec("P")
R = TypeVar("R")
Type = tuple[Shape, Kind]
Types = list[Type]

OPS: dict[str, Op] = {}
"""The primitives and the composites, by the names that a backend knows them by."""


class Op:
    """An operation on checked, positional arguments. Calling it is `bind`.

    The type rule takes the same arguments. It gives a shape and a kind, or for several results a
    list of those, with None for one that is not wanted. If the operation `is_counted` it gives a
    function of the count, and if the result is a Python value, None.
    """

    definition: Callable[..., Any] | None = None
    """The same in other operations, for where a backend has no native call or declines."""
    declaration: Callable[..., Any] | None = None
    """What states the parameters, if the definition does not."""
    derivative: Rule | None = None
    """Without one, a gradient goes through the definition."""
    batching: Callable[..., Any] | None = None
    """How `vmap` runs it, as `batching(call, *args)`; without that, through the definition.

    The `BatchedCall` says which tensors have the batch as a first axis more. Each result has that
    axis too, and is new unless the operation is a view. `NotImplemented` asks for the definition.
    """
    may_decline = True
    consumes = False
    """Whether it may write to its first operand, which the caller must not use again."""
    is_elementwise = False
    is_view = False
    """Whether the result may share memory with the first operand."""
    is_counted = False
    """Whether its shapes depend on values, through a count that comes before the arrays."""
    residuals: tuple[str, ...] = ()
    """The names of further results that only serve the derivative. They may all be omitted."""
    reads_values = False
    """Whether values decide what it does or raises, so that a trace must repeat it whole."""

    def __init__(self, name: str, type_rule: Callable[..., Any], **traits: Any) -> None:
        self.name = name
        self.type_rule = type_rule
        for trait, value in traits.items():
            getattr(self, trait)  # which refuses a misspelt one
            setattr(self, trait, value)
        self.has_residuals = bool(self.residuals)

    __call__ = bind

    def native(self, backend: Backend[Any]) -> Native | None:
        return None

    def check_may_decline(self, args: Sequence[Any]) -> None:
        if not self.may_decline:
            raise BackendError(
                f"{self.name}: {device_among(args)} returned NotImplemented, "
                "but this call may not decline"
            )

    def fall_back(self, args: Sequence[Any]) -> Any:
        """The result by the definition."""
        assert self.definition is not None
        results = self.definition(*args)
        for result in results if type(results) is tuple else (results,):
            if type(result) is Tensor and result._is_scalar and id(result) not in map(id, args):
                result._is_scalar = False  # as an override's result would be
        if self.has_residuals:
            results += (None,) * (len(self.type_rule(*args)) - len(results))
        return results


class Primitive(Op):
    """An operation that is a method of every backend."""

    may_decline = False

    def native(self, backend: Backend[Any]) -> Native | None:
        return getattr(backend, self.name)  # type: ignore[no-any-return]


def primitive(name: str, type_rule: Callable[..., Any], **traits: bool) -> Callable[..., Tensor]:
    OPS[name] = Primitive(name, type_rule, **traits)
    return OPS[name]


class Composite(Op, Generic[P, R]):
    """An operation that a backend may override, and whose definition declares the arguments."""

    definition: Callable[P, R]

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def native(self, backend: Backend[Any]) -> Native | None:
        return backend.overrides.get(self.name) if overrides.are_on else None


def composite(
    type_rule: Callable[..., Any], **traits: Any
) -> Callable[[Callable[P, R]], Composite[P, R]]:
    """Declare an operation by its definition, whose name it takes."""

    def declare(definition: Callable[P, R]) -> Composite[P, R]:
        name = definition.__name__.lstrip("_")
        op: Composite[P, R] = Composite(name, type_rule, definition=definition, **traits)
        OPS[name] = op
        return op

    return declare


def operation(name: str, **traits: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare one that no backend sees, so that a tape or a trace takes it for a single step."""
    return lambda definition: Op(name, lambda *_: None, definition=definition, **traits)  # type: ignore[return-value]


def on_all_examples(call: Any, *args: Any) -> Any:
    """The batching rule of a check that gives nothing, and takes any leading axes."""
    return call.op(*args)


def like_first(x: Tensor, *_: object) -> Type:
    """The type rule of an operation that keeps shape and dtype."""
    return x._shape, x._kind


def like_wanted(g: Tensor, shapes: tuple[Shape | None, ...], *_: object) -> list[Type | None]:
    """The type rule of several cotangents, given their shapes, or None where none is wanted."""
    return [None if shape is None else (shape, g._kind) for shape in shapes]


class Pull(NamedTuple):
    """A function of the cotangent, and for each further parameter a place among the arguments."""

    function: Callable[..., Any]
    needs: tuple[tuple[int | None, bool], ...]
    """-1 is the result, and None is `wanted`. The flag says that only the shape is needed."""


class Rule(NamedTuple):
    separate: dict[int, Pull]
    joint: Pull | None = None
    consumes: bool = False


def parameters_of(function: Any) -> list[str]:
    """The names of the arguments of a function or an operation."""
    if isinstance(function, Op):
        function = function.definition or function.declaration
    return [name for name in inspect.signature(function).parameters if name != "self"]


def define_rule(
    op: str | Callable[..., Any],
    joint: Callable[..., Any] | None = None,
    /,
    *,
    consumes: bool = False,
    **separate: Callable[..., Any],
) -> None:
    """Give an operation's derivative: a function for each argument, or one for all of them.

    A function takes the cotangent, which for several results is a tuple with None for zero. Its
    other parameters name what the tape is to keep, and nothing else is kept: an argument or a
    residual, `out`, an argument's name and `_shape`, or `wanted`, a flag for each argument. It
    gives a cotangent (`joint`: one for each argument), or None for zero, that is new or a view of
    the one it got. Summing over broadcast axes and casting are done for it. With `consumes`, it
    may write to the cotangent. An argument with no function gets zero.
    """
    declared: Any = OPS[op] if isinstance(op, str) else op
    names = [*parameters_of(declared), *declared.residuals]
    places = {name: at for at, name in enumerate(names)} | {"out": -1, "wanted": None}

    def pull(function: Callable[..., Any]) -> Pull:
        needs = parameters_of(function)[1:]
        return Pull(
            function, tuple([(places[n.removesuffix("_shape")], n not in places) for n in needs])
        )

    pulls: Any = {places[name]: pull(function) for name, function in separate.items()}
    declared.derivative = Rule(pulls, joint and pull(joint), consumes)
    clear_function_caches()


class _Overrides:
    def __init__(self) -> None:  # an instance's own attribute is the quickest to read
        self.are_on = os.environ.get("TRIVET_OVERRIDES") != "0"


overrides = _Overrides()
# Tables of backends' functions, which must be emptied when overrides or backends are switched.
function_caches: list[dict[Any, Any]] = []


class OverrideTable(dict[Kind, Native | None]):
    """One override of each kind's backend, or None, for a caller that does without `bind`."""

    def __init__(self, name: str) -> None:
        self._name = name
        function_caches.append(self)

    def __missing__(self, kind: Kind) -> Native | None:
        native = self[kind] = kind.backend.overrides.get(self._name) if overrides.are_on else None
        return native


@contextlib.contextmanager
def use_overrides(enabled: bool) -> Iterator[None]:
    """Switch backends' overrides of composites on or off, for the whole process."""
    previous = overrides.are_on
    _switch_overrides(enabled)
    try:
        yield
    finally:
        _switch_overrides(previous)


def _switch_overrides(enabled: bool) -> None:
    if enabled != overrides.are_on:
        overrides.are_on = enabled
        clear_function_caches()


def clear_function_caches() -> None:
    """Make trivet ask again for the calls of backends, after one has changed."""
    for cache in function_caches:
        cache.clear()
