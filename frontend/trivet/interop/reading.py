"""Out of tensors: NumPy arrays, Python numbers and text. Each waits for the device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.core.tracking import (
    TrackedExportError,
    all_examples,
    is_batched,
    is_tracked,
    refuse_tracked,
)
from trivet.interop import dlpack
from trivet.interop.sharing import dlpack_device, lend
from trivet.ops.checks.arguments import as_copy, check_cast, check_real, show
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.scalars import Scalar, exact_scalar


def to_numpy(x: Tensor) -> NDArray[Any]:
    """A NumPy copy of the values."""
    refuse_tracked("numpy", x)
    return primitives.to_host(x)


def to_array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    copy = as_copy("__array__", copy)
    refuse_tracked("__array__", x)
    try:
        dtype = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        raise TrivetTypeError(f"__array__: needs a NumPy dtype, got {show(dtype)}") from None
    if x.dtype.is_complex and dtype is not None and dtype.kind in "iuf":
        check_cast("__array__", x.dtype, dtypes.from_numpy(dtype) or dtypes.float64)
    if copy is not False:
        return np.asarray(primitives.to_host(x), dtype=dtype)
    is_as_it_is = dlpack_device(x) == dlpack.HOST and (dtype is None or dtype == x.dtype.numpy)
    if not is_as_it_is or (producer := lend(x)) is None:
        raise TrivetValueError("__array__: copy=False, but this tensor can only give a copy")
    return dlpack.import_to_host(producer)


def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    return primitives.to_host(x).tolist()


def item(x: Tensor) -> Scalar:
    """The only element, as a Python number."""
    if math.prod(x._shape) != 1:
        raise TrivetValueError(f"item: needs exactly one element, got shape {x.shape}")
    return primitives.item(x)


def to_bool(x: Tensor) -> bool:
    if x._shape and math.prod(x._shape) != 1:
        raise TrivetValueError(
            f"bool: the truth of a tensor of shape {x.shape} is ambiguous; use any or all"
        )
    return bool(primitives.item(x))


def _number(operation: str, x: Tensor) -> Scalar:
    if x._shape:
        raise TrivetTypeError(f"{operation}: needs a 0-d tensor, got shape {x.shape}")
    return primitives.item(x)


def _check_untracked(operation: str, x: Tensor) -> None:
    """Python converts without being asked, as in `math.exp(x)`, and the result is a constant."""
    if is_tracked(x):
        raise TrackedExportError(
            f"{operation}: a gradient cannot follow this tensor into a Python number; use trivet's "
            "functions, such as tv.exp for math.exp, or x.item() if it is meant as a constant"
        )


def to_complex(x: Tensor) -> complex:
    _check_untracked("complex", x)
    return complex(_number("complex", x))


def to_float(x: Tensor) -> float:
    _check_untracked("float", x)
    check_real("float", x)
    return float(_number("float", x).real)


def to_int(x: Tensor) -> int:
    check_real("int", x)
    value = _number("int", x).real
    if not math.isfinite(value):
        exact_scalar("int", value, dtypes.int64)
    return int(value)


def to_index(x: Tensor) -> int:
    if not x._kind.dtype.is_integer:
        raise TrivetTypeError(f"index: needs an integer tensor, got {x.dtype}")
    return int(_number("index", x).real)


def is_integer(x: Tensor) -> bool:
    """Whether a 0-d tensor holds a whole number."""
    check_real("is_integer", x)
    return float(_number("is_integer", x).real).is_integer()


def to_hash(x: Tensor) -> int:
    """A scalar hashes as its number, so that it can be a key. No other tensor has a hash."""
    if not x._is_scalar:
        raise TrivetTypeError("hash: a tensor is unhashable unless it is a scalar, such as x[0]")
    _check_untracked("hash", x)  # a cache would take it for another with the same value
    value = primitives.item(x)
    return hash(value) if value == value else id(x)


def to_string(x: Tensor) -> str:
    return str(primitives.to_host(x)[()]) if x._is_scalar and not is_batched(x) else to_text(x)


def to_text(x: Tensor) -> str:
    """As NumPy would print it. Of a large tensor, only the edges leave the device."""
    if is_batched(x):
        return f"Batched(shape={x.shape}, examples={to_text(all_examples(x))})"
    options = np.get_printoptions()
    edge, is_large = options["edgeitems"], x.size > options["threshold"]
    shown = x
    if is_large and x.ndim:
        # One element more than the edges makes NumPy print its ellipsis.
        picks = [range(n) if n <= 2 * edge else range(-edge - 1, edge) for n in x.shape]
        shown = x[np.ix_(*[np.sort(np.array(p) % n) for p, n in zip(picks, x.shape)])]
    host = primitives.to_host(shown)
    host = host.astype(np.float32) if x.dtype is dtypes.bfloat16 else host
    threshold = 0 if is_large else None
    values = np.array2string(host, separator=", ", prefix="Tensor(", threshold=threshold)
    shape = f", shape={x.shape}" if is_large or x.size == 0 else ""
    return f"Tensor({values}{shape}, dtype={x.dtype}, device={str(x.device)!r})"


def to_format(x: Tensor, specification: str) -> str:
    """A 0-d tensor formats as its number."""
    if not specification and (x.ndim or is_batched(x)):
        return to_text(x)
    try:
        return format(_number("format", x), specification)
    except ValueError as error:
        raise TrivetValueError(f"format: {error}") from None
