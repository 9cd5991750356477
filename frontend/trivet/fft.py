"""Discrete Fourier transforms.

A length `n`, or the lengths `s`, crop the input or pad it with zeros. `norm` says which direction
is divided by the length; "ortho" divides both by its square root. Integers and bools are
transformed in the device's widest float, and half types in float32, which the result keeps.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from trivet.core import primitives
from trivet.core.op import Types, composite, like_first
from trivet.core.tensor import AxisLike, DeviceLike, DTypeLike, Tensor
from trivet.ops.capabilities import Capability, as_working, complex_kind, real_kind
from trivet.ops.checks.arguments import (
    as_axes,
    as_axis,
    as_device,
    as_dtype,
    as_int,
    as_ints,
    as_number,
    as_ordered_axes,
    check_real,
    check_tensor,
    possible_shape,
    show,
)
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.complex_parts import conj
from trivet.ops.shape.rearranging import roll
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Axes, Shape

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfftn", "rfft", "rfftfreq", "rfftn",
]  # fmt: skip

Norm = Literal["backward", "ortho", "forward"]
Transform = Literal["fft_fftn", "fft_ifftn", "fft_rfftn", "fft_irfftn"]

OPPOSITE_NORMS: dict[str, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _as_norm(operation: str, norm: Norm | None) -> Norm:
    if norm is None:
        return "backward"
    if not (isinstance(norm, str) and norm in OPPOSITE_NORMS):
        raise TrivetValueError(
            f"{operation}: norm must be 'backward', 'ortho' or 'forward', got {show(norm)}"
        )
    return norm


def _transform(
    operation: str, name: Transform, x: Tensor, lengths: Shape | None, axes: Axes, norm: Norm | None
) -> Tensor:
    """The one entry to every transform."""
    norm = _as_norm(operation, norm)
    if name == "fft_rfftn":
        check_real(operation, x)
    x = as_working(x)
    kind = complex_kind(operation, x)
    if not axes:
        if name in ("fft_rfftn", "fft_irfftn"):
            raise TrivetValueError(f"{operation}: needs at least one axis")
        return primitives.copy(primitives.cast(x, kind.dtype))
    may_grow = lengths is not None or name == "fft_irfftn"
    if lengths is None:
        lengths = tuple([x._shape[axis] for axis in axes])
        if name == "fft_irfftn":
            lengths = (*lengths[:-1], max(2 * lengths[-1] - 2, 0))
    for axis, length in zip(axes, lengths):
        if length < 1:
            raise TrivetValueError(
                f"{operation}: needs a length of 1 or more, got {length} for axis {axis}"
            )
    if name == "fft_irfftn":
        x = primitives.cast(x, kind.dtype)
    transform, args = _TRANSFORMS[name], (x, lengths, axes, norm, operation)
    if may_grow:
        possible_shape(operation, transform.type_rule(*args)[0][0])
    if 0 in x._shape:
        return primitives.zeros(*transform.type_rule(*args)[0])
    return transform(*args)[0]  # type: ignore[no-any-return]


def _declare(name: Transform) -> Capability:
    def type_rule(x: Tensor, lengths: Shape, axes: Axes, *_: object) -> Types:
        sizes = list(x._shape)
        for axis, length in zip(axes, lengths):
            sizes[axis] = length
        if name == "fft_rfftn":
            sizes[axes[-1]] = lengths[-1] // 2 + 1
        return [(tuple(sizes), real_kind(x) if name == "fft_irfftn" else complex_kind(name, x))]

    def declaration(x: Tensor, lengths: Shape, axes: Axes, norm: Norm) -> tuple[Tensor]:
        """NumPy's function of this name. `axes` are distinct, in any order; `x` is not empty."""

    return Capability(name, type_rule, declaration)


_TRANSFORMS = {name: _declare(name) for name in get_args(Transform)}


def _along_one(
    operation: str, name: Transform, x: Tensor, n: int | None, axis: int, norm: Norm | None
) -> Tensor:
    check_tensor(operation, x)
    lengths = None if n is None else (as_int(operation, n, "n"),)
    return _transform(operation, name, x, lengths, (as_axis(operation, axis, len(x._shape)),), norm)


def _along_several(
    operation: str,
    name: Transform,
    x: Tensor,
    s: Sequence[int] | None,
    axes: AxisLike,
    norm: Norm | None,
) -> Tensor:
    check_tensor(operation, x)
    lengths = None if s is None else as_ints(operation, s, "a length")
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    axes = as_ordered_axes(operation, axes, x.ndim)
    if lengths is not None:
        if len(lengths) != len(axes):
            raise TrivetValueError(f"{operation}: lengths {lengths} and axes {axes} must pair up")
        lengths = tuple([x._shape[axis] if n == -1 else n for n, axis in zip(lengths, axes)])
    return _transform(operation, name, x, lengths, axes, norm)


def fft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along `axis`.

    >>> tv.fft.fft(tv.asarray([1.0, 2.0], dtype=tv.complex128)).tolist()
    [(3+0j), (-1+0j)]
    """
    return _along_one("fft", "fft_fftn", x, n, axis, norm)


def ifft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`.

    >>> tv.fft.ifft(tv.asarray([3 + 0j, -1 + 0j])).tolist()
    [(1+0j), (2+0j)]
    """
    return _along_one("ifft", "fft_ifftn", x, n, axis, norm)


def rfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first `n // 2 + 1` terms of `fft` of real numbers. The others are their conjugates.

    >>> tv.fft.rfft(tv.asarray([1.0, 2.0, 3.0, 4.0])).tolist()
    [(10+0j), (-2+2j), (-2+0j)]
    """
    return _along_one("rfft", "fft_rfftn", x, n, axis, norm)


def irfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`, of length `n`: by default `2 * (x.shape[axis] - 1)`.

    >>> tv.fft.irfft(tv.asarray([10, -2 + 2j, -2])).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    return _along_one("irfft", "fft_irfftn", x, n, axis, norm)


def hfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real `fft` of a Hermitian signal of length `n`, from its first half.

    >>> tv.fft.hfft(tv.asarray([1, 1j, 3])).tolist()
    [4.0, 0.0, 4.0, -4.0]
    """
    check_tensor("hfft", x)
    opposite = OPPOSITE_NORMS[_as_norm("hfft", norm)]
    return _along_one("hfft", "fft_irfftn", conj(as_working(x)), n, axis, opposite)


def ihfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`.

    >>> tv.real(tv.fft.ihfft(tv.asarray([4.0, 0.0, 4.0, -4.0]))).tolist()
    [1.0, 0.0, 3.0]
    """
    opposite = OPPOSITE_NORMS[_as_norm("ihfft", norm)]
    return _conj_in_place(_along_one("ihfft", "fft_rfftn", x, n, axis, opposite))


@composite(like_first, consumes=True)
def _conj_in_place(z: Tensor) -> Tensor:
    """The conjugates of the complex `z`."""
    return conj(z)


def fftn(
    x: Tensor, /, *, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm = "backward"
) -> Tensor:
    """`fft` along each of `axes`: by default all, or the last `len(s)`. -1 in `s` keeps a length.

    >>> tv.real(tv.fft.fftn(tv.asarray([[1.0, 2.0], [3.0, 4.0]]))).tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _along_several("fftn", "fft_fftn", x, s, axes, norm)


def ifftn(
    x: Tensor, /, *, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `fftn`.

    >>> tv.real(tv.fft.ifftn(tv.asarray([[10.0, -2.0], [-4.0, 0.0]]))).tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    return _along_several("ifftn", "fft_ifftn", x, s, axes, norm)


def rfftn(
    x: Tensor, /, *, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm = "backward"
) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others.

    >>> tv.fft.rfftn(tv.ones((3, 8))).shape
    (3, 5)
    """
    return _along_several("rfftn", "fft_rfftn", x, s, axes, norm)


def irfftn(
    x: Tensor, /, *, s: Sequence[int] | None = None, axes: AxisLike = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfftn`. `s` gives the lengths of the result.

    >>> tv.fft.irfftn(tv.fft.rfftn(tv.ones((3, 7))), s=(3, 7), axes=(0, 1)).shape
    (3, 7)
    """
    return _along_several("irfftn", "fft_irfftn", x, s, axes, norm)


def _sampled(
    operation: str, n: int, d: float, dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    n, d = as_int(operation, n, "n"), as_number(operation, d, "d")
    place, half = as_device(operation, device), operation == "rfftfreq"
    if n < 1 or d == 0:
        raise TrivetValueError(f"{operation}: needs n >= 1 and d != 0, got n={n} and d={d}")
    wanted = place.default_float if dtype is None else as_dtype(operation, dtype, place)
    kind = place.kind(operation, wanted)
    if not wanted.is_float:
        raise TrivetTypeError(f"{operation}: needs a real float dtype, got {wanted}")
    possible_shape(operation, (n // 2 + 1 if half else n,))
    return _frequencies(n, d, half, kind)


@composite(lambda n, _, half, kind: ((n // 2 + 1 if half else n,), kind))
def _frequencies(n: int, d: float, half: bool, kind: Kind) -> Tensor:
    """`fftfreq`, or with `half` `rfftfreq`."""
    cycles, wanted = primitives.iota(n // 2 + 1 if half else n, kind.device.index_kind), kind.dtype
    if not half:
        cycles = where(cycles < (n + 1) // 2, cycles, cycles - n)
    return primitives.cast(primitives.cast(cycles, dtypes.widened(wanted)) * (1 / (n * d)), wanted)


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """The frequency of each term of `fft` of `n` samples that lie `d` apart.

    >>> tv.fft.fftfreq(4, d=0.5).tolist()
    [0.0, 0.5, -1.0, -0.5]
    """
    return _sampled("fftfreq", n, d, dtype, device)


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Tensor:
    """The frequency of each term of `rfft` of `n` samples that lie `d` apart.

    >>> tv.fft.rfftfreq(4, d=0.5).tolist()
    [0.0, 0.5, 1.0]
    """
    return _sampled("rfftfreq", n, d, dtype, device)


def _shifted(operation: str, x: Tensor, axes: AxisLike, direction: int) -> Tensor:
    check_tensor(operation, x)
    axes = as_axes(operation, axes, x.ndim)
    if not axes:
        return primitives.copy(x)
    return roll(x, tuple([direction * (x._shape[axis] // 2) for axis in axes]), axis=axes)


def fftshift(x: Tensor, /, *, axes: AxisLike = None) -> Tensor:
    """`x` rolled along `axes`, or all axes, so that frequency 0 comes to the middle.

    >>> tv.fft.fftshift(tv.asarray([0, 1, 2, -2, -1])).tolist()
    [-2, -1, 0, 1, 2]
    """
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: Tensor, /, *, axes: AxisLike = None) -> Tensor:
    """The inverse of `fftshift`.

    >>> tv.fft.ifftshift(tv.asarray([-2, -1, 0, 1, 2])).tolist()
    [0, 1, 2, -2, -1]
    """
    return _shifted("ifftshift", x, axes, -1)
