"""Opens the entries of a tape that only compute: each gives nodes of the graph."""

# mypy: disable-error-code="abstract"
from __future__ import annotations

import contextvars
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from trivet.backend.protocol import PRIMITIVES, Backend
from trivet.core.bind import unwrap
from trivet.core.op import OPS
from trivet.core.primitives import Checks
from trivet.core.tensor import wrap
from trivet.fusion.generator import Generator
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.moments import IN_ONE_PASS
from trivet.fusion.plan.products import summed_product
from trivet.ops.elementwise.function import FUNCTIONS
from trivet.types import dtypes
from trivet.types.defaults import scoped_float
from trivet.types.device import Device
from trivet.types.dtypes import DType, default_int
from trivet.types.layout import Axes, Box, Shape, reorder

UNARY = (
    "copy", "negative", "abs", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos",
    "tanh", "erf",
)  # fmt: skip
COMPARISONS = ("equal", "less", "less_equal")
BINARY = (
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "atan2", "maximum",
    "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift",
    "bitwise_right_shift",
)  # fmt: skip

_SHALLOW = 3  # operations, which each column of a product may repeat on its row
_LEAST_SCAN_PARTS = 16  # fewer do not repay a second pass


def run_composite(
    device: Device,
    name: str,
    args: Sequence[Any],
    own: tuple[type[Any], ...],
    way: Callable[[Sequence[Any]], Any] | None = None,
) -> Any:
    """A composite on a device's arrays, which have these types, unseen by any mode.

    Its residuals are left out. `way` stands in for the call, and takes a list of the arguments.
    """

    def tensor(array: Any) -> Any:
        if not isinstance(array, own):
            return list(map(tensor, array)) if type(array) is list else array
        dtype = array.dtype if type(array.dtype) is DType else dtypes.from_numpy(array.dtype)
        return wrap(array, tuple(array.shape), device.kind(name, dtype))  # type: ignore[arg-type]

    def run() -> Any:
        scoped_float.set(None)  # a plan outlasts the default that it was made under
        op = OPS.get(name)  # None for a function that is a primitive on real numbers
        has_residuals = op and op.has_residuals
        tensors = list(map(tensor, args))
        function = FUNCTIONS.get(name) or OPS[name]
        results = way(tensors) if way else function(*tensors)
        if has_residuals or not isinstance(results, tuple | list):
            return unwrap(results[0] if has_residuals else results)
        return tuple([unwrap(result) for result in results if result is not None])

    return contextvars.Context().run(run)


