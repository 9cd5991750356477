"""The suite as pytest tests."""

# ruff: noqa: PT028  (`testgen` is no test)

from __future__ import annotations

from collections.abc import Mapping, Sequence

import trivet as tv
from trivet_conformance.generator import Case, generate
from trivet_conformance.results import Outcome
from trivet_conformance.runner import run_case
from trivet_conformance.spec import Spec


def testgen(
    device: tv.Device | str,
    *,
    full: bool = False,
    seed: int = 0,
    specs: Mapping[str, Sequence[Spec]] | None = None,
) -> type:
    """A test class for `backend[:device]`: write `TestMine = testgen("mine")` in a test file.

    Unsupported cases are skipped, and the backend's known gaps are expected failures.
    """
    import pytest

    cases = generate(device, full=full, seed=seed, specs=specs)

    class Conformance:
        __test__ = True

        @pytest.mark.parametrize("case", cases, ids=[case.id for case in cases])
        def test_case(self, case: Case) -> None:
            result = run_case(case, device)
            if result.outcome is Outcome.FAILED:
                pytest.fail(result.detail, pytrace=False)
            if result.outcome is Outcome.UNSUPPORTED:
                pytest.skip(result.detail)
            if result.outcome is Outcome.KNOWN_GAP:
                pytest.xfail(result.detail)

        def test_some_case_passes(self) -> None:
            if not any(run_case(case, device).outcome is Outcome.PASSED for case in cases):
                pytest.fail(f"nothing was tested on {device}", pytrace=False)

    return Conformance


testgen.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it where it is imported
