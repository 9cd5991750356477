"""Typed values whose operators write instructions into the function that is being built."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

import trivet as tv
from trivet.backend import DType

SIGNED = {dtype.bits: dtype for dtype in (tv.int8, tv.int16, tv.int32, tv.int64)}
UNSIGNED = {dtype.bits: dtype for dtype in (tv.uint8, tv.uint16, tv.uint32, tv.uint64)}


class _Splat(ir.Constant):  # type: ignore[misc]
    """A constant that is written once and not for each lane, which is much of a compile's time."""

    def __init__(self, vector: Any, element: Any) -> None:
        self.type, self.constant = vector, element

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


class Building:
    """The function that is being built. The compiler's lock allows one at a time."""

    builder: Any = None
    lanes = 1
    """The length of each vector. LLVM splits vectors that are too wide for the processor."""
    active: Value | None = None
    """In the last step of a loop, the lanes that lie before its end."""
    workspace: Any = None
    """The address of memory that belongs to the running thread."""
    workspace_used = 0


def register_type(dtype: DType, is_uniform: bool = True) -> Any:
    assert not dtype.is_half, "a half type is held in float32"
    if dtype.is_float:
        element = ir.FloatType() if dtype.bits == 32 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.is_bool else dtype.bits)
    return element if is_uniform else ir.VectorType(element, Building.lanes)


def _arithmetic(on_floats: str, on_signed: str, on_unsigned: str = "") -> tuple[Any, Any]:
    def operator(a: Operand, b: Operand) -> Value:
        a, b = alike(a, b)
        names = {"float": on_floats, "signed": on_signed}
        emit = getattr(Building.builder, names.get(a.dtype.category, on_unsigned or on_signed))
        return Value(emit(a.code, b.code), a.dtype)

    return operator, lambda a, b: operator(b, a)


def _comparison(symbol: str) -> Any:
    def operator(a: Operand, b: Operand) -> Value:
        a, b = alike(a, b)
        on_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"float": on_floats, "signed": "icmp_signed"}.get(a.dtype.category, "icmp_unsigned")
        return Value(getattr(Building.builder, name)(symbol, a.code, b.code), tv.bool)

    return operator


Operator = Callable[["Value", "Operand"], "Value"]


