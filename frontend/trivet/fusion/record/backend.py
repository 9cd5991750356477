"""The primitives, recorded rather than run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend.protocol import Backend, Replay
from trivet.backend.verdicts import Verdict, join
from trivet.core.bind import active_modes
from trivet.core.primitives import Checks, Reduce
from trivet.core.profiling import record_allocation
from trivet.fusion.generator import Backlog, Generator, Graphs, Launch, Memory, Place, Queues
from trivet.fusion.layers import Layers
from trivet.fusion.plan.gpu_products import PaddingTest
from trivet.fusion.plan.opening import BINARY, Opener
from trivet.fusion.plan.planner import Planner
from trivet.fusion.plan.schedule import Traits
from trivet.fusion.record import lazy
from trivet.fusion.record.bounds import derive_bounds
from trivet.fusion.record.composites import OPENED, Composites
from trivet.fusion.record.index_checks import check_indices
from trivet.fusion.record.lazy import Lazy, new, outline
from trivet.fusion.record.masks import Masks
from trivet.fusion.record.recorder import Recorder
from trivet.fusion.record.replays import RememberedReplay
from trivet.fusion.record.writing import Writes
from trivet.fusion.run.calls import LibraryCalls, arranged
from trivet.fusion.run.graphs import GraphPool
from trivet.fusion.run.interpreter import Interpreter
from trivet.fusion.run.linking import Runtime
from trivet.fusion.run.plans import Tools
from trivet.fusion.run.runner import Runner
from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.dtypes import DType, default_int
from trivet.types.errors import BackendError
from trivet.types.layout import Axes, Box, Layout, Shape, common_shape, reorder, without
from trivet.types.scalars import Scalar

_LONGEST_CHAIN = 8  # of views, each of which is recorded again at every use
_OVERRIDES = (
    "signbit", "copysign", "roll", "getitem", "setitem", "write_masked_in_place", "counted_rows",
    "count_true",
)  # fmt: skip


def _decline(*args: Any) -> Any:
    """A plan then runs the operation's definition."""
    return NotImplemented


def _no_complex_product(backend: FusingBackend, name: str) -> BackendError:
    """Kernels reduce each part of a complex number alone, which is right only for a sum."""
    owner = type(backend).__name__
    return BackendError(f"{owner} has complex dtypes, so it must write `{name}` for their products")


def _unary(name: str) -> Any:
    def primitive(self: FusingBackend, x: Lazy) -> Lazy:
        result = self.recorder.record(name, x.shape, x.dtype, x)
        if x.dtype.is_integer and not self.defers_index_errors:
            derive_bounds(result, name, x)
        return result

    return primitive


def _binary(name: str, dtype: DType | None = None) -> Any:
    def primitive(self: FusingBackend, a: Lazy, b: Lazy) -> Lazy:
        return self.recorder.binary(name, a, b, dtype or a.dtype)

    return primitive


def _is_long_chain(x: Lazy) -> bool:
    length = 0
    while x.base is not None:
        x, length = x.base, length + 1
    return length >= _LONGEST_CHAIN


def _broadcast_shape(arrays: Sequence[Lazy]) -> Shape:
    return common_shape(*[x.shape for x in arrays])  # type: ignore[return-value]


