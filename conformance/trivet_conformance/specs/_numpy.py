"""Specs of `trivet.numpy`, each a line of text that is run with NumPy and with trivet.

A line is an expression that starts with a call, such as `percentile(x, [10, 50], axis=0)`, or a
name, a colon and any expression. Its one-letter variables are the inputs below. A line that ends in
`-> ValueError` must be refused by both. The first line of a function is the one that is
differentiated, and those after the second run only with `--full`.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw, Traits
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call
from trivet_conformance.oracle import FLOAT32, FLOAT64, INEXACT, Array, narrowed
from trivet_conformance.spec import Example, Gradient, Spec, Sweep

_QUICK_LINES = 2
_LINE = re.compile(r"(?:([\w.]+): )?(.*?)(?: -> (\w+))?")
_SPECIAL = [0.0, -0.0, 1.0, -2.5, np.inf, -np.inf, np.nan]


def _floats(*shape: int) -> Callable[[Draw], Array]:
    return lambda draw: np.asarray(draw.rng.uniform(-3, 3, shape)).astype(draw.dtype)


def _integers(low: int, high: int, *shape: int) -> Callable[[Draw], Array]:
    return lambda draw: draw.rng.integers(low, high, shape).astype(narrowed(np.dtype("int64")))


def _with_nans(draw: Draw) -> Array:
    x = _floats(4, 5)(draw)
    x[[0, 1, 1, 3], [2, 0, 4, 2]] = np.nan
    return x


def _dominant(draw: Draw) -> Array:
    diagonal = np.diag(np.array([4, 7, 10, 13], draw.dtype))
    return np.asarray(_floats(4, 4)(draw) / 3 + diagonal)


INPUTS: dict[str, Callable[[Draw], Array]] = {
    "x": _floats(4, 5),
    "y": _floats(4, 5),
    "v": _floats(7),
    "w": _floats(7),
    "t": _floats(2, 3, 4),
    "s": _floats(),
    "o": _floats(0, 3),
    "p": lambda draw: np.abs(_floats(4, 5)(draw)) + 0.5,
    "u": lambda draw: np.cumsum(np.abs(_floats(7)(draw)) / 2 + 0.25) - 3,  # ascending
    "n": _with_nans,
    "e": lambda draw: np.array(_SPECIAL, draw.dtype),
    "a": _dominant,  # square and well conditioned
    "h": lambda draw: (a := _dominant(draw)) + a.T,  # positive definite
    "z": lambda draw: _floats(7)(draw) + 1j * _floats(7)(draw),
    "i": _integers(-9, 10, 4, 5),
    "j": _integers(1, 10, 4, 5),
    "k": _integers(0, 4, 7),
    "g": _floats(30, 40),  # enough for a backend to select in place of sorting
    "m": lambda draw: draw.rng.random((4, 5)) < 0.5,
    "b": lambda draw: draw.rng.permutation(7) < 3,
}


@functools.cache
def _compiled(text: str) -> Any:
    return compile(text, "<spec>", "eval")


def _evaluate(namespace: Any, text: str, **inputs: Any) -> Any:
    return _as_tuples(eval(_compiled(text), {"np": namespace, **inputs}))


def _as_tuples(result: Any) -> Any:
    return tuple(map(_as_tuples, result)) if isinstance(result, list | tuple) else result


def _in_trivet(text: str, **inputs: Any) -> Any:
    return _evaluate(importlib.import_module("trivet.numpy"), text, **inputs)


def _in_numpy(text: str, **inputs: Array) -> Any:
    def expected(result: Any) -> Any:
        if type(result) is tuple:
            return tuple(map(expected, result))
        if not isinstance(result, np.ndarray | np.generic) or result.dtype not in INEXACT:
            return result
        is_view = any(np.may_share_memory(result, x) for x in inputs.values())
        return result if is_view else tolerances.of_a_few_steps(np.asarray(result))

    return expected(_evaluate(np, text, **inputs))


def _sample(text: str, draw: Draw) -> Call:
    names = [name for name in _compiled(text).co_names if name in INPUTS]
    return Call(text, **{name: draw.main(INPUTS[name](draw)) for name in names})


def _refusal(name: str, text: str, error: str) -> Example:
    kind = getattr(builtins, error, None) or getattr(np.linalg, error)
    call = _sample(text, Draw(Traits(FLOAT32, "odd", "contiguous", "ordinary"), text, 0))

    def outcome(run: Callable[..., Any], *args: Any, **inputs: Any) -> str:
        try:
            run(*args, **inputs)
        except kind as raised:
            is_named = str(raised).startswith(f"{name.rpartition('.')[2]}: ")
            is_right = run is _in_numpy or (isinstance(raised, tv.TrivetError) and is_named)
            return f"a {error} that names the call" if is_right else repr(raised)
        return "no error"

    def expected() -> str:
        answer: str = call.on_host().ask(functools.partial(outcome, _in_numpy))
        assert answer != "no error", f"NumPy accepts {text}"
        return answer

    return Example(call, expected, functools.partial(outcome, _in_trivet))


def calls(lines: str, *, without_gradient: Collection[str] = (), **composites: str) -> list[Spec]:
    """A spec for each function that the lines call. A keyword gives its `Spec.composite`."""
    sweeps: dict[str, list[Sweep]] = {}
    examples: dict[str, dict[str, Example]] = {}
    for line in filter(None, map(str.strip, lines.splitlines())):
        match = _LINE.fullmatch(line)
        assert match, line
        label, text, error = match.groups()
        name = label or re.split(r"[^\w.]", text)[0]
        text = text if label else f"np.{text}"
        own, refusals = sweeps.setdefault(name, []), examples.setdefault(name, {})
        if error:
            refusals[f"refusal-{len(refusals)}"] = _refusal(name, text, error)
            continue
        own.append(
            Sweep(
                f"line-{len(own)}",
                functools.partial(_sample, text),
                1,
                (FLOAT64, FLOAT32),
                ("odd",),
                WRITABLE_LAYOUTS,
                ("ordinary",),
                smooth=not own,
                heavy=len(own) >= _QUICK_LINES,
            )
        )
    return [
        Spec(
            name if name.startswith("Tensor.") else f"numpy.{name}",
            _in_numpy,
            own,
            examples[name],
            _in_trivet,
            views=True,
            composite=composites.get(name),
            gradient=None if name in without_gradient else Gradient(order=1),
            is_thin=True,
        )
        for name, own in sweeps.items()
    ]
