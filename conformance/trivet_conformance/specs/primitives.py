"""The backend's own methods, each held to its contract in `Backend`."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend import IndexCheck
from trivet_conformance import tolerances
from trivet_conformance.comparison import compare_arrays
from trivet_conformance.draw import SHAPES, Draw
from trivet_conformance.expectations import bad_index
from trivet_conformance.inputs import LAYOUTS, WRITABLE_LAYOUTS, Call, Input, counting, tensor
from trivet_conformance.oracle import (
    BFLOAT16,
    BOOL,
    COMPLEXES,
    DTYPES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL_DTYPES,
    SIGNED,
    Array,
    DType,
    Shape,
    default_int,
    from_parts,
)
from trivet_conformance.primitive_trial import Operand
from trivet_conformance.spec import (
    Example,
    Function,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    once,
    one_tensor,
)
from trivet_conformance.specs import (
    arithmetic,
    comparison,
    conversion,
    logic,
    mathematics,
    products,
    reductions,
    rounding,
    sorting,
    trigonometry,
)
from trivet_conformance.specs._elementwise import each_edge, each_pair_of_edges, two_tensors
from trivet_conformance.specs._programs import SUM_OF_TENTHS, TENTHS
from trivet_conformance.specs._updates import index_put
from trivet_conformance.values import SUMMABLE, VALUES, edges, factors

# On the arguments that reach a primitive, it agrees with the public function that it serves.
_PUBLIC: dict[str, Any] = {
    spec.name: spec.reference
    for family in (
        arithmetic, comparison, conversion, logic, mathematics, products, reductions, rounding,
        sorting, trigonometry,
    )
    for spec in family.SPECS
}  # fmt: skip
_BITS = (BOOL, *INTEGERS)
_TOTALS = tuple(dtype for dtype in DTYPES if dtype not in (BOOL, *HALVES))
_PARTS = (FLOAT32, FLOAT64)
_DEGENERATE = ("0d", "empty", "one")


def _primitive(
    name: str,
    reference: Function,
    sweeps: Sequence[Sweep],
    long: Sequence[Sweep] | None = None,
    **more: Any,
) -> Spec:
    """`long` are its sweeps on long inputs; by default, its first one on those."""
    long = _on_long_inputs(sweeps[0]) if long is None else long
    return Spec(f"Backend.{name}", reference, [*sweeps, *long], gradient=None, **more)


def _on_long_inputs(sweep: Sweep, name: str = "long") -> list[Sweep]:
    """The sweep in any of its dtypes, and among special values in the most optimised one."""
    layouts = [layout for layout in sweep.layouts if layout in WRITABLE_LAYOUTS]
    long = dataclasses.replace(sweep, name=name, count=1, shapes=("long",), layouts=layouts)
    if FLOAT32 not in sweep.dtypes or "special" not in sweep.values:
        return [long]
    traits = (FLOAT32,), ("long",), ("contiguous",), ("special",)
    return [long, Sweep(f"{name}-special", sweep.sample, 1, *traits)]


def _length(draw: Draw, *short: int) -> int:
    """One of these sizes, unless the case is one on long inputs."""
    return max(SHAPES["long"][-1]) if draw.traits.shape == "long" else draw.pick(*short)


# Transfer and creation


def _host_array(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x.view(np, x.base))


def _from_a_source_that_changes(backend: Any, source: Array) -> Any:
    array, values = backend.from_host(source, False), source.copy()
    if source.flags.writeable:
        source[...] = values == 0
        seen = backend.to_host(array).copy()
        source[...] = values
        compare_arrays("the result, after a write to its source,", seen, values)
    return array


def _filling(draw: Draw) -> Call:
    return Call(draw.shape(), draw.array((1,)).item(), draw.dtype)


def _full_after_a_read(backend: Any, *args: Any) -> Any:
    array = backend.full(*args)
    copy = backend.to_host(array)
    copy[...] = copy == 0
    return array


def _full(shape: Shape, value: Any, dtype: DType) -> Array:
    return np.full(shape, np.array(value, dtype))


def _cast_to_each(target: DType) -> Sweep:
    def sample(draw: Draw) -> Call:
        return Call(Input(np.concatenate([edges(draw.dtype), draw.array((50,))])), target)

    # The frontend takes complex numbers apart itself, and rounds wide integers for bfloat16.
    sources = [
        dtype
        for dtype in (DTYPES if target in COMPLEXES else REAL_DTYPES)
        if dtype != target and not (target == BFLOAT16 and dtype in INTEGERS and dtype.itemsize > 2)
    ]
    return Sweep(f"to-{target}", sample, 4, sources, ("odd",), ("contiguous",), ("extreme",))


def _casting(draw: Draw) -> Call:
    return Call(draw.tensor(), draw.pick(*SIGNED[:3]) if draw.dtype in FLOATS else FLOAT32)


def _bitcasting(draw: Draw) -> Call:
    alike = [d for d in NUMBERS if d.itemsize == draw.dtype.itemsize and d != draw.dtype]
    return Call(draw.tensor(), draw.pick(*alike))


# Views and writes


def _box(draw: Draw, shape: Shape) -> tuple[int | slice, ...]:
    def entry(size: int) -> int | slice:
        if not size:
            return slice(None)
        low = draw.integer(0, size // 2)
        backwards = slice(size - 1, low - 1 if low else None, -draw.integer(1, 2))
        return draw.pick(slice(None), slice(low, size, 1), slice(low, size, 2), backwards, low)

    return tuple(map(entry, shape))


def _slicing(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, _box(draw, x.shape))


def _permuting(draw: Draw) -> Call:
    x = draw.tensor(2)
    axes = draw.permutation(len(x.shape))
    return Call(x, axes[::-1] if list(axes) == sorted(axes) else axes)


def _broadcasting(draw: Draw) -> Call:
    shape = draw.shape()
    source = shape if draw.traits.shape == "long" else draw.broadcastable(shape)
    return Call(draw.main(draw.array(source)), (draw.pick(1, 2), *shape))


def _reshaping(draw: Draw) -> Call:
    x = draw.tensor()
    size = math.prod(x.shape)
    return Call(x, draw.pick((size,), (1, *x.shape[::-1]), (size, 1)))


def _writing(draw: Draw) -> Call:
    x = draw.array(draw.shape())
    box = _box(draw, x.shape)
    if draw.traits.shape == "long":
        box = tuple(slice(draw.integer(0, 1), size, 1) for size in x.shape)
    return Call(Input(x), box, draw.main(draw.array(x[box].shape)))


def _written(x: Array, box: Any, value: Array) -> Array:
    x[box] = value
    return x


# Elementwise


def _with_a_scalar(draw: Draw) -> Call:
    x, number = Input(edges(draw.dtype)), Operand(draw.array(()))
    return draw.pick(Call(x, number), Call(x, number), Call(number, x))


def _elementwise(name: str, dtypes: Sequence[DType], *, operands: int) -> Spec:
    on_edges, sample = (
        (each_edge, one_tensor) if operands == 1 else (each_pair_of_edges, two_tensors)
    )
    usual = Sweep("any", sample, len(LAYOUTS), dtypes)
    sweeps = [
        once("edges", on_edges, dtypes=dtypes),
        usual,
        Sweep("degenerate", sample, 3, dtypes, _DEGENERATE),
    ]
    if floats := [dtype for dtype in dtypes if dtype in FLOATS]:
        dense = Sweep("dense", _dense(operands), None, floats, ("block",), ("contiguous",))
        sweeps.append(dense)
    if operands == 2:
        sweeps.append(once("scalar", _with_a_scalar, 4, dtypes))
    return _primitive(name, _PUBLIC[name], sweeps, _on_long_inputs(usual))


def _dense(operands: int) -> Sampler:
    def sample(draw: Draw) -> Call:
        kinds = [VALUES["extreme"], VALUES["ordinary"]]
        halves = [[kind(draw.rng, (2051,), draw.dtype) for kind in kinds] for _ in range(operands)]
        return Call(*[Input(np.concatenate(parts)) for parts in halves])

    return sample


def _each(names: str, dtypes: Sequence[DType], operands: int) -> list[Spec]:
    return [_elementwise(name, dtypes, operands=operands) for name in names.split()]


def _choosing(draw: Draw) -> Call:
    a, b = two_tensors(draw).args
    shape = draw.broadcastable(np.broadcast_shapes(a.shape, b.shape))
    return Call(draw.other(draw.array(shape, BOOL)), a, b)


# Gathering and scattering


def _joining(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.integer(0, len(x.shape) - 1)
    shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in draw.pick((2,), (1, 3))]
    return Call([x, *[draw.other(draw.array(shape)) for shape in shapes]], axis)


def _indices(draw: Draw, shapes: Sequence[Shape], sizes: Shape, first: int) -> tuple[Any, Any]:
    """Index arrays and their checks. One with no check is in the default integer and range."""
    indices, checks = [], []
    for axis, (shape, size) in enumerate(zip(shapes, sizes), first):
        is_checked = draw.pick(True, True, False)
        trusted = draw.rng.integers(0, size, shape).astype(default_int())
        indices.append(draw.other(draw.positions(shape, size) if is_checked else trusted))
        checks.append(IndexCheck("lookup", axis, size) if is_checked else None)
    return indices, tuple(checks)


def _gathering(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.integer(0, len(x.shape) - 1)
    shapes: list[Any] = draw.pick([(7,)], [(3, 1), (1, 4)], [(2, 3), (2, 3)])
    if draw.traits.shape == "long":
        axis, shapes = int(np.argmax(x.shape)), [(_length(draw),)]
    indices, checks = _indices(draw, shapes, x.shape[axis:], axis)
    return Call(x, indices, axis, checks)


def _gathered(x: Array, indices: list[Array], axis: int, checks: Any) -> Any:
    return x[(slice(None),) * axis + tuple(index.astype(np.int64) for index in indices)]


def _scattering(reduce: str | None, draw: Draw) -> Call:
    x, count = draw.array(draw.shape(1)), _length(draw, 9, 40)
    indexed = x.ndim if draw.traits.shape == "long" else draw.pick(1, 2)
    indices, checks = _indices(draw, [(count,)] * indexed, x.shape, 0)
    values = draw.array((count, *x.shape[len(indices) :]))
    updates = draw.main(factors(values) if reduce == "mul" else values)
    return Call(Input(x), indices, updates, reduce, checks)


def _scattered(x: Array, indices: list[Array], updates: Array, reduce: Any, checks: Any) -> Any:
    return index_put(x, tuple(index.astype(np.int64) for index in indices), updates, reduce)


def _scatters() -> list[Sweep]:
    adding = (*NUMBERS, *COMPLEXES)
    dtypes = {None: DTYPES, "add": adding, "mul": adding, "min": REAL_DTYPES, "max": REAL_DTYPES}
    return [
        Sweep(how or "assign", functools.partial(_scattering, how), None, own, values=SUMMABLE)
        for how, own in dtypes.items()
    ]


def _bad_indices(call: Function) -> dict[str, Example]:
    def with_one(index: int, dtype: str) -> Example:
        indices, checks = [tensor([1, index, 2], dtype)], (IndexCheck("lookup", 0, 5),)
        return Example(call(indices, checks), bad_index("lookup", index, 0, 5, may_wait=True))

    return {
        "index-at-the-size": with_one(5, "int8"),
        "index-too-low": with_one(-6, "int32"),
        "index-past-32-bits": with_one(2**32 + 1, "int64"),
        "index-that-wraps-to-minus-one": with_one(2**64 - 1, "uint64"),
    }


# Along axes


def _axes(draw: Draw, shape: Shape) -> tuple[int, ...]:
    some = draw.permutation(len(shape))[: draw.integer(1, len(shape))]
    longest = (int(np.argmax(shape)),)
    is_long = draw.traits.shape in ("long", "large")
    return longest if is_long else draw.pick(tuple(sorted(some)), longest)


def _operand(name: str, draw: Draw) -> Input:
    values = draw.array(draw.shape(1))
    return draw.main(factors(values) if "prod" in name else values)


def _along_axes(name: str, sample: Sampler, dtypes: Sequence[DType]) -> list[Sweep]:
    values = SUMMABLE if name.endswith(("sum", "prod")) else tuple(VALUES)
    long_values = ("ordinary",) if name.endswith("prod") else ("ties",)
    floats = [dtype for dtype in dtypes if dtype in FLOATS]
    return [
        Sweep("any", sample, None, dtypes, ("odd", "odd", "block", "one"), values=values),
        Sweep("floats", sample, 6, floats, values=("special", "ties")),
        # A broadcast array would have one value all along the axis.
        Sweep("split", sample, 2, (FLOAT32,), ("large",), WRITABLE_LAYOUTS, long_values),
    ]


def _lone_nans(call: Callable[[Input, int], Call]) -> list[Sweep]:
    """Long lanes with one NaN each, which a vector instruction or a merge of blocks may drop.

    `call` makes the call from the tensor and the axis.
    """

    def sample(axis: int | None, draw: Draw) -> Call:
        length = _length(draw)
        lanes = draw.array((4, length))
        lanes[range(3), [draw.integer(64, length - 64), 0, length - 1]] = math.nan
        values = lanes[0] if axis is None else np.moveaxis(lanes, 1, axis)
        return call(Input(values), axis or 0)

    traits = FLOATS, ("long",), ("contiguous",), ("ordinary",)
    return [
        Sweep(f"lone-nan-in-{form}", functools.partial(sample, axis), None, *traits)
        for form, axis in {"vector": None, "columns": 0, "rows": 1}.items()
    ]


def _total(name: str, examples: dict[str, Example]) -> Spec:
    def sample(draw: Draw) -> Call:
        x = _operand(name, draw)
        wide = FLOAT32 if x.dtype in HALVES else default_int() if x.dtype == BOOL else x.dtype
        wider = [wide, default_int()] if x.dtype in SIGNED[:-1] else [wide]
        return Call(x, _axes(draw, x.shape), draw.pick(*wider))

    def reference(x: Array, axes: Shape, dtype: DType) -> Any:
        return _PUBLIC[name](x, axis=axes, dtype=dtype)

    return _primitive(name, reference, _along_axes(name, sample, DTYPES), examples=examples)


def _extreme(name: str) -> Spec:
    def sample(draw: Draw) -> Call:
        x = draw.tensor(1)
        return Call(x, _axes(draw, x.shape))

    sweeps = _along_axes(name, sample, REAL_DTYPES) + _lone_nans(lambda x, axis: Call(x, (axis,)))
    return _primitive(name, lambda x, axes: _PUBLIC[name](x, axis=axes), sweeps)


def _along(name: str, public: str, dtypes: Sequence[DType], **examples: Example) -> Spec:
    def sample(draw: Draw) -> Call:
        x = _operand(name, draw)
        return Call(x, _axes(draw, x.shape)[-1])

    def reference(x: Array, axis: int) -> Any:
        if name.startswith("cum"):
            return _PUBLIC[public](x, axis=axis, dtype=x.dtype)
        return _PUBLIC[public](x, axis=axis).astype(default_int())

    sweeps = _along_axes(name, sample, dtypes) + (_lone_nans(Call) if "arg" in name else [])
    return _primitive(name, reference, sweeps, examples=examples)


def _multiplying(draw: Draw) -> Call:
    a = draw.tensor(2)
    batch = draw.pick((), draw.broadcastable(a.shape[:-2]), (2, *[1] * len(a.shape[:-2])))
    return Call(a, draw.other(draw.array((*batch, a.shape[-1], draw.pick(1, 3, 19)))))


def _tenths(*shape: int) -> Input:
    return Input(np.full(shape, 0.1, FLOAT32))


_LONG_SUMS = SUM_OF_TENTHS._replace(values=np.full(2, SUM_OF_TENTHS.values))
_RUNNING_TENTHS = tolerances.long_sum(np.arange(1, 100_001) * float(np.float32(0.1)), FLOAT32)
_FILLS = everywhere(_filling, layouts=("contiguous",), values=("extreme", "special"))

# Where one fault shows in several primitives alike, the first of them is named. So those that
# the cases of others use come first.
SPECS = [
    _primitive(
        "from_host",
        np.copy,
        everywhere(_host_array),
        function=_from_a_source_that_changes,
    ),
    _primitive("slice", lambda x, box: x[box], everywhere(_slicing)),
    _primitive("permute", np.transpose, everywhere(_permuting)),
    _primitive("broadcast", np.broadcast_to, everywhere(_broadcasting)),
    _primitive(
        "write_slice", _written, [Sweep("any", _writing), Sweep("0d", _writing, 2, shapes=("0d",))]
    ),
    _primitive("full", _full, _FILLS),
    _primitive(
        "iota",
        lambda size, dtype: np.arange(size, dtype=dtype),
        [once("any", lambda draw: Call(_length(draw, 0, 1, 4099), draw.dtype), 6, SIGNED[2:])],
    ),
    _primitive("to_host", _full, _FILLS, function=_full_after_a_read),
    _primitive("reshape", np.reshape, everywhere(_reshaping)),
    _primitive("copy", np.copy, everywhere(one_tensor)),
    _primitive("where", np.where, everywhere(_choosing)),
    _primitive(
        "cast",
        _PUBLIC["astype"],
        list(map(_cast_to_each, DTYPES)),
        _on_long_inputs(Sweep("any", _casting, dtypes=NUMBERS)),
    ),
    _primitive(
        "bitcast",
        lambda x, dtype: np.array(x).view(dtype),
        everywhere(_bitcasting, dtypes=NUMBERS, values=("ordinary", "ties")),
    ),
    *_each("negative abs", NUMBERS, 1),
    *_each("floor sqrt exp expm1 log log1p sin cos tanh erf", FLOATS, 1),
    *_each("add subtract multiply floor_divide remainder pow maximum minimum", NUMBERS, 2),
    *_each("less less_equal", NUMBERS, 2),
    *_each("equal", REAL_DTYPES, 2),
    *_each("divide atan2", FLOATS, 2),
    *_each("bitwise_and bitwise_or bitwise_xor", _BITS, 2),
    *_each("bitwise_left_shift bitwise_right_shift", INTEGERS, 2),
    _primitive("concat", np.concatenate, [Sweep("any", _joining)]),
    _primitive(
        "gather",
        _gathered,
        [Sweep("any", _gathering)],
        examples=_bad_indices(lambda indices, checks: Call(counting(5, 2), indices, 0, checks)),
    ),
    _primitive(
        "scatter",
        _scattered,
        _scatters(),
        [long for each in _scatters() for long in _on_long_inputs(each, f"long-{each.name}")],
        examples=_bad_indices(lambda at, checks: Call(counting(5), at, counting(3), None, checks)),
    ),
    _total("sum", {"long-columns": Example(Call(_tenths(TENTHS, 2), (0,), FLOAT32), _LONG_SUMS)}),
    _total("prod", {}),
    _extreme("max"),
    _extreme("min"),
    _along("argmax", "argmax", NUMBERS),
    _along("argsort", "argsort", NUMBERS),
    _along(
        "cumsum",
        "cumulative_sum",
        _TOTALS,
        long=Example(Call(_tenths(100_000), 0), _RUNNING_TENTHS),
    ),
    _along("cumprod", "cumulative_prod", _TOTALS),
    _primitive(
        "matmul",
        _PUBLIC["matmul"],
        [
            Sweep("any", _multiplying, None, (*NUMBERS, *COMPLEXES), values=SUMMABLE),
            Sweep("floats", _multiplying, 12, INEXACT, values=("ordinary",)),
        ],
    ),
    _primitive("real", lambda z: np.array(z.real), everywhere(one_tensor, 4, dtypes=COMPLEXES)),
    _primitive("imag", lambda z: np.array(z.imag), everywhere(one_tensor, 4, dtypes=COMPLEXES)),
    _primitive(
        "make_complex",
        from_parts,
        [
            *everywhere(two_tensors, 4, dtypes=_PARTS),
            once("edges", each_pair_of_edges, dtypes=_PARTS),
        ],
    ),
]
