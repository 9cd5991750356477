"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.backend import Axes, Shape, quiet

Array = NDArray[Any]


def _transform(name: str) -> Callable[[Array, Shape, Axes, str], tuple[Array]]:
    def transform(x: Array, lengths: Shape, axes: Axes, norm: str) -> tuple[Array]:
        # Looked up at the call, because NumPy imports its `fft` on first use.
        if len(axes) == 1:
            return (quiet().run(getattr(np.fft, name), x, lengths[0], axes[0], norm),)
        return (quiet().run(getattr(np.fft, f"{name}n"), x, lengths, axes, norm),)

    return transform


OVERRIDES: dict[str, Callable[..., Any]] = {
    **{f"fft_{name}n": _transform(name) for name in ("fft", "ifft", "rfft", "irfft")},
    "conj_in_place": lambda z: np.conjugate(z, z),
}
