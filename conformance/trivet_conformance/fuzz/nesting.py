"""Runs a program inside transforms, nested in any order.

Each transform takes a function from a list of tensors to a list of tensors, and gives another. Some
leave its results as they are. The others take the derivative of its one result in a direction.
"""

from __future__ import annotations

import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.fuzz import checking
from trivet_conformance.fuzz.inputs import Input
from trivet_conformance.fuzz.program import Function
from trivet_conformance.generator import open_device
from trivet_conformance.oracle import Array

Tensors = list[tv.Tensor]
Mapping = Callable[[Tensors], Tensors]

SEPARATOR = " of "
_MOST_UNCHANGING = 3


def _decoy(x: tv.Tensor, is_smooth: bool) -> tv.Tensor:
    """Another example, whose results must not show."""
    return x * 0.9 if is_smooth else tv.flip(x)


def _vmap(function: Mapping, choices: Sequence[int], is_smooth: bool) -> Mapping:
    def mapped(args: Tensors) -> Tensors:
        axes = [None if n % 3 == 0 else n % (x.ndim + 1) for n, x in zip(choices, args)]
        axes[choices[0] % len(args)] = 0
        stacked = [
            x if axis is None else tv.stack([_decoy(x, is_smooth), x], axis=axis)
            for x, axis in zip(args, axes)
        ]
        return [y[..., 1] for y in tv.vmap(function, (axes,), -1)(stacked)]

    return mapped


def _scan(function: Mapping, choices: Sequence[int], is_smooth: bool) -> Mapping:
    """The second of two steps. Each argument is closed over, carried or scanned."""

    def scanned(args: Tensors) -> Tensors:
        carried, rows = [
            {at: x for at, (n, x) in enumerate(zip(choices, args)) if n % 3 == way}
            for way in (1, 2)
        ]

        def step(carry: dict[int, tv.Tensor], row: dict[int, tv.Tensor]) -> Any:
            given = carry | row
            return carried, function([given.get(at, x) for at, x in enumerate(args)])

        first = {at: _decoy(x, is_smooth) for at, x in carried.items()}
        xs = {at: tv.stack([_decoy(x, is_smooth), x]) for at, x in rows.items()}
        return [y[1] for y in tv.scan(step, first, xs, 2)[1]]

    return scanned


def _custom_vjp(function: Mapping, *_: object) -> Mapping:
    custom = tv.custom_vjp(lambda args: function(args))
    custom.defvjp(lambda args: (function(args), args), lambda args, g: tv.vjp(function, args)[1](g))
    return custom


_UNCHANGING: dict[str, Callable[[Mapping, Sequence[int], bool], Mapping]] = {
    "vmap": _vmap,
    "compile": lambda function, *_: tv.compile(function),
    "custom_vjp": _custom_vjp,
    "checkpoint": lambda function, *_: tv.checkpoint(function),
    "scan": _scan,
}


def _along(gradients: Tensors, direction: Tensors) -> Tensors:
    return [tv.sum(tv.stack([tv.sum(g * v) for g, v in zip(gradients, direction)]))]


def _on_plane(function: Mapping, args: Tensors, directions: Sequence[Tensors]) -> Any:
    """The function of a step in each direction, so that its Jacobian is small."""

    def moved(steps: tv.Tensor) -> tv.Tensor:
        point = args
        for step, direction in zip(steps, directions):
            point = [x + step * v for x, v in zip(point, direction)]
        return function(point)[0]

    return moved


def _tall_jacobian(function: Mapping, args: Tensors, v: Tensors) -> Tensors:
    moved = _on_plane(function, args, [v])
    return [tv.jacobian(lambda t: moved(t) * tv.arange(5.0))(tv.zeros(1))[1, 0]]


_DERIVATIVES: dict[str, Callable[..., Tensors]] = {
    "grad": lambda f, args, v: _along(tv.grad(lambda args: f(args)[0])(args), v),
    "vjp": lambda f, args, v: _along(tv.vjp(f, args)[1]([1.0])[0], v),
    "jvp": lambda f, args, v: tv.jvp(f, (args,), (v,))[1],
    "jacobian": lambda f, args, v: [tv.jacobian(_on_plane(f, args, [v]))(tv.zeros(1))[0]],
    "tall jacobian": _tall_jacobian,
    "hessian": lambda f, args, u, v: [tv.hessian(_on_plane(f, args, [u, v]))(tv.zeros(2))[0, 1]],
}


def _order(name: str) -> int:
    return 2 if name == "hessian" else int(name in _DERIVATIVES)


def random_nest(seed: int, differentiated: bool) -> str:
    """Transforms from the outermost in, such as `grad of vmap of compile`."""
    rng = random.Random(f"nest/{seed}")
    names = rng.choices(["vmap", *_UNCHANGING], k=rng.randint(1, _MOST_UNCHANGING))
    if differentiated:
        names.append(rng.choice(list(_DERIVATIVES)))
        if _order(names[-1]) == 1 and rng.random() < 0.6:
            names.append(rng.choice([name for name in _DERIVATIVES if _order(name) == 1]))
    rng.shuffle(names)
    return SEPARATOR.join(names)


def _derivative(name: str, function: Mapping, directions: Sequence[list[Array]]) -> Mapping:
    tensors = [list(map(tv.asarray, direction)) for direction in directions]
    return lambda args: _DERIVATIVES[name](function, args, *tensors)


def verify(
    function: Function,
    calls: Sequence[checking.Call],
    device: tv.Device,
    nest: str,
    differentiated: bool,
) -> None:
    """Raise unless the nest gives what the program does, or its slope or curvature, twice."""

    def run(args: Tensors) -> Tensors:
        args = [x.copy() for x in args]  # which it may write to, also where examples share them
        if differentiated:
            return [checking.loss_of(function, args)]
        seen: Tensors = []
        function(tv, lambda x: seen.append(x.copy()), *args)
        return seen + args

    with tv.use_backend(device) as opened, opened.backend.under_test(), warnings.catch_warnings():
        warnings.filterwarnings("error", "compile:")  # or no replay would be tested
        directions, rng = checking.directions(calls[0].arguments), random.Random(nest)
        nested: Mapping = run
        order = 0
        for name in reversed(nest.split(SEPARATOR)):
            if name in _UNCHANGING:
                choices = [rng.randrange(60) for _ in calls[0].arguments]
                nested = _UNCHANGING[name](nested, choices, differentiated)
            else:
                nested = _derivative(name, nested, directions[order : order + _order(name)])
                order += _order(name)
        for number, call in enumerate(calls, 1):
            results = nested(list(map(tv.asarray, call.arguments)))
            wanted = [call.results[0 if order == 1 else 2]] if differentiated else call.results
            for own, got in zip(wanted, results, strict=True):
                checking.compare(f"{own.label} of call {number}", np.asarray(got), own)


def check_nest(
    function: Function,
    inputs: Sequence[Any],
    device: tv.Device | str,
    nest: str,
    *,
    differentiated: bool = False,
) -> None:
    """Raise if a program inside these transforms differs from the reference."""
    calls = checking.expect(function, [Input(*entry) for entry in inputs], differentiated)
    verify(function, calls, open_device(device), nest, differentiated)
