"""Reductions and scans."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call, Input, counting, tensor
from trivet_conformance.oracle import (
    COMPLEXES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL_DTYPES,
    Array,
    DType,
    cast,
    default_float,
    from_parts,
    part_dtype,
    precise,
    working,
)
from trivet_conformance.spec import (
    Example,
    Function,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import axis_errors, loses_a_part, not_real
from trivet_conformance.specs._programs import SUM_OF_TENTHS, TENTHS, repeatable, stored
from trivet_conformance.values import SUMMABLE, VALUES, factors


def _reduced_axes(x: Array, axis: Any) -> list[int]:
    return list(range(x.ndim)) if axis is None else [a % x.ndim for a in np.ravel(axis).tolist()]


def _for_total(x: Array, dtype: DType | None) -> Array:
    if dtype is None:
        dtype = x.dtype if x.dtype in INEXACT else np.sum(x).dtype
    return cast(x, dtype)


def _lossy(function: Function, x: Array, dtype: DType | None) -> Raises | None:
    return None if dtype is None else loses_a_part(function.__name__, x.dtype, dtype)


def _sum(add: Function, x: Array, *, dtype: DType | None = None, **options: Any) -> Any:
    if refusal := _lossy(add, x, dtype):
        return refusal
    x = _for_total(x, dtype)
    if x.dtype not in INEXACT:
        return add(x, dtype=x.dtype, **options)
    terms = precise(x)
    total, steps, magnitude = [
        add(t, **options) for t in (terms, np.ones(x.shape), tolerances.sizes(x))
    ]
    return tolerances.summed(total, x.dtype, steps, magnitude, whole=tolerances.are_whole(x))


def _product(multiply: Function, x: Array, *, dtype: DType | None = None, **options: Any) -> Any:
    x = _for_total(x, dtype)
    if x.dtype not in INEXACT:
        return multiply(x, dtype=x.dtype, **options)
    product = multiply(precise(x), **options)
    steps = x.size // max(product.size, 1) if multiply is np.prod else max(x.shape, default=1)
    error = tolerances.product_drift(steps, product, x.dtype)
    return tolerances.of_products(tolerances.accumulated(product, x.dtype, error))


def _count(x: Array, axis: Any) -> int:
    return math.prod(x.shape[a] for a in _reduced_axes(x, axis))


def _moment_dtype(x: Array) -> DType:
    return x.dtype if x.dtype in INEXACT else default_float()


def _mean(x: Array, *, axis: Any = None, keepdims: bool = False) -> Any:
    total = _sum(np.sum, x.astype(_moment_dtype(x)), axis=axis, keepdims=keepdims)
    count, dtype = _count(x, axis), _moment_dtype(x)
    mean = total.values / count
    if dtype in COMPLEXES:
        mean = from_parts(total.values.real / count, total.values.imag / count)
    return tolerances.accumulated(mean, dtype, total.allowed / count)


def _variance(
    x: Array, *, axis: Any = None, correction: float = 0, keepdims: bool = False
) -> tuple[Array, Array]:
    """The variance, and how far two passes or Welford's updates may be from it."""
    values, count, dtype = precise(x), _count(x, axis), _moment_dtype(x)
    deviations = values - values.sum(axis, keepdims=True) / count
    spread, power = [np.sum(np.abs(v) ** 2, axis, keepdims=keepdims) for v in (deviations, values)]
    error = tolerances.drift(count + 4, np.sqrt(spread * power), dtype)
    error = error + tolerances.drift(count, np.sqrt(power), dtype) ** 2  # the mean's own
    spread = np.where(np.isfinite(power), spread, nan)
    divisor = count - correction if count > correction else nan
    return spread / divisor, error / divisor


def _var(x: Array, **options: Any) -> Any:
    variance, error = _variance(x, **options)
    return tolerances.accumulated(variance, part_dtype(_moment_dtype(x)), error)


def _std(x: Array, **options: Any) -> Any:
    variance, error = _variance(x, **options)
    width = np.sqrt(variance + error) - np.sqrt(np.maximum(variance - error, 0))
    return tolerances.accumulated(np.sqrt(variance), part_dtype(_moment_dtype(x)), width)


def _search(name: str, x: Array, *, axis: Any = None, keepdims: bool = False) -> Any:
    if x.dtype in COMPLEXES:
        return not_real(name, x.dtype)
    for empty in sorted(a for a in _reduced_axes(x, axis) if not x.shape[a]):
        text = f"{name}: axis {empty} of shape {x.shape} is empty, so there is no answer"
        return Raises(ValueError, text)
    found = getattr(np, name)(working(x), axis=axis, keepdims=keepdims)
    return tolerances.either_zero(found, x.dtype) if found.dtype in FLOATS else found


def _over_axes(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=draw.axes(len(x.shape)), keepdims=draw.pick(False, False, True))


def _over_one_axis(draw: Draw) -> Call:
    x = draw.tensor()
    axis = draw.pick(None, *range(-len(x.shape), len(x.shape)))
    return Call(x, axis=axis, keepdims=draw.pick(False, False, True))


