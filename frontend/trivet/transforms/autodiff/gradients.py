"""Functions that turn a function into its derivative."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trivet.backend.selection import get_backend
from trivet.core import primitives, writes
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_flag, as_ints, check_callable, describe
from trivet.ops.creation.conversion import beside, convert
from trivet.transforms.autodiff.backward import pull_back
from trivet.transforms.autodiff.tape import Node, Tape
from trivet.transforms.trees import Structure, flatten, flatten_transparent, tree_leaves
from trivet.types.errors import TrivetTypeError, TrivetValueError


class _Run:
    """One call of a function on a new tape."""

    def __init__(
        self, operation: str, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
    ) -> None:
        self.value: Any
        self.aux: Any
        self.tape = Tape()
        self.arguments = _Arguments(operation)
        try:
            self.tape.open()
            result = function(*self.arguments.track(self.tape, primals))
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TrivetTypeError(
                    f"{operation}: with has_aux the function must return a pair, "
                    f"got {describe(result)}"
                )
            self.value, self.aux = result if has_aux else (result, None)
            self.sources = [
                self.tape.node_of(x) if isinstance(x, Tensor) else None
                for x in tree_leaves(self.value)
            ]
            self.tape.close()
        except BaseException:
            self.tape.close()
            self.arguments.part()
            self.tape.release()
            raise
        self.arguments.part()


class _Arguments:
    """The differentiated arguments of one call. It keeps none of their tensors."""

    def __init__(self, operation: str) -> None:
        self._operation = operation
        self._structures: list[Structure] = []
        self._nodes: list[Node] = []
        self._zeros: list[Callable[[], Any] | None] = []
        """For each leaf that holds integers or bools, what makes its gradient."""
        self._stand_ins: list[weakref.ref[Tensor]] = []

    def track(self, tape: Tape, primals: Sequence[Any]) -> list[Any]:
        """What the function gets in their stead."""
        tracked = []
        for primal in primals:
            leaves, structure = flatten(self._operation, primal)
            zeros = list(map(_zero_of_discrete, leaves))
            if leaves and all(zeros):
                raise self._refusal(leaves[0])
            self._structures.append(structure)
            self._zeros += zeros
            leaves = [x if zero else self._stand_in(tape, x) for x, zero in zip(leaves, zeros)]
            tracked.append(structure.unflatten(leaves))
        return tracked

    def _stand_in(self, tape: Tape, leaf: object) -> Tensor:
        """It has an identity of its own, even if the same tensor is passed twice."""
        is_scalar = leaf._is_scalar if isinstance(leaf, Tensor) else np.isscalar(leaf)
        if isinstance(leaf, float | complex | np.ndarray | np.generic):
            leaf = convert(self._operation, leaf, get_backend())
        if not (isinstance(leaf, Tensor) and leaf.dtype.is_inexact):
            raise self._refusal(leaf)
        stand_in: Tensor = tape.keep(leaf)
        stand_in._is_scalar = is_scalar
        self._nodes.append(tape.attach(Node(), None, (), stand_in))
        self._stand_ins.append(weakref.ref(stand_in))
        return stand_in

    def _refusal(self, leaf: object) -> TrivetTypeError:
        return TrivetTypeError(
            f"{self._operation}: can only differentiate with respect to floats and complex "
            f"numbers, got {describe(leaf)}"
        )

    def part(self) -> None:
        """Give each stand-in that outlives the call, in a result say, memory of its own."""
        for reference in self._stand_ins:
            if (stand_in := reference()) is not None:
                writes.prepare_write(stand_in)

    def gradients(
        self, tape: Tape, seeds: Iterable[tuple[Node, Tensor]], *, once: bool
    ) -> tuple[Any, ...]:
        pulled = iter(pull_back(tape, seeds, self._nodes, once=once))
        leaves = iter([zero() if zero else next(pulled) for zero in self._zeros])
        return tuple([structure.unflatten(leaves) for structure in self._structures])


def _zero_of_discrete(leaf: object) -> Callable[[], Any] | None:
    if isinstance(leaf, Tensor):
        if not leaf._kind.dtype.is_inexact:
            return functools.partial(primitives.zeros, leaf._shape, leaf._kind)
    elif isinstance(leaf, int | np.integer | np.bool_):
        return bool if isinstance(leaf, bool | np.bool_) else int
    elif isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biu":
        return functools.partial(np.zeros, leaf.shape, leaf.dtype)
    return None


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the new function gives `(value, gradient)`, or `((value, aux), gradient)`.

    >>> value, slope = tv.value_and_grad(lambda x: x**3)(2.0)
    >>> value.item(), slope.item()
    (8.0, 12.0)
    """
    return _differentiated("value_and_grad", function, argnums, has_aux)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function that returns a 0-d float tensor, as a function.

    `argnums` picks one argument or several; each may be a tree, and its gradient has the same form,
    with zeros for integers and bools. With `has_aux` the function returns `(loss, aux)`, and the
    new one `(gradient, aux)`. A write to a differentiated argument stays inside the call.

    >>> tv.grad(lambda p: tv.sum(p["w"] * p["w"]))({"w": tv.asarray([1.0, 3.0])})["w"].tolist()
    [2.0, 6.0]
    """
    both = _differentiated("grad", function, argnums, has_aux)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def check_derivative_options(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> None:
    as_flag(operation, has_aux, "has_aux")
    check_callable(operation, function)
    as_ints(operation, argnums, "argnums")


def of_chosen(
    operation: str,
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A call as a function of the arguments that `argnums` names, and those."""
    numbers = as_ints(operation, argnums, "argnums")
    places = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
    if len(set(places)) < len(numbers):
        raise TrivetTypeError(
            f"{operation}: argnums is {argnums}, which must name distinct ones "
            f"of the call's {len(args)} positional arguments"
        )

    def restricted(*chosen: Any) -> Any:
        replaced = dict(zip(places, chosen))
        return function(*[replaced.get(at, arg) for at, arg in enumerate(args)], **kwargs)

    return restricted, tuple(args[at] for at in places)


