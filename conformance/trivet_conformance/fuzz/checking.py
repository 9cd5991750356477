"""Runs a program on the reference and on a device, and compares."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import trivet as tv
from trivet.fusion import FusingBackend
from trivet_conformance.fuzz.inputs import Input, data, generic
from trivet_conformance.fuzz.program import Function
from trivet_conformance.fuzz.reference import Reference
from trivet_conformance.generator import open_device
from trivet_conformance.oracle import Array, Shape, working

_TINY = 1e-30  # the imaginary step: its square vanishes, so nothing cancels
_SLOPE_ERROR, _CURVATURE_ERROR = 1e-9, 1e-6  # of 1 plus the sum of the terms' sizes
_ALONG, _ACROSS = 100, 200  # the seeds of two directions


class Wanted(NamedTuple):
    label: str
    value: Array
    error: float = 0


class Call(NamedTuple):
    arguments: list[Array]
    results: list[Wanted]


def check(
    function: Function,
    inputs: Sequence[tuple[Shape, str]],
    device: tv.Device | str,
    mode: str = "plain",
    *,
    differentiated: bool = False,
) -> None:
    """Raise if a program differs from the reference in mode `plain`, `unfused` or `compiled`."""
    calls = expect(function, [Input(*entry) for entry in inputs], differentiated)
    verify(function, calls, devices_by_mode(device)[mode], mode, differentiated)


def devices_by_mode(device: tv.Device | str) -> dict[str, tv.Device]:
    device = open_device(device)
    modes = {"plain": device, "compiled": device}
    if isinstance(device.backend, FusingBackend):
        with mock.patch.dict(os.environ, TRIVET_FUSION="0"):
            backend = type(device.backend)(device.name)  # type: ignore[call-arg,unused-ignore]
        modes["unfused"] = tv.Device(device.backend_name, device.name, backend)
    return modes


def arguments_for(inputs: Sequence[Input], differentiated: bool, call: int = 0) -> list[Array]:
    return [
        generic(seed, shape) if differentiated else data(seed, shape, dtype)
        for seed, (shape, dtype) in enumerate(inputs, 10 * call)
    ]


@np.errstate(all="ignore")
def expect(function: Function, inputs: Sequence[Input], differentiated: bool) -> list[Call]:
    """Two calls with their right results. It raises if the program is not valid."""
    results_of = _host_derivatives if differentiated else _host_values
    points = [arguments_for(inputs, differentiated, call) for call in range(2)]
    return [Call(point, results_of(function, point)) for point in points]


def verify(
    function: Function, calls: Sequence[Call], device: tv.Device, mode: str, differentiated: bool
) -> None:
    def run(*tensors: tv.Tensor) -> list[Any]:
        if differentiated:
            return _derivatives(function, list(tensors))
        seen: list[Any] = []
        function(tv, lambda x: seen.append(x.copy() if mode == "compiled" else x.numpy()), *tensors)
        return seen

    with tv.use_backend(device) as opened, opened.backend.under_test():
        if mode == "compiled":
            calls = [*calls, calls[0]]
            outcomes = _replayed(run, calls)
        else:
            tensors = [tv.asarray(x) for x in calls[0].arguments]
            outcomes = [run(*tensors) + tensors]
        for number, (call, results) in enumerate(zip(calls, outcomes), 1):
            for wanted, got in zip(call.results, results, strict=True):
                compare(f"{wanted.label} of call {number}", np.asarray(got), wanted)


def _replayed(run: Callable[..., list[Any]], calls: Sequence[Call]) -> list[list[Any]]:
    """The second input is captured, not passed, and the third call gets parts of larger tensors.

    Results are read only after the last call, which must have left the earlier ones alone.
    """
    captured = [tv.asarray(x) for x in calls[0].arguments[1:2]]
    compiled = tv.compile(lambda *passed: run(*passed[:1], *captured, *passed[1:]))
    outcomes: list[list[Any]] = []
    for call in calls:
        if len(outcomes) < 2:
            tensors = [tv.asarray(x) for x in call.arguments]
        else:
            tensors = [tv.asarray(np.stack([np.ones_like(x), x]))[1] for x in call.arguments]
        for tensor in captured:
            tensor[...] = tensors.pop(1)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "compile:")  # or no replay would be tested
            results = compiled(*tensors)
        outcomes.append([*results, *tensors[:1], *[x.copy() for x in captured], *tensors[1:]])
    return outcomes


def compare(label: str, got: Array, wanted: Wanted) -> None:
    value = wanted.value
    if (got.shape, got.dtype) != (value.shape, value.dtype):
        raise AssertionError(f"{label} is {got.dtype}{got.shape}, not {value.dtype}{value.shape}")
    got, value = working(got), working(value)
    right = abs(got - value) <= wanted.error if wanted.error else got == value
    wrong = np.argwhere(~(right | ((got != got) & (value != value))))
    if len(wrong):
        at = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{label} has {got[at]} at {at}, not {value[at]}; {len(wrong)} of {got.size} are wrong"
        )


def _labelled(noun: str, arrays: Sequence[Array]) -> list[Wanted]:
    return [Wanted(f"{noun} {number}", np.array(x)) for number, x in enumerate(arrays, 1)]


def _host_values(function: Function, point: list[Array]) -> list[Wanted]:
    xp = Reference(complex_step=False)
    arguments = [xp.asarray(x) for x in point]
    seen: list[Array] = []
    function(xp, lambda x: seen.append(np.array(x)), *arguments)
    return _labelled("read", seen) + _labelled("argument", arguments)


def _loss_terms(xp: Any, function: Function, arguments: Sequence[Any]) -> list[Any]:
    terms: list[Any] = []

    def read(x: Any) -> None:
        weights = xp.asarray(generic(len(terms), x.shape))
        terms.append(x * weights if len(terms) % 2 else x * x * weights)

    function(xp, read, *arguments)
    return terms


def _direction(seed: int, point: Sequence[Any]) -> list[Array]:
    return [generic(seed + number, x.shape) for number, x in enumerate(point)]


def directions(point: Sequence[Any]) -> list[list[Array]]:
    """That of the slope, and the one in which the curvature is the slope's change."""
    return [_direction(_ALONG, point), _direction(_ACROSS, point)]


