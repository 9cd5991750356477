"""The record that says what one public function takes and what is right."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import LAYOUTS, Call
from trivet_conformance.oracle import DTYPES, DType
from trivet_conformance.values import VALUES

Function = Callable[..., Any]
Sampler = Callable[[Draw], Call]


@dataclass(frozen=True)
class Sweep:
    """Generated calls that go through these dtypes, shapes, layouts and kinds of values."""

    name: str
    sample: Sampler
    count: int | None = None
    """How many the quick run has; by default, one for each dtype."""
    dtypes: Sequence[DType] = DTYPES
    shapes: Sequence[str] = ("odd", "odd", "block")
    layouts: Sequence[str] = tuple(LAYOUTS)
    values: Sequence[str] = tuple(VALUES)
    reference: Function | None = None
    """In place of the spec's."""
    smooth: bool = True
    """Whether its sampler serves for gradients too."""
    heavy: bool = False
    """Whether only the full run has it."""


def everywhere(
    sample: Sampler, count: int | None = None, *, name: str = "any", **traits: Any
) -> list[Sweep]:
    """Every dtype on shapes with values to check, and then the degenerate shapes."""
    return [
        Sweep(name, sample, count, **traits),
        Sweep(f"{name}-degenerate", sample, 3, shapes=("0d", "empty", "one"), **traits),
    ]


def once(
    name: str, sample: Sampler, count: int | None = None, dtypes: Sequence[DType] = DTYPES
) -> Sweep:
    """A sweep over dtypes alone, for a sampler that brings its own shapes and values."""
    return Sweep(
        name, sample, count, dtypes, ("odd",), ("contiguous",), ("ordinary",), smooth=False
    )


def one_tensor(draw: Draw) -> Call:
    return Call(draw.tensor())


@dataclass(frozen=True)
class Example:
    """One call with its answer written down, or with a function of no arguments that gives it."""

    call: Call
    expected: Any
    program: Function | None = None
    """What to call in place of the spec's function."""
    heavy: bool = False
    """Whether only the full run has it."""
    needs: Sequence[DType] = ()
    """Dtypes that the program needs, beside those of its arguments."""


def gives(call: Call, values: Any, dtype: Any = "float32") -> Example:
    return Example(call, np.array(values, dtype))


def refuses(call: Call, kind: type[Exception], text: str) -> Example:
    return Example(call, Raises(kind, text))


def scenario(
    program: Function, expected: Any, *args: Any, heavy: bool = False, needs: Sequence[DType] = ()
) -> Example:
    """An example of several steps."""
    return Example(Call(*args), expected, program, heavy, needs)


@dataclass(frozen=True)
class Gradient:
    """How derivatives are checked. What is left out is taken from the spec."""

    sample: Sampler | None = None
    """In place of the sweeps'. It is asked for float64, on "odd" and degenerate shapes."""
    reference: Function | None = None
    """With `function`, for a result that needs settling first, as the signs of eigenvectors do."""
    function: Function | None = None
    order: int = 2
    """With 1, no second derivative is checked."""
    count: int = 1
    """How many float64 cases on "odd" shapes each sampler has in the quick run."""


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    """A name in `trivet`, or a method's after `Tensor.` or `Backend.`."""
    reference: Function | None = None
    """The function on NumPy arrays, with an answer from `expectations`. It may write to them."""
    sweeps: Sequence[Sweep] = ()
    examples: Mapping[str, Example] = field(default_factory=dict)
    function: Function | None = None
    """How to call it, if not by its name."""
    views: bool = False
    """Whether a result aliases an input wherever the reference's does. Otherwise none may."""
    composite: str | None = None
    """The names, parted by spaces, under which a backend overrides it, if not its own."""
    gradient: Gradient | None = Gradient()
    """It counts only if the reference takes floats to floats. None: no gradient passes through."""
    in_place: str | None = None
    """For an augmented assignment, the elementwise function that it applies."""
    is_thin: bool = False
    """Whether it only calls functions whose own specs cover warm calls and narrow gradients. Its
    gradient cases are in the full run."""
