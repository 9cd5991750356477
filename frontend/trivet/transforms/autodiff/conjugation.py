"""What makes a rule for real numbers one for complex numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.linalg.matrices import conjugated

R = TypeVar("R")


def holomorphic(pull: Callable[..., R]) -> Callable[..., R]:
    """A formula with real coefficients gives the conjugate slope if it is given conjugates."""

    @functools.wraps(pull)
    def of_conjugates(g: Any, *kept: Any) -> R:
        return pull(g, *map(_conjugates, kept)) if g._kind.dtype.is_complex else pull(g, *kept)

    return of_conjugates


def _conjugates(kept: Any) -> Any:
    if type(kept) is tuple:
        return tuple(map(_conjugates, kept))
    return conjugated(kept) if type(kept) is Tensor else kept


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return conjugated(x).mT


def real_part(x: Tensor) -> Tensor:
    return primitives.real(x) if x._kind.dtype.is_complex else x


def times_i(x: Tensor) -> Tensor:
    """By parts, since a product with `1j` would make NaN of an infinity."""
    if x._kind.dtype.is_complex:
        return primitives.make_complex(-primitives.imag(x), primitives.real(x))
    return primitives.make_complex(primitives.zeros(x._shape, x._kind), x)
