"""Fourier transforms. The inputs are near an impulse, so that no term of a result is near zero."""

from collections.abc import Callable

import numpy as np

from ..workload import Array, Draw, Spelling, Workload


def _signals(draw: Draw) -> tuple[Array, ...]:
    x = draw.floats(*draw.shape(1, 1))
    x[:, 0] = x.shape[1]
    return (x,)


def _image(draw: Draw) -> tuple[Array, ...]:
    x = draw.floats(*draw.shape(1, 1))
    x[0, 0] = x.size
    return (x,)


def _complex_signals(draw: Draw) -> tuple[Array, ...]:
    return (_signals(draw)[0] * np.complex64(1 + 2j),)


def _row(name: str, inputs: Callable[[Draw], tuple[Array, ...]], spelling: Spelling) -> Workload:
    return Workload(
        name,
        inputs,
        trivet=spelling,
        numpy=spelling,
        torch=spelling,
        jax=lambda jax, x: spelling(jax.numpy, x),
        rtol=1e-3,
    )


WORKLOADS = [
    _row("fft of rows", _complex_signals, lambda xp, x: xp.fft.fft(x)),
    _row("rfft of rows", _signals, lambda xp, x: xp.fft.rfft(x)),
    _row("irfft of rows", _complex_signals, lambda xp, x: xp.fft.irfft(x)),
    _row("ihfft of rows", _signals, lambda xp, x: xp.fft.ihfft(x)),
    _row("rfftn", _image, lambda xp, x: xp.fft.rfftn(x)),
    _row("fftshift", _image, lambda xp, x: xp.fft.fftshift(x)),
]