def _over_longest_axis(draw: Draw) -> Call:
    x = draw.tensor()
    return Call(x, axis=int(np.argmax(x.shape)))


def _with_correction(draw: Draw) -> Call:
    call = _over_axes(draw)
    return Call(*call.args, **call.kwargs, correction=draw.pick(0, 1, 1.5))


def _along(draw: Draw) -> Call:
    x = draw.tensor()
    axis = draw.axis(len(x.shape)) if len(x.shape) > 1 else draw.pick(None, -1)
    return Call(x, axis=axis, include_initial=draw.pick(False, False, True))


def _in_dtypes(sample: Sampler, dtypes: Sequence[DType]) -> Sampler:
    def sample_with_dtype(draw: Draw) -> Call:
        call = sample(draw)
        return Call(*call.args, **call.kwargs, dtype=draw.pick(*dtypes))

    return sample_with_dtype


def _of_factors(sample: Sampler) -> Sampler:
    def sample_factors(draw: Draw) -> Call:
        call = sample(draw)
        return Call(draw.main(factors(draw.array(call.args[0].shape))), **call.kwargs)

    return sample_factors


def _one_stands_out(usual: bool, draw: Draw) -> Call:
    """Among random values nearly every `any` is true, and nearly every `all` false."""
    values = np.full(draw.shape(), usual)
    values.flat[draw.pick(0, -1, -1, values.size // 2)] = not usual
    axis = draw.pick(None, int(np.argmax(values.shape)))
    return Call(draw.main(values.astype(draw.dtype)), axis=axis)


def _sweeps(sample: Sampler, values: Sequence[str] = tuple(VALUES)) -> list[Sweep]:
    return [
        *everywhere(sample, values=values),
        Sweep("floats", sample, None, INEXACT, values=("special",)),
    ]


def _split(sample: Sampler = _over_longest_axis, values: Sequence[str] = ("ties",)) -> Sweep:
    dtypes = (FLOAT32, FLOAT32, FLOAT64, np.dtype("int32"))
    # A broadcast tensor would have one value all along the axis.
    return Sweep("split", sample, None, dtypes, ("large",), WRITABLE_LAYOUTS, values)


def _with_method(
    name: str, reference: Function, sweeps: list[Sweep], examples: Mapping[str, Example]
) -> list[Spec]:
    def with_positional_axis(draw: Draw) -> Call:
        return Call(draw.main(factors(draw.array((3, 5)))), draw.axis(2), keepdims=True)

    errors = axis_errors(name, several="arg" not in name)
    composite = {
        "var": "variance",
        "std": "std variance",
        "all": "truth_over",
        "any": "truth_over",
    }.get(name)
    return [
        Spec(name, reference, sweeps, {**errors, **examples}, composite=composite),
        Spec(
            f"Tensor.{name}",
            lambda x, axis, **options: reference(x, axis=axis, **options),
            [Sweep("method", with_positional_axis, 1, shapes=("odd",), values=("ordinary",))],
        ),
    ]


def _sum_sweeps(sample: Sampler) -> list[Sweep]:
    in_dtype = Sweep("dtype", _in_dtypes(sample, NUMBERS), 6, shapes=("odd",), values=("ties",))
    widened = Sweep("to-complex", _in_dtypes(sample, COMPLEXES), 3, values=("ordinary",))
    return [*_sweeps(sample, SUMMABLE), in_dtype, widened, _split()]


def _product_sweeps(sample: Sampler) -> list[Sweep]:
    # Integers, which are no `factors` once they are floats, keep to integer products.
    in_dtype = [
        Sweep(name, _in_dtypes(_of_factors(sample), to), 3, of, ("odd",), values=("ordinary",))
        for name, of, to in [("to-integer", REAL_DTYPES, INTEGERS), ("to-float", FLOATS, FLOATS)]
    ]
    longest = _split(_of_factors(_over_longest_axis), ("ordinary",))
    return [*_sweeps(_of_factors(sample), SUMMABLE), *in_dtype, longest]


def _searching(name: str, sample: Sampler, examples: Mapping[str, Example]) -> list[Spec]:
    reference, nothing = functools.partial(_search, name), np.zeros((3, 0), FLOAT32)
    sweeps = [*_sweeps(sample), _split(values=("ordinary", "special", "ties"))]
    empty = Example(Call(Input(nothing), axis=1), reference(nothing, axis=1))
    return _with_method(name, reference, sweeps, {"empty-axis": empty, **examples})


def _truth(name: str) -> list[Spec]:
    rare = functools.partial(_one_stands_out, name == "all")
    sweeps = [*everywhere(_over_axes), Sweep("rare", rare, 6, values=("ties",)), _split(rare)]
    examples = {"nan-is-true": gives(Call(tensor([[nan], [-0.0]]), axis=1), [True, False], bool)}
    return _with_method(
        name, lambda x, **options: getattr(np, name)(working(x), **options), sweeps, examples
    )


def _scan_errors(name: str) -> dict[str, Example]:
    text = f"{name}: needs an axis for shape (2, 3)"
    return {**axis_errors(name), "no-axis": refuses(Call(counting(2, 3)), ValueError, text)}


_WITH_NANS = tensor([[nan, 1, 2], [1, nan, inf], [2, 1, nan], [-7, -5, -6]])
_NAN_AFTER_INFINITIES = Call(tensor([inf, -inf, nan, 0, nan]))
_OFFSET = tensor([30001, 30002, 30004, 30005])

SPECS = [
    *_with_method(
        "sum",
        functools.partial(_sum, np.sum),
        _sum_sweeps(_over_axes),
        {
            "float16-small-addends": scenario(
                lambda: tv.sum(tv.full((6000,), 0.5, dtype=tv.float16)), np.float16(3000)
            ),
            "bfloat16-small-addends": gives(
                Call(tensor([[1, 1]] * 1024, "bfloat16"), axis=0), [1024, 1024], "bfloat16"
            ),
            "long-column": scenario(
                lambda: tv.sum(stored((TENTHS, 2), 0.1), axis=0)[1], SUM_OF_TENTHS
            ),
            "twenty-million-ones": scenario(
                lambda: tv.sum(stored((20_000_000, 2), 1), axis=0),
                np.array([2e7, 2e7], "float32"),
                heavy=True,
            ),
            "repeatable": repeatable(tv.sum, 300_000),
            "32-dimensions": gives(
                Call(counting(2, *[1] * 30, 3), axis=tuple(range(1, 32))), [3, 12]
            ),
            "bool-dtype": refuses(
                Call(counting(3), dtype=tv.bool),
                TypeError,
                "sum: needs an integer or float dtype, got bool",
            ),
        },
    ),
    *_with_method(
        "prod",
        functools.partial(_product, np.prod),
        _product_sweeps(_over_axes),
        {
            "float16-passes-its-range": gives(
                Call(tensor([1024, 1024, 2**-10, 2**-10], "float16")), 1, "float16"
            )
        },
    ),
    *_searching(
        "max",
        _over_axes,
        {"nan-in-any-position": gives(Call(_WITH_NANS, axis=1), [nan, nan, nan, -5])},
    ),
    *_searching(
        "min",
        _over_axes,
        {"nan-in-any-position": gives(Call(_WITH_NANS, axis=1), [nan, nan, nan, -7])},
    ),
    *_searching(
        "argmax",
        _over_one_axis,
        {
            "first-nan": gives(_NAN_AFTER_INFINITIES, 2, "int64"),
            "all-least": gives(Call(tensor([-inf] * 3)), 0, "int64"),
        },
    ),
    *_searching(
        "argmin",
        _over_one_axis,
        {
            "first-nan": gives(_NAN_AFTER_INFINITIES, 2, "int64"),
            "least-integer": gives(Call(tensor([0, -128, -127], "int8")), 1, "int64"),
        },
    ),
    *_truth("any"),
    *_truth("all"),
    *_with_method(
        "mean",
        _mean,
        [*_sweeps(_over_axes, SUMMABLE), _split()],
        {
            "float16-sum-passes-its-range": gives(
                Call(tensor([60000] * 4, "float16")), 60000, "float16"
            ),
            "of-nothing": gives(Call(counting(2, 0), axis=1), [nan, nan]),
        },
    ),
    *_with_method(
        "var",
        _var,
        [*_sweeps(_with_correction, SUMMABLE), _split()],
        {
            "large-offset": Example(Call(_OFFSET), tolerances.long_sum(2.5, FLOAT32)),
            "no-degree-of-freedom": gives(Call(tensor([1, 2]), correction=2), nan),
            "float16-squares-pass-its-range": gives(
                Call(tensor([-256, 256, 0, 0], "float16")), 32768, "float16"
            ),
        },
    ),
    *_with_method(
        "std",
        _std,
        _sweeps(_with_correction, SUMMABLE),
        {
            "large-offset": Example(Call(_OFFSET), tolerances.long_sum(2.5**0.5, FLOAT32)),
            "float16-variance-passes-its-range": gives(
                Call(tensor([-512, 512], "float16")), 512, "float16"
            ),
        },
    ),
    Spec(
        "cumulative_sum",
        functools.partial(_sum, np.cumulative_sum),
        _sum_sweeps(_along),
        {
            **_scan_errors("cumulative_sum"),
            "long": scenario(lambda: tv.cumulative_sum(stored(TENTHS, 0.1))[-1], SUM_OF_TENTHS),
            "long-transposed": scenario(
                lambda: tv.cumulative_sum(stored((300, 400), 1).T, axis=1)[:, -1],
                np.full(400, 300, "float32"),
            ),
            "float16-small-addends": scenario(
                lambda: tv.cumulative_sum(stored(6000, 0.5, "float16"))[-1], np.float16(3000)
            ),
            "repeatable": repeatable(tv.cumulative_sum, 20_000),
        },
        composite="cumsum_widening",
    ),
    Spec(
        "cumulative_prod",
        functools.partial(_product, np.cumulative_prod),
        _product_sweeps(_along),
        _scan_errors("cumulative_prod"),
        composite="cumprod",
    ),
]
