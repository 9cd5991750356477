"""Runs one function's cases on a device with a planted fault."""

import functools

import trivet as tv
from conformance.tests.deviant_backend import deviant
from trivet_conformance import Outcome, generate, run_case
from trivet_conformance.specs import families
from trivet_numpy.backend import NumPyBackend


def each_failure(device, function):
    specs = {name: [s for s in own if s.name == function] for name, own in families().items()}
    cases = generate(device, specs=specs)
    assert cases
    results = (run_case(case, device) for case in cases)
    return (result for result in results if result.outcome is Outcome.FAILED)


def failures(device, function):
    return list(each_failure(device, function))


DEVIANT = tv.Device("deviant", "cpu", type("Deviant", (NumPyBackend,), deviant())("cpu"))


@functools.cache
def passes(device, function):
    return not failures(device, function)


def assert_caught(device, function, planted):
    assert passes(DEVIANT if device.deviations else "numpy", function)
    details = (result.detail for result in each_failure(device, function))
    # A slip in the planted code would be caught too, but would prove nothing.
    if planted not in ("warns", "fails_on_an_empty_array", "keeps_the_caller_s_memory"):
        details = (text for text in details if not text.startswith(("Traceback", "it warned")))
    assert any(details)
