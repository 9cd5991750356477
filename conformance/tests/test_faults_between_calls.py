"""The suite catches faults that no single cold call shows."""

import collections
import dataclasses

import numpy as np
import pytest

import trivet as tv
from conformance.tests.catching import assert_caught, each_failure, failures
from conformance.tests.deviant_backend import deviant
from conformance.tests.planted_faults import right
from trivet_conformance import Mismatch, Outcome, Suite, generate, run_case
from trivet_conformance.specs import families

# Each of these is right in any one call, as a fusing backend's faults are.


def contracts_into_fma():
    factors = [None]

    def multiply(self, a, b):
        factors[:] = right.multiply(a, b), a, b
        return factors[0]

    def subtract(self, a, b):
        if a is not factors[0] or a.dtype != np.float32:
            return right.subtract(a, b)
        return self.convert(
            right.subtract(right.multiply(factors[1].astype(float), factors[2]), b), tv.float32
        )

    return {"multiply": multiply, "subtract": subtract}


def drops_a_narrowing_cast():
    last = [None, None]

    def cast(self, x, dtype):
        if x is last[0] and last[1].dtype == dtype.numpy:
            return last[1].copy()
        last[:] = right.cast(x, dtype), x
        return last[0]

    return {"cast": cast}


def reads_after_a_later_write():
    pending = []

    def multiply(self, a, b):
        pending.append((np.asarray(right.multiply(a, b)), a, b))
        return pending[-1][0]

    def write_slice(self, x, box, value):
        x = right.write_slice(x, box, value)
        for product, a, b in pending:
            product[...] = right.multiply(a, b)
        return x

    def to_host(self, x):
        pending.clear()
        return right.to_host(x)

    return {"multiply": multiply, "write_slice": write_slice, "to_host": to_host, "overrides": {}}


@pytest.mark.parametrize(
    ("methods", "function"),
    [
        (contracts_into_fma, "fusion"),
        (drops_a_narrowing_cast, "fusion"),
        (reads_after_a_later_write, "deferral"),
    ],
)
def test_a_fault_between_calls_is_caught(altered_numpy, methods, function):
    for members in (methods(), deviant(**methods())):
        assert_caught(altered_numpy(**members), function, methods.__name__)


# Each of these is right until it has met one shape and dtype often, as a cache or a JIT may be.


def once_warm(calls, warm):
    """A `negative` that after so many calls leaves the answer to `warm`, with the last result."""
    counts, kept = collections.Counter(), {}

    def negative(self, x):
        kind = x.shape, x.dtype
        counts[kind] += 1
        if counts[kind] <= calls:
            kept[kind] = np.array(right.negative(x))
            return kept[kind].copy()
        return warm(x, kept[kind])

    return negative


def repeats_a_stale_result(x, kept):
    return kept.copy()


def reuses_its_buffer(x, kept):
    kept[...] = right.negative(x)
    return kept


@pytest.mark.parametrize("calls", [15, 16])
@pytest.mark.parametrize("warm", [repeats_a_stale_result, reuses_its_buffer])
@pytest.mark.parametrize("function", ["Backend.negative", "negative"])
def test_a_fault_that_shows_only_when_warm_is_caught(altered_numpy, function, warm, calls):
    device = altered_numpy(negative=once_warm(calls, warm))
    first, *_ = failures(device, function)
    assert "of one kind, and the first was right" in first.detail
    assert not first.detail.startswith("Traceback")

    specs = {name: [s for s in own if s.name == function] for name, own in families().items()}
    with pytest.raises(Mismatch):
        Suite(altered_numpy(negative=once_warm(calls, warm)), specs=specs).check(first.id)

    assert any(each_failure(altered_numpy(**deviant(negative=once_warm(calls, warm))), function))

    device = altered_numpy(negative=once_warm(calls, warm))
    cold = [dataclasses.replace(case, warm=False) for case in generate(device, specs=specs)]
    assert Outcome.FAILED not in {run_case(case, device).outcome for case in cold}


def late_index_errors(altered_numpy, *, forgets, declares=True):
    """A device that reports a bad index at the next read, as a GPU does."""
    waiting = []

    def gather(self, x, indices, axis, checks):
        try:
            return right.gather(x, indices, axis, checks)
        except IndexError as error:
            waiting.append(error)
            return right.gather(x, [np.zeros_like(i) for i in indices], axis, checks)

    def to_host(self, x):
        if waiting:
            raise waiting.pop() if forgets else waiting[0]
        return right.to_host(x)

    def synchronize(self):
        if waiting:
            raise waiting.pop()

    return altered_numpy(
        gather=gather, to_host=to_host, synchronize=synchronize, defers_index_errors=declares
    )


def test_an_index_error_may_wait_for_the_read(altered_numpy):
    assert not failures(late_index_errors(altered_numpy, forgets=True), "index_select")


@pytest.mark.parametrize("function", ["Backend.gather", "index_select"])
def test_an_index_error_may_wait_only_on_a_device_that_says_so(altered_numpy, function):
    first, *_ = failures(late_index_errors(altered_numpy, forgets=True, declares=False), function)
    assert "got no error" in first.detail


def test_an_index_error_may_not_come_twice(altered_numpy):
    first, *_ = failures(late_index_errors(altered_numpy, forgets=False), "index_select")
    assert "raised a second time" in first.detail
