"""`trivet.fft`."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import COMPLEX64, FLOAT64, FLOATS, Array, DType
from trivet_conformance.spec import Example, Spec, Sweep, everywhere, once, refuses
from trivet_conformance.specs._errors import axis_errors, not_a_tensor
from trivet_conformance.specs._normwise import (
    CONVERTED_DTYPES,
    complex_dtype,
    double,
    normwise,
    real_dtype,
)

_NORMS = ("backward", "ortho", "forward")
_FROM_REAL = ("rfft", "ihfft", "rfftn")
_TO_REAL = ("irfft", "hfft", "irfftn")


def _reference(name: str, x: Array, **options: Any) -> Any:
    values = getattr(np.fft, name)(double(x), **options)
    if not x.size:  # NumPy's irfft pads an empty axis with whatever its memory held
        values[...] = 0
    dtype = complex_dtype(x.dtype)
    dtype = real_dtype(dtype) if name in _TO_REAL else dtype
    return normwise(values, dtype, math.log2(max(x.size, values.size) + 2))


def _along_one(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.axis(len(x.shape))
    size = x.shape[axis]
    n = draw.pick(None if size > 1 else 2, size // 2 + 1, size + 3, 1)
    return Call(x, n=n, axis=axis, norm=draw.pick(*_NORMS))


def _along_several(draw: Draw) -> Call:
    x = draw.tensor(1)
    ndim = len(x.shape)
    axes = tuple(a - draw.pick(0, ndim) for a in draw.permutation(ndim)[: draw.integer(1, ndim)])
    lengths = tuple(draw.pick(-1, 1, 4, 7) if x.shape[axis] else 3 for axis in axes)
    choices: list[dict[str, Any]] = [{"s": lengths, "axes": axes}]
    choices += [{"axes": axes}] * (min(x.shape) > 1) + [{}] * (min(x.shape) > 1)
    return Call(x, **draw.pick(*choices), norm=draw.pick(*_NORMS))


def _transform(name: str) -> Spec:
    reference = functools.partial(_reference, name)
    x = counting(2, 3)
    no_length = f"{name}: needs a length of 1 or more, got 0 for axis 1"
    examples = {
        "unknown-norm": refuses(
            Call(x, norm="unit"),
            ValueError,
            f"{name}: norm must be 'backward', 'ortho' or 'forward', got 'unit'",
        ),
        "empty-axis": refuses(Call(counting(2, 0)), ValueError, no_length),
    }
    if name in _FROM_REAL:
        text = f"{name}: needs real numbers, got complex64"
        examples["complex"] = refuses(Call(tensor([1j], COMPLEX64)), TypeError, text)
    if name.endswith("n"):
        nine_axes = counting(*[2] * 9)
        examples |= {
            **not_a_tensor(name),
            "nine-axes": Example(Call(nine_axes), lambda: reference(nine_axes.base)),
            "repeated-axis": refuses(
                Call(x, axes=(1, -1)), ValueError, f"{name}: an axis is repeated in (1, -1)"
            ),
            "unpaired-lengths": refuses(
                Call(x, s=(2,), axes=(0, 1)),
                ValueError,
                f"{name}: lengths (2,) and axes (0, 1) must pair up",
            ),
        }
    else:
        examples |= {**axis_errors(name), "no-length": refuses(Call(x, n=0), ValueError, no_length)}
    sample = _along_several if name.endswith("n") else _along_one
    dtypes = [dtype for dtype in CONVERTED_DTYPES if dtype.kind != "c" or name not in _FROM_REAL]
    values = ("ordinary", "ties")
    sweeps = [
        Sweep("any", sample, 10, dtypes, values=values),
        Sweep("degenerate", sample, 3, dtypes, ("empty", "empty", "one"), values=values),
    ]
    composite = "conj_in_place" if name == "ihfft" else None
    return Spec(f"fft.{name}", reference, sweeps, examples, composite=composite)


def _frequencies(name: str) -> Spec:
    def reference(n: int, d: float = 1.0, dtype: DType = FLOAT64) -> Any:
        values = getattr(np.fft, name)(n, d)
        return normwise(values, dtype, 1, np.abs(values) / 4)

    def sample(draw: Draw) -> Call:
        return Call(draw.pick(1, 2, 7, 1030), d=draw.pick(1, 0.1, -3.0), dtype=draw.dtype)

    return Spec(
        f"fft.{name}",
        reference,
        [once("any", sample, 8, FLOATS)],
        composite="frequencies",
        examples={
            "default-dtype": Example(Call(4), reference(4)),
            "no-samples": refuses(
                Call(0), ValueError, f"{name}: needs n >= 1 and d != 0, got n=0 and d=1.0"
            ),
            "integer-dtype": refuses(
                Call(4, dtype=np.dtype("int32")),
                TypeError,
                f"{name}: needs a real float dtype, got int32",
            ),
        },
    )


def _shift(name: str) -> Spec:
    def reference(x: Array, axes: Any) -> Any:
        return getattr(np.fft, name)(x, axes) if x.ndim and axes != () else x.copy()

    def sample(draw: Draw) -> Call:
        x = draw.tensor()
        return Call(x, axes=draw.axes(len(x.shape)))

    return Spec(f"fft.{name}", reference, everywhere(sample, 6), not_a_tensor(name))


SPECS = [
    *map(_transform, ("fft", "ifft", "fftn", "ifftn", *_FROM_REAL, *_TO_REAL)),
    *map(_frequencies, ("fftfreq", "rfftfreq")),
    *map(_shift, ("fftshift", "ifftshift")),
]
