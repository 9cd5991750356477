"""The optimizers' formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_flag, describe
from trivet.ops.elementwise.mathematics import expm1, sqrt
from trivet.optim.optimizer import Optimizer, Rule, Slots
from trivet.optim.settings import Rate, as_setting, rate_as
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError

Decay = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""What weight decay makes of a parameter and its gradient."""


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """Gradient descent, with momentum if that is not 0. Weight decay is added to the gradient.

    >>> optimizer, w = tv.optim.SGD(1.0, momentum=0.5), tv.zeros(1)
    >>> state = optimizer.init(w)
    >>> for _ in range(2):
    ...     w, state = optimizer.step(w, tv.ones(1), state)
    >>> w.tolist()
    [-2.5]
    """

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("momentum", _as_fraction)
        self._settle("nesterov", as_flag)
        if self.nesterov and not self.momentum:
            raise TrivetValueError("SGD: nesterov needs a momentum above 0")

    def _slot_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def _rule(self, rate: float | Tensor, count: Tensor, dtype: DType) -> Rule:
        rate = rate_as(rate, dtype)

        def update(x: Tensor, gradient: Tensor, slots: Slots, decays: bool) -> tuple[Tensor, Slots]:
            if decays:
                gradient = gradient + self.weight_decay * x
            if not self.momentum:
                return x - rate * gradient, {}
            velocity = self.momentum * slots["velocity"] + gradient
            direction = gradient + self.momentum * velocity if self.nesterov else velocity
            return x - rate * direction, {"velocity": velocity}

        return update


@dataclass(frozen=True)
class Adam(Optimizer):
    """Descent by the gradient's running mean, over the root of its running mean square.

    Weight decay is added to the gradient.

    >>> optimizer, w = tv.optim.Adam(0.5, eps=0), tv.zeros(2)
    >>> w, state = optimizer.step(w, tv.asarray([100.0, -0.01]), optimizer.init(w))
    >>> tv.round(w * 1000).tolist()
    [-500.0, 500.0]
    """

    lr: Rate = 1e-3
    _: KW_ONLY
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("betas", _as_betas)
        self._settle("eps", as_setting)

    def _slot_names(self) -> tuple[str, ...]:
        return "mean", "square"

    def _rule(self, rate: float | Tensor, count: Tensor, dtype: DType) -> Rule:
        first, second = self.betas
        step_size = rate_as(rate / _share(first, count), dtype)
        unbias = rate_as(1 / sqrt(_share(second, count)), dtype)
        decayed = self._decay(rate, dtype)

        def update(x: Tensor, gradient: Tensor, slots: Slots, decays: bool) -> tuple[Tensor, Slots]:
            if decays:
                x, gradient = decayed(x, gradient)
            mean = first * slots["mean"] + (1 - first) * gradient
            square = second * slots["square"] + (1 - second) * gradient * gradient
            moved = x - step_size * mean / (sqrt(square) * unbias + self.eps)
            return moved, {"mean": mean, "square": square}

        return update

    def _decay(self, rate: float | Tensor, dtype: DType) -> Decay:
        return lambda x, gradient: (x, gradient + self.weight_decay * x)


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    """`Adam` whose weight decay shrinks the parameter itself, by `lr * weight_decay` of it.

    >>> optimizer = tv.optim.AdamW(0.5, weight_decay=0.5, decays=lambda path, x: x.ndim > 1)
    >>> layer = {"weight": tv.ones((1, 1)), "bias": tv.ones(1)}
    >>> layer, _ = optimizer.step(layer, tv.tree_map(tv.zeros_like, layer), optimizer.init(layer))
    >>> layer["weight"].item(), layer["bias"].item()
    (0.75, 1.0)
    """

    weight_decay: float = 0.01

    def _decay(self, rate: float | Tensor, dtype: DType) -> Decay:
        kept = rate_as(1 - rate * self.weight_decay, dtype)
        return lambda x, gradient: (x * kept, gradient)


def _share(beta: float, count: Tensor) -> Tensor:
    """`1 - beta ** count`, the gradients' part of a running mean, without that cancellation."""
    return -expm1(count * (math.log(beta) if beta else -math.inf))


def _as_fraction(operation: str, value: Any, name: str) -> float:
    return as_setting(operation, value, name, below=1)


def _as_betas(operation: str, value: Any, name: str) -> tuple[float, ...]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TrivetTypeError(f"{operation}: {name} must be two numbers, got {describe(value)}")
    return tuple(_as_fraction(operation, beta, f"{name}[{at}]") for at, beta in enumerate(value))
