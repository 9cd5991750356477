"""What `linalg` and `fft` share: calls that only a backend's library can answer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from trivet.core import primitives
from trivet.core.bind import Native
from trivet.core.op import OPS, Op, Types
from trivet.core.tensor import Tensor
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetLinAlgError, UnsupportedError


def inexact_dtype(x: Tensor) -> DType:
    """The dtype of `x`, or the default float for integers and bools."""
    kind = x._kind
    return kind.dtype if kind.dtype.is_inexact else kind.device.float_for_integers


def as_working(x: Tensor) -> Tensor:
    """`x` in a dtype that libraries factorise and transform: float32, float64 or complex."""
    return primitives.cast(x, dtypes.widened(inexact_dtype(x)))


def real_kind(x: Tensor) -> Kind:
    return primitives.kind_of(x, dtypes.part_of(x._kind.dtype))


def complex_kind(operation: str, x: Tensor) -> Kind:
    return x._kind.device.kind(operation, dtypes.complex_for(x._kind.dtype))


class Capability(Op):
    """An override with no definition in primitives. It returns a tuple of new arrays.

    The operation takes one argument more than its `declaration`: the name of the user's call.
    """

    def __init__(
        self,
        name: str,
        type_rule: Callable[..., Types],
        declaration: Callable[..., Any],
        failure: str | None = None,
    ) -> None:
        super().__init__(name, type_rule, reads_values=failure is not None)
        self.declaration, self.failure = declaration, failure
        OPS[name] = self

    def native(self, backend: Any) -> Native | None:
        function = backend.overrides.get(self.name)
        return function and functools.partial(self._call, function)

    def _call(self, function: Native, *args: Any) -> Any:
        try:
            return function(*args[:-1])
        except np.linalg.LinAlgError:
            raise TrivetLinAlgError(f"{args[-1]}: {self.failure}") from None

    def fall_back(self, args: Sequence[Any]) -> NoReturn:
        x, operation = args[0], args[-1]
        raise UnsupportedError(f"{operation}: {x.device} does not support {self.name} on {x.dtype}")
