"""Specs of elementwise functions and of their operators, from a NumPy ufunc."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near, Raises, out_of_range
from trivet_conformance.inputs import LAYOUTS, WRITABLE_LAYOUTS, Call, Input, counting
from trivet_conformance.oracle import (
    BOOL,
    COMPLEXES,
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    Array,
    DType,
    cast,
    common_dtype,
    fits,
    is_python_number,
    loop_dtypes,
    precise,
    stand_in,
    working,
)
from trivet_conformance.referee import refereed
from trivet_conformance.spec import (
    Example,
    Function,
    Gradient,
    Sampler,
    Spec,
    Sweep,
    once,
    one_tensor,
    refuses,
)
from trivet_conformance.specs._errors import not_real, read_only
from trivet_conformance.values import edges

Tolerance = Callable[[Any, DType], Any]

INTEGER_SCALARS = (True, 0, 1, 2, 3, -1, -7, 200, -129, 2**31, 2**63, -(2**63) - 1)
FLOAT_SCALARS = (0.1, 0.5, -2.5, 3.0, -0.0, 1e-42, 1e10, 1e300, math.inf, -math.inf, math.nan)


def like(
    name: str,
    ufunc: np.ufunc,
    compute: Function | None = None,
    tolerance: Tolerance | None = None,
    on_complex: Function | None = None,
) -> Function:
    """A reference with the dtypes of `ufunc`, and its values unless `compute` gives them.

    Complex operands are refused, unless `on_complex` answers for them once they are promoted.
    """

    def reference(*operands: Any) -> Any:
        if any(map(np.iscomplexobj, operands)):
            dtype = common_dtype(*operands)
            if not on_complex:
                return not_real(name, dtype)
            return on_complex(*np.broadcast_arrays(*[cast(x, dtype) for x in operands]))
        try:
            *dtypes, result = loop_dtypes(ufunc, *operands)
        except TypeError:
            return _wrong_dtypes(name, operands)
        for operand, dtype in zip(operands, dtypes):
            if is_python_number(operand) and not fits(operand, dtype):
                return out_of_range(name, operand, dtype)
        arrays = np.broadcast_arrays(*map(cast, operands, dtypes))
        if tolerance and result in FLOATS:
            values = (compute or ufunc)(*map(precise, arrays))
            if tolerance not in (tolerances.function, tolerances.one_ulp):
                return tolerance(values, result)
            return refereed(name, lambda values: tolerance(values, result), values, *arrays)
        return np.asarray((compute or ufunc)(*map(working, arrays))).astype(result)

    return reference


def _wrong_dtypes(name: str, operands: Sequence[Any]) -> Raises:
    got = [f"a Python {type(x).__name__}" if is_python_number(x) else x.dtype for x in operands]
    are_bools = common_dtype(*operands) == BOOL
    needs = "numbers" if are_bools else "integers or bools with a common dtype"
    return Raises(TypeError, f"{name}: needs {needs}, got {' and '.join(map(str, got))}")


def each_edge(draw: Draw) -> Call:
    # Repeated, so that each value meets both a vectorised loop and its scalar tail.
    return Call(Input(np.tile(edges(draw.dtype), 3)))


def each_pair_of_edges(draw: Draw) -> Call:
    return Call(*map(Input, np.meshgrid(edges(draw.dtype), edges(draw.dtype))))


def two_tensors(draw: Draw) -> Call:
    x = draw.tensor()
    y = draw.other(draw.array(draw.broadcastable(x.shape)))
    return draw.pick(Call(x, y), Call(x, y), Call(y, x))


def _two_dtypes(draw: Draw) -> Call:
    other = edges(draw.pick(*DTYPES))
    single = draw.rng.choice(other)
    return Call(Input(edges(draw.dtype)[:, None]), draw.pick(Input(other), Input(other), single))


def _scalar(draw: Draw) -> Any:
    is_inexact = draw.dtype in INEXACT
    takes_floats = draw.pick(is_inexact, is_inexact, not is_inexact)
    return draw.pick(*(FLOAT_SCALARS if takes_floats else INTEGER_SCALARS))


def _with_scalar(draw: Draw) -> Call:
    x, scalar = Input(edges(draw.dtype)), _scalar(draw)
    return draw.pick(Call(x, scalar), Call(x, scalar), Call(scalar, x))


def _with_complex_scalar(draw: Draw) -> Call:
    x, scalar = Input(edges(draw.dtype)), draw.pick(1j, 0.1 - 2j, complex(-0.0, -0.0))
    return draw.pick(Call(x, scalar), Call(scalar, x))


def _tensors_or_numbers(draw: Draw) -> Call:
    x, number = draw.tensor(), draw.pick(3, 2.5, -1, 0.5)
    return draw.pick(
        two_tensors(draw), two_tensors(draw), draw.pick(Call(x, number), Call(number, x))
    )


def _foreign_on_the_left(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(draw.pick(3, draw.array(x.shape), draw.array(())[()]), x)


def _into_first(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, draw.pick(draw.other(draw.array(draw.broadcastable(x.shape))), x, 3))


def _common_sweeps(on_edges: Sampler, sample: Sampler, dtypes: Sequence[DType]) -> list[Sweep]:
    sweeps = [
        once("edges", on_edges),
        Sweep("degenerate", sample, 3, dtypes, shapes=("0d", "empty", "one")),
    ]
    # Floats and integers take different code, so each of the two meets every layout.
    if floats := [dtype for dtype in dtypes if dtype in FLOATS]:
        sweeps.append(Sweep("floats", sample, len(LAYOUTS), floats))
        sweeps.append(
            Sweep("dense", sample, None, floats, ("block",), ("contiguous",), ("extreme",))
        )
    if integers := [dtype for dtype in dtypes if dtype not in INEXACT]:
        sweeps.append(Sweep("integers", sample, len(LAYOUTS), integers))
    if complexes := [dtype for dtype in dtypes if dtype in COMPLEXES]:
        sweeps.append(Sweep("pairs", sample, None, complexes))
    return sweeps


def unary(
    name: str,
    reference: Function,
    *,
    dtypes: Sequence[DType] = DTYPES,
    symbol: str | None = None,
    examples: Mapping[str, Example] | None = None,
) -> list[Spec]:
    """The spec of a function, and of its operator if it has a `symbol` such as "neg".

    `dtypes` are those worth the most cases. Every dtype is tried, for its answer or its error.
    """
    text = f"{name}: needs a Tensor, got list; convert with asarray"
    refusal = refuses(Call([1]), TypeError, text)
    sweeps = _common_sweeps(each_edge, one_tensor, dtypes)
    specs = [Spec(name, reference, sweeps, {"not-a-tensor": refusal, **(examples or {})})]
    if symbol:
        sweep = Sweep("operator", one_tensor, 3, dtypes)
        specs.append(_operator_spec(symbol, symbol, reference, sweep))
    return specs


def binary(
    name: str,
    reference: Function,
    *,
    dtypes: Sequence[DType] = DTYPES,
    symbol: str | None = None,
    examples: Mapping[str, Example] | None = None,
) -> list[Spec]:
    """As `unary`, for two operands."""
    sweeps = [
        *_common_sweeps(each_pair_of_edges, two_tensors, dtypes),
        once("mixed", _two_dtypes, 5, dtypes),
        once("scalar", _with_scalar, 8, dtypes),
        once("complex-scalar", _with_complex_scalar, 2, dtypes),
    ]
    examples = {**_binary_errors(name), **(examples or {})}
    specs = [
        Spec(name, reference, sweeps, examples, gradient=Gradient(_tensors_or_numbers, count=3))
    ]
    if symbol:
        sweep = Sweep("operator", two_tensors, 2, dtypes, values=("ties",))
        specs.append(_operator_spec(symbol, symbol, reference, sweep))
    return specs


def _binary_errors(name: str) -> dict[str, Example]:
    x, y = counting(2, 3, dtype="int32"), counting(2, dtype="int32")
    return {
        "shapes-differ": refuses(
            Call(x, y), ValueError, f"{name}: shapes (2, 3) and (2,) do not broadcast together"
        ),
        "no-tensor": refuses(
            Call(1, 2), TypeError, f"{name}: needs a Tensor, got int and int; convert with asarray"
        ),
        "text-operand": refuses(
            Call(x, "1"),
            TypeError,
            f"{name}: an operand must be a tensor, an array or a number, got str",
        ),
    }


def _operator_spec(method: str, symbol: str, reference: Function, sweep: Sweep) -> Spec:
    function = getattr(operator, f"__{symbol}__")
    return Spec(f"Tensor.__{method}__", reference, [sweep], function=function)


def with_assignment(
    name: str,
    reference: Function,
    symbol: str,
    *,
    dtypes: Sequence[DType] = DTYPES,
    exact_dtypes: Sequence[DType] | None = None,
    examples: Mapping[str, Example] | None = None,
) -> list[Spec]:
    """`binary`, for an operator that also has a reflected and an in-place form."""
    reflected = Sweep("operator", _foreign_on_the_left, 3, dtypes, ("odd",))
    exact = exact_dtypes or [dtype for dtype in dtypes if dtype not in COMPLEXES]
    assigned = Sweep("operator", _into_first, 3, exact, layouts=WRITABLE_LAYOUTS)
    return [
        *binary(name, reference, dtypes=dtypes, symbol=symbol, examples=examples),
        _operator_spec(f"r{symbol}", symbol, reference, reflected),
        in_place(name, reference, symbol, assigned),
    ]


def _large_into_first(draw: Draw) -> Call:
    others = [Input(draw.array(shape)) for shape in ((65,), (67, 65))]
    number = 0.3 if draw.dtype in FLOATS else True if draw.dtype == BOOL else 77
    return Call(draw.main(draw.array((67, 65))), draw.pick(number, *others))


_IN_PLACE = {
    **dict.fromkeys(("add", "subtract"), (*INEXACT, *INTEGERS)),
    "multiply": (*FLOATS, *INTEGERS),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), (BOOL, *INTEGERS)),
    "divide": FLOATS,
}


def in_place(name: str, reference: Function, symbol: str, sweep: Sweep) -> Spec:
    """The spec of an augmented assignment. Its sweep must have exact results."""
    x, stack = counting(2, 2, dtype="int32"), counting(3, 2, 2, dtype="int32")
    grows = f"{name}: a result of shape (3, 2, 2) cannot be written in place to (2, 2)"
    examples = {
        "broadcast-target": Example(Call(Input(x.base, "broadcast"), x), read_only(name)),
        "result-grows": refuses(Call(x, stack), ValueError, grows),
    }
    large = Sweep(
        "large", _large_into_first, None, _IN_PLACE.get(name, ()), ("odd",), WRITABLE_LAYOUTS
    )
    return Spec(
        f"Tensor.__i{symbol}__",
        functools.partial(_assigned, name, reference),
        [sweep, large] if name in _IN_PLACE else [sweep],
        examples,
        function=getattr(operator, f"__i{symbol}__"),
        in_place=None if name == "matmul" else name,
        views=True,
    )


def _assigned(name: str, reference: Function, x: Array, y: Any) -> Any:
    result = reference(x, y)
    if isinstance(result, Raises):
        return result
    if not np.can_cast(stand_in(result.dtype), stand_in(x.dtype), "same_kind"):
        text = f"{name}: a result of {result.dtype} cannot be written in place to {x.dtype}"
        return Raises(TypeError, text)
    x[...] = result.values if isinstance(result, Near) else result
    return x
