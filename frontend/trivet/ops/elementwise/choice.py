"""`where`, an elementwise function whose condition stays out of promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.core import primitives
from trivet.core.dispatch import apply, call, reraise
from trivet.core.overrides import function_caches
from trivet.core.profiling import active_profiles
from trivet.core.tape import is_tracked, open_tapes
from trivet.core.tensor import Tensor, unwrap, wrap
from trivet.ops.checks.arguments import broadcast_together
from trivet.ops.checks.operands import as_operand, first_tensor, promoted, settle
from trivet.ops.creation.conversion import beside
from trivet.ops.elementwise.casting import casting_override, with_casts
from trivet.types import dtypes
from trivet.types.device import Kind, chosen_float

# By the default float and the operands' kinds: the backend's call, and its result's kind.
_plans: dict[tuple[Any, ...], tuple[Callable[..., Any], Kind]] = {}
function_caches.append(_plans)


def choose(condition: Any, x: Any, y: Any) -> Tensor:
    x_is_tensor, y_is_tensor = type(x) is Tensor, type(y) is Tensor
    key = (
        chosen_float.get(),
        condition._kind if type(condition) is Tensor else None,
        x._kind if x_is_tensor else type(x),
        y._kind if y_is_tensor else type(y),
    )
    plan = _plans.get(key)
    if plan is None or active_profiles.get() or open_tapes:
        return _choose_in_general(condition, x, y, key)
    native, kind = plan
    shape = condition._shape
    x_shape, y_shape = x._shape if x_is_tensor else (), y._shape if y_is_tensor else ()
    if (x_shape and x_shape != shape) or (y_shape and y_shape != shape):
        shape = broadcast_together("where", shape, x_shape, y_shape)
    try:
        a = unwrap(x) if x_is_tensor else kind.scalar("where", x)
        b = unwrap(y) if y_is_tensor else kind.scalar("where", y)
        return wrap(native(unwrap(condition), a, b), shape, kind)
    except Exception as error:
        reraise(error, kind.device)


def _choose_in_general(condition: object, x: object, y: object, key: tuple[Any, ...]) -> Tensor:
    anchor = first_tensor((condition, x, y))
    condition, *choices = settle("where", (condition, x, y), anchor)
    assert anchor is not None
    flags = primitives.cast(beside("where", condition, anchor), dtypes.bool)
    kind = anchor.device.kind("where", promoted(choices, anchor.device))
    casting = None if is_tracked(*choices) else casting_override("where", choices, kind)
    a, b = [o if casting and type(o) is Tensor else as_operand("where", o, kind) for o in choices]
    shape = broadcast_together("where", flags._shape, a._shape, b._shape)
    if key[1] is flags._kind:
        native, given = casting or kind.backend.where, (kind, *key[2:])  # the flags get no cast
        if planned := with_casts(native, given, kind, casts_itself=casting is not None):
            _plans[key] = planned, kind
    if casting:
        return call("where", casting, shape, kind, (flags, a, b))
    return apply("where", shape, kind, flags, a, b)
