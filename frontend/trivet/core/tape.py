"""Records how values came about, for `trivet.transforms.autodiff` to walk backwards.

A value carries a `Trace`: its node on each tape that tracks it. An operation records on every open
tape that tracks an operand, so nested gradients need nothing more. A node points at its parents and
nothing points back, so work that no result depends on is freed at once.
"""

from __future__ import annotations

import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from trivet.core.tensor import Tensor, wrap
from trivet.core.tracing import active_tracer
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError
from trivet.types.layout import Shape

R = TypeVar("R", Tensor, tuple[Tensor, ...])

open_tapes: list[Tape] = []
_serials = itertools.count()


class TrackedExportError(TrivetTypeError):
    """A tracked value was about to go where its gradient would silently be zero."""


class Tape:
    """One differentiation. A tape opened later is an inner one, and has a greater `level`."""

    def __init__(self) -> None:
        self.level = next(_serials)
        self.thread = threading.get_ident()
        self.is_open = False
        self.is_spent = False
        self._nodes: list[weakref.ref[Node]] = []

    def open(self) -> None:
        self.is_open = True
        open_tapes.append(self)

    def close(self) -> None:
        """It may be called again, as after Ctrl-C."""
        self.is_open = False
        if self in open_tapes:
            open_tapes.remove(self)

    def release(self) -> None:
        """Drop all that was saved, also under values that have outlived the function."""
        self.is_spent = True
        for reference in self._nodes:
            if node := reference():
                node.clear()
        self._nodes.clear()


def is_differentiating() -> bool:
    """Whether this thread has a tape open."""
    return threading.get_ident() in [tape.thread for tape in open_tapes.copy()]


class Node:
    """One operation. `pulls` turn its results' cotangents into those of its arguments."""

    __slots__ = ("__weakref__", "name", "parents", "pulls", "serial", "types")

    def __init__(self, tape: Tape, name: str, results: Iterable[Tensor]) -> None:
        self.name = name
        self.serial = next(_serials)
        self.types: list[tuple[Shape, Kind]] = [(x._shape, x._kind) for x in results]
        self.parents: list[Parent] = []
        self.pulls: list[tuple[int | None, Callable[..., Any], dict[str, Any]]] = []
        tape._nodes.append(weakref.ref(self))

    def clear(self) -> None:
        self.parents, self.pulls = [], []


class Source(NamedTuple):
    node: Node
    result: int


class Parent(NamedTuple):
    position: int
    item: int | None
    """Its place in the argument, if that is a list."""
    source: Source


class Storage:
    """Stands for one run of a backend's memory, which several values may share."""

    __slots__ = ("_keepers",)

    def __init__(self) -> None:
        self._keepers: set[weakref.ref[Tape]] = set()

    def keep_for(self, tape: Tape) -> None:
        keeper = weakref.ref(tape)
        if keeper not in self._keepers:
            # In place, so that a tape of another thread is not lost.
            for old in self._keepers.copy():
                if not _is_live(old):
                    self._keepers.discard(old)
            self._keepers.add(keeper)

    @property
    def is_kept(self) -> bool:
        """Whether a tape still needs the present contents, so that a write must copy first."""
        return any(map(_is_live, self._keepers.copy()))


def _is_live(keeper: weakref.ref[Tape]) -> bool:
    return (tape := keeper()) is not None and not tape.is_spent


class Trace(NamedTuple):
    sources: dict[Tape, Source]
    storage: Storage


class Pull(NamedTuple):
    """A function of the cotangent and of what it `needs`: see `define_rule`."""

    position: int | None
    function: Callable[..., Any]
    needs: tuple[str, ...]


class Rule(NamedTuple):
    parameters: tuple[str, ...]
    pulls: tuple[Pull, ...]
    consumes: bool


RULES: dict[str, Rule] = {}


def define_rule(
    name: str,
    parameters: str,
    joint: Callable[..., Any] | None = None,
    /,
    *,
    consumes: bool = False,
    **separate: Callable[..., Any],
) -> None:
    """Give an operation's derivative: a function for each argument, or one for all of them.

    A function takes the cotangent, which for several results is a tuple with None for zero. Its
    other parameters name what the tape is to keep, and nothing else is kept: an argument, `out`,
    an argument's name and `_shape`, or `wanted`, a flag for each argument. It gives a cotangent
    (`joint`: one for each argument), or None for zero, that is new or a view of the one it got.
    Summing over broadcast axes and casting are done for it. With `consumes`, it may write to the
    cotangent. An argument with no function gets zero.
    """
    names = tuple(parameters.split())
    functions = [(None, joint)] if joint else [(names.index(n), f) for n, f in separate.items()]
    pulls = [Pull(at, f, tuple(inspect.signature(f).parameters)[1:]) for at, f in functions]
    RULES[name] = Rule(names, tuple(pulls), consumes)


def value_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.current()


def sources_of(x: Tensor) -> dict[Tape, Source]:
    """Its place on each open tape that tracks it."""
    return {tape: source for tape, source in _all_sources(x).items() if tape.is_open}