class Value:
    """A number for each lane, or one for all. The operators are the processor's own: integers
    wrap and divide towards zero, and nothing guards a division or a shift."""

    def __init__(self, code: Any, dtype: DType) -> None:
        self._code = code
        self.dtype = dtype
        self.is_uniform = not isinstance(code.type, ir.VectorType)

    @property
    def code(self) -> Any:
        return self._code

    __add__: Operator
    __radd__: Operator
    __sub__: Operator
    __rsub__: Operator
    __mul__: Operator
    __rmul__: Operator
    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__: Operator
    __rtruediv__: Operator
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "")
    __floordiv__: Operator
    __rfloordiv__: Operator
    __floordiv__, __rfloordiv__ = _arithmetic("", "sdiv", "udiv")
    __mod__: Operator = _arithmetic("frem", "srem", "urem")[0]
    __and__: Operator = _arithmetic("", "and_")[0]
    __or__: Operator = _arithmetic("", "or_")[0]
    __xor__: Operator = _arithmetic("", "xor")[0]
    __lshift__: Operator = _arithmetic("", "shl")[0]
    __rshift__: Operator = _arithmetic("", "ashr", "lshr")[0]
    __eq__: Operator = _comparison("==")  # type: ignore[assignment]
    __ne__: Operator = _comparison("!=")  # type: ignore[assignment]
    __lt__: Operator = _comparison("<")
    __le__: Operator = _comparison("<=")
    __gt__: Operator = _comparison(">")
    __ge__: Operator = _comparison(">=")

    def __neg__(self) -> Value:
        if self.dtype.is_float:
            return Value(Building.builder.fneg(self.code), self.dtype)
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.dtype.is_float else where(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is built; use `when`")

    def to(self, dtype: DType) -> Value:
        """The processor's conversion, to anything but bool. A float must fit an integer."""
        source = self.dtype
        if source is dtype:
            return self
        if source.is_float and dtype.is_float:
            name = "fpext" if dtype.bits > source.bits else "fptrunc"
        elif source.is_float:
            name = "fptosi" if dtype.category == "signed" else "fptoui"
        elif dtype.is_float:
            name = "sitofp" if source.category == "signed" else "uitofp"
        elif dtype.bits < source.bits:
            name = "trunc"
        else:
            name = "sext" if source.category == "signed" else "zext"
        convert = getattr(Building.builder, name)
        return Value(convert(self.code, register_type(dtype, self.is_uniform)), dtype)

    def view(self, dtype: DType) -> Value:
        target = register_type(dtype, self.is_uniform)
        return Value(Building.builder.bitcast(self.code, target), dtype)

    def spread(self) -> Value:
        """With a number in each lane."""
        if not self.is_uniform:
            return self
        vector = register_type(self.dtype, False)
        if isinstance(self.code, ir.Constant):
            return Value(_Splat(vector, self.code), self.dtype)
        first = Building.builder.insert_element(
            ir.Constant(vector, ir.Undefined), self.code, ir.IntType(32)(0)
        )
        return Value(first, self.dtype).shuffled([0] * Building.lanes)

    def lane(self, number: Value | int) -> Value:
        if self.is_uniform:
            return self
        at = number.code if isinstance(number, Value) else ir.IntType(32)(number)
        return Value(Building.builder.extract_element(self.code, at), self.dtype)

    def with_lane(self, number: Value | int, value: Value) -> Value:
        at = number.code if isinstance(number, Value) else ir.IntType(32)(number)
        return Value(Building.builder.insert_element(self.code, value.code, at), self.dtype)

    def shuffled(self, sources: Iterable[int], following: Value | None = None) -> Value:
        """Lane `n` takes lane `sources[n]`. Past the last come those of `following`."""
        code = self.code
        second = code if following is None else following.spread().code
        picks = _numbered(tuple(sources), 32)
        return Value(Building.builder.shuffle_vector(code, second, picks), self.dtype)


Operand = Value | float


class Ramp(Value):
    """Integers that step evenly from lane to lane. As offsets, a step of 1 makes one access."""

    def __init__(self, first: Value, step: Value | int = 1) -> None:
        self.first, self.step = first, step
        self.dtype, self.is_uniform = first.dtype, False

    @property
    def code(self) -> Any:
        numbers = Value(_numbered(tuple(range(Building.lanes)), self.dtype.bits), self.dtype)
        return (numbers * self.step + self.first).code

    def lane(self, number: Value | int) -> Value:
        lanes_before = number.to(self.dtype) if isinstance(number, Value) else number
        return self.first + self.step * lanes_before

    def __add__(self, other: Operand) -> Value:
        if isinstance(other, Ramp):
            return Ramp(self.first + other.first, self.step + other.step)
        if isinstance(other, Value) and not other.is_uniform:
            return Value.__add__(self, other)
        return Ramp(self.first + other, self.step)

    def __mul__(self, other: Any) -> Value:
        if isinstance(other, Value) and not other.is_uniform:
            return Value.__mul__(self, other)
        return Ramp(self.first * other, self.step * other)

    __radd__ = __add__
    __rmul__ = __mul__


@functools.cache
def _numbered(numbers: tuple[int, ...], bits: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(bits), len(numbers)), list(numbers))


def constant(number: float, dtype: DType) -> Value:
    if dtype.is_float:
        return Value(register_type(dtype)(float(number)), dtype)
    bits = 1 if dtype.is_bool else dtype.bits
    return Value(register_type(dtype)(int(number) % 2**bits), dtype)


def alike(*operands: Operand) -> list[Value]:
    """Values of one dtype, which are all uniform or all spread."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype = values[0].dtype
    assert all(value.dtype is dtype for value in values)
    typed = [o if isinstance(o, Value) else constant(o, dtype) for o in operands]
    return typed if all(v.is_uniform for v in values) else [value.spread() for value in typed]


def where(condition: Value, a: Operand, b: Operand) -> Value:
    a, b = alike(a, b)
    if not condition.is_uniform:
        a, b = a.spread(), b.spread()
    return Value(Building.builder.select(condition.code, a.code, b.code), a.dtype)


def call(name: str, result: Any, *arguments: Any) -> Any:
    """A function of LLVM's or of the C library, on LLVM's own values."""
    module = Building.builder.module
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [each.type for each in arguments]), name)
    return Building.builder.call(module.globals[name], arguments)


def suffix(llvm_type: Any) -> str:
    """What tells an intrinsic for this type from its namesakes."""
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{suffix(llvm_type.element)}"
    return str(llvm_type.intrinsic_name)


def intrinsic(name: str, *operands: Operand) -> Value:
    values = alike(*operands)
    codes = [value.code for value in values]
    result = codes[0].type
    return Value(call(f"llvm.{name}.{suffix(result)}", result, *codes), values[0].dtype)


def any_lane(flags: Value) -> Value:
    if flags.is_uniform:
        return flags
    bits = UNSIGNED[Building.lanes]
    return Value(Building.builder.bitcast(flags.code, register_type(bits)), bits) != 0


def float_bits(number: float, dtype: DType) -> int:
    return int.from_bytes(struct.pack("<f" if dtype.bits == 32 else "<d", number), "little")
