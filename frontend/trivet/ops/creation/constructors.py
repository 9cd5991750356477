"""New tensors."""

from __future__ import annotations

import math

from trivet.core import primitives
from trivet.core.op import composite
from trivet.core.tensor import DeviceLike, DTypeLike, ShapeLike, Tensor
from trivet.ops.checks.arguments import (
    as_device,
    as_dtype,
    as_flag,
    as_int,
    as_number,
    as_shape,
    check_broadcasts_to,
    check_cast,
    check_same_device,
    check_tensor,
    possible_shape,
)
from trivet.ops.creation.conversion import convert
from trivet.ops.creation.masks import against_diagonal, as_diagonal
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import equal
from trivet.ops.elementwise.rounding import floor
from trivet.types import dtypes
from trivet.types.device import Device, Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape
from trivet.types.scalars import Scalar, exact_scalar, is_number

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "ones", "ones_like",
    "zeros", "zeros_like",
]  # fmt: skip


def _kind(operation: str, dtype: DTypeLike | None, device: Device, default: DType) -> Kind:
    return device.kind(operation, default if dtype is None else as_dtype(operation, dtype, device))


def _fill(
    operation: str, shape: Shape, value: object, dtype: DTypeLike | None, device: Device
) -> Tensor:
    if is_number(value):
        kind = _kind(operation, dtype, device, device.scalar_dtype(value))
        return primitives.full(shape, exact_scalar(operation, value, kind.dtype), kind)
    wanted = None if dtype is None else as_dtype(operation, dtype, device)
    fill = convert(operation, value, device, wanted)
    check_broadcasts_to(operation, fill.shape, shape)
    return primitives.copy(primitives.broadcast(fill, shape))


