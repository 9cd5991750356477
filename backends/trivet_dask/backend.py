"""The protocol on chunked arrays. Every primitive but the lookups only notes what is to be done."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

import trivet as tv
from trivet.backend import DTYPES, Backend, DType
from trivet_dask import (
    evaluation,
    lookups,
    movement,
    products,
    reductions,
    reshaping,
    scans,
)
from trivet_dask.chunks import fine_chunks
from trivet_dask.elementwise import apply, from_host, full, iota, scalar
from trivet_dask.kernels import COMPLEX_FOR, PART_OF, primitive
from trivet_dask.nodes import Array, Node
from trivet_dask.overrides import ON_COMPLEX, OVERRIDES


def _node(argument: Any) -> Any:
    if type(argument) is list:
        return [array.node for array in argument]
    return argument.node if type(argument) is Array else argument


def _on_arrays(function: Callable[..., Any], *first: Any) -> Any:
    """A function of nodes as one of arrays, in a form that also serves as a method."""

    def call(*arguments: Any) -> Any:
        result = function(*first, *map(_node, arguments))
        if result is NotImplemented:
            return result
        if type(result) is tuple:
            return tuple([item.array() if type(item) is Node else item for item in result])
        evaluation.limit_chain(result)
        return result.array()

    return staticmethod(call)


def _each(name: str, dtype: Callable[[DType], DType] | None = None) -> Any:
    """An elementwise primitive. `dtype` gives the result's from the last operand's."""
    function = primitive(name)

    def call(*operands: Node) -> Node:
        own = operands[-1].dtype
        return apply(name, function, dtype(own) if dtype else own, *operands)

    return _on_arrays(call)


def _conversion(name: str, x: Node, dtype: DType) -> Node:
    return apply(name, primitive(name, dtype), dtype, x)


def _argsort(x: Node, axis: int) -> Node:
    return scans.along("argsort", x, axis, x.shape[axis], tv.int64, primitive("argsort", axis))


class DaskBackend(Backend[Array]):
    dtypes = DTYPES
    overrides = {name: _on_arrays(f) for name, f in OVERRIDES.items()}  # noqa: RUF012

    def elementwise(
        self, name: str, operands: Sequence[DType], dtype: DType, in_place: bool
    ) -> Callable[..., Any] | None:
        is_complex = dtype.is_complex and all(own is dtype for own in operands)
        if in_place or not is_complex or name not in ON_COMPLEX:
            return None
        return _on_arrays(ON_COMPLEX[name])  # type: ignore[no-any-return]

    def under_test(self) -> contextlib.AbstractContextManager[object]:
        return fine_chunks()

    def evaluate(self, arrays: Sequence[Array]) -> None:
        evaluation.persist(array.node for array in arrays)

    def to_host(self, x: Array) -> NDArray[Any]:
        return evaluation.to_host(x.node)

    def copy(self, x: Array) -> Array:
        return x

    from_host = _on_arrays(from_host)
    scalar = _on_arrays(scalar)
    full = _on_arrays(full)
    iota = _on_arrays(iota)
    cast = _on_arrays(_conversion, "cast")
    bitcast = _on_arrays(_conversion, "bitcast")
    real = _each("real", PART_OF.__getitem__)
    imag = _each("imag", PART_OF.__getitem__)
    make_complex = _each("make_complex", COMPLEX_FOR.__getitem__)

    negative = _each("negative")
    abs = _each("abs")
    add = _each("add")
    subtract = _each("subtract")
    multiply = _each("multiply")
    floor_divide = _each("floor_divide")
    remainder = _each("remainder")
    pow = _each("pow")
    maximum = _each("maximum")
    minimum = _each("minimum")
    divide = _each("divide")
    atan2 = _each("atan2")
    floor = _each("floor")
    sqrt = _each("sqrt")
    exp = _each("exp")
    expm1 = _each("expm1")
    log = _each("log")
    log1p = _each("log1p")
    sin = _each("sin")
    cos = _each("cos")
    tanh = _each("tanh")
    erf = _each("erf")
    bitwise_and = _each("bitwise_and")
    bitwise_or = _each("bitwise_or")
    bitwise_xor = _each("bitwise_xor")
    bitwise_left_shift = _each("bitwise_left_shift")
    bitwise_right_shift = _each("bitwise_right_shift")
    where = _each("where")
    equal = _each("equal", lambda _: tv.bool)
    less = _each("less", lambda _: tv.bool)
    less_equal = _each("less_equal", lambda _: tv.bool)

    reshape = _on_arrays(reshaping.reshape)
    permute = _on_arrays(movement.permute)
    broadcast = _on_arrays(movement.broadcast)
    slice = _on_arrays(movement.sliced)
    write_slice = _on_arrays(movement.write_slice)
    concat = _on_arrays(movement.concat)
    gather = _on_arrays(lookups.gather)
    scatter = _on_arrays(lookups.scatter)

    sum = _on_arrays(reductions.reduce, "sum")
    prod = _on_arrays(reductions.reduce, "prod")
    max = _on_arrays(reductions.reduce, "max")
    min = _on_arrays(reductions.reduce, "min")
    argmax = _on_arrays(reductions.argmax)
    cumsum = _on_arrays(scans.scan, "cumsum")
    cumprod = _on_arrays(scans.scan, "cumprod")
    argsort = _on_arrays(_argsort)
    matmul = _on_arrays(products.matmul)
