"""Derivatives that the user decides."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Collection
from typing import Any

from trivet.core import primitives, views
from trivet.core.op import Op, Rule
from trivet.core.tensor import Tensor, scalar_like
from trivet.core.tracking import alias, is_tracked
from trivet.ops.checks.arguments import check_callable, describe
from trivet.transforms.autodiff.linearity import checked_linear
from trivet.transforms.autodiff.tape import Tape, is_differentiating, tapes_of
from trivet.transforms.batching.steps import attach_step
from trivet.transforms.trees import (
    Structure,
    flatten,
    flatten_transparent,
    map_tensors,
    tree_leaves,
)
from trivet.types.errors import TrivetTypeError, TrivetValueError

__all__ = ["custom_vjp", "stop_gradient"]


def stop_gradient(x: Any, /) -> Any:
    """A copy of a tensor, or of a tree of them, that every gradient takes for a constant.

    >>> tv.grad(lambda x: x * tv.stop_gradient(x))(3.0).item()
    3.0
    """
    leaves, structure = flatten_transparent("stop_gradient", x)
    return structure.unflatten(map(_constant, leaves))


def _constant(leaf: Any) -> Any:
    return scalar_like(primitives.copy(alias(leaf)), leaf) if type(leaf) is Tensor else leaf


class CustomVJP:
    """A function with a derivative of its own; see `custom_vjp`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "custom_vjp")
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Give the derivative, as `custom_vjp` describes."""
        check_callable("defvjp", forward)
        check_callable("defvjp", backward)
        self._rule = forward, backward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or is_differentiating() or is_tracked(*tree_leaves(args)):
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        leaves, arguments = flatten(self._name, args)
        if not (tapes := tapes_of(*leaves)):
            result = self._function(*args, **kwargs)
            self._check_sees_all(result, ())
            return result
        if self._rule is None:
            raise TrivetTypeError(f"grad: {self._name} has no derivative rule; call its defvjp")
        forward, backward = self._rule
        # Outer tapes watch `forward`, since a higher derivative goes through its residuals.
        values = [alias(x, math.inf) if type(x) is Tensor else x for x in leaves]
        pair = self._forward(forward, tapes[-1], args, kwargs)
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise TrivetTypeError(
                f"{self._name}: forward must return (result, residuals), got {describe(pair)}"
            )
        result, residuals = pair
        results, structure = flatten_transparent(self._name, result)
        self._check_sees_all(result, tapes[:-1])
        results = list(map(_constant, results))
        forms = [(x._shape, x._kind) if isinstance(x, Tensor) else x for x in results]
        types = [(x._shape, x._kind) if isinstance(x, Tensor) else None for x in leaves]
        own = functools.partial(self._pull, backward, (structure, forms), (arguments, types))

        def pull(cotangent: Any, kept: Any) -> list[Tensor | None]:
            return checked_linear(self._name, lambda g: own(g, kept), cotangent)

        op = Op(f"custom {self._name}", lambda *_: None, derivative=Rule({}))
        tracked = iter(attach_step(op, tapes, pull, residuals, values, _tensors(results)))
        return structure.unflatten([next(tracked) if type(x) is Tensor else x for x in results])

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _forward(
        self, forward: Callable[..., Any], own: Tape, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """Run `forward` unseen by one tape, on stand-ins for the tensors that it tracks."""
        stand_ins: list[tuple[Tensor, Any, Tensor]] = []

        def hidden(x: Tensor) -> Tensor:
            if own.node_of(x) is None:
                return x
            stand_in = scalar_like(own.keep(x), x)  # so that a write must move it, and shows
            stand_ins.append((stand_in, stand_in._array, alias(stand_in)))
            return stand_in

        pair = forward(*map_tensors(self._name, hidden, args), **kwargs)
        if any(_is_written(*each) for each in stand_ins):
            raise TrivetTypeError(
                f"{self._name}: writes to a differentiated argument, which its rule cannot "
                "account for; write to a copy()"
            )
        return pair

    def _check_sees_all(self, result: Any, outer: Collection[Tape]) -> None:
        if any(tape not in outer for tape in tapes_of(*_tensors(result))):
            raise TrivetTypeError(
                f"{self._name}: uses a differentiated tensor that is not among its "
                "positional arguments, so its rule could not give that one's gradient"
            )

    def _pull(
        self,
        backward: Callable[..., Any],
        results: tuple[Structure, list[Any]],
        arguments: tuple[Structure, list[Any]],
        cotangent: Any,
        residuals: Any,
    ) -> list[Tensor | None]:
        given = iter(cotangent if isinstance(cotangent, tuple) else [cotangent])

        def filled(form: Any) -> Tensor | None:
            if not isinstance(form, tuple):
                return None
            own = next(given)
            # A copy, as the user's function may write to it.
            return primitives.zeros(*form) if own is None else primitives.copy(own)

        # A write to a residual must not reach the next call of a pullback.
        residuals = map_tensors(self._name, lambda x: alias(x, math.inf), residuals)
        answer = backward(residuals, results[0].unflatten(map(filled, results[1])))
        outline, types = arguments[0].children, arguments[1]
        if not (isinstance(answer, tuple | list) and len(answer) == len(outline)):
            raise TrivetTypeError(
                f"{self._name}: backward must return a tuple with a cotangent for each of "
                f"{len(outline)} arguments, got {describe(answer)}"
            )

        def checked(part: Any, own: Any) -> Tensor | None:
            if part is None or own is None:
                return None
            shape, kind = own
            if not isinstance(part, Tensor) or part.shape != shape:
                raise TrivetValueError(
                    f"{self._name}: backward gave {describe(part)} for an argument of shape {shape}"
                )
            if part.device is not kind.device:
                raise TrivetValueError(
                    f"{self._name}: backward must give a tensor on its argument's device"
                )
            if part.dtype.is_complex and not kind.dtype.is_complex:
                raise TrivetValueError(
                    f"{self._name}: backward gave complex numbers for an argument of {kind.dtype}"
                )
            return views.broadcast(part, shape)  # read-only, as the user may keep it

        parts = arguments[0].match(self._name, answer, lambda part: part is None)
        return list(map(checked, parts, types))


def _is_written(stand_in: Tensor, array: Any, before: Tensor) -> bool:
    if stand_in._array is array or not views.is_shared(stand_in):
        return stand_in._array is not array
    # An export has moved it, and only its values tell whether the other library wrote.
    return bool(((stand_in != before) & ((stand_in == stand_in) | (before == before))).any())


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def custom_vjp(function: Callable[..., Any], /) -> CustomVJP:
    """Decorate a function whose derivative is then given by its `defvjp(forward, backward)`.

    `forward(*args)` gives `(result, residuals)`, and `backward(residuals, cotangent)` a tuple with
    the cotangent of each argument, or None where that is zero.

    >>> @tv.custom_vjp
    ... def rounded(x):
    ...     return tv.round(x)
    >>> rounded.defvjp(lambda x: (rounded(x), None), lambda _, g: (g,))
    >>> tv.grad(lambda x: 5 * rounded(x))(0.3).item()
    5.0
    """
    check_callable("custom_vjp", function)
    return CustomVJP(function)
