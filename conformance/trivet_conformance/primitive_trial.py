"""One primitive called on the backend itself, with no frontend to hide or to spread a fault."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet_conformance.comparison import Mismatch, compare_arrays, compare_error
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import LAYOUTS, Arguments, Call, in_turn, own_dtype
from trivet_conformance.oracle import COMPLEX64, Array, DType
from trivet_conformance.spec import Function
from trivet_conformance.trial import MOST_ELEMENTS_TO_OVERWRITE, Reader, no_warnings

_VIEWS = ("reshape", "permute", "broadcast", "slice")
# Every other primitive's cases depend on these, so their own must depend on no write.
_TRANSFERS = ("from_host", "to_host")
_WRITES = ("write_slice", "scatter")


class Operand(NamedTuple):
    """A Python number, which `Backend.scalar` makes into an elementwise operand."""

    value: Array


@dataclass(frozen=True)
class PrimitiveTrial:
    name: str
    function: Function | None
    """Of the backend and the arguments, in place of the primitive."""
    reference: Function
    call: Call

    def dtypes(self) -> set[DType]:
        """Those that the device must have."""
        made = {COMPLEX64} if self.name == "make_complex" else set()
        return self.call.stored_dtypes() | self.call.named_dtypes() | made

    def check(self) -> float:
        """Raise `Mismatch`, or whatever the backend raises, unless the call is right."""
        host = self.call.on_host()
        host = Arguments(
            tuple(a.value if type(a) is Operand else a for a in host.args), {}, host.bases
        )
        expected = host.ask(self.reference)
        with no_warnings():
            return self._check_on(tv.get_backend().backend, host, expected)

    def run_on_other_values(self) -> Reader:
        """Make a call of the same kind, and give a function that reads its result."""
        backend = tv.get_backend().backend
        result = self._run(backend, self._arguments(backend, in_turn(self.call.other_bases())))
        return lambda: [backend.to_host(result)]

    def _arguments(self, backend: Any, values_for: Callable[[Array], Array]) -> Arguments:
        return self.call.made(
            lambda base: backend.from_host(values_for(base), False),
            lambda x, base: LAYOUTS[x.layout].primitive(backend, base, x.shape),
            own_dtype,
        )

    def _run(self, backend: Any, given: Arguments) -> Any:
        args = [_operand(backend, arg) if type(arg) is Operand else arg for arg in given.args]
        if self.function:
            return self.function(backend, *args)
        return getattr(backend, self.name)(*args)

    def _check_on(self, backend: Any, host: Arguments, expected: Any) -> float:
        given = self._arguments(backend, lambda base: base)

        def compare_inputs(when: str) -> None:
            for number, (base, values) in enumerate(zip(given.bases, host.bases), 1):
                if number > 1 or self.name not in _WRITES:
                    what = f"the storage of array {number} {when}"
                    compare_arrays(what, backend.to_host(base), values)

        if isinstance(expected, Raises):
            try:
                result = self._run(backend, given)
                if backend.defers_index_errors:
                    backend.to_host(result)
            except tv.UnsupportedError:
                raise
            except Exception as error:
                compare_error(error, expected)
                return 0.0
            raise Mismatch(f"expected {expected.kind.__name__}: {expected.text}\ngot no error")
        result = self._run(backend, given)
        values = backend.to_host(result)
        ulps = compare_arrays("the result", values, expected)
        compare_inputs("after the call")
        if self.name not in _VIEWS + _TRANSFERS and 0 < values.size <= MOST_ELEMENTS_TO_OVERWRITE:
            _overwrite(backend, result, values)
            compare_inputs("after a write to the result")
        return ulps


def _operand(backend: Any, operand: Operand) -> Any:
    return backend.scalar(operand.value.item(), own_dtype(operand.value.dtype))


def _overwrite(backend: Any, x: Any, old: Array) -> None:
    new = backend.from_host(np.asarray(old == 0).astype(old.dtype), False)
    backend.to_host(backend.write_slice(x, (slice(None),) * old.ndim, new))