class Opener:
    """It has a method for each such entry. It is a backend too, so that definitions run on it."""

    def __init__(self, generator: Generator, backend: Backend[Any], has_welford: bool) -> None:
        self._generator, self.dtypes, self._has_welford = generator, backend.dtypes, has_welford
        self.overrides = {"signbit": self.signbit, "copysign": self.copysign}
        self._device = Device("fusion", "graph", self)  # type: ignore[arg-type]

    replay_lock, deferred = None, True
    is_out_of_memory, elementwise = Backend.is_out_of_memory, Backend.elementwise

    def __getattr__(self, name: str) -> Any:
        if name in (*UNARY, *BINARY, *COMPARISONS, "where"):
            dtype = dtypes.bool if name in COMPARISONS else None
            return lambda *operands: graph.elementwise(name, *operands, dtype=dtype)
        if name in ("sum", "prod", "max", "min"):
            return lambda x, axes, dtype=None: self.reduce(x, name, axes, dtype or x.dtype)
        if name in graph.PARTS:
            return functools.partial(graph.complex_part, name)
        if name in PRIMITIVES:
            raise NotImplementedError(f"a composite that needs {name} cannot be one entry")
        raise AttributeError(name)

    def composite(self, name: str, *args: Any) -> Node:
        way = None
        if name in IN_ONE_PASS and self._has_welford and args[1] and self._loops(*args[:2]):
            args = args[0], _fixed(args[1]), args[2]
            way = functools.partial(_applied, IN_ONE_PASS[name])
        return run_composite(self._device, name, args, (Node,), way)  # type: ignore[no-any-return]

    def _loops(self, x: Node, axes: Axes) -> bool:
        """Whether a reduction along these axes is too long for its rows to stay in registers."""
        size, is_last = math.prod(reorder(x.shape, axes)), math.prod(x.shape[axes[-1] + 1 :]) == 1
        return size > self._generator.tiling(x.size // size, size, is_last, False).columns

    def scalar(self, value: Any, dtype: DType) -> Node:
        return graph.constant(value, dtype)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Node:
        if type(value) is not Node:
            return graph.constant(value, dtype, shape)
        if dtype.is_complex:
            return graph.make_complex(
                *[self.full(shape, part, part.dtype) for part in value.inputs]
            )
        return graph.constant(value.detail, dtype, shape)

    def ordered_copy(self, x: Node) -> Node:
        return graph.copy(x, row_major=True)

    def alias(self, x: Node) -> Node:
        return x

    def reshape(self, x: Node, shape: Shape, *_: Shape) -> Node:
        if x.op == "copy":
            # A plain copy keeps its source's memory order, which the new shape may not fit.
            x.detail = True
        return graph.reshape(x, shape)

    def permute(self, x: Node, axes: Axes, *_: Shape) -> Node:
        return graph.permute(x, _fixed(axes))

    def broadcast(self, x: Node, shape: Shape, *_: Shape) -> Node:
        return graph.broadcast(x, shape)

    def slice(self, x: Node, box: Box) -> Node:
        sizes = [len(range(n)[e]) for e, n in zip(box, x.shape) if not isinstance(e, int)]
        return graph.subscripted(x, box, tuple(sizes))

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        return graph.concat(parts, int(axis))

    def safe_indices(self, indices: Sequence[Node], checks: Checks, verdict: Any) -> list[Node]:
        """Indices that a kernel may follow. With a verdict, it reports the bad ones to that."""
        return [
            graph.checked(i, check, verdict) if check else i for i, check in zip(indices, checks)
        ]

    def gather(
        self, x: Node, indices: Sequence[Node], axis: int, checks: Checks, verdict: Any = None
    ) -> Node:
        return graph.gather(x, self.safe_indices(indices, checks, verdict), int(axis))

    def reduce(self, x: Node, kind: str, axes: Axes, dtype: DType) -> Node:
        terms = graph.cast(x, dtype)
        return graph.by_parts(lambda part: graph.reduce(kind, part, _fixed(axes)), terms)

    def fold(self, x: Node, kind: str, axes: Axes, dtype: DType) -> Node:
        """A reduction that was parked after a kernel had taken its terms in order."""
        return graph.fix_order(self.reduce(x, kind, axes, dtype))

    def matmul(self, a: Node, b: Node) -> Node:
        """In the definition of a composite that is opened only where its products are thin."""
        if a.depth > _SHALLOW:
            # Stored in its own shape, so that it shares a kernel with the reductions under it.
            source = a.inputs[0] if a.op == "reshape" else a
            a = graph.reshape(graph.stored_once(source), a.shape)
        return graph.cast(summed_product(a, b), a.dtype)

    def argmax(self, x: Node, axis: int) -> Node:
        return graph.cast(graph.argmax(x, int(axis)), default_int(self.dtypes))

    def scan(self, x: Node, kind: str, axis: int) -> Node:
        if x.dtype.is_complex:
            return graph.by_parts(lambda part: self.scan(part, kind, axis), x)
        axis = int(axis)
        size, is_last = x.shape[axis], math.prod(x.shape[axis + 1 :]) == 1
        tiling = self._generator.tiling(x.size // size, size, is_last, False)
        if tiling.parts < _LEAST_SCAN_PARTS:
            return graph.scan(kind, x, axis)
        block = tiling.columns * -(-size // (tiling.columns * tiling.parts))
        return graph.blocked_scan(kind, x, axis, block)

    def roll(self, x: Node, shifts: Sequence[int], axes: Axes) -> Node:
        """Its definition, with shifts that are arguments of the kernel."""
        widths = [graph.index_dtype(x.shape[axis]) for axis in axes]
        return self.composite("roll", x, list(map(graph.constant, shifts, widths)), _fixed(axes))

    def signbit(self, x: Node) -> Node:
        """It stores its operand, so that a NaN always shows the same sign."""
        return graph.elementwise("less", graph.bits_of(x), 0, dtype=dtypes.bool)

    def copysign(self, x: Node, of: Node) -> Node:
        """It stores `of`, so that a NaN always gives the same sign."""
        signed = dtypes.SIGNED[x.dtype.bits]
        least, greatest = signed.limits
        size = graph.elementwise("bitwise_and", graph.bitcast(x, signed), greatest)
        sign = graph.elementwise("bitwise_and", graph.bits_of(of), least)
        return graph.bitcast(graph.elementwise("bitwise_or", size, sign), x.dtype)

    def threefry(self, *operands: Node) -> Node:
        return graph.elementwise("threefry", *operands, dtype=dtypes.uint32)

    def random_words(self, key: Node, stream: Node, count: int) -> Node:
        """Random words, computed from each element's position, so that neighbours share work."""
        halves = [graph.sliced(key, (half,)) for half in (0, 1)]
        position = graph.cast(graph.positions(count, dtypes.int32), dtypes.uint32)
        return graph.elementwise("random_word", *halves, position, stream)

    getitem = staticmethod(graph.subscripted)
    iota = staticmethod(graph.positions)
    cast = staticmethod(graph.cast)
    make_complex = staticmethod(graph.make_complex)
    bitcast = staticmethod(graph.bitcast)


def _applied(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    return function(*args)


def _fixed(axes: Axes) -> Axes:
    return tuple(map(int, axes))
