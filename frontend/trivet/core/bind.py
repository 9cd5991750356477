"""The one way from a checked operation to a backend, through the modes of this thread or task."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from trivet.core.tensor import Tensor, keepers_of, wrap
from trivet.types.device import Device, Kind
from trivet.types.errors import BackendError, TrivetError, TrivetMemoryError

if TYPE_CHECKING:
    from trivet.core.op import Op
    from trivet.transforms.autodiff.tape import Node
    from trivet.types.scalars import Scalar

R = TypeVar("R")
Native = Callable[..., Any]
Modes = tuple["Mode", ...]


class Mode:
    """Something that sees every operation: a tape, a batcher, `compile`'s tracer or a profile."""

    level = 0
    """Modes of a higher level come first. Transforms take `levels`, and observers are below 0."""
    is_tracer = is_batcher = False
    repeats = False
    """Whether what it sees once is done many times, as in the function of a `scan`."""

    def apply(
        self, op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], below: Modes
    ) -> Any:
        """The result, most likely from `proceed`, or `NotImplemented` to run the definition."""
        raise NotImplementedError

    def absence(self) -> Exception | None:
        """The error, if any, for a use of one of its tensors where it is not on the stack."""
        return None

    def run(self, function: Callable[[], R]) -> R:
        """Call a function with this mode on the stack."""
        try:
            try:
                self.push()
                return function()
            finally:
                self.pop()
        finally:
            self.pop()  # again, in case of Ctrl-C

    def push(self) -> None:
        mode_stack.set(_with_mode(self, active_modes()))

    def pop(self) -> None:
        """It may be called again, as after Ctrl-C."""
        mode_stack.set(tuple([mode for mode in active_modes() if mode is not self]))


class Tracing(Mode):
    """A mode that logs a program, and so must also hear of what is no operation.

    Only the innermost is told. It tells the next one out.
    """

    is_tracer = True

    def value_of(self, x: Tensor) -> Tensor:
        """A view's value, derived where the log shows it, whatever the view remembers."""
        raise NotImplementedError

    def fix_views_of(self, base: Tensor) -> None:
        """The log holds only while the views of this base lie where they do."""
        raise NotImplementedError

    def alias(self, result: Tensor, x: Tensor, below: float) -> None:
        """`result` has the value of `x`, for the tapes below this level."""
        raise NotImplementedError

    def scalar(self, operation: str, value: Scalar, kind: Kind) -> Tensor:
        """A Python number as an operand."""
        raise NotImplementedError

    def assign(self, base: Tensor, value: Tensor) -> None:
        """`base` is about to take this value."""
        raise NotImplementedError

    def refuse_read(self) -> None:
        """Values are about to leave trivet."""
        raise NotImplementedError


levels = itertools.count(1)
mode_stack: ContextVar[Modes] = ContextVar("trivet.modes", default=())
active_modes = mode_stack.get


def _with_mode(mode: Mode, modes: Modes) -> Modes:
    return tuple(sorted((mode, *modes), key=lambda each: -each.level))


def active_tracer() -> Tracing | None:
    for mode in active_modes():
        if mode.is_tracer:
            return mode  # type: ignore[return-value]
    return None


def bind(op: Op, *args: Any) -> Any:
    """Run an operation. The backend gets arrays for tensors, in lists too, and dtypes for kinds."""
    modes, arrays = active_modes(), []
    for arg in args:
        if type(arg) is Tensor:
            if arg._view is not None:
                arg = value_of(arg)
            node = arg._node
            if node is not None and (node.below is not None or node.tape not in modes):
                modes = _with_tapes(node, modes)
            kind, arg = arg._kind, arg._array
        elif type(arg) is Kind:
            kind, arg = arg, arg.dtype
        elif type(arg) is list:
            parts, arg = arg, []
            for part in map(value_of, parts):
                kind = part._kind
                if part._node is not None:
                    modes = _with_tapes(part._node, modes)
                arg.append(part._array)
        arrays.append(arg)
    native = op.native(kind.backend)
    result = proceed(op, args, native, arrays, modes)
    if result is NotImplemented:
        return op.fall_back(args)
    if op.is_view:
        result._keepers = keepers_of(args[0])
    return result


def _with_tapes(node: Node | None, modes: Modes) -> Modes:
    """A tensor brings its open tapes along, since a gradient's function may use other threads."""
    while node is not None:
        if node.tape not in modes:
            if node.tape.is_open:
                modes = _with_mode(node.tape, modes)
            elif error := node.tape.absence():
                raise error
        node = node.below
    return modes


def proceed(
    op: Op, args: Sequence[Any], native: Native | None, arrays: list[Any], modes: Modes
) -> Any:
    """Pass a call to the next mode, and after the last to the backend, which may decline."""
    if modes:
        return modes[0].apply(op, args, native, arrays, modes[1:])
    if native is None:
        return NotImplemented
    try:
        data = native(*arrays)
    except Exception as error:
        reraise(error, device_among(args))
    if data is NotImplemented:
        op.check_may_decline(args)
        return data
    types = op.type_rule(*args)
    return wrap(data, types[0], types[1]) if type(types) is tuple else _results(op, data, types)


def _results(op: Op, data: Any, types: Any) -> Any:
    """See `Op` for the other forms that a type rule gives."""
    if types is None:
        return data
    if not (isinstance(data, (tuple, list)) and data):
        raise BackendError(f"{op.name}: the override must return a tuple of its results")
    if callable(types):
        types, data = types(data[0]), data[1:]
    if op.has_residuals and len(data) == len(types) - len(op.residuals):
        types = [*types[: len(data)], *[None] * len(op.residuals)]
    if len(data) != (wanted := len(types) - types.count(None)):
        raise BackendError(f"{op.name}: the override returned {len(data)} arrays, not {wanted}")
    arrays = iter(data)
    return tuple([own and wrap(next(arrays), *own) for own in types])


def device_among(args: Sequence[Any]) -> Device:
    first = next(arg for arg in args if type(arg) in (Tensor, Kind, list))
    device: Device = (first[0] if type(first) is list else first).device
    return device


def reraise(error: Exception, device: Device) -> NoReturn:
    """Raise a backend's error again, as trivet's own if it means that memory ran out."""
    if not isinstance(error, TrivetError) and device.backend.is_out_of_memory(error):
        raise TrivetMemoryError(f"out of memory on {device}") from error
    raise error


def value_of(x: Tensor) -> Tensor:
    """A tensor whose array and node are those of `x` at present: `x` itself, if it can be."""
    view = x._view
    if view is None:
        return x
    if active_modes() and (tracer := active_tracer()):
        return tracer.value_of(x)
    if view.source is view.base._array and view.base._node is None:
        return x
    value = view.value
    return view.derived_value() if value is None else value


def plain_array(x: Tensor) -> Any:
    """The array for a call that goes past `bind`, or None if a tape may have to see the call."""
    view = x._view
    if view is not None and (view.source is not view.base._array or view.base._node is not None):
        x = value_of(x)
    return x._array if x._node is None else None


def unwrap(x: Tensor) -> Any:
    """The backend's array for the tensor's present value."""
    return x._array if x._view is None else value_of(x)._array
