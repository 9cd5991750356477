"""Native calls for elementwise composites, and for complex numbers."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from trivet_torch.probes import has_zero, may_have_nan, surely_finite
from trivet_torch.unsigned import SIGNED, binary, on_bits

if TYPE_CHECKING:
    from trivet_torch.backend import TorchBackend

Native = Callable[..., Any]

_FOR_BOTH = ("isnan", "isinf", "isfinite")
_FOR_REAL = (
    "logical_not", "ceil", "trunc", "round", "signbit", "tan", "asin", "acos", "atan", "asinh",
    "acosh", "atanh", "log2", "log10", "reciprocal",
)  # fmt: skip
_FOR_TWO_REALS = ("copysign", "nextafter", "hypot", "logaddexp")
# On the CPU these are the C library's. CUDA has other code, which loses exact zeros and range.
_FOR_COMPLEX_ON_CPU = (
    "sqrt", "exp", "log", "sin", "cos", "sinh", "cosh", "asin", "atan", "asinh", "acosh", "atanh",
)  # fmt: skip
_FOR_FINITE_COMPLEX_ON_CPU = ("log1p", "tan", "tanh", "pow")
_NOT_CLAMPED = frozenset({*SIGNED, torch.bool})


def as_real(x: Tensor) -> Tensor:
    """A view with the parts of complex numbers along a new last axis, and reals as they are.

    torch adds complex numbers as `a + 1 * b`, which spoils infinities and the signs of zeros.
    """
    return torch.view_as_real(x) if x.is_complex() else x


def _on_parts(function: Native, resident: Native) -> Native:
    def extended(*operands: Tensor) -> Any:
        parts = function(*[torch.view_as_real(resident(z)) for z in operands])
        return torch.view_as_complex(parts) if parts.numel() else NotImplemented

    return extended


def _if_finite(function: Native) -> Native:
    """`function`, which declines unless all is finite, since it may be wrong otherwise."""

    def checked(*operands: Tensor) -> Any:
        result = function(*operands)
        suspects = (result, *operands) if result.is_complex() else (result,)
        return result if all(map(surely_finite, suspects)) else NotImplemented

    return checked


def _expm1(z: Tensor) -> Tensor:
    result = z.expm1()
    result.real.add_(0.0)  # the standard has no -0 here
    return result


def _log_to_base(base: int) -> Native:
    """torch's own divides as complex numbers, which spoils infinities and the signs of zeros."""

    def logarithm(z: Tensor) -> Tensor:
        result = z.log()
        as_real(result).div_(math.log(base))
        return result

    return logarithm


def with_number(general: Native, sign: int, plus: Native = torch.add) -> Native:
    """`a + sign * b`. Beside one number, a loop over the two parts would be slow."""

    def add(a: Tensor, b: Tensor) -> Any:
        if b.ndim == 0 and b.is_cpu:
            term = complex(b.item()) if sign > 0 else -complex(b.item())
            # torch multiplies the term by 1, which must leave the signs of its zeros as they are.
            if cmath.isfinite(term) and repr(complex(1) * term) == repr(term):
                return plus(a, term)
        return general(a, b)

    return add


def _sign(x: Tensor) -> Any:
    if x.is_floating_point() and (not x.is_cpu or may_have_nan(x)):
        return x.sign().add_(x.clamp(0, 0))  # `sign` makes 0 of NaN, and `clamp` keeps it
    return NotImplemented if x.dtype in SIGNED else x.sign()


def _may_be_zero(x: Tensor) -> bool:
    return not x.is_cpu or has_zero(x)


def _clip(x: Tensor, least: Tensor, greatest: Tensor) -> Any:
    if x.dtype in _NOT_CLAMPED:
        return NotImplemented
    low, high = getattr(least, "number", None), getattr(greatest, "number", None)
    are_numbers = low is not None and high is not None
    if are_numbers and x.is_cpu:
        return x.clamp(low, high)
    if x.is_floating_point() and (_may_be_zero(least) or _may_be_zero(greatest)):
        return NotImplemented  # these kernels may swap one zero for the other
    if are_numbers:
        return x.clamp(low, high)
    if x.is_cpu:
        return x.clamp(least, greatest)
    return torch.minimum(torch.maximum(x, least), greatest)  # which take a host scalar


def _on_device(backend: TorchBackend, function: Native) -> Native:
    """Not all of CUDA's kernels take a host scalar."""
    if backend.device.type == "cpu":
        return function
    return lambda a, b: function(backend._resident(a), backend._resident(b))


def overrides(backend: TorchBackend) -> dict[str, Native]:
    is_cpu = backend.device.type == "cpu"
    return {
        **{name: getattr(torch, name) for name in (*_FOR_BOTH, *_FOR_REAL)},
        **{name: _on_device(backend, getattr(torch, name)) for name in _FOR_TWO_REALS},
        "sinh": _if_finite(torch.sinh) if is_cpu else torch.sinh,
        "cosh": _if_finite(torch.cosh) if is_cpu else torch.cosh,
        "not_equal": binary(torch.ne),
        "bitwise_invert": on_bits(torch.bitwise_not),
        "sign": _sign,
        "clip": _clip,
    }


def on_complex(backend: TorchBackend) -> dict[str, Native]:
    """The calls for complex operands of one dtype."""
    resident = backend._resident
    calls: dict[str, Native] = {
        **{name: getattr(torch, name) for name in (*_FOR_BOTH, "abs", "reciprocal")},
        "add": with_number(_on_parts(torch.add, resident), 1),
        "subtract": with_number(_on_parts(torch.sub, resident), -1),
        "negative": _on_parts(torch.neg, resident),
        "round": _on_parts(torch.round, resident),
        "multiply": torch.mul,
        "square": lambda z: z * z,
        "divide": _on_device(backend, torch.div),
        "conj": torch.conj_physical,
        "equal": torch.eq,
        "not_equal": torch.ne,
    }
    if backend.device.type == "cpu":
        calls |= {
            **{name: getattr(torch, name) for name in _FOR_COMPLEX_ON_CPU},
            **{name: _if_finite(getattr(torch, name)) for name in _FOR_FINITE_COMPLEX_ON_CPU},
            "log2": _log_to_base(2),
            "log10": _log_to_base(10),
            "expm1": _if_finite(_expm1),
        }
    return calls