def _fill_like(
    operation: str, x: Tensor, value: object, dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    check_tensor(operation, x)
    if device is None and isinstance(value, Tensor):
        check_same_device(operation, x, value)
    dtype = x._kind.dtype if dtype is None else dtype
    return _fill(operation, x._shape, value, dtype, as_device(operation, device, x._kind.device))


def full(
    shape: ShapeLike,
    fill_value: Scalar | Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with `fill_value` everywhere.

    >>> tv.full((2, 2), 7).tolist()
    [[7, 7], [7, 7]]
    """
    return _fill("full", as_shape("full", shape), fill_value, dtype, as_device("full", device))


def full_like(
    x: Tensor,
    /,
    fill_value: Scalar | Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """`full` with the shape, dtype and device of `x`.

    >>> tv.full_like(tv.zeros(2), 7).tolist()
    [7.0, 7.0]
    """
    return _fill_like("full_like", x, fill_value, dtype, device)


def zeros(
    shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """A tensor of zeros.

    >>> tv.zeros(2).tolist()
    [0.0, 0.0]
    """
    return _fill("zeros", as_shape("zeros", shape), 0.0, dtype, as_device("zeros", device))


def zeros_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`zeros` with the shape, dtype and device of `x`.

    >>> tv.zeros_like(tv.arange(2)).tolist()
    [0, 0]
    """
    return _fill_like("zeros_like", x, 0.0, dtype, device)


def ones(
    shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """A tensor of ones.

    >>> tv.ones(2, dtype=tv.int8).tolist()
    [1, 1]
    """
    return _fill("ones", as_shape("ones", shape), 1.0, dtype, as_device("ones", device))


def ones_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`ones` with the shape, dtype and device of `x`.

    >>> tv.ones_like(tv.arange(2)).tolist()
    [1, 1]
    """
    return _fill_like("ones_like", x, 1.0, dtype, device)


def empty(
    shape: ShapeLike, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """A tensor to be written to. It starts as zeros, so that no old memory shows.

    >>> tv.empty((2, 3)).shape
    (2, 3)
    """
    return _fill("empty", as_shape("empty", shape), 0.0, dtype, as_device("empty", device))


def empty_like(
    x: Tensor, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`empty` with the shape, dtype and device of `x`.

    >>> tv.empty_like(tv.arange(2)).dtype
    trivet.int64
    """
    return _fill_like("empty_like", x, 0.0, dtype, device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Evenly stepped values from `start` up to but not including `stop`.

    >>> tv.arange(5, 0, -2).tolist()
    [5, 3, 1]
    """
    if stop is None:
        start, stop = 0, start
    start = as_number("arange", start, "a bound or step")
    stop = as_number("arange", stop, "a bound or step")
    step = as_number("arange", step, "a bound or step")
    whole = isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)
    target = as_device("arange", device)
    kind = _kind("arange", dtype, target, target.default_int if whole else target.default_float)
    if kind.dtype.is_bool:
        raise TrivetTypeError("arange: needs an integer or float dtype, got bool")
    try:
        count = -int((start - stop) // step) if whole else math.ceil((stop - start) / step)
    except (ArithmeticError, ValueError):
        raise TrivetValueError(
            f"arange: cannot count from {start} to {stop} in steps of {step}"
        ) from None
    if count <= 0:
        return primitives.zeros((0,), kind)
    possible_shape("arange", (as_int("arange", count, "a size"),))
    if kind.dtype.is_integer:
        exact_scalar("arange", start, kind.dtype)
        exact_scalar("arange", start + (count - 1) * step, kind.dtype)
        if whole:
            return _arange(count, int(start), int(step), kind)
    wide = target.kind("arange", target.widest_float)
    first, step = [exact_scalar("arange", n, wide.dtype).real for n in (start, step)]
    return primitives.cast(_ramp(count, first if start else None, step, None, wide), kind.dtype)


@composite(lambda count, start, step, kind: ((count,), kind))
def _arange(count: int, start: int, step: int, kind: Kind) -> Tensor:
    """`count` integers, all of which the dtype holds."""
    # Wrapping arithmetic is exact here, since every result is in range.
    least, greatest = kind.dtype.limits
    wrapped = (step - least) % (greatest - least + 1) + least
    return _ramp.definition(count, start or None, wrapped, None, kind)


@composite(lambda count, *rest: ((count,), rest[-1]))
def _ramp(count: int, start: float | None, step: float, last: float | None, kind: Kind) -> Tensor:
    """`i * step + start`, but for the `last` value if that is given."""
    counts = primitives.iota(count, kind.device.index_kind)
    values = primitives.cast(counts, kind.dtype)
    if step != 1:
        values *= step
    if start is not None:
        values += start
    if last is not None:
        if kind.backend.deferred:  # a choice fuses, and a write does not
            return where(counts == count - 1, last, values)
        values[-1] = last
    return values


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`.

    >>> tv.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    endpoint = as_flag("linspace", endpoint, "endpoint")
    bounds = [
        b if isinstance(b, complex) else as_number("linspace", b, "a bound") for b in (start, stop)
    ]
    (num,) = as_shape("linspace", as_int("linspace", num, "num"))
    target = as_device("linspace", device)
    own = target.scalar_dtype(
        0j if isinstance(start, complex) or isinstance(stop, complex) else 0.0
    )
    kind = _kind("linspace", dtype, target, own)
    check_cast("linspace", own, kind.dtype)
    start, stop = [exact_scalar("linspace", bound, dtypes.complex128) for bound in bounds]
    values = _spaced(start.real, stop.real, num, endpoint, target)
    if own.is_complex:
        values = primitives.make_complex(
            values, _spaced(start.imag, stop.imag, num, endpoint, target)
        )
    return primitives.cast(floor(values) if kind.dtype.is_integer else values, kind.dtype)


def _spaced(start: float, stop: float, num: int, endpoint: bool, target: Device) -> Tensor:
    step = (stop - start) / max(num - 1 if endpoint else num, 1)
    wide = target.kind("linspace", target.widest_float)
    start, step = [exact_scalar("linspace", n, wide.dtype).real for n in (start, step)]
    return _ramp(num, start, step, stop if endpoint and num > 1 else None, wide)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on diagonal `k` and zeros elsewhere.

    >>> tv.eye(2, 3, k=1, dtype=tv.int32).tolist()
    [[0, 1, 0], [0, 0, 1]]
    """
    shape = as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    target = as_device("eye", device)
    kind = _kind("eye", dtype, target, target.default_float)
    return _eye(shape, as_diagonal("eye", k, shape), kind)


@composite(lambda shape, _, kind: (shape, kind))
def _eye(shape: Shape, k: int, kind: Kind) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    return primitives.cast(against_diagonal(equal, shape, k, kind.device), kind.dtype)
