"""What all elementwise functions share: their checks, broadcasting and a fast path.

The checks of a call depend only on its operands' kinds. When they end in one direct call of the
backend, that call is remembered by kinds, and the next such operands go straight to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trivet.core import primitives
from trivet.core.dispatch import call, reraise
from trivet.core.overrides import find_override, function_caches
from trivet.core.profiling import active_profiles
from trivet.core.routines import routine
from trivet.core.tape import alias, is_tracked, open_tapes, record
from trivet.core.tensor import Operand, Tensor, unwrap, wrap
from trivet.core.tracing import active_tracer, opaque
from trivet.ops.checks.arguments import broadcast_together, describe
from trivet.ops.checks.operands import (
    Settled,
    as_operand,
    first_tensor,
    promoted,
    settle,
)
from trivet.ops.elementwise.casting import SCALAR_TYPES, casting_override, with_casts
from trivet.types import dtypes
from trivet.types.device import Device, Kind, chosen_float
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetOverflowError, TrivetTypeError
from trivet.types.scalars import exact_scalar

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Operand, Operand], Tensor]

# The dtype to compute in, given the promoted one; None refuses it.
Domain = Callable[[DType], DType | None]
# The name of a primitive, or a composite's definition.
Recipe = str | Callable[..., Tensor]


def any_dtype(dtype: DType) -> DType:
    return dtype


def numbers(dtype: DType) -> DType | None:
    return None if dtype.is_bool else dtype


def bools_as_numbers(dtype: DType) -> DType:
    return dtypes.int8 if dtype.is_bool else dtype


def bits(dtype: DType) -> DType | None:
    return None if dtype.is_inexact else dtype


def integers(dtype: DType) -> DType | None:
    return bits(bools_as_numbers(dtype))


def truth(dtype: DType) -> DType:
    return dtypes.bool


def quotients(dtype: DType) -> DType:
    return dtype if dtype.is_inexact else dtypes.float64


floats = dtypes.smallest_float


class Function(NamedTuple):
    """The definition of an elementwise function."""

    name: str
    domain: Domain
    recipe: Recipe
    on_bools: Recipe | None = None
    """The recipe for bool operands, where it differs."""
    gives_bool: bool = False
    mirrored: bool = False
    """Whether the primitive takes the operands in reverse."""
    special: Callable[..., Tensor | None] | None = None
    """Answers for operands that promotion would get wrong."""
    on_complex: Recipe | None = None
    """The recipe for complex operands; without one they are refused."""
    gives_real: bool = False
    """Whether complex operands give the dtype of their parts."""

    def operand_kind(self, operands: Sequence[Settled], device: Device) -> Kind:
        common = promoted(operands, device)
        given = [operand.dtype for operand in operands if isinstance(operand, Tensor)]
        dtype = self.domain(common)
        if common.is_complex and not (self.on_complex or dtype is dtypes.bool):
            raise TrivetTypeError(f"{self.name}: needs real numbers, got {common}")
        if dtype is None:
            got = " and ".join(
                str(o.dtype) if isinstance(o, Tensor) else f"a Python {describe(o)}"
                for o in operands
            )
            needs = "numbers" if common.is_bool else "integers or bools with a common dtype"
            raise TrivetTypeError(f"{self.name}: needs {needs}, got {got}")
        if dtype.is_float and not any(own.is_float for own in given):
            if self.domain is floats and len(given) == len(operands):
                dtype = functools.reduce(dtypes.promote, map(floats, given))
            elif dtype is dtypes.float64 and len(given) < len(operands):
                dtype = device.default_float
        return device.kind(self.name, device.narrow(dtype))

    def run(self, given: Sequence[object], plans: dict[Any, Any]) -> Tensor:
        """The general path. It leaves a plan for the fast path if one backend call did it all."""
        name, anchor = self.name, first_tensor(given)
        operands = settle(name, given, anchor)
        assert anchor is not None
        shape = broadcast_together(name, *[o._shape for o in operands if isinstance(o, Tensor)])
        if self.special and (answer := self.special(*operands)) is not None:
            return answer
        kind = self.operand_kind(operands, anchor.device)
        if open_tapes and is_tracked(*operands):
            inputs = tuple([as_operand(name, operand, kind) for operand in operands])
            result = self.run(
                [o if type(o) is not Tensor else alias(i) for o, i in zip(operands, inputs)], plans
            )
            record(name, inputs, result)
            return result
        dtype = kind.dtype
        result_dtype = dtypes.part_of(dtype) if self.gives_real else dtype
        result_kind = kind.device.kind(name, dtypes.bool if self.gives_bool else result_dtype)
        own = self.on_bools if dtype.is_bool else self.on_complex if dtype.is_complex else None
        recipe = own or self.recipe
        composite = f"complex_{name}" if dtype.is_complex else name
        casting = casting_override(recipe if isinstance(recipe, str) else composite, operands, kind)
        if isinstance(recipe, str):
            native = casting or getattr(kind.backend, recipe)
            native = _mirror(native) if self.mirrored else native
        else:
            native = casting or find_override(composite, kind)
            if native and active_tracer.get():  # other values may make it decline
                whole: Callable[..., Tensor] = _dispatcher(self, len(operands))
                return opaque(whole, *operands)
        if native:
            inputs = tuple(
                o if casting and type(o) is Tensor else as_operand(name, o, kind) for o in operands
            )
            result = call(name, native, shape, result_kind, inputs)
            if result._data is not NotImplemented:
                key = tuple([o._kind if type(o) is Tensor else type(o) for o in given])
                if planned := _planned(native, key, kind, casts_itself=casting is not None):
                    plans[key if len(key) > 1 else key[0]] = planned, kind, result_kind
                return result
        assert not isinstance(recipe, str)
        inputs = tuple([_as_tensor(name, operand, kind) for operand in operands])
        return primitives.cast(recipe(*inputs), result_kind.dtype)


def _needs_no_cast(key: tuple[Any, ...], kind: Kind) -> bool:
    """Whether operands of these kinds and Python types always compute in `kind` as they are."""
    scalars = SCALAR_TYPES[kind.dtype.category]
    return kind in key and all(part is kind or part in scalars for part in key)


def _planned(
    native: Callable[..., Any], key: tuple[Any, ...], kind: Kind, *, casts_itself: bool
) -> Callable[..., Any] | None:
    """`native` for operands of these kinds as they come, if it can be had."""
    if _needs_no_cast(key, kind):
        return native
    planned = with_casts(native, key, kind, casts_itself=casts_itself)
    if planned is None or all(type(part) is Kind for part in key):
        return planned
    # Under another default, a Python number may promote otherwise.
    chosen = chosen_float.get()
    return lambda *given: planned(*given) if chosen_float.get() is chosen else NotImplemented


def _mirror(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(b, a)


def _as_tensor(operation: str, operand: Settled, kind: Kind) -> Tensor:
    if isinstance(operand, Tensor):
        return primitives.cast(operand, kind.dtype)
    return primitives.full((), exact_scalar(operation, operand, kind.dtype), kind)


def _paths(function: Function) -> tuple[dict[Any, Any], Callable[..., Tensor]]:
    """The plans, and the general path, which is a routine for the sake of what gets no plan."""
    plans: dict[Any, Any] = {}
    function_caches.append(plans)

    def general(*operands: object) -> Tensor:
        return function.run(operands, plans)

    return plans, routine(general)


def _record_planned(name: str, operands: list[Tensor], kind: Kind, result: Tensor) -> None:
    """A plan may cast on its own, and a rule needs the operands as they were computed with."""
    if operands[0]._kind is kind and operands[-1]._kind is kind:
        record(name, operands, result)
    elif is_tracked(*operands):
        record(name, [primitives.cast(x, kind.dtype) for x in operands], result)


def unary(function: Function) -> Unary:
    plans, general = _paths(function)
    profiling = active_profiles.get

    def dispatch(x: Tensor) -> Tensor:
        if type(x) is Tensor and (plan := plans.get(x._kind)) and not profiling():
            native, kind, result_kind = plan
            try:
                data = native(x._data if x._view is None else x._view.current()._data)
            except Exception as error:
                reraise(error, kind.device)
            if data is not NotImplemented:
                result = wrap(data, x._shape, result_kind)
                if open_tapes:
                    _record_planned(function.name, [x], kind, result)
                return result
        return general(x)

    return dispatch


def binary(function: Function) -> Binary:
    plans, general = _paths(function)
    profiling = active_profiles.get
    name = function.name

    def dispatch(x: Any, y: Any) -> Tensor:
        x_type, y_type = type(x), type(y)
        plan = plans.get(
            (x._kind if x_type is Tensor else x_type, y._kind if y_type is Tensor else y_type)
        )
        if plan is None or profiling():
            return general(x, y)
        native, kind, result_kind = plan
        try:
            if x_type is not Tensor:
                a, shape = kind.scalar(name, x), y._shape
            else:
                a, shape = x._data if x._view is None else x._view.current()._data, x._shape
            if y_type is not Tensor:
                b = kind.scalar(name, y)
            else:
                b = y._data if y._view is None else y._view.current()._data
                if shape != y._shape:
                    shape = broadcast_together(name, shape, y._shape)
            data = native(a, b)
        except TrivetOverflowError:
            data = NotImplemented  # a comparison has an answer for a number out of range
        except Exception as error:
            reraise(error, kind.device)
        if data is NotImplemented:
            return general(x, y)
        result = wrap(data, shape, result_kind)
        if open_tapes:
            x = x if x_type is Tensor else wrap(a, (), kind)
            y = y if y_type is Tensor else wrap(b, (), kind)
            _record_planned(name, [x, y], kind, result)
        return result

    return dispatch


def ternary(function: Function) -> Callable[[Tensor, Operand, Operand], Tensor]:
    plans, general = _paths(function)
    profiling = active_profiles.get
    name = function.name

    def dispatch(x: Tensor, y: Any, z: Any) -> Tensor:
        y_is_tensor, z_is_tensor = type(y) is Tensor, type(z) is Tensor
        plan = plans.get(
            (x._kind, y._kind if y_is_tensor else type(y), z._kind if z_is_tensor else type(z))
        )
        if plan is None or profiling() or open_tapes:
            return general(x, y, z)
        native, kind, result_kind = plan
        shape = x._shape
        if y_is_tensor or z_is_tensor:
            shape = broadcast_together(name, *[o._shape for o in (x, y, z) if type(o) is Tensor])
        try:
            a = x._data if x._view is None else x._view.current()._data
            b = unwrap(y) if y_is_tensor else kind.scalar(name, y)
            c = unwrap(z) if z_is_tensor else kind.scalar(name, z)
            data = native(a, b, c)
        except Exception as error:
            reraise(error, kind.device)
        if data is NotImplemented:
            return general(x, y, z)
        return wrap(data, shape, result_kind)

    return dispatch


@functools.cache
def _dispatcher(function: Function, arity: int) -> Callable[..., Tensor]:
    return unary(function) if arity == 1 else binary(function) if arity == 2 else ternary(function)
