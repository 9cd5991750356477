"""Most conformance cases are small, and so would miss the calls that large tensors get."""

import sys

import pytest

from trivet_conformance import Outcome, generate, run_case

pytest.importorskip("torch")

FAMILIES = ["indexing", "linalg", "masking", "reductions", "sets", "subscripts"]


@pytest.fixture(scope="module")
def cases():
    return [case for case in generate("torch:cpu") if case.overrides]


@pytest.mark.parametrize("family", FAMILIES)
def test_cases_hold_when_no_tensor_counts_as_small(family, cases, monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("trivet_torch.") and hasattr(module, "FEW"):
            monkeypatch.setattr(module, "FEW", 0)
    for case in [case for case in cases if case.family == family]:
        result = run_case(case, "torch:cpu")
        assert result.outcome is not Outcome.FAILED, f"{case.id}: {result.detail}"
