import inspect

import pytest

from examples import array_api_backend as example
from trivet.backend import LibraryBackend, register_backend
from trivet_conformance import Outcome, generate, run_case

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_backend_over_a_library_takes_at_most_150_lines():
    source = inspect.getsource(example)
    assert len(source.splitlines()) <= 150
    assert example.StrictBackend.__bases__ == (LibraryBackend,)
    assert "trivet_" not in source  # it borrows from no other backend


def test_it_passes_the_suite():
    device = register_backend("strict", example.StrictBackend)
    results = [run_case(case, device) for case in generate(device)]
    assert [result for result in results if result.outcome is Outcome.FAILED] == []
    assert sum(result.outcome is Outcome.PASSED for result in results) > 5000


def test_it_runs(run):
    assert "device='strict:cpu'" in run()
