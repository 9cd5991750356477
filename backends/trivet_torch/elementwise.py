"""Native calls for elementwise composites."""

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
    """For a CPU kernel that overflows too soon, or whose special cases are not the standard's."""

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


def overrides(backend: TorchBackend) -> dict[str, Native]:
    resident, is_cpu = backend._resident, backend.device.type == "cpu"

    def on_device(function: Native) -> Native:
        """Not all of CUDA's kernels take a host scalar."""
        return function if is_cpu else lambda a, b: function(resident(a), resident(b))

    on_cpu = {
        **{f"complex_{name}": getattr(torch, name) for name in _FOR_COMPLEX_ON_CPU},
        **{
            f"complex_{name}": _if_finite(getattr(torch, name))
            for name in _FOR_FINITE_COMPLEX_ON_CPU
        },
        "complex_log2": _log_to_base(2),
        "complex_log10": _log_to_base(10),
        "complex_expm1": _if_finite(_expm1),
        "sinh": _if_finite(torch.sinh),
        "cosh": _if_finite(torch.cosh),
    }
    return {
        **{name: getattr(torch, name) for name in (*_FOR_BOTH, *_FOR_REAL)},
        **{f"complex_{name}": getattr(torch, name) for name in (*_FOR_BOTH, "abs")},
        **(on_cpu if is_cpu else {"sinh": torch.sinh, "cosh": torch.cosh}),
        "not_equal": binary(torch.ne),
        "square": lambda x: backend.multiply(x, x),
        "bitwise_invert": on_bits(torch.bitwise_not),
        "sign": _sign,
        "clip": _clip,
        "copysign": on_device(torch.copysign),
        "nextafter": on_device(torch.nextafter),
        "hypot": on_device(torch.hypot),
        "logaddexp": on_device(torch.logaddexp),
        "complex_add": with_number(_on_parts(torch.add, resident), 1),
        "complex_subtract": with_number(_on_parts(torch.sub, resident), -1),
        "complex_negative": _on_parts(torch.neg, resident),
        "complex_round": _on_parts(torch.round, resident),
        "complex_multiply": torch.mul,
        "complex_square": lambda z: z * z,
        "complex_divide": on_device(torch.div),
        "complex_reciprocal": torch.reciprocal,
        "complex_conj": torch.conj_physical,
        "complex_equal": torch.eq,
        "complex_not_equal": torch.ne,
    }
