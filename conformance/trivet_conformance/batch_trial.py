"""One call under `vmap`, against a loop of its reference over the examples."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet_conformance.comparison import Mismatch, compare, compare_error
from trivet_conformance.expectations import Near, Raises, on_a_narrow_device
from trivet_conformance.inputs import Call, Input, uploaded
from trivet_conformance.oracle import INEXACT, Array, DType
from trivet_conformance.spec import Function
from trivet_conformance.trial import no_warnings

# Few of the samplers' axes have this size, so one that is taken for the batch's mostly shows.
_EXAMPLES = 4


class _Example(NamedTuple):
    before: list[Array]
    after: list[Array]
    """The inputs' storage after the call."""
    expected: Any


def _other_values(x: Input, number: int, may_move: bool) -> Array:
    """Storage for another example. Indices stay in range, and an ascending vector in order."""
    values = np.array(x.view(np, x.base))
    is_ascending = values.ndim < 2 and np.array_equal(
        np.sort(values.ravel()), values.ravel(), equal_nan=True
    )
    if may_move and not is_ascending:
        values = np.roll(values, number)
    elif values.dtype in INEXACT:
        with np.errstate(all="ignore"):
            is_ordinary = (values == 0) | (np.isfinite(values) & (abs(values) > 2**-10))
            values = (values / 2**number).astype(values.dtype) if is_ordinary.all() else values
    elif may_move and values.ndim:
        values = values[np.arange(len(values)) // (number + 1)]
    return Input(values, x.layout).base


@dataclass(frozen=True)
class BatchTrial:
    function: Function
    reference: Function
    call: Call
    seed: int

    def dtypes(self) -> set[DType]:
        """Those that the device must have."""
        return self.call.stored_dtypes() | self.call.named_dtypes()

    def check(self) -> None:
        """Raise unless each example's result is right, and its storage holds just its writes."""
        first = self._example(self.call.on_host().bases)
        axes = self._axes(first)
        examples = [*[self._other(first, axes, n) for n in range(1, _EXAMPLES)], first]
        stored = [
            uploaded(np.stack([own.before[at] for own in examples], axes[at]) if at in axes else x)
            for at, x in enumerate(first.before)
        ]
        in_axes = 0, *[axes.get(at) for at in range(len(stored))]
        # The first argument is for a call that has no tensors.
        mapped = functools.partial(tv.vmap(self._flat, in_axes), tv.zeros(_EXAMPLES))
        with no_warnings():
            if isinstance(first.expected, Raises):
                return self._check_refusal(mapped, stored, first.expected)
            results = mapped(*stored)
        for number, example in enumerate(examples):
            wanted = [item for item in _leaves(example.expected) if _is_tensor(item)]
            for place, (result, expected) in enumerate(zip(results, wanted, strict=True), 1):
                compare(f"result {place} of example {number}", result[number], expected)
            for at, (tensor, expected) in enumerate(zip(stored, example.after)):
                own = tv.moveaxis(tensor, axes[at], 0)[number] if at in axes else tensor
                compare(f"the storage of tensor {at + 1} in example {number}", own, expected)
        return None

    def _flat(self, _: tv.Tensor, *bases: tv.Tensor) -> list[tv.Tensor]:
        result = self.call.on_device(bases).pass_to(self.function)
        return [item for item in _leaves(result) if isinstance(item, tv.Tensor)]

    def _example(self, bases: list[Array]) -> _Example:
        host = self.call.on_host(list(map(np.copy, bases)))
        return _Example(bases, host.bases, on_a_narrow_device(host.ask(self.reference)))

    def _axes(self, first: _Example) -> dict[int, int]:
        """For some inputs, where the examples lie. Any input that is written to is among them."""
        rng, count = np.random.default_rng(self.seed), len(first.before)
        is_mapped = rng.random(count) < 0.5
        is_mapped[rng.integers(count or 1) :][:1] = True
        return {
            at: int(rng.integers(before.ndim + 1))
            for at, (before, after) in enumerate(zip(first.before, first.after))
            if is_mapped[at] or before.tobytes() != after.tobytes()
        }

    def _other(self, first: _Example, axes: dict[int, int], number: int) -> _Example:
        """An example that is as unlike the first as the reference allows."""
        # A sorter fits only the order that its values have.
        for may_move in ("sorter" not in self.call.kwargs, False):
            bases = [
                _other_values(x, number, may_move) if at in axes else x.base
                for at, x in enumerate(self.call.inputs())
            ]
            with contextlib.suppress(Exception):  # such as for a matrix that is now singular
                if _form((example := self._example(bases)).expected) == _form(first.expected):
                    return example
        return first

    def _check_refusal(self, mapped: Function, stored: list[tv.Tensor], expected: Raises) -> None:
        try:
            for result in [*mapped(*stored), *stored]:
                result.numpy()
        except (tv.UnsupportedError, tv.BatchError):
            raise
        except Exception as error:
            compare_error(error, expected)
        else:
            raise Mismatch(f"expected {expected.kind.__name__}: {expected.text}\ngot no error")


def _leaves(answer: Any) -> Iterator[Any]:
    if isinstance(answer, tuple | list) and not isinstance(answer, Near):
        for item in answer:
            yield from _leaves(item)
    else:
        yield answer


def _is_tensor(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic | Near)


def _form(answer: Any) -> Any:
    if isinstance(answer, Raises):
        return answer
    return [
        (np.shape(getattr(item, "values", item)), item.dtype) if _is_tensor(item) else None
        for item in _leaves(answer)
    ]
