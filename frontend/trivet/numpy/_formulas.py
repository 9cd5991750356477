"""The ufuncs that trivet lacks or defines otherwise, on tensors and Python numbers."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import trivet as tv
from trivet import DType, Tensor
from trivet.core.primitives import bitcast
from trivet.core.tracking import anywhere, is_tracked
from trivet.ops.elementwise.function import (
    Domain,
    Elementwise,
    any_dtype,
    bools_as_numbers,
    floats,
    in_float32,
    integers,
)
from trivet.types import dtypes
from trivet.types.errors import TrivetTypeError, TrivetValueError

Formula = Callable[..., Any]

# The bits of the fraction, and the greatest exponent.
_FORMATS = {tv.float32: (23, 127), tv.float64: (52, 1023)}


def _unlisted(domain: Domain, **options: Any) -> Callable[[Formula], Formula]:
    """Declare a formula of tensors of one dtype, which a backend may compute in one call."""

    def declare(formula: Formula) -> Formula:
        name = formula.__name__.lstrip("_")
        function = Elementwise(name, domain, formula, is_listed=False, **options)
        is_unary = len(inspect.signature(formula).parameters) == 1
        # `compile` looks inside a function that it cannot find in its module.
        return functools.update_wrapper(
            function.of_one() if is_unary else function.of_two(), formula
        )

    return declare


def _in_dtype(dtype: DType, operands: tuple[Any, ...]) -> list[Tensor]:
    device = next(x.device for x in operands if type(x) is Tensor)
    return [tv.asarray(x, dtype=device.narrow(dtype), device=device) for x in operands]


def _float_for(*operands: Any) -> DType:
    common = tv.result_type(*operands)
    if common.is_complex:
        raise TrivetTypeError(f"needs real numbers, got {common}")
    smallest_float = next(x.device for x in operands if type(x) is Tensor).smallest_float
    if all(type(x) is Tensor for x in operands):
        return functools.reduce(dtypes.promote, [smallest_float(x.dtype) for x in operands])
    return smallest_float(common)


def _of_real_floats(formula: Formula) -> Formula:
    """`formula` for any real operands, with half types rounded only at the end."""

    def call(*operands: Any) -> Tensor:
        own = _in_dtype(_float_for(*operands), operands)
        result = formula(*_in_dtype(dtypes.widened(own[0].dtype), tuple(own)))
        return tv.asarray(result, dtype=own[0].dtype)

    return call


def _floats(x: Tensor) -> Tensor:
    return _in_dtype(x.device.smallest_float(x.dtype), (x,))[0]


def _real_floats(x: Tensor) -> Tensor:
    return _in_dtype(_float_for(x), (x,))[0]


def _integers_only(dtype: DType) -> DType | None:
    return dtype if dtype.is_integer else None


def conjugate(x: Tensor) -> Tensor:
    return tv.astype(x, tv.int8) if x.dtype.is_bool else tv.conj(x)


def reciprocal(x: Tensor) -> Tensor:
    if x.dtype.is_inexact:
        return tv.reciprocal(x)
    if x.dtype.category != "signed":
        return tv.astype(x == 1, bools_as_numbers(x.dtype))
    return tv.astype(tv.astype(x == 1, tv.int8) - (x == -1), x.dtype)  # bytes take the least time


def power(x1: Any, x2: Any) -> Tensor:
    may_be_negative = type(x2) is Tensor and x2.dtype.category == "signed"  # pow checks a number
    if may_be_negative and not tv.result_type(x1, x2).is_inexact and anywhere(x2 < 0):
        raise TrivetValueError("integers cannot be raised to a negative power; cast to a float")
    return tv.pow(x1, x2)


def float_power(x1: Any, x2: Any) -> Tensor:
    return tv.pow(*_in_dtype(dtypes.promote(tv.result_type(x1, x2), tv.float64), (x1, x2)))


@_unlisted(bools_as_numbers)
def fmod(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.is_inexact:
        return tv.copysign(abs(a) % abs(b), a)
    rest = a % b
    return rest - b * ((rest != 0) & ((a ^ b) < 0))


def divmod(x1: Any, x2: Any) -> tuple[Tensor, Tensor]:
    quotient = tv.floor_divide(x1, x2)
    if quotient.dtype.is_inexact:
        return quotient, tv.remainder(x1, x2)
    rest = x1 - quotient * x2  # a second division would take longer
    rest *= x2 != 0
    return quotient, rest


def _without_nans(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return tv.where(tv.isnan(a), b, a), tv.where(tv.isnan(b), a, b)


@_unlisted(any_dtype, on_bools=tv.maximum, on_integers="maximum")
def fmax(a: Tensor, b: Tensor) -> Tensor:
    return tv.maximum(*_without_nans(a, b))


@_unlisted(any_dtype, on_bools=tv.minimum, on_integers="minimum")
def fmin(a: Tensor, b: Tensor) -> Tensor:
    return tv.minimum(*_without_nans(a, b))


def fabs(x: Tensor) -> Tensor:
    return abs(_real_floats(x))


def rint(x: Tensor) -> Tensor:
    return tv.round(_floats(x))


def _exp2(x: Tensor) -> Tensor:
    return tv.pow(tv.full_like(x, 2), x)  # NumPy's power is slow for a single base


exp2 = _unlisted(floats, on_complex=_exp2)(_exp2)


radians = _of_real_floats(lambda x: x * (math.pi / 180))
degrees = _of_real_floats(lambda x: x * (180 / math.pi))


@_unlisted(floats)
@in_float32
def cbrt(x: Tensor) -> Tensor:
    size = abs(x)
    root = size ** (1 / 3)
    # A step of Newton's method makes up for the rounding of a third.
    excess = tv.stop_gradient((root - size / (root * root)) / 3)
    return tv.copysign(root - tv.where(tv.isnan(excess), 0, excess), x)


@_of_real_floats
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return tv.where(x == 0, at_zero, tv.maximum(tv.sign(x), 0))


@_of_real_floats
def logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    gap = abs(tv.where(a == b, 0, a - b))  # equal infinities have no difference
    return tv.maximum(a, b) + tv.log1p(exp2(-gap)) / math.log(2)


def modf(x: Tensor) -> tuple[Tensor, Tensor]:
    x = _real_floats(x)
    whole = tv.trunc(x)
    return tv.copysign(tv.where(tv.isinf(x), 0, x - whole), x), whole


def spacing(x: Tensor) -> Tensor:
    return _spacing(tv.stop_gradient(x) if is_tracked(x) else x)  # type: ignore[no-any-return]


@_unlisted(floats)
def _spacing(x: Tensor) -> Tensor:
    if x.dtype is tv.float16:  # for which NumPy always steps upward
        return tv.where(tv.isinf(x), math.nan, tv.nextafter(x, math.inf) - x)
    away = tv.copysign(math.inf, x + 0)  # the sum makes -0.0 positive
    return tv.subtract(tv.nextafter(x, away), x)


def ldexp(x1: Any, x2: Any) -> Tensor:
    device = (x1 if type(x1) is Tensor else x2).device
    x, exponent = tv.asarray(x1, device=device), tv.asarray(x2, device=device)
    if exponent.dtype.is_inexact:
        raise TrivetTypeError(f"the exponent must be an integer, got {exponent.dtype}")
    return _ldexp(x, exponent)  # type: ignore[no-any-return]


@_unlisted(floats, has_exponent=True)
def _ldexp(x: Tensor, rest: Tensor) -> Tensor:
    wide = dtypes.widened(x.dtype)
    fraction_bits, greatest = _FORMATS[wide]
    rest = tv.astype(tv.clip(rest, -3 * greatest, 3 * greatest), dtypes.SIGNED[wide.bits])
    factors = []
    for _ in range(3):  # the whole power may be no float
        step = tv.clip(rest, 1 - greatest, greatest)
        factors.append(bitcast((step + greatest) << fraction_bits, wide))
        rest = rest - step
    # With the longest step last, a subnormal result is rounded once.
    return x * factors[2] * factors[1] * factors[0]


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    exponent = _frexp_exponent(x)
    return ldexp(x, -exponent), exponent


@_unlisted(floats, gives=tv.int32)
def _frexp_exponent(x: Tensor) -> Tensor:
    wide = dtypes.widened(x.dtype)
    fraction_bits, greatest = _FORMATS[wide]
    size = abs(tv.asarray(tv.stop_gradient(x), dtype=wide))
    is_subnormal = size < 2.0 ** (1 - greatest)
    normal = tv.where(is_subnormal, size * 2.0**fraction_bits, size)
    biased = bitcast(normal, dtypes.SIGNED[wide.bits]) >> fraction_bits
    exponent = biased - (greatest - 1) - is_subnormal * fraction_bits
    return tv.astype(exponent, tv.int32) * ((size > 0) & (size < math.inf))


@_unlisted(_integers_only)
def gcd(a: Tensor, b: Tensor) -> Tensor:
    a, b = tv.broadcast_arrays(a, b)
    while tv.any(b):  # Euclid's steps, of which there are at most one and a half for each bit
        a, b = tv.where(b == 0, a, b), a % b
    return abs(a)


@_unlisted(_integers_only)
def lcm(a: Tensor, b: Tensor) -> Tensor:
    return abs(a) // gcd(a, b) * abs(b)  # type: ignore[no-any-return]


@_unlisted(integers, gives=tv.uint8)
def bitwise_count(x: Tensor) -> Tensor:
    x = abs(x)
    in_each_byte = (2**x.dtype.bits - 1) // 0xFF
    pairs = x - ((x >> 1) & 0x55 * in_each_byte)
    nibbles = (pairs & 0x33 * in_each_byte) + ((pairs >> 2) & 0x33 * in_each_byte)
    counts = (nibbles + (nibbles >> 4)) & 0x0F * in_each_byte
    return tv.astype((counts * in_each_byte) >> (x.dtype.bits - 8), tv.uint8)


def _check_ranks(x1: Any, x2: Any, *least: int) -> None:
    ranks = [getattr(x, "ndim", 0) for x in (x1, x2)]
    if ranks[0] < least[0] or ranks[1] < least[1]:
        raise TrivetValueError(f"needs at least {least} dimensions, got {tuple(ranks)}")


def vecdot(x1: Any, x2: Any, axis: int = -1, keepdims: bool = False) -> Tensor:
    _check_ranks(x1, x2, 1, 1)
    result = tv.vecdot(tv.moveaxis(x1, axis, -1), tv.moveaxis(x2, axis, -1))
    return tv.expand_dims(result, axis) if keepdims else result


def matvec(x1: Any, x2: Any) -> Tensor:
    _check_ranks(x1, x2, 2, 1)
    return x1 @ x2 if x2.ndim == 1 else (x1 @ x2[..., None])[..., 0]  # type: ignore[no-any-return]


def vecmat(x1: Any, x2: Any) -> Tensor:
    _check_ranks(x1, x2, 1, 2)
    return matvec(x2.mT, tv.conj(x1) if x1.dtype.is_complex else x1)
