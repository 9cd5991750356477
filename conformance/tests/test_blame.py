"""A broken primitive is named once, and the cases that use it count as blocked."""

import numpy as np
import pytest

from conformance.tests.planted_faults import FAULTS, right
from trivet_conformance import run_suite


@pytest.mark.parametrize(
    "planted",
    [
        "keeps_the_caller_s_memory",
        "uploads_in_memory_order",
        "exports_its_own_memory",
        "ignores_a_negative_step",
        "selects_by_multiplying",
        "saturates_instead_of_wrapping",
    ],
)
def test_a_broken_primitive_is_named_once(altered_numpy, planted):
    ((primitive, method, _),) = [fault.values for fault in FAULTS if fault.id == planted]
    patterns = ["primitives/", "/cumulative_sum/", "/Tensor.__add__/", "/clip/", "/asarray/"]
    (device,) = run_suite(altered_numpy(**{primitive: method}), patterns=patterns).devices
    assert [fault.function for fault in device.faults] == [f"Backend.{primitive}"]


@pytest.mark.parametrize(
    "primitive", ["from_host", "to_host", "full", "slice", "permute", "broadcast", "write_slice"]
)
def test_a_primitive_that_the_cases_of_others_use_takes_its_own_blame(altered_numpy, primitive):
    def refuse(self, *arguments):
        raise TypeError("not on this device")

    patterns = [f"Backend.{name}/any/" for name in ("from_host", "to_host", "full", "copy")]
    patterns.append(f"Backend.{primitive}/any/")
    (device,) = run_suite(altered_numpy(**{primitive: refuse}), patterns=patterns).devices
    assert [fault.function for fault in device.faults] == [f"Backend.{primitive}"]


def test_two_broken_primitives_are_both_named_and_hide_no_other_fault(altered_numpy):
    device = altered_numpy(
        exp=staticmethod(right.expm1),
        cumprod=staticmethod(right.cumsum),
        overrides={**right.overrides, "tril": np.triu},
    )
    patterns = ["Backend.exp/", "Backend.cumprod/", "/nn.softmax/", "/cumulative_prod/", "/tril/"]
    (report,) = run_suite(device, patterns=patterns).devices
    assert [(fault.function, fault.blocked > 0) for fault in report.faults] == [
        ("Backend.exp", True),
        ("Backend.cumprod", True),
        ("tril", False),
    ]