class FusingBackend(Backend[Lazy]):
    """A backend whose primitives become the kernels of a `Generator`.

    A subclass calls `start` and writes what no kernel does: `from_host`, `to_host`, `matmul` and
    `argsort`. Those get their operands from `materialize` and return results through `adopt`.
    `start` adds the recorder's overrides to any that the subclass has by then.
    """

    deferred = True

    needs_alignment = True
    """Whether its kernels gain from knowing that addresses are aligned and sizes divide evenly."""
    fuses_vector_products = False
    """Whether a recorded product with a single row or column is a kernel, or the library's."""
    has_welford = False
    """Whether its kernels have the reduction `spread`, with which `var` and `std` take one pass."""
    gpu_padding: PaddingTest | None = None
    """Set if products are a GPU library's, whose `library_call` has `linear`: whether one of half
    types gains by padding, from its three sizes and whether its first operand lies transposed."""
    launch_cost = 1 << 19
    """How many elements a kernel could copy in the time that it takes to launch one."""

    def start(
        self,
        generator: Generator,
        queues: Queues | None = None,
        *,
        chain: Callable[[Sequence[Launch]], Launch] | None = None,
        interpreter: Interpreter | None = None,
        graphs: Graphs | None = None,
        layers: Layers | None = None,
        backlog: Backlog | None = None,
    ) -> None:
        """`chain` makes one launch of several, which takes their arguments joined."""
        self.generator = generator
        planner = Planner(generator, self.needs_alignment)
        opener = Opener(generator, self, self.has_welford)
        calls = LibraryCalls(self)
        pool = (
            GraphPool(graphs, planner, calls, lambda m: self.recorder.take_turn(m))
            if graphs
            else None
        )
        runtime = Runtime(generator, chain, calls, pool)
        traits = Traits(self.fuses_vector_products, self.launch_cost, layers, self.gpu_padding)
        self.runner = Runner(Tools(planner, opener, runtime, traits), interpreter, backlog)
        self.recorder = Recorder(self.runner, queues, not self.defers_index_errors)
        self.masks = Masks(self)
        self._writes = Writes(self.recorder, self.raise_if_failed)
        self.composites = Composites(self.recorder, Device("fusion", "types", self))
        self._record_library_calls()
        with contextlib.suppress(AttributeError):  # a property has the last word
            self.overrides = {**self._recorded_overrides(), **self.overrides}

    def _recorded_overrides(self) -> dict[str, Callable[..., Any]]:
        """Those that ask nothing more of a generator."""
        return {
            **{name: self.composites.opened(name) for name in OPENED},
            **{name: getattr(self, name) for name in _OVERRIDES},
            "vector_matmul": self.record_matmul,
        }

    def _record_library_calls(self) -> None:
        """Make the subclass's `matmul` and `argsort` wait on the tape, for a plan to call them."""
        self._own_calls: dict[str, Callable[..., Any]] = dict(self.overrides)
        self._own_calls.update(matmul=self.matmul, argsort=self.argsort)
        vars(self).update(matmul=self.record_matmul, argsort=self.record_argsort)

    # What a subclass builds on

    def materialize(self, *arrays: Lazy) -> list[Place]:
        """Where the values lie, once their work has been started. No stride is negative."""
        places = self.recorder.places(arrays)
        for at, (_, layout) in enumerate(places):
            if min((0, *layout.strides)) < 0:
                (places[at],) = self.recorder.places([FusingBackend.copy(self, arrays[at])])
        return places

    def adopt(self, memory: Memory, layout: Layout, dtype: DType) -> Lazy:
        """An array that owns this memory."""
        if active_modes():
            record_allocation(memory, memory.nbytes)
        self.recorder.count_input(memory)
        return lazy.stored(memory, layout, dtype)

    def lazy(self, x: Any) -> Lazy:
        """An operand for the tape, in a subclass whose arrays are not all `Lazy`."""
        return x  # type: ignore[no-any-return]

    def store_and_count(self, mask: Lazy) -> int:
        """How many elements of a mask are true. One kernel can compute both."""
        axes = tuple(range(len(mask.shape)))
        count = FusingBackend.sum(self, mask, axes, default_int(self.dtypes))
        self.evaluate([mask, count])
        return self.item(count)  # type: ignore[no-any-return]

    def library_call(self, name: str) -> Callable[..., Any]:
        """The function that a plan calls for an operation that no kernel does."""
        return self._own_calls.get(name, _decline)

    def record_matmul(self, a: Lazy, b: Lazy) -> Lazy:
        """Either operand may be a vector."""
        left, right = a.shape, b.shape
        batch: Any = common_shape(left[:-2], right[:-2]) if left[2:] or right[2:] else ()
        shape = (*batch, *left[-2:-1], *(right[-1:] if right[1:] else ()))
        if 0 in left or 0 in right:
            return FusingBackend.full(self, shape, 0.0 if a.dtype.is_float else 0, a.dtype)
        return self.recorder.record("matmul", shape, a.dtype, a, b)

    def record_argsort(self, x: Lazy, axis: int) -> Lazy:
        order: Lazy = self.composites.call("argsort", x, axis)
        order.bounds = 0, x.shape[axis] - 1
        return order

    def array_at(self, memory: Memory, layout: Layout, dtype: DType) -> Any:
        """An operand for a `library_call`."""
        return lazy.stored(memory, layout, dtype)

    def place_of(self, array: Any) -> Place:
        """Where the result of a `library_call` lies."""
        return self.materialize(array)[0]

    def rearranged(self, array: Any, layout: Layout, dtype: DType) -> Memory:
        """A copy of the result of a `library_call`, in a layout without gaps."""
        return arranged(self, lazy.stored(*self.place_of(array), dtype), layout)

    # Execution

    def capture(self, replay: Replay, written: Sequence[int]) -> Replay:
        """A call puts the function's part of the tape back whole, and runs it."""
        return RememberedReplay(self, replay, written)

    def evaluate(self, arrays: Sequence[Any]) -> None:
        self.recorder.places([x for x in arrays if type(x) is Lazy])

    def synchronize(self) -> None:
        """Start the writes and index checks that no read has; a subclass then waits for them."""
        with self.recorder.lock:
            self.recorder.flush()
            self.recorder.take_turn(())

    def pin(self, x: Lazy) -> Lazy:
        with self.recorder.lock:
            if x.base is not None:
                self.recorder.make_own(x)
            ((memory, _),) = self.recorder.places([x])
            self.recorder.clear_readers(memory)
            memory.is_shared, x.bounds = True, None
        return x

    # Creation and elementwise work

    def scalar(self, value: Scalar, dtype: DType) -> Lazy:
        return lazy.number(value, dtype)

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Lazy:
        result = self.recorder.constant(
            "full", shape, dtype, shape, lazy.number(value, dtype), dtype
        )
        result.bounds = (value, value) if dtype.is_integer else None  # type: ignore[assignment]
        return result

    def iota(self, size: int, dtype: DType) -> Lazy:
        result = self.recorder.constant("iota", (size,), dtype, size, dtype)
        result.bounds = 0, size - 1
        return result

    def _moving(self, name: str, shape: Shape, dtype: DType, sources: Any, *args: Any) -> Lazy:
        """Record an operation whose values are some of those of its sources."""
        result = self.recorder.record(name, shape, dtype, *args)
        if dtype.is_integer and not (self.defers_index_errors or sources[0].dtype.is_float):
            derive_bounds(result, "copy", *sources)
        return result

    def cast(self, x: Lazy, dtype: DType) -> Lazy:
        return self._moving("cast", x.shape, dtype, (x,), x, dtype)

    def bitcast(self, x: Lazy, dtype: DType) -> Lazy:
        return self.recorder.record("bitcast", x.shape, dtype, x, dtype)

    def real(self, x: Lazy) -> Lazy:
        return self.recorder.record("real", x.shape, dtypes.part_of(x.dtype), x)

    def imag(self, x: Lazy) -> Lazy:
        return self.recorder.record("imag", x.shape, dtypes.part_of(x.dtype), x)

    def make_complex(self, real: Lazy, imag: Lazy) -> Lazy:
        return self.recorder.binary("make_complex", real, imag, dtypes.complex_for(real.dtype))

    copy = _unary("copy")
    negative = _unary("negative")
    abs = _unary("abs")
    floor = _unary("floor")
    sqrt = _unary("sqrt")
    exp = _unary("exp")
    expm1 = _unary("expm1")
    log = _unary("log")
    log1p = _unary("log1p")
    sin = _unary("sin")
    cos = _unary("cos")
    tanh = _unary("tanh")
    erf = _unary("erf")
    add = _binary("add")
    subtract = _binary("subtract")
    multiply = _binary("multiply")
    divide = _binary("divide")
    floor_divide = _binary("floor_divide")
    remainder = _binary("remainder")
    pow = _binary("pow")
    atan2 = _binary("atan2")
    maximum = _binary("maximum")
    minimum = _binary("minimum")
    equal = _binary("equal", dtypes.bool)
    less = _binary("less", dtypes.bool)
    less_equal = _binary("less_equal", dtypes.bool)
    bitwise_and = _binary("bitwise_and")
    bitwise_or = _binary("bitwise_or")
    bitwise_xor = _binary("bitwise_xor")
    bitwise_left_shift = _binary("bitwise_left_shift")
    bitwise_right_shift = _binary("bitwise_right_shift")

    def where(self, condition: Lazy, a: Lazy, b: Lazy) -> Lazy:
        shape = _broadcast_shape((condition, a, b))
        return self._moving("where", shape, a.dtype, (a, b), condition, a, b)

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        """An update keeps its array, so that views of it stay good."""
        if dtype.is_complex and not in_place:
            return self.composites.on_complex(name, dtype)
        if not in_place or name not in BINARY or name == "pow" or dtype.is_complex:
            return None
        update = self._writes.update
        if operands[1] is dtype:
            return lambda a, b: update(name, a, b)
        return lambda a, b: update(name, a, FusingBackend.cast(self, b, dtype))

    def roll(self, x: Lazy, shifts: tuple[int, ...], axes: Axes) -> Lazy:
        """An override that makes one entry of it."""
        return self._moving("roll", x.shape, x.dtype, (x,), x, shifts, axes)

    def signbit(self, x: Lazy) -> Lazy:
        """An override that stores its operand, so that a NaN always shows the same sign."""
        return self.recorder.record("signbit", x.shape, dtypes.bool, x)

    def copysign(self, x: Lazy, of: Lazy) -> Lazy:
        """An override that stores `of`, so that a NaN always gives the same sign."""
        return self.recorder.binary("copysign", x, of, x.dtype)

    def threefry(self, key0: Lazy, key1: Lazy, low: Lazy, high: Lazy, is_second: Lazy) -> Lazy:
        """An override for a generator that renders this composite as one instruction."""
        operands = key0, key1, low, high, is_second
        return self.recorder.record(
            "threefry", _broadcast_shape(operands), dtypes.uint32, *operands
        )

    def random_words(self, key: Lazy, stream: int, count: int) -> Any:
        """Random words, computed from each element's position, so that neighbours share work."""
        if count >= 2**31:
            return NotImplemented
        number = lazy.number(stream, dtypes.uint32)
        return self.recorder.record("random_words", (count,), dtypes.uint32, key, number, count)

    # Views and writes

    def _view(self, x: Lazy, name: str, argument: Any, shape: Shape) -> Lazy:
        if x.base is not None and _is_long_chain(x):
            x = FusingBackend.copy(self, x)
        return new(shape, x.dtype, (name, argument), x)

    def reshape(self, x: Lazy, shape: Shape) -> Lazy:
        if x.base is not None and x.recipe[0] == "reshape":
            x = x.base
        return self._view(x, "reshape", shape, shape)

    def reshape_as_view(self, x: Lazy, shape: Shape) -> Lazy:
        return self.reshape(x, shape)

    def permute(self, x: Lazy, axes: Axes) -> Lazy:
        return self._view(x, "permute", axes, reorder(x.shape, axes))

    def broadcast(self, x: Lazy, shape: Shape) -> Lazy:
        return self._view(x, "broadcast", shape, shape)

    def slice(self, x: Lazy, box: Box) -> Lazy:
        return self._view(x, "getitem", box, outline(x.shape)[box].shape)

    def getitem(self, x: Lazy, key: Any) -> Any:
        """An override, with which a subscript costs no arithmetic until it is planned."""
        if x.base is not None and _is_long_chain(x):
            return NotImplemented
        if isinstance(key, np.integer):  # which would compare with a tuple as with an array
            key = int(key)
        like = outline(x.shape)[key]
        view = new(like.shape, x.dtype, ("getitem", key), x)
        return view if type(like) is np.ndarray else FusingBackend.copy(self, view)

    def setitem(self, x: Lazy, key: Any, value: Lazy) -> Any:
        """An override."""
        if isinstance(key, np.integer):
            key = int(key)
        shape = outline(x.shape)[key].shape
        if value.shape and value.shape != shape and common_shape(value.shape, shape) != shape:
            return NotImplemented
        return self._writes.write(x, ((key, shape),), value)

    def write_slice(self, x: Lazy, box: Box, value: Lazy) -> Lazy:
        self._writes.write(x, ((box, value.shape),), value)
        return x

    def write_masked_in_place(self, x: Lazy, mask: Lazy, values: Lazy) -> Any:
        """An override."""
        if values.shape:
            written = self.masks.expand(x, mask, values)
        else:
            written = FusingBackend.where(self, mask, values, x)
        self._writes.write(x, (), written)
        return x

    def counted_rows(self, x: Lazy, mask: Lazy) -> Any:
        """An override."""
        if not mask.shape or 0 in x.shape:
            return NotImplemented
        with self.recorder.lock:
            count = self.masks.counted(mask).trues
            return count, self.masks.select(x, mask, count)

    def count_true(self, mask: Lazy) -> Any:
        """An override."""
        if not mask.shape or 0 in mask.shape:
            return NotImplemented
        with self.recorder.lock:
            return self.masks.counted(mask).trues

    def _check_now(self, indices: Sequence[Lazy], checks: Checks) -> None:
        for index, check in zip(indices, checks):
            if check and not self.defers_index_errors:
                check_indices(self, index, check)

    def scatter(
        self, x: Lazy, indices: Sequence[Lazy], updates: Lazy, reduce: Reduce | None, checks: Checks
    ) -> Lazy:
        if reduce == "mul" and x.dtype.is_complex:
            raise _no_complex_product(self, "scatter")
        self._check_now(indices, checks)
        reports = self.defers_index_errors
        return self._writes.scatter(x, list(indices), updates, reduce, checks, reports)

    # Gathering and reducing

    def concat(self, parts: Sequence[Lazy], axis: int) -> Lazy:
        shape = list(parts[0].shape)
        for part in parts[1:]:
            shape[axis] += part.shape[axis]
        return self._moving("concat", tuple(shape), parts[0].dtype, parts, list(parts), axis)

    def gather(self, x: Lazy, indices: Sequence[Lazy], axis: int, checks: Checks) -> Lazy:
        self._check_now(indices, checks)
        if verdict := Verdict() if self.defers_index_errors and any(checks) else None:
            verdict.holds += 1
        shape = x.shape[:axis] + _broadcast_shape(indices) + x.shape[axis + len(indices) :]
        args = x, list(indices), axis, tuple(checks), verdict
        result = self._moving("gather", shape, x.dtype, (x,), *args)
        if verdict:
            result.doubts = join(result.doubts, frozenset([verdict]))
        return result

    def sum(self, x: Lazy, axes: Axes, dtype: DType) -> Lazy:
        return self.recorder.record("reduce", without(x.shape, axes), dtype, x, "sum", axes, dtype)

    def prod(self, x: Lazy, axes: Axes, dtype: DType) -> Lazy:
        if dtype.is_complex and self.library_call("prod") is _decline:
            raise _no_complex_product(self, "prod")
        return self.recorder.record("reduce", without(x.shape, axes), dtype, x, "prod", axes, dtype)

    def max(self, x: Lazy, axes: Axes) -> Lazy:
        return self._moving(
            "reduce", without(x.shape, axes), x.dtype, (x,), x, "max", axes, x.dtype
        )

    def min(self, x: Lazy, axes: Axes) -> Lazy:
        return self._moving(
            "reduce", without(x.shape, axes), x.dtype, (x,), x, "min", axes, x.dtype
        )

    def argmax(self, x: Lazy, axis: int) -> Lazy:
        shape, dtype = without(x.shape, (axis,)), default_int(self.dtypes)
        result = self.recorder.record("argmax", shape, dtype, x, axis)
        result.bounds = 0, x.shape[axis] - 1
        return result

    def cumsum(self, x: Lazy, axis: int) -> Lazy:
        return self.recorder.record("scan", x.shape, x.dtype, x, "sum", axis)

    def cumprod(self, x: Lazy, axis: int) -> Lazy:
        if x.dtype.is_complex and self.library_call("cumprod") is _decline:
            raise _no_complex_product(self, "cumprod")
        return self.recorder.record("scan", x.shape, x.dtype, x, "prod", axis)
