"""What a backend may declare about a device that falls short of trivet's rules for numbers."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from trivet.types.dtypes import DType, float32, float64
from trivet.types.layout import Shape

if TYPE_CHECKING:
    from trivet.backend.protocol import Backend

INEXACT_PRIMITIVES = (
    "divide", "sqrt", "pow", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "atan2",
)  # fmt: skip
"""Those whose error a backend may state in `ulps`."""

VALUE_KINDS = ("nan", "infinite", "zero", "subnormal", "tiny", "large", "negative")
"""Those to which a `Gap` may be narrowed."""


class LargestShape(NamedTuple):
    """The most axes, the longest axis and the most elements of an array. None is no limit."""

    ndim: int | None = None
    length: int | None = None
    size: int | None = None

    def admits(self, shape: Shape) -> bool:
        measures = len(shape), max(shape, default=0), math.prod(shape)
        return all(limit is None or measure <= limit for measure, limit in zip(measures, self))

    def __repr__(self) -> str:
        limits = [f"{name}={limit}" for name, limit in self._asdict().items() if limit is not None]
        return f"LargestShape({', '.join(limits)})"


class Gap:
    """Calls that a device gets wrong, as a key of `known_gaps`.

    `functions` are names or globs, parted by spaces: primitives, or functions as cases' ids have
    them, such as `nn.softmax` or just `softmax`. `dtypes` narrows the gap to calls with an operand
    or a `dtype` argument of one of those. `values` narrows it to calls with an operand that holds
    one of these kinds, parted by spaces: `nan`, `infinite`, `zero`, `subnormal`, `negative`, `tiny`
    (not zero, and below 2**-10 in size) or `large` (finite, and 64 or more in size).

    >>> from trivet.backend import Gap
    >>> Gap("sin cos", dtypes=[tv.float32], values="large")
    Gap('sin cos', dtypes=[float32], values='large')
    """

    def __init__(self, functions: str, *, dtypes: Collection[DType] = (), values: str = "") -> None:
        self.functions, self.dtypes, self.values = functions, dtypes, values

    def __repr__(self) -> str:
        dtypes = f", dtypes={_listed(self.dtypes)}" if self.dtypes else ""
        values = f", values={self.values!r}" if self.values else ""
        return f"Gap({self.functions!r}{dtypes}{values})"


class Deviations(NamedTuple):
    """A backend's declarations for one device, which has them as `deviations`.

    It is false if there are none, and prints as the lines that declare them.

    >>> bool(tv.get_backend().deviations.flushes_subnormals)
    False
    """

    flushes_subnormals: tuple[DType, ...] = ()
    """The float dtypes whose subnormal numbers may count as zero."""
    ulps: Mapping[str, Mapping[DType, float]] = {}
    """The greatest error of some primitives, by dtype."""
    loses_zero_signs: bool = False
    unordered_scatter: bool = False
    largest_shape: LargestShape | None = None

    @classmethod
    def of(cls, backend: Backend[Any]) -> Deviations:
        floats = [dtype for dtype in backend.dtypes if dtype.is_float]
        flushed = backend.flushes_subnormals
        if isinstance(flushed, bool):
            flushed = floats if flushed else ()
        wide = [dtype for dtype in (float32, float64) if dtype in floats]
        ulps = {
            name: dict(error) if isinstance(error, Mapping) else dict.fromkeys(wide, error)
            for name, error in backend.ulps.items()
        }
        return cls(
            tuple(dtype for dtype in floats if dtype in flushed),
            ulps,
            backend.loses_zero_signs,
            backend.unordered_scatter,
            backend.largest_shape,
        )

    def declarations(self) -> dict[str, str]:
        """The value of each one that is made, as text."""
        ulps = [
            f"{name!r}: {{{', '.join(f'{dtype}: {error}' for dtype, error in errors.items())}}}"
            for name, errors in self.ulps.items()
        ]
        texts = {
            "flushes_subnormals": _listed(self.flushes_subnormals),
            "ulps": f"{{{', '.join(ulps)}}}",
        }
        return {name: texts.get(name, repr(own)) for name, own in self._asdict().items() if own}

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        return "\n".join(f"{name} = {value}" for name, value in self.declarations().items())


def _listed(dtypes: Collection[DType]) -> str:
    return f"[{', '.join(map(str, dtypes))}]"
