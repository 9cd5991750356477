"""The methods of ndarray that differ from every function. `ops.numpy_methods` attaches them."""

from __future__ import annotations

import builtins
import importlib
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

import trivet as tv
import trivet.numpy as layer
from trivet import DType, Tensor
from trivet.core import primitives, views
from trivet.core.tensor import scalar_if_0d, scalar_like
from trivet.numpy._arguments import check_casting, dtype_on, own_dtype
from trivet.numpy._calls import ArrayLike, named, tensor
from trivet.numpy._host import to_host
from trivet.ops.creation.conversion import NotNumbersError
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.scalars import is_number

P = ParamSpec("P")
R = TypeVar("R")

# With text or objects beside a tensor, these give what no tensor holds, so they stay NumPy's.
_COMBINE_ANY_DATA = (
    np.append, np.broadcast_arrays, np.choose, np.column_stack, np.concatenate, np.hstack,
    np.select, np.stack, np.take, np.vstack, np.where,
)  # fmt: skip
_ARRAYS = (Tensor, np.generic, np.ndarray)
_UFUNCS = {getattr(np, name): own for name, own in vars(layer).items() if type(own) is layer.ufunc}
_POWER = layer.power


def _method(body: Callable[P, R]) -> Callable[P, R]:
    return named(body.__name__.removeprefix("set_"), body)


def _check_order(order: object) -> None:
    if not isinstance(order, str | None) or order not in (None, *"CFAKcfak"):
        raise TrivetValueError(f"order must be 'C', 'F', 'A' or 'K', got {order!r}")


# NumPy's own functions


def array_function(
    x: Tensor, function: Any, types: Collection[type], args: Any, options: dict[str, Any]
) -> Any:
    if not all(issubclass(cls, Tensor | np.ndarray) for cls in types):
        return NotImplemented
    package, dot, namespace = function.__module__.partition(".")
    try:
        module = importlib.import_module(f"trivet.{package}{dot}{namespace}")
        own = getattr(module, function.__name__)
    except (ImportError, AttributeError):
        raise _lacking(function.__name__) from None
    if own is function:  # one that the layer takes from NumPy, since it reads no values
        own = function._implementation
    try:
        if x.device is tv.get_backend():
            return own(*args, **options)
        with tv.use_backend(x.device):  # which `like=x` names by no other argument
            return own(*args, **options)
    except NotNumbersError:
        if function not in _COMBINE_ANY_DATA:
            raise
    return function(*to_host(args), **to_host(options))


def array_ufunc(x: Tensor, ufunc: np.ufunc, method: str, /, *operands: Any, **options: Any) -> Any:
    outs = options.get("out", ())
    for operand in operands + outs:
        if not isinstance(operand, _ARRAYS) and hasattr(operand, "__array_ufunc__"):
            return NotImplemented
    if (own := _UFUNCS.get(ufunc)) is None:
        raise _lacking(ufunc.__name__)
    if method == "__call__" and not options:
        if own is _POWER and operands[0] is not x:  # `array ** x` reads no exponent to check it
            return scalar_if_0d(tv.pow(*operands))
        return own.__call__(*operands)
    if any(isinstance(out, np.ndarray) for out in (operands[:1] if method == "at" else outs)):
        raise TrivetTypeError(
            f"{own.__name__}: a NumPy array cannot be updated in place with a tensor; "
            "pass x.numpy()"
        )
    return getattr(own, method)(*operands, **options)


def _lacking(name: str) -> TrivetTypeError:
    return TrivetTypeError(
        f"{name}: trivet.numpy has no such function; pass x.numpy() to compute it on the host"
    )


# Numbers


def divmod(x: Tensor, other: Any) -> tuple[Tensor, Tensor]:
    return x // other, x % other


def rdivmod(x: Tensor, other: Any) -> tuple[Tensor, Tensor]:
    return other // x, other % x


def round(x: Tensor, ndigits: int | None = None) -> Tensor | int:
    if ndigits is not None:
        return layer.round(x, ndigits)
    if x.ndim:
        raise TrivetTypeError(f"round: needs a 0-d tensor, got shape {x.shape}; use x.round()")
    return int(layer.round(x))


@_method
def item(x: Tensor, *index: Any) -> Any:
    at = index[0] if len(index) == 1 else index
    return (x[at] if type(at) is tuple else _Flat(x)[at]).item()


@_method
def tobytes(x: Tensor, order: Any = "C") -> bytes:
    _check_order(order)
    return x.numpy().tobytes("F" if order in ("F", "f") else "C")


# Copies and views


@_method
def astype(
    x: Tensor, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True,
    copy: bool = True, *, device: Any = None,
) -> Tensor:  # fmt: skip
    _check_order(order)
    result = tv.astype(x, own_dtype(dtype), copy=copy, device=device)
    check_casting(x.dtype, result.dtype, casting)
    return result


def copy(x: Tensor, order: Any = "C") -> Tensor:
    return layer.copy(x, order)


def transpose(x: Tensor, *axes: Any) -> Tensor:
    is_one_argument = len(axes) == 1 and not isinstance(axes[0], int | np.integer)
    return layer.transpose(x, axes[0] if is_one_argument else axes or None)


