"""The quick suite must catch each of these backends, and in the function that is at fault."""

import dataclasses

import numpy as np
import pytest

from conformance.tests.catching import assert_caught
from conformance.tests.deviant_backend import deviant
from conformance.tests.planted_faults import FAULTS, OVERRIDDEN, right
from trivet.backend import PRIMITIVES
from trivet_conformance import Outcome, generate, run_case
from trivet_conformance.specs import families


@pytest.mark.parametrize(("primitive", "method", "function"), FAULTS)
def test_a_faulty_primitive_is_caught(altered_numpy, primitive, method, function):
    for name in filter(None, [f"Backend.{primitive}", function]):
        assert_caught(altered_numpy(**{primitive: method}), name, method.__name__)


@pytest.mark.parametrize(("composite", "native", "function"), OVERRIDDEN)
def test_a_faulty_override_is_caught(altered_numpy, composite, native, function):
    device = altered_numpy(overrides={**right.overrides, composite: native})
    assert_caught(device, function, native.__name__)


def test_a_reshape_that_copies_where_it_promises_a_view_is_caught(altered_numpy):
    device = altered_numpy(reshape_as_view=lambda self, x, shape: x.reshape(shape))
    assert_caught(device, "views", "reshape_as_view")


# `test_deviations.py` has the fault that goes beyond this one, which the device declares.
UNDECLARED = [fault for fault in FAULTS if fault.id != "flushes_subnormals"]


@pytest.mark.parametrize(("primitive", "method", "function"), UNDECLARED)
def test_a_faulty_primitive_is_caught_beside_deviations(altered_numpy, primitive, method, function):
    device = altered_numpy(**deviant(**{primitive: method}))
    assert_caught(device, f"Backend.{primitive}", method.__name__)


@pytest.mark.parametrize(("composite", "native", "function"), OVERRIDDEN)
def test_a_faulty_override_is_caught_beside_deviations(altered_numpy, composite, native, function):
    device = altered_numpy(**deviant(overrides={**deviant()["overrides"], composite: native}))
    assert_caught(device, function, native.__name__)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_a_primitive_that_is_wrong_only_on_long_arrays_is_caught(altered_numpy, primitive):
    def spoilt(self, *arguments):
        result = np.array(getattr(right, primitive)(*arguments))
        arrays = [result, *arguments, *(arguments[0] if primitive == "concat" else ())]
        if max(x.size for x in arrays if isinstance(x, np.ndarray)) >= 5000:
            result.flat[-1] = 0 if result.flat[-1] else 1
        return result

    specs = {
        "primitives": [s for s in families()["primitives"] if s.name.endswith(f".{primitive}")]
    }
    for members in ({primitive: spoilt}, deviant(**{primitive: spoilt})):
        device = altered_numpy(**members)
        cases = [case for case in generate(device, specs=specs) if "/long" in case.id]
        assert Outcome.FAILED in (run_case(case, device).outcome for case in cases)


def test_a_signalling_nan_is_no_fault(altered_numpy):
    def log(self, x):
        result = np.array(right.log(x))
        if x.dtype == np.float16:
            result.view(np.uint16)[result != result] = 0x7C01
        return result

    device = altered_numpy(log=log)
    cases = generate(device, specs={"primitives": families()["primitives"]})
    (case,) = [case for case in cases if "Backend.log/edges/float16" in case.id]
    assert run_case(dataclasses.replace(case, warm=True), device).outcome is Outcome.PASSED