def loss_of(function: Function, arguments: list[tv.Tensor]) -> Any:
    return sum(map(tv.sum, _loss_terms(tv, function, arguments)), tv.zeros(()))


def _host_derivatives(function: Function, point: list[Array]) -> list[Wanted]:
    """The slope by a complex step, and the curvature by differences of that."""
    xp = Reference(complex_step=True)
    along, across = directions(point)

    def slopes(shift: float) -> Any:
        moved = [
            xp.asarray(x + shift * u + _TINY * 1j * v) for x, u, v in zip(point, across, along)
        ]
        return (
            np.concat([np.array(t).imag.ravel() for t in _loss_terms(xp, function, moved)]) / _TINY
        )

    terms = slopes(0)
    slope = Wanted("the slope", terms.sum(), _SLOPE_ERROR * (1 + abs(terms).sum()))
    coarse, fine = [(slopes(step) - slopes(-step)) / (2 * step) for step in (1e-6, 1e-7)]
    error = _CURVATURE_ERROR * (1 + abs(terms).sum() + abs(fine).sum())
    has_kink = abs(coarse - fine).sum() > error / 2
    curvature = Wanted("the curvature", fine.sum(), np.inf if has_kink else error)
    if not np.isfinite(error):
        raise OverflowError("the loss has no finite derivatives")
    nested = slope._replace(label="the slope under a second tape")
    return [slope, nested, curvature, *_labelled("argument", point)]


def _derivatives(function: Function, point: list[tv.Tensor]) -> list[Any]:
    def projected(gradients: list[tv.Tensor], seed: int) -> Any:
        return sum(tv.sum(g * tv.asarray(v)) for g, v in zip(gradients, _direction(seed, point)))

    def slope(arguments: list[tv.Tensor]) -> Any:
        return projected(tv.grad(loss_of, 1)(function, arguments), _ALONG)

    alone = slope(point)
    nested, second = tv.value_and_grad(slope)(point)
    return [alone, nested, projected(second, _ACROSS)]
