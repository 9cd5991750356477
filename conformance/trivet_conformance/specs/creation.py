"""New tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Raises, out_of_range
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import (
    DTYPES,
    FLOATS,
    INTEGERS,
    Array,
    DType,
    Shape,
    cast,
    default_float,
    integer_limits,
    precise,
)
from trivet_conformance.spec import (
    Example,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    gives,
    once,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import not_a_tensor, too_many_dimensions
from trivet_conformance.values import edges


def _without_inputs(sample: Sampler, count: int | None = None) -> list[Sweep]:
    return everywhere(sample, count, layouts=["contiguous"], values=["ordinary"])


def _shape_errors(name: str, *args: Any) -> dict[str, Example]:
    negative = f"{name}: sizes cannot be negative, got shape (2, -1)"
    impossible = f"{name}: shape {(2**40, 2**40)} has too many elements to exist"
    names = ", ".join(dtype.name for dtype in DTYPES)
    return {
        "negative-size": refuses(Call((2, -1), *args), ValueError, negative),
        "fractional-size": refuses(
            Call((2.0,), *args), TypeError, f"{name}: a size must be an integer, got float"
        ),
        "33-dimensions": Example(Call((1,) * 33, *args), too_many_dimensions(name)),
        "impossible-shape": refuses(Call((2**40, 2**40), *args), ValueError, impossible),
        "unknown-dtype": refuses(
            Call(2, *args, dtype="real"),
            TypeError,
            f"{name}: 'real' is not a dtype; the dtypes are {names}",
        ),
    }


def _constant(name: str, value: int, count: int | None = None) -> list[Spec]:
    def like(x: Array, dtype: DType | None = None) -> Array:
        return np.full_like(x, value, dtype)

    def sample_like(draw: Draw) -> Call:
        return Call(draw.tensor(), dtype=draw.pick(None, None, draw.pick(*DTYPES)))

    return [
        Spec(
            name,
            lambda shape, dtype: np.full(shape, value, dtype),
            _without_inputs(lambda draw: Call(draw.shape(), dtype=draw.dtype), count),
            {**_shape_errors(name), "default-dtype": gives(Call(2), [value] * 2, "float64")},
        ),
        Spec(f"{name}_like", like, everywhere(sample_like, 3), not_a_tensor(f"{name}_like")),
    ]


def _fill_value(draw: Draw) -> Any:
    return draw.rng.choice(edges(draw.dtype)).item()


def _full(shape: Shape, value: Any, dtype: DType) -> Array:
    return np.full(shape, cast(value, dtype))


def _whole_range(draw: Draw) -> Call:
    least, greatest = integer_limits(draw.dtype)
    wide = (greatest - least) // 5
    return Call(
        *draw.pick(
            (min(greatest, 4099),),
            (3, 100, 7),
            (100, 3, -7),
            (5, 5),
            (least, greatest, wide),
            (greatest, least, -wide),
            (greatest - 2, greatest + 1),
        ),
        dtype=draw.dtype,
    )


def _float_range(draw: Draw) -> Call:
    bounds = draw.pick((4099,), (0.0, 1.0, 0.1), (-2.5, 300.0, 0.25), (7.0, -7.0, -0.3), (1.0, 0.0))
    return Call(*bounds, dtype=draw.dtype)


def _evenly_spaced(values: Array, dtype: DType) -> Any:
    """A product and a sum in the widest float, and then one rounding."""
    error = tolerances.drift(4, np.max(np.abs(values), initial=0), default_float())
    return tolerances.accumulated(values, dtype, error)


def _arange(*bounds: Any, dtype: DType) -> Any:
    if dtype in INTEGERS:
        return np.array(range(*bounds), dtype)
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return _evenly_spaced(start + precise(np.arange(len(np.arange(*bounds)))) * step, dtype)


def _spacing(draw: Draw) -> Call:
    start, stop = draw.pick((0, 1), (-3.5, 8), (100, -0.1), (2, 2))
    num, endpoint = draw.pick(0, 1, 2, 13, 13, 1031), draw.pick(True, False)
    return Call(start, stop, num, dtype=draw.dtype, endpoint=endpoint)


def _linspace(start: float, stop: float, num: int, *, dtype: DType, endpoint: bool) -> Any:
    return _evenly_spaced(np.linspace(precise(start), precise(stop), num, endpoint), dtype)


def _rectangle(draw: Draw) -> Call:
    rows, columns = draw.shape(2)[-2:]
    return Call(rows, columns, k=draw.pick(0, 0, 1, -2, 5000), dtype=draw.dtype)


def _after_running_out_of_memory() -> tuple[bool, str, tv.Tensor]:
    try:
        return False, "", tv.asarray(tv.ones(2**55, dtype=tv.int8).numpy()[0])
    except MemoryError as error:
        return isinstance(error, tv.TrivetError), str(error), tv.ones(2, dtype=tv.int8) + 1


SPECS = [
    *_constant("zeros", 0),
    *_constant("ones", 1),
    *_constant("empty", 0, 3),
    Spec(
        "full",
        _full,
        _without_inputs(lambda draw: Call(draw.shape(), _fill_value(draw), dtype=draw.dtype)),
        {
            **_shape_errors("full", 1),
            "bool": gives(Call(2, True), [True, True], bool),
            "int": gives(Call([1, 2], 7), [[7, 7]], "int64"),
            "float": gives(Call((), -0.0), -0.0, "float64"),
            "tensor": gives(Call(2, tensor(3, "int8")), [3, 3], "int8"),
            "numpy-scalar": gives(Call(2, np.float32(0.5)), [0.5, 0.5]),
            "no-double": gives(Call(1, 2**53 + 1, dtype=tv.int64), [2**53 + 1], "int64"),
            "greatest-uint64": gives(Call(1, 2**64 - 1, dtype=tv.uint64), [2**64 - 1], "uint64"),
            "32-dimensions": gives(Call((1,) * 32, 1.0), np.ones((1,) * 32), "float64"),
            "too-large": Example(Call(2, 256, dtype=tv.uint8), out_of_range("full", 256, "uint8")),
            "nan-as-integer": Example(
                Call(2, math.nan, dtype=tv.int32), out_of_range("full", math.nan, "int32")
            ),
            "out-of-memory": scenario(
                _after_running_out_of_memory,
                lambda: (True, f"out of memory on {tv.get_backend()}", np.array([2, 2], "int8")),
            ),
        },
    ),
    Spec(
        "full_like",
        lambda x, value: _full(x.shape, value, x.dtype),
        everywhere(lambda draw: Call(draw.tensor(), _fill_value(draw)), 6),
        {
            **not_a_tensor("full_like", 1),
            "truncates": gives(Call(counting(2, dtype="int8"), -2.7), [-2, -2], "int8"),
        },
    ),
    Spec(
        "arange",
        _arange,
        [once("whole", _whole_range, 14, INTEGERS), once("float", _float_range, 8, FLOATS)],
        {
            "default-integer": gives(Call(5, 0, -2), [5, 3, 1], "int64"),
            "default-float": gives(Call(1, 2, 0.5), [1, 1.5], "float64"),
            "too-large": Example(Call(300, dtype=tv.int8), out_of_range("arange", 299, "int8")),
            "zero-step": refuses(
                Call(0, 5, 0), ValueError, "arange: cannot count from 0 to 5 in steps of 0"
            ),
            "bool": Example(
                Call(2, dtype=tv.bool),
                Raises(TypeError, "arange: needs an integer or float dtype, got bool"),
            ),
        },
    ),
    Spec(
        "linspace",
        _linspace,
        [once("float", _spacing, 12, FLOATS)],
        {
            "ends-are-exact": scenario(
                lambda: tv.linspace(0.1, 0.3, 50)[::49], np.array([0.1, 0.3], "float64")
            ),
            "integers-floor": gives(Call(-1, 1, 5, dtype=tv.int32), [-1, -1, 0, 0, 1], "int32"),
            "negative-count": refuses(
                Call(0, 1, -1), ValueError, "linspace: sizes cannot be negative, got shape (-1,)"
            ),
        },
        composite="ramp",
    ),
    Spec(
        "eye",
        np.eye,
        _without_inputs(_rectangle),
        {
            "square": gives(Call(2), [[1, 0], [0, 1]], "float64"),
            "negative-size": refuses(
                Call(-1), ValueError, "eye: sizes cannot be negative, got shape (-1, -1)"
            ),
        },
    ),
]
