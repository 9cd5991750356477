"""What all optimizers share: the way through the trees, the state, and half precision."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from trivet.core.primitives import cast, wide
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import check_same_device, check_tensor, describe
from trivet.ops.creation.constructors import zeros, zeros_like
from trivet.ops.elementwise.choice import where
from trivet.ops.elementwise.comparison import isfinite
from trivet.optim.settings import Rate, as_rate_or_schedule, as_setting, rate_at
from trivet.transforms.trees import Structure, dotted, flatten
from trivet.types import dtypes
from trivet.types.device import Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetTypeError, TrivetValueError

Tree = TypeVar("Tree")
State = dict[str, Any]
Slots = dict[str, Tensor]
"""What is kept for one parameter."""
Rule = Callable[[Tensor, Tensor, Slots, bool], tuple[Tensor, Slots]]
"""The next parameter and slots, from the parameter, its gradient, its slots, and if it decays."""

_REMAINDER = "remainder"


@dataclass(frozen=True)
class Optimizer(abc.ABC):
    """The base of `SGD`, `Adam` and `AdamW`.

    `lr` is a number, a 0-d tensor or a schedule. `decays(path, parameter)` says which parameters
    get `weight_decay`, with paths as `tree_paths` gives them. By default all do.
    """

    lr: Rate
    _: KW_ONLY
    weight_decay: float = 0.0
    decays: Callable[[str, Tensor], bool] | None = None

    def __post_init__(self) -> None:
        self._settle("lr", as_rate_or_schedule)
        self._settle("weight_decay", as_setting)
        if not (self.decays is None or callable(self.decays)):
            raise TrivetTypeError(
                f"{type(self).__name__}: decays must be a function of a path and a parameter, "
                f"got {describe(self.decays)}"
            )

    def _settle(self, name: str, check: Callable[[str, Any, str], Any]) -> None:
        object.__setattr__(self, name, check(type(self).__name__, getattr(self, name), name))

    @abc.abstractmethod
    def _slot_names(self) -> tuple[str, ...]:
        """The tensors that are kept for each parameter. They start as zeros."""

    @abc.abstractmethod
    def _rule(self, rate: float | Tensor, count: Tensor, dtype: DType) -> Rule:
        """The update in `dtype` of step number `count`, which is 1.0 for the first.

        Its factors are worked out in the widest float and then rounded, which hides the last bits
        of `sin` and `expm1`. Those can differ between NumPy and a kernel in one run.
        """

    def _slots_for(self, parameter: Tensor) -> tuple[str, ...]:
        return self._slot_names() + (_REMAINDER,) * parameter.dtype.is_half

    def init(self, parameters: Any) -> State:
        """The state before the first step: dictionaries of tensors, which `save` can write.

        >>> state = tv.optim.Adam(0.1).init({"layers": [tv.ones(3)]})
        >>> state["step"].item(), list(state["slots"]["layers.0"])
        (0, ['mean', 'square'])
        """
        floats = _floats(_by_path(f"{type(self).__name__}.init", parameters)[0])
        slots = {
            path: {
                name: zeros_like(x, dtype=dtypes.widened(x.dtype)) for name in self._slots_for(x)
            }
            for path, x in floats.items()
        }
        device = next(iter(floats.values())).device
        return {"step": zeros((), dtype=int, device=device), "slots": slots}

    def step(self, parameters: Tree, gradients: Any, state: State) -> tuple[Tree, State]:
        """The next parameters and state. The arguments stay as they are.

        Integers and bools are not trained, and nor is a part of the tree whose gradient is None.

        >>> optimizer, w = tv.optim.SGD(0.25), tv.asarray([1.0, 2.0])
        >>> w, state = optimizer.step(w, tv.grad(lambda w: w @ w)(w), optimizer.init(w))
        >>> w.tolist()
        [0.5, 1.0]
        """
        operation = f"{type(self).__name__}.step"
        leaves, structure = _by_path(operation, parameters)
        given = dict(zip(leaves, structure.match(operation, gradients, lambda item: item is None)))
        floats = _floats(leaves)
        self._check_state(operation, state, floats)
        taken, slots = state["step"], dict(state["slots"])

        @functools.cache
        def rule_for(kind: Kind) -> Rule:
            before = cast(taken.to_device(kind.device), kind.device.widest_float)
            return self._rule(rate_at(operation, self.lr, before), before + 1, kind.dtype)

        for path, parameter in floats.items():
            if (gradient := given[path]) is None:
                continue
            _check_gradient(operation, path, parameter, gradient)
            decays = bool(self.weight_decay and (not self.decays or self.decays(path, parameter)))
            exact = wide(parameter)
            if parameter.dtype.is_half:
                exact = exact + slots[path][_REMAINDER]
            exact, slots[path] = rule_for(exact._kind)(
                exact, cast(gradient, exact.dtype), slots[path], decays
            )
            leaves[path] = rounded = cast(exact, parameter.dtype)
            if parameter.dtype.is_half:  # or a step of under half an ulp would be lost
                slots[path][_REMAINDER] = where(isfinite(rounded), exact - wide(rounded), 0)
        return structure.unflatten(leaves.values()), {"step": taken + 1, "slots": slots}

    def _check_state(self, operation: str, state: Any, floats: dict[str, Tensor]) -> None:
        match state:
            case {"step": Tensor(ndim=0), "slots": dict(slots)}:
                pass
            case _:
                raise TrivetTypeError(
                    f"{operation}: state must be one that init or step gave, got {describe(state)}"
                )
        if slots.keys() != floats.keys():
            path = min(slots.keys() ^ floats.keys(), key=str)
            has, lacks = ("state", "parameters") if path in slots else ("parameters", "state")
            raise TrivetValueError(f"{operation}: {path!r} is in the {has} and not in the {lacks}")
        for path, parameter in floats.items():
            names, dtype = self._slots_for(parameter), dtypes.widened(parameter.dtype)
            own = slots[path]
            if type(own) is not dict or own.keys() != set(names):
                found = list(own) if type(own) is dict else describe(own)
                raise TrivetValueError(
                    f"{operation}: the state of {path!r} has {found} and needs {list(names)}; "
                    "it is for another optimizer or dtype"
                )
            for name, x in own.items():
                if type(x) is not Tensor or x.shape != parameter.shape or x.dtype is not dtype:
                    raise TrivetValueError(
                        f"{operation}: the {name} of {path!r} in the state must have shape "
                        f"{parameter.shape} and dtype {dtype}, got {describe(x)}"
                    )
                check_same_device(operation, parameter, x)


def _by_path(operation: str, parameters: Any) -> tuple[dict[str, Tensor], Structure]:
    """The state goes by paths, so that neither a dictionary's order nor a class matters to it."""
    leaves, structure = flatten(operation, parameters)
    named: dict[str, Tensor] = {}
    for route, leaf in zip(structure.routes(), leaves):
        if (path := dotted([key for _, key in route])) in named:
            raise TrivetValueError(f"{operation}: two parameters have the path {path!r}")
        check_tensor(operation, leaf, f"the parameter {path!r}")
        if leaf.dtype.is_complex:
            raise TrivetTypeError(
                f"{operation}: the parameter {path!r} is {leaf.dtype}; "
                "train its real and imaginary parts as two floats"
            )
        named[path] = leaf
    if not _floats(named):
        raise TrivetValueError(f"{operation}: the parameters hold no float tensor")
    return named, structure


def _floats(named: dict[str, Tensor]) -> dict[str, Tensor]:
    return {path: x for path, x in named.items() if x.dtype.is_float}


def _check_gradient(operation: str, path: str, parameter: Tensor, gradient: Any) -> None:
    is_floats = type(gradient) is Tensor and gradient.dtype.is_float
    if not is_floats or gradient.shape != parameter.shape:
        raise (TrivetValueError if is_floats else TrivetTypeError)(
            f"{operation}: the gradient of {path!r} must be a float tensor of shape "
            f"{parameter.shape}, got {describe(gradient)}"
        )
    check_same_device(operation, parameter, gradient)