def _differentiated(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    check_derivative_options(operation, function, argnums, has_aux)

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> Any:
        run = _Run(operation, *of_chosen(operation, function, argnums, args, kwargs), has_aux)
        try:
            loss = run.value
            if isinstance(loss, Tensor) and loss.dtype.is_complex:
                raise TrivetTypeError(
                    f"{operation}: the function must return a real loss, got {loss.dtype}; "
                    "take its real part or its abs, or use vjp"
                )
            if not (isinstance(loss, Tensor) and loss.dtype.is_float and not loss.shape):
                raise TrivetTypeError(
                    f"{operation}: the function must return a 0-d float tensor, "
                    f"got {describe(loss)}; sum it, or use vjp"
                )
            seeds = [(s, primitives.full((), 1.0, loss._kind)) for s in run.sources if s]
            gradients = run.arguments.gradients(run.tape, seeds, once=True)
        finally:
            run.tape.release()
        value = (loss, run.aux) if has_aux else loss
        return value, gradients if np.ndim(argnums) else gradients[0]

    return both


def pull_once(
    function: Callable[[Any], list[Tensor]], primal: Any, cotangents: list[Tensor]
) -> Any:
    """The cotangent of the argument, by a pullback that frees what the tape keeps as it goes."""
    run = _Run("grad", function, [primal], False)
    run.value = None
    try:
        seeds = [(source, part) for source, part in zip(run.sources, cotangents) if source]
        return run.arguments.gradients(run.tape, seeds, once=True)[0]
    finally:
        run.tape.release()


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call a function, and get `(result, pullback)`, or with `has_aux` `(result, pullback, aux)`.

    `pullback` takes a cotangent in the form of the result, any number of times, and gives a tuple
    with the cotangent of each argument.

    >>> y, pullback = tv.vjp(lambda x: x * x, tv.asarray([1.0, 3.0]))
    >>> pullback(tv.asarray([1.0, 10.0]))[0].tolist()
    [2.0, 60.0]
    """
    has_aux = as_flag("vjp", has_aux, "has_aux")
    check_callable("vjp", function)
    return with_pullback("vjp", function, primals, has_aux)[: 2 + has_aux]


def with_pullback(
    operation: str, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Any, Callable[[Any], Any], Any]:
    """The result, its pullback and any aux."""
    run = _Run(operation, function, primals, has_aux)
    results, structure = flatten_transparent(operation, run.value)
    # Only forms are kept, so that the pullback holds no more than the tape does.
    tape, sources, arguments = run.tape, run.sources, run.arguments
    types = [(x._shape, x._kind) if isinstance(x, Tensor) else None for x in results]

    def pullback(cotangent: Any) -> Any:
        seeds = []
        for own, source, given in zip(types, sources, structure.match("vjp", cotangent)):
            if own is None or not own[1].dtype.is_inexact or given is None:
                continue
            given = beside("vjp", given, primitives.zeros((), own[1]), own[1].dtype)
            if given.shape != own[0]:
                raise TrivetValueError(
                    f"vjp: a cotangent has shape {given.shape}, but its result has shape {own[0]}"
                )
            if source:
                seeds.append((source, given))
        return arguments.gradients(tape, seeds, once=False)

    # The results know the tape too, and must not keep what it saved.
    weakref.finalize(pullback, run.tape.release)
    return run.value, pullback, run.aux
