"""One call, made on NumPy and on the current device, and all that is checked about it."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import trivet as tv
from trivet_conformance.comparison import Mismatch, compare, compare_error
from trivet_conformance.expectations import Raises, on_a_narrow_device
from trivet_conformance.inputs import Arguments, Call, uploaded
from trivet_conformance.oracle import Array, DType
from trivet_conformance.spec import Function

# Aliasing does not depend on size, and a write is one more kernel.
MOST_ELEMENTS_TO_OVERWRITE = 64

Aliasing = Literal["none", "as-reference", "unchecked"]
Reader = Callable[[], list[Array]]


@dataclass(frozen=True)
class Trial:
    function: Function
    reference: Function
    call: Call
    aliasing: Aliasing

    def dtypes(self) -> set[DType]:
        """Those that the device must have."""
        return self.call.stored_dtypes() | self.call.named_dtypes()

    def check(self) -> float:
        """Raise `Mismatch`, or whatever the backend raises, unless the call is right.

        It returns the worst error in ulps.
        """
        host = self.call.on_host()
        expected = host.ask(self.reference)
        expected = on_a_narrow_device(expected)
        with no_warnings():
            device = self.call.on_device()
            if isinstance(expected, Raises):
                self._check_refusal(device, expected)
                _compare_inputs("after the error", device, host)
                return 0.0
            result = device.pass_to(self.function)
            ulps = compare("the result", result, expected)
            _compare_inputs("after the call", device, host)
            if self.aliasing != "unchecked" and self._overwrite(result, expected):
                _compare_inputs("after a write to the result", device, host)
            return ulps

    def run_on_other_values(self) -> Reader:
        """Make a call of the same kind, and give a function that reads its results."""
        device = self.call.on_device(map(uploaded, self.call.other_bases()))
        return reader_of(device.pass_to(self.function), device.bases)

    def _check_refusal(self, device: Arguments, expected: Raises) -> None:
        try:
            result = device.pass_to(self.function)
            if expected.may_wait and tv.get_backend().backend.defers_index_errors:
                result.numpy()
        except tv.UnsupportedError:
            raise
        except Exception as error:
            compare_error(error, expected)
        else:
            raise Mismatch(f"expected {expected.kind.__name__}: {expected.text}\ngot no error")
        if expected.may_wait:
            _check_recovery()

    def _overwrite(self, result: Any, expected: Any) -> bool:
        """Change every element of small results, and of the reference's views. Whether any was."""
        if type(result) is tuple:
            return sum(map(self._overwrite, result, expected)) > 0
        if not isinstance(result, tv.Tensor) or not 0 < result.size <= MOST_ELEMENTS_TO_OVERWRITE:
            return False
        old = result.numpy()
        new = np.asarray(old == 0).astype(old.dtype)
        if self.aliasing == "as-reference" and isinstance(expected, np.ndarray):
            if not expected.flags.writeable:
                _check_read_only(result)
                return True
            expected[...] = new
        result[...] = new
        return True


def reader_of(*results: Any) -> Reader:
    return lambda: [x.numpy() for x in tv.tree_leaves(results) if isinstance(x, tv.Tensor)]


def _compare_inputs(when: str, device: Arguments, host: Arguments) -> None:
    for number, pair in enumerate(zip(device.bases, host.bases), 1):
        compare(f"the storage of tensor {number} {when}", *pair)


def _check_read_only(view: tv.Tensor) -> None:
    with contextlib.suppress(ValueError):
        view[...] = False
        raise Mismatch("a broadcast view accepted a write")


def _check_recovery() -> None:
    try:
        tv.synchronize()
        picked = tv.take(tv.asarray([3, 5], dtype=tv.int32), tv.asarray([1], dtype=tv.int32))
        compare("a lookup after the error", picked, np.array([5], np.int32))
    except IndexError as error:
        raise Mismatch(f"the error was raised a second time: {error}") from error


@contextlib.contextmanager
def no_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    if caught:
        first = caught[0]
        where = f"{first.filename}:{first.lineno}"
        raise Mismatch(f"it warned at {where}: {first.category.__name__}: {first.message}")
