"""Backward composites: derivative rules that a backend may override."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from trivet.core.op import OPS, composite, define_rule, like_first, like_wanted, parameters_of
from trivet.core.tensor import Tensor
from trivet.types.layout import Shape

F = TypeVar("F", bound=Callable[..., Any])

Shapes = tuple[Shape | None, ...]
"""The shape of each cotangent that is wanted, and None for the others."""


def backward_of(name: str, type_rule: Callable[..., Any] = like_first) -> Callable[[F], F]:
    """Declare the composite that gives the cotangent of an operation's first argument.

    Its parameters name what the tape is to keep, as `define_rule` describes.
    """

    def declare(definition: Any) -> Any:
        backward = composite(type_rule)(definition)
        define_rule(name, consumes=False, **{parameters_of(OPS[name])[0]: backward})
        return backward

    return declare


def joint_backward_of(name: str, count: int) -> Callable[[F], F]:
    """The same for the first `count` arguments together. It takes `Shapes` after the cotangent."""

    def declare(definition: Any) -> Any:
        backward = composite(like_wanted)(definition)

        def pull(g: Tensor, wanted: tuple[bool, ...], *kept: Any) -> Any:
            shapes = [shape if flag else None for flag, shape in zip(wanted, kept[:count])]
            return backward(g, tuple(shapes), *kept[count:])

        shapes = [f"{argument}_shape" for argument in parameters_of(OPS[name])[:count]]
        needs = ["g", "wanted", *shapes, *parameters_of(definition)[2:]]
        parameters = [inspect.Parameter(need, inspect.Parameter.POSITIONAL_ONLY) for need in needs]
        pull.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        define_rule(name, pull)
        return backward

    return declare
