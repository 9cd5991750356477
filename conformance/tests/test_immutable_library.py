"""`LibraryBackend` over a library whose arrays take no assignment."""

import itertools

import array_api_strict
import numpy as np
import pytest

import trivet as tv
from examples.array_api_backend import StrictBackend
from trivet_conformance import run_suite


class Immutable(StrictBackend):
    mutable = False

    def scatter(self, x, *arguments):
        return super().scatter(self.from_host(self.to_host(x), False), *arguments)


@pytest.fixture(autouse=True)
def _no_assignment(monkeypatch):
    def refuse(self, key, value):
        raise TypeError("these arrays are immutable")

    monkeypatch.setattr(type(array_api_strict.asarray(0)), "__setitem__", refuse)


def test_it_passes_the_cases_of_primitives_and_writes():
    patterns = ["primitives/", "/Tensor.__setitem__/", "/Tensor.__iadd__/", "/index_put/"]
    report = run_suite(tv.Device("immutable", "cpu", Immutable("cpu")), patterns=patterns)
    assert report.passed, report


def test_every_kind_of_box_is_written():
    backend, old = Immutable("cpu"), np.arange(20).reshape(4, 5)
    entries = [0, 3, slice(None), slice(1, 3), slice(0, 4, 3), slice(3, None, -1), slice(3, 0, -2)]
    for box in itertools.product([*entries, slice(2, 3, 2**70)], repeat=2):
        new = old.copy()
        new[box] = -1 - old[box]
        x, value = (backend.from_host(np.asarray(a), False) for a in (old, new[box]))
        assert backend.to_host(backend.write_slice(x, box, value)).tolist() == new.tolist()
        assert backend.to_host(x).tolist() == old.tolist()


def test_without_the_declaration_the_suite_names_the_write_and_the_cure():
    undeclared = type("Undeclared", (Immutable,), {"mutable": True})
    patterns = [f"Backend.{name}/" for name in ("from_host", "full", "write_slice", "copy", "abs")]
    (device,) = run_suite(tv.Device("frozen", "cpu", undeclared("cpu")), patterns=patterns).devices
    (fault,) = device.faults
    assert fault.function == "Backend.write_slice"
    assert "set `mutable = False`" in fault.failures[0].detail