def _all_sources(x: Tensor) -> dict[Tape, Source]:
    trace = x._trace if x._view is None else x._view.current()._trace
    return trace.sources if trace else {}


def storage_of(x: Tensor) -> Storage:
    owner = x if x._view is None else x._view.base
    if owner._trace is None:
        owner._trace = Trace({}, Storage())
    return owner._trace.storage


def is_tracked(*args: Any) -> bool:
    for _, _, x in _tensors(args) if open_tapes else ():
        for tape in _all_sources(x):
            if tape.is_open:
                return True
    return False


def refuse_tracked(operation: str, *args: Any) -> None:
    if is_tracked(*args):
        raise TrackedExportError(
            f"{operation}: a gradient cannot follow this tensor out of trivet; "
            "pass stop_gradient(x) if it is not meant to"
        )


def _tensors(args: Sequence[Any]) -> list[tuple[int, int | None, Tensor]]:
    found: list[tuple[int, int | None, Tensor]] = []
    for position, arg in enumerate(args):
        if type(arg) is Tensor:
            found.append((position, None, arg))
        elif type(arg) is list:
            found += [(position, item, x) for item, x in enumerate(arg)]
    return found


def alias(x: Tensor, below: float = -1) -> Tensor:
    """The present value of `x` in the same memory, tracked only by tapes of a lower level."""
    result = wrap(value_of(x)._data, x._shape, x._kind)
    if tracer := active_tracer.get():
        tracer.alias(result, x)
    sources = {t: s for t, s in _all_sources(x).items() if t.level < below and t.is_open}
    result._trace = Trace(sources, storage_of(x))
    return result


def keep(item: Any, tape: Tape) -> Any:
    """What a tape holds of an argument: for a tensor, a value that no later write changes."""
    if type(item) is list or type(item) is tuple:
        return type(item)([keep(part, tape) for part in item])
    if type(item) is not Tensor:
        return item
    kept = alias(item, tape.level)
    base = item if item._view is None else item._view.base
    # A small part is copied, or the next write to the whole would have to copy all of that.
    if (base._views is not None and base._views.is_shared) or (
        base is not item and 8 * item.size < base.size
    ):
        kept = kept.copy()
    storage_of(kept).keep_for(tape)
    return kept


def parents_by_tape(args: Sequence[Any]) -> dict[Tape, list[Parent]]:
    parents: dict[Tape, list[Parent]] = {}
    for position, item, x in _tensors(args):
        for tape, source in _all_sources(x).items():
            if tape.is_open:
                parents.setdefault(tape, []).append(Parent(position, item, source))
    return parents


def add_nodes(
    name: str, parents: dict[Tape, list[Parent]], results: Sequence[Tensor]
) -> dict[Tape, Node]:
    """Make fresh tensors the results of one new node on each tape."""
    nodes = {tape: Node(tape, name, results) for tape in parents}
    for tape, node in nodes.items():
        node.parents = parents[tape]
    for number, result in enumerate(results):
        if result._kind.dtype.is_inexact:
            sources = {tape: Source(node, number) for tape, node in nodes.items()}
            result._trace = Trace(sources, result._trace.storage if result._trace else Storage())
    return nodes


def record(name: str, args: Sequence[Any], out: Tensor | tuple[Tensor, ...]) -> None:
    """Note an operation on each tape that tracks one of its arguments."""
    results = out if isinstance(out, tuple) else (out,)
    if not (results[0]._kind.dtype.is_inexact or any(r._kind.dtype.is_inexact for r in results)):
        return
    if not (parents := parents_by_tape(args)):
        return
    nodes = add_nodes(name, parents, results)
    if (rule := RULES.get(name)) is None:
        return  # an error only if a gradient comes to need it
    given = dict(zip(rule.parameters, args), out=out)
    for tape, node in nodes.items():
        tracked = [parent.position for parent in node.parents]
        kept: dict[str, Any] = {}
        for position, function, needs in rule.pulls:
            if position is None or position in tracked:
                own = {}
                for need in needs:
                    if need not in kept:
                        if need in given:
                            kept[need] = keep(given[need], tape)
                        elif need == "wanted":
                            kept[need] = tuple([at in tracked for at in range(len(args))])
                        else:
                            kept[need] = _shape(given, need)
                    own[need] = kept[need]
                node.pulls.append((position, function, own))


def _shape(given: dict[str, Any], need: str) -> Any:
    arg = given[need.removesuffix("_shape")]
    return [x._shape for x in arg] if type(arg) is list else None if arg is None else arg._shape


def as_one_node(name: str, function: Callable[..., R], *args: Any) -> R:
    """Run `function` unseen by the tapes, and record it as one operation, with the rule `name`."""
    if not is_tracked(*args):
        return function(*args)
    result = function(*[_untracked(arg) for arg in args])
    record(name, args, result)
    return result


def _untracked(arg: Any) -> Any:
    return (
        alias(arg) if type(arg) is Tensor else list(map(alias, arg)) if type(arg) is list else arg
    )
