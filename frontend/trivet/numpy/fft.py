"""`numpy.fft` on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, function, into, tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _declared(name: str, doc: str, body: Callable[..., Tensor]) -> Callable[..., Tensor]:
    body.__name__, body.__doc__ = name, doc
    return function(body)


def _along_one(own: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def transform(
        a: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        return into(out, own(tensor(a), n=n, axis=axis, norm=norm))

    return _declared(own.__name__, f"`trivet.fft.{own.__name__}` along one axis.", transform)


def _along_several(own: Callable[..., Tensor], default: Any = None) -> Callable[..., Tensor]:
    def transform(
        a: ArrayLike,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = default,
        norm: str | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        return into(out, own(tensor(a), s=s, axes=axes, norm=norm))

    name = own.__name__ if default is None else own.__name__[:-1] + "2"
    return _declared(name, f"`trivet.fft.{own.__name__}` along distinct axes.", transform)


fft = _along_one(tv.fft.fft)
ifft = _along_one(tv.fft.ifft)
rfft = _along_one(tv.fft.rfft)
irfft = _along_one(tv.fft.irfft)
hfft = _along_one(tv.fft.hfft)
ihfft = _along_one(tv.fft.ihfft)
fftn = _along_several(tv.fft.fftn)
ifftn = _along_several(tv.fft.ifftn)
rfftn = _along_several(tv.fft.rfftn)
irfftn = _along_several(tv.fft.irfftn)
fft2 = _along_several(tv.fft.fftn, (-2, -1))
ifft2 = _along_several(tv.fft.ifftn, (-2, -1))
rfft2 = _along_several(tv.fft.rfftn, (-2, -1))
irfft2 = _along_several(tv.fft.irfftn, (-2, -1))


@function
def fftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Tensor:
    """`x`, rolled so that frequency 0 comes to the middle."""
    return tv.fft.fftshift(tensor(x), axes=axes)


@function
def ifftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return tv.fft.ifftshift(tensor(x), axes=axes)


def _spaced(frequencies: Callable[..., Tensor], n: int, d: ArrayLike, device: Any) -> Tensor:
    """A spacing such as `t[1] - t[0]` is a tensor, and is not read."""
    device = None if device == "cpu" else device
    if isinstance(d, Tensor):
        return frequencies(n, device=device) / d
    return frequencies(n, d=d, device=device)


@function
def fftfreq(n: int, d: ArrayLike = 1.0, device: Any = None) -> Tensor:
    """The frequency of each term of `fft` of `n` samples that lie `d` apart."""
    return _spaced(tv.fft.fftfreq, n, d, device)


@function
def rfftfreq(n: int, d: ArrayLike = 1.0, device: Any = None) -> Tensor:
    """The same for `rfft`."""
    return _spaced(tv.fft.rfftfreq, n, d, device)