def clip(x: Tensor, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Tensor:
    return layer.clip(x, min, max, out, **options)


def compress(x: Tensor, condition: ArrayLike, axis: int | None = None, out: Any = None) -> Tensor:
    return layer.compress(condition, x, axis, out)


@_method
def conjugate(x: Tensor) -> Tensor:
    return tv.conj(x) if x.dtype.is_complex else x


conj = conjugate


@_method
def flatten(x: Tensor, order: Any = "C") -> Tensor:
    flat = layer.ravel(x, order)
    return flat.copy() if views.base_of(flat) is views.base_of(x) else flat


# Writes


@_method
def fill(x: Tensor, value: ArrayLike) -> None:
    if not is_number(value) and (value := tensor(value)).ndim:
        raise TrivetValueError(f"needs a single value, got shape {value.shape}")
    x[...] = value


@_method
def sort(x: Tensor, axis: int = -1, *args: Any, **options: Any) -> None:
    x[...] = layer.sort(x, _one_axis(axis), *args, **options)


@_method
def partition(x: Tensor, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
    x[...] = layer.partition(x, kth, _one_axis(axis), *args, **options)


def _one_axis(axis: int | None) -> int:
    if axis is None:
        raise TrivetTypeError("axis must be an integer, got None")
    return axis


class _Flat:
    """The elements of a tensor in row-major order, to iterate over, read or write."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return (self.base[at] for at in np.ndindex(self.base.shape))

    def __getitem__(self, key: Any) -> Tensor:
        part = self.base.reshape(-1)[key]
        return part.copy() if part.ndim else part

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        flat = self.base.reshape(-1)
        if not is_number(values):
            values = tv.asarray(tensor(values), device=flat.device)
            if values.ndim and (shape := flat[key].shape):
                values = layer.resize(values, shape)  # too few are repeated
        flat[key] = values
        if views.base_of(flat) is not views.base_of(self.base):
            self.base[...] = flat.reshape(self.base.shape)

    def __eq__(self, other: Any) -> Any:
        return self[:] == other

    def __ne__(self, other: Any) -> Any:
        return self[:] != other

    def copy(self) -> Tensor:
        return self[:]


flat = _Flat


@_method
def set_flat(x: Tensor, values: ArrayLike) -> None:
    _Flat(x)[:] = values


# What NumPy gives as a view of other elements


class _Snapshot(views.View):
    """A copy that stands for a view. A write is refused for as long as it would be missed."""

    original: Callable[[], Tensor | None]
    refusal = (
        "the real, imag or view(dtype) of a tensor is a read-only copy; "
        "write to a copy(), and assign that to x.real or x.imag"
    )

    @property
    def writable(self) -> bool:  # type: ignore[override]
        return self.original() is None


def _snapshot(values: Tensor, of: Tensor) -> Tensor:
    if of._is_scalar:
        return scalar_like(values, of)
    result = views.make_view(values, values.shape, primitives.reshape, values.shape)
    view: Any = result._view
    view.__class__ = _Snapshot
    view.original = (lambda: of) if views.is_shared(of) else weakref.ref(views.base_of(of))
    return result


def real(x: Tensor) -> Tensor:
    return _snapshot(tv.real(x), x) if x.dtype.is_complex else x


def imag(x: Tensor) -> Tensor:
    return _snapshot(tv.imag(x), x)


@_method
def set_real(x: Tensor, values: ArrayLike) -> None:
    x[...] = _complex(_as_part(x, values), tv.imag(x)) if x.dtype.is_complex else values


@_method
def set_imag(x: Tensor, values: ArrayLike) -> None:
    if not x.dtype.is_complex:
        raise TrivetTypeError(f"a tensor of {x.dtype} has no imaginary part to set")
    x[...] = _complex(tv.real(x), _as_part(x, values))


def _as_part(x: Tensor, values: ArrayLike) -> Tensor:
    part = tv.empty_like(x, dtype=dtypes.part_of(x.dtype))
    part[...] = values
    return part


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    return primitives.make_complex(real, imag)  # `1j * inf` would put a NaN in the real part


@_method
def view(x: Tensor, dtype: Any = None, *more: Any) -> Tensor:
    if more or isinstance(dtype, int | tuple | list):
        raise TrivetTypeError("takes only a dtype; use x.reshape(shape)")
    wanted = x.dtype if dtype is None else dtype_on(x.device, dtype)
    if wanted is x.dtype:
        return x[...]
    length, rest = builtins.divmod((x.shape or (1,))[-1] * x.dtype.itemsize, wanted.itemsize)
    if rest or (length > 1 and not x.ndim):
        raise TrivetValueError(
            f"the last axis of {x.dtype} {x.shape} does not divide into {wanted}"
        )
    parts = tv.stack([tv.real(x), tv.imag(x)], axis=-1) if x.dtype.is_complex else x
    parts = _reinterpreted(parts, dtypes.part_of(wanted))
    if wanted.is_complex:
        parts = _complex(*tv.unstack(parts.reshape(-1, 2), axis=1))
    return _snapshot(parts.reshape((*x.shape[:-1], length) if x.ndim else ()), x)


def _reinterpreted(x: Tensor, wanted: DType) -> Tensor:
    """The bytes of real numbers as others, in any shape. Every device is little-endian."""
    if x.dtype.is_bool or wanted.is_bool:
        raw = _reinterpreted(tv.astype(x, tv.uint8) if x.dtype.is_bool else x, tv.uint8)
        return raw != 0 if wanted.is_bool else _reinterpreted(raw, wanted)
    have, want = x.dtype.bits, wanted.bits
    if have != want:
        narrow, wide = dtypes.UNSIGNED[min(have, want)], dtypes.UNSIGNED[max(have, want)]
        shifts = tv.arange(0, wide.bits, narrow.bits, dtype=wide)
        if have > want:
            x = tv.astype(_reinterpreted(x, wide)[..., None] >> shifts, narrow)
        else:
            pieces = _reinterpreted(x, narrow).reshape(-1, len(shifts))
            x = tv.sum(pieces << shifts, axis=1, dtype=wide)
    # A backend's cast of the bits may share memory, as its reshapes do.
    return x if x.dtype is wanted else primitives.bitcast(x, wanted).copy()
