"""Functions that turn a function into its derivative."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trivet.backend.selection import get_backend
from trivet.core import primitives, writes
from trivet.core.tensor import Tensor
from trivet.ops.checks.arguments import as_flag, as_ints, check_callable, describe
from trivet.ops.creation.conversion import beside, convert
from trivet.transforms.autodiff.backward import pull_back
from trivet.transforms.autodiff.tape import Node, Tape
from trivet.transforms.trees import check_transparent, map_leaves, tree_leaves, with_leaves
from trivet.types.errors import TrivetTypeError, TrivetValueError


class _Run:
    """One call of a function on a new tape."""

    def __init__(
        self, operation: str, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
    ) -> None:
        self.value: Any
        self.aux: Any
        self.tape = Tape()
        self.leaves: list[Node] = []
        self._stand_ins: list[weakref.ref[Tensor]] = []
        try:
            self.tape.open()
            track = functools.partial(self._track, operation)
            result = function(*map_leaves(operation, track, list(primals), ()))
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
            self._part_from_arguments()
            self.tape.release()
            raise
        self._part_from_arguments()

    def _track(self, operation: str, leaf: object) -> Tensor:
        """A stand-in with an identity of its own, even if the same tensor is passed twice."""
        is_scalar = leaf._is_scalar if isinstance(leaf, Tensor) else np.isscalar(leaf)
        if isinstance(leaf, float | np.ndarray | np.generic):
            leaf = convert(operation, leaf, get_backend())
        if not (isinstance(leaf, Tensor) and leaf.dtype.is_float):
            raise TrivetTypeError(
                f"{operation}: can only differentiate with respect to real floats, "
                f"got {describe(leaf)}"
            )
        stand_in = self.tape.keep(leaf)
        stand_in._is_scalar = is_scalar
        self.leaves.append(self.tape.attach(Node(), None, (), stand_in))
        self._stand_ins.append(weakref.ref(stand_in))
        return stand_in  # type: ignore[no-any-return]

    def _part_from_arguments(self) -> None:
        """Give each stand-in that outlives the call, in a result say, memory of its own."""
        for reference in self._stand_ins:
            if (stand_in := reference()) is not None:
                writes.prepare_write(stand_in)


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

    `argnums` picks one argument or several; each may be a tree of float tensors, and its gradient
    has the same form. With `has_aux` the function returns `(loss, aux)`, and the new one
    `(gradient, aux)`. A write to a differentiated argument stays inside the call.

    >>> tv.grad(lambda p: tv.sum(p["w"] * p["w"]))({"w": tv.asarray([1.0, 3.0])})["w"].tolist()
    [2.0, 6.0]
    """
    both = _differentiated("grad", function, argnums, has_aux)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def _differentiated(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., Any]:
    has_aux = as_flag(operation, has_aux, "has_aux")
    check_callable(operation, function)
    numbers = as_ints(operation, argnums, "argnums")

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> Any:
        places = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
        if len(set(places)) < len(numbers):
            raise TrivetTypeError(
                f"{operation}: argnums is {argnums}, which must name distinct ones "
                f"of the call's {len(args)} positional arguments"
            )

        def of_chosen(*chosen: Any) -> Any:
            replaced = dict(zip(places, chosen))
            return function(*[replaced.get(at, arg) for at, arg in enumerate(args)], **kwargs)

        primals = tuple(args[at] for at in places)
        run = _Run(operation, of_chosen, primals, has_aux)
        try:
            loss = run.value
            if not (isinstance(loss, Tensor) and loss.dtype.is_float and not loss.shape):
                raise TrivetTypeError(
                    f"{operation}: the function must return a 0-d float tensor, "
                    f"got {describe(loss)}; sum it, or use vjp"
                )
            seeds = [(s, primitives.full((), 1.0, loss._kind)) for s in run.sources if s]
            gradients = with_leaves(primals, pull_back(run.tape, seeds, run.leaves, once=True))
        finally:
            run.tape.release()
        value = (loss, run.aux) if has_aux else loss
        return value, gradients if np.ndim(argnums) else gradients[0]

    return both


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
    run = _Run("vjp", function, primals, has_aux)
    check_transparent("vjp", run.value)
    results, tape, sources, leaves = tree_leaves(run.value), run.tape, run.sources, run.leaves
    # Only forms are kept, so that the pullback holds no more than the tape does.
    outline = with_leaves(run.value, range(len(results)))
    arguments = with_leaves(primals, range(len(leaves)))
    types = [(x._shape, x._kind) if isinstance(x, Tensor) else None for x in results]

    def pullback(cotangent: Any) -> Any:
        seeds = []

        def seed(number: int, given: Any) -> None:
            if (own := types[number]) is None or not own[1].dtype.is_inexact or given is None:
                return
            given = beside("vjp", given, primitives.zeros((), own[1]), own[1].dtype)
            if given.shape != own[0]:
                raise TrivetValueError(
                    f"vjp: a cotangent has shape {given.shape}, but its result has shape {own[0]}"
                )
            if source := sources[number]:
                seeds.append((source, given))

        map_leaves("vjp", seed, outline, [cotangent])
        return with_leaves(arguments, pull_back(tape, seeds, leaves, once=False))

    # The results know the tape too, and must not keep what it saved.
    weakref.finalize(pullback, run.tape.release)
    return (run.value, pullback, run.aux) if has_aux else (run.value, pullback)
