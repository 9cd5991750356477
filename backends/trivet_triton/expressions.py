"""Triton's spelling of dtypes and of elementwise work.

A half type is held in float32 and rounded after each operation. A bool is a byte in memory.
"""

from __future__ import annotations

import trivet as tv
from trivet.backend import DType, Scalar
from trivet.fusion import may_round

_ANY = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "abs": "tl.abs({})",
    "maximum": "fold.maximum({}, {})",
    "minimum": "fold.minimum({}, {})",
    "equal": "{} == {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "where": "tl.where({}, {}, {})",
}
_INTEGER = _ANY | {
    "logical_not": "{} == 0",
    "negative": "0 - {}",
    "floor_divide": "dev.integer_floor_divide({}, {})",
    "remainder": "dev.integer_remainder({}, {})",
    "pow": "dev.integer_pow({}, {})",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_left_shift": "dev.left_shift({}, {})",
    "bitwise_right_shift": "dev.right_shift({}, {})",
    "random_word": "dev.random_word({}, {}, {}, {})",
    "threefry": "dev.threefry({}, {}, {}, {}, {})",
}
# Triton's own `exp` and its kin are fast approximations; libdevice's are as fast, and accurate.
_LIBDEVICE = ("floor", "exp", "expm1", "log", "log1p", "tanh", "erf")
_FLOAT = _ANY | {
    **{name: f"libdevice.{name}({{}})" for name in _LIBDEVICE},
    "negative": "{} * -1.0",  # `-x` is `0 - x`, which loses the sign of a zero
    "sqrt": "dev.sqrt({})",
    "divide": "dev.divide({}, {})",
    "divide_by_row": "dev.divide_by_row({}, {})",
    "divide_by_number": "dev.divide_by_number({}, {})",
    "floor_divide": "dev.float_floor_divide({}, {})",
    "remainder": "dev.float_remainder({}, {})",
    "pow": "libdevice.pow(*tl.broadcast({}, {}))",
    "sin": "trig.sine({}, 0)",
    "cos": "trig.sine({}, 1)",
    "atan2": "trig.atan2({}, {})",
}


def register_type(dtype: DType) -> str:
    return "tl.int1" if dtype.is_bool else "tl.float32" if dtype.is_half else f"tl.{dtype}"


def signature_type(dtype: DType) -> str:
    if dtype is tv.bfloat16:
        return "bf16"
    prefix = {"signed": "i", "float": "fp"}.get(dtype.category, "u")
    return f"{prefix}{dtype.bits}"


def argument_type(dtype: DType) -> str:
    """How a scalar travels: widened to 32 bits at least."""
    return signature_type(dtype) if dtype.bits >= 32 else "fp32" if dtype.is_float else "i32"


def literal(value: Scalar) -> str:
    return f'float("{value}")' if value in (tv.inf, -tv.inf) else repr(value)


def from_memory(value: str, dtype: DType) -> str:
    return (
        f"{value} != 0" if dtype.is_bool else f"{value}.to(tl.float32)" if dtype.is_half else value
    )


def to_memory(value: str, dtype: DType) -> str:
    if dtype.is_bool:
        return f"{value}.to(tl.uint8)"
    return f"{value}.to(tl.{dtype})" if dtype.is_half else value


def elementwise(op: str, operands: list[str], source: DType, dtype: DType, unit: str) -> str:
    """`source` is the last operand's dtype, and `unit` the shape of a one-element tile."""
    if op == "cast":
        return _cast(operands[0], source, dtype, unit)
    if op == "bitcast":
        return from_memory(f"{to_memory(operands[0], source)}.to(tl.{dtype}, bitcast=True)", dtype)
    text = (_FLOAT if source.is_float else _INTEGER)[op].format(*operands)
    return _rounded(text, dtype) if may_round(op) else text


def _rounded(value: str, dtype: DType) -> str:
    return from_memory(to_memory(f"({value})", dtype), dtype) if dtype.is_half else value


def _cast(value: str, source: DType, dtype: DType, unit: str) -> str:
    if dtype.is_bool:
        return f"{value} != 0"
    if source.is_float and dtype.is_integer:
        least, greatest = (f"tl.full({unit}, {bound}, tl.{dtype})" for bound in dtype.limits)
        return f"dev.saturate({value}, {least}, {greatest})"
    return _rounded(f"{value}.to({register_type(dtype)})", dtype)
