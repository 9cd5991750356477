"""The primitives, recorded rather than run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from trivet.backend.protocol import Backend, Replay
from trivet.backend.verdicts import Verdict, join
from trivet.core.primitives import Checks, Reduce
from trivet.fusion.generator import Generator, Memory, Queues
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.scatter import Scatters
from trivet.fusion.record.index_checks import IndexChecker
from trivet.fusion.record.recorder import Lazy, Recorder
from trivet.fusion.run.capture import Capture
from trivet.fusion.run.freezing import Freezer
from trivet.fusion.run.recording import Place, Recording, active_recording
from trivet.types import dtypes
from trivet.types.dtypes import DType, default_int
from trivet.types.layout import WHOLE, Axes, Box, Layout, Shape, box_along
from trivet.types.scalars import Scalar

_MAX_INLINE_PARTS = 8
_LEAST_SCAN_PARTS = 16  # fewer do not repay a second pass


def _unary(op: str) -> Any:
    def primitive(self: FusingBackend, x: Lazy) -> Lazy:
        node = x.node
        return self._recorder.record(Node(op, node.shape, node.dtype, (node,)))

    return primitive


def _binary(op: str, dtype: DType | None = None) -> Any:
    def primitive(self: FusingBackend, a: Lazy, b: Lazy) -> Lazy:
        inputs = x, y = a.node, b.node
        shape = x.shape if x.shape == y.shape or not y.shape else graph.broadcast_shape(inputs)
        return self._recorder.record(Node(op, shape, dtype or x.dtype, inputs))

    return primitive


class FusingBackend(Backend[Lazy]):
    """A backend whose primitives become the kernels of a `Generator`.

    A subclass calls `start` and writes what no kernel does: `from_host`, `to_host`, `matmul` and
    `argsort`. Those get their operands from `materialize` and return results through `adopt`.
    """

    deferred = True

    freezer: Freezer | None = None
    """What lets a compiled function start all its launches at once, if the device can."""

    def start(self, generator: Generator, queues: Queues | None = None) -> None:
        self._recorder = Recorder(generator, not self.defers_index_errors, queues)
        self.replay_lock = self._recorder.lock
        self._index_checker = IndexChecker(self._recorder, self.to_host)
        self._scatters = Scatters(self._recorder, self.argsort, self.defers_index_errors)

    def capture(self, replay: Replay, written: Sequence[int]) -> Replay:
        return Capture(self._recorder, replay, written, self.freezer).run

    @property
    def recording(self) -> Recording | None:
        """Where to note library calls, while the work of a compiled function is being recorded."""
        return active_recording.get()

    def materialize(self, *arrays: Lazy, noted: bool = False) -> list[Place]:
        """Where the values lie, once their work has been started. No stride is negative.

        Unless their use will be `noted` in the `recording`, that cannot be replayed.
        """
        if not noted and (recording := self.recording):
            recording.is_spoilt = True
        nodes = [array.node for array in arrays]
        self.evaluate(arrays)
        if any(map(_runs_backwards, nodes)):
            nodes = [graph.copy(n) if _runs_backwards(n) else n for n in nodes]
            self._recorder.evaluate(nodes)
        return [(node.memory, node.layout) for node in nodes]

    def adopt(self, memory: Memory, layout: Layout, dtype: DType) -> Lazy:
        """An array that owns this memory."""
        return self._recorder.adopt(memory, layout, dtype)

    def evaluate(self, arrays: Sequence[Any]) -> None:
        self._recorder.evaluate([x.node for x in arrays if type(x) is Lazy], reuse=True)

    def synchronize(self) -> None:
        """Start the index checks that no read has; a subclass then waits for them."""
        self._recorder.run_checks()

    def pin(self, x: Lazy) -> Lazy:
        self._recorder.pin(x)
        return x

    def scalar(self, value: Scalar, dtype: DType) -> Lazy:
        return Lazy(graph.constant(value, dtype))

    def full(self, shape: Shape, value: Scalar, dtype: DType) -> Lazy:
        return self._recorder.record(graph.constant(value, dtype, shape))

    def iota(self, size: int, dtype: DType) -> Lazy:
        return self._recorder.record(graph.positions(size, dtype))

    def cast(self, x: Lazy, dtype: DType) -> Lazy:
        return self._recorder.record(graph.cast(x.node, dtype))

    def bitcast(self, x: Lazy, dtype: DType) -> Lazy:
        return self._recorder.record(graph.bitcast(x.node, dtype))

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
        return self._recorder.record(graph.elementwise("where", condition.node, a.node, b.node))

    def signbit(self, x: Lazy) -> Lazy:
        """An override that stores its operand, so that a NaN always shows the same sign."""
        is_set = graph.elementwise("less", graph.bits_of(x.node), 0, dtype=dtypes.bool)
        return self._recorder.record(is_set)

    def copysign(self, x: Lazy, of: Lazy) -> Lazy:
        """An override that stores `of`, so that a NaN always gives the same sign."""
        signed = dtypes.SIGNED[x.node.dtype.bits]
        least, greatest = signed.limits
        size = graph.elementwise("bitwise_and", graph.bitcast(x.node, signed), greatest)
        sign = graph.elementwise("bitwise_and", graph.bits_of(of.node), least)
        bits = graph.elementwise("bitwise_or", size, sign)
        return self._recorder.record(graph.bitcast(bits, x.node.dtype))

    def threefry(self, key0: Lazy, key1: Lazy, low: Lazy, high: Lazy, is_second: Lazy) -> Lazy:
        """An override for a generator that renders this composite as one instruction."""
        operands = [operand.node for operand in (key0, key1, low, high, is_second)]
        return self._recorder.record(graph.elementwise("threefry", *operands, dtype=dtypes.uint32))

    def random_words(self, key: Lazy, stream: int, count: int) -> Any:
        """Random words, computed from each element's position, so that neighbours share work."""
        if count >= 2**31:
            return NotImplemented
        halves = [graph.sliced(key.node, (half,)) for half in (0, 1)]
        position = graph.cast(graph.positions(count, dtypes.int32), dtypes.uint32)
        return self._recorder.record(graph.elementwise("random_word", *halves, position, stream))

    def reshape(self, x: Lazy, shape: Shape) -> Lazy:
        if x.node.op == "copy":
            # A plain copy keeps its source's memory order, which the new shape may not fit.
            with self._recorder.lock:  # or another thread could run it, and write to the source
                if x.node.op == "copy":
                    x = self._recorder.record(graph.copy(x.node.inputs[0], row_major=True))
        return self._recorder.view(x, graph.reshape, shape)

    def permute(self, x: Lazy, axes: Axes) -> Lazy:
        return self._recorder.view(x, graph.permute, axes)

    def broadcast(self, x: Lazy, shape: Shape) -> Lazy:
        return self._recorder.view(x, graph.broadcast, shape)

    def slice(self, x: Lazy, box: Box) -> Lazy:
        return self._recorder.view(x, graph.sliced, box)

    def write_slice(self, x: Lazy, box: Box, value: Lazy) -> Lazy:
        window = graph.sliced(x.node, box)
        is_whole = math.prod(window.shape) == math.prod(x.node.shape)
        if _is_shared(x):
            self.raise_if_failed(value)  # another library would never learn that it has failed
        elif is_whole and not graph.is_same_place(window, value.node):
            # Nothing of `x` is left, so the write can wait and fuse like any other work.
            new = value.node
            new = new if window.shape == x.node.shape else graph.reshape(new, x.node.shape)
            steps = tuple([WHOLE if isinstance(entry, int) else entry for entry in box])
            return self._recorder.record(graph.copy(graph.sliced(new, steps)))
        with self._recorder.lock:
            if not graph.is_same_place(window, value.node):
                self._recorder.prepare_write(x.node)
                self._recorder.evaluate([graph.put(graph.sliced(x.node, box), value.node)])
            added = value.node.doubts
            x.node.doubts = added if is_whole else join(x.node.doubts, added)
        return x

    def concat(self, parts: Sequence[Lazy], axis: int) -> Lazy:
        joined = graph.concat([part.node for part in parts], axis)
        if len(parts) <= _MAX_INLINE_PARTS:
            return self._recorder.record(joined)
        # One kernel, launched for each part, serves any number of them.
        result = self.adopt(*self._recorder.allocate(joined.shape, joined.dtype), joined.dtype)
        start = 0
        for part in joined.inputs:
            box = box_along(axis, len(part.shape), slice(start, start + part.shape[axis]))
            self._recorder.evaluate([graph.put(graph.sliced(result.node, box), part)])
            start += part.shape[axis]
        result.node.doubts = joined.doubts
        return result

    def _check_now(self, indices: Sequence[Lazy], checks: Checks) -> None:
        for index, check in zip(indices, checks):
            if check:
                if recording := self.recording:
                    recording.is_spoilt = True  # its launches would not check later indices
                self._index_checker.check(index.node, check)

    def gather(self, x: Lazy, indices: Sequence[Lazy], axis: int, checks: Checks) -> Lazy:
        if not self.defers_index_errors:
            self._check_now(indices, checks)
        verdict = Verdict() if self.defers_index_errors and any(checks) else None
        safe = self._recorder.safe_indices(indices, checks, verdict)
        return self._recorder.record(graph.gather(x.node, safe, axis))

    def scatter(
        self, x: Lazy, indices: Sequence[Lazy], updates: Lazy, reduce: Reduce | None, checks: Checks
    ) -> Lazy:
        if not self.defers_index_errors:
            self._check_now(indices, checks)
        if is_shared := _is_shared(x):  # another library would never learn of a failure
            for source in (*indices, updates):
                self.raise_if_failed(source)
        x = self._scatters.run(x, indices, updates, reduce, checks)
        if is_shared:
            self.raise_if_failed(x)
        return x

    def sum(self, x: Lazy, axes: Axes, dtype: DType) -> Lazy:
        return self._recorder.record(graph.reduce("sum", graph.cast(x.node, dtype), axes))

    def prod(self, x: Lazy, axes: Axes, dtype: DType) -> Lazy:
        return self._recorder.record(graph.reduce("prod", graph.cast(x.node, dtype), axes))

    def max(self, x: Lazy, axes: Axes) -> Lazy:
        return self._recorder.record(graph.reduce("max", x.node, axes))

    def min(self, x: Lazy, axes: Axes) -> Lazy:
        return self._recorder.record(graph.reduce("min", x.node, axes))

    def argmax(self, x: Lazy, axis: int) -> Lazy:
        return self._recorder.record(
            graph.cast(graph.argmax(x.node, axis), default_int(self.dtypes))
        )

    def _scan(self, kind: str, x: Node, axis: int) -> Node:
        size, is_last = x.shape[axis], math.prod(x.shape[axis + 1 :]) == 1
        tiling = self._recorder.generator.tiling(math.prod(x.shape) // size, size, is_last, False)
        if tiling.parts < _LEAST_SCAN_PARTS:
            return graph.scan(kind, x, axis)
        return graph.blocked_scan(
            kind, x, axis, tiling.columns * -(-size // (tiling.columns * tiling.parts))
        )

    def cumsum(self, x: Lazy, axis: int) -> Lazy:
        return self._recorder.record(self._scan("sum", x.node, axis))

    def cumprod(self, x: Lazy, axis: int) -> Lazy:
        return self._recorder.record(self._scan("prod", x.node, axis))


def _is_shared(x: Lazy) -> bool:
    return x.node.op == "stored" and x.node.memory.is_shared


def _runs_backwards(node: Node) -> bool:
    return min((0, *node.layout.strides)) < 0
