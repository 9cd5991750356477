"""The quick suite must catch each of these backends, and in the function that is at fault."""

import warnings

import numpy as np
import pytest

import trivet as tv
from trivet.core import tape
from trivet_conformance import Outcome, generate, run_case
from trivet_numpy.backend import NumPyBackend as Right

FAULTS = []


def fault(primitive, function):
    def register(method):
        FAULTS.append(pytest.param(primitive, method, function, id=method.__name__))

    return register


@fault("negative", "negative")
def loses_the_sign_of_zero(self, x):
    return Right.subtract(np.zeros_like(x), x)


@fault("abs", "abs")
def wrong_past_element_4096(self, x):
    result = np.array(Right.abs(x))
    result.flat[4096:] = x.flat[4096:]
    return result


@fault("floor", "floor")
def ignores_strides(self, x):
    return Right.floor(np.ravel(x, "K").reshape(x.shape))


@fault("sqrt", "sqrt")
def writes_to_its_input(self, x):
    result = Right.sqrt(x)
    if isinstance(x, np.ndarray) and x.flags.writeable:
        x[...] = result
    return result


@fault("copy", "positive")
def aliases_its_input(self, x):
    return x if x.flags.writeable else x.copy()


@fault("multiply", "multiply")
def flushes_subnormals(self, a, b):
    product = Right.multiply(a, b)
    return np.where(abs(product) < 2.0**-126, product * 0, product) if a.dtype == "f4" else product


@fault("divide", "divide")
def multiplies_by_the_reciprocal(self, a, b):
    return (
        Right.multiply(a, Right.divide(np.ones_like(b), b)) if not b.shape else Right.divide(a, b)
    )


@fault("maximum", "maximum")
def drops_nan(self, a, b):
    return np.fmax(a, b)


@fault("log", "log")
def warns(self, x):
    warnings.warn("divide by zero", RuntimeWarning, stacklevel=1)
    return Right.log(x)


@fault("tanh", "tanh")
def cancels_near_zero(self, x):
    return np.where(abs(x) < 1e-5, 0 * x, Right.tanh(x))


@fault("exp", "exp")
def twenty_ulps_off(self, x):
    return Right.multiply(Right.exp(x), x.dtype.type(1 + 20 * 2.0**-52))


@fault("sin", "sin")
def gives_a_wider_dtype(self, x):
    return Right.sin(x.astype(np.float64))


@fault("cast", "astype")
def does_not_saturate(self, x, dtype):
    return self.convert(x, dtype)


@fault("sum", "sum")
def adds_one_at_a_time(self, x, axes, dtype):
    return np.add.reduce(x, axes, dtype.numpy)


@fault("sum", "sum")
def loses_a_term_of_a_split_sum(self, x, axes, dtype):
    if dtype.is_float and x.shape[axes[0]] > 100_000:
        x = np.delete(x, -1, axes[0])
    return Right.sum(self, x, axes, dtype)


@fault("argmax", "argmax")
def finds_the_last_maximum(self, x, axis):
    return x.shape[axis] - 1 - Right.argmax(self, np.flip(x, axis), axis)


@fault("argsort", "argsort")
def sorts_unstably(self, x, axis):
    return x.shape[axis] - 1 - Right.argsort(self, np.flip(x, axis), axis)


@fault("argmax", "argmin")
def shows_only_without_overrides(self, x, axis):
    return np.zeros_like(Right.argmax(self, x, axis))


@fault("gather", "take")
def wraps_a_bad_index(self, x, indices, axis, checks):
    wrapped = [i.astype(np.int64) % size for i, size in zip(indices, x.shape[axis:])]
    return Right.gather(self, x, wrapped, axis, checks)


@fault("gather", "take")
def raises_the_library_s_error(self, x, indices, axis, checks):
    return Right.gather(self, x, indices, axis, [None] * len(checks))


@fault("scatter", "scatter")
def first_duplicate_wins(self, x, indices, updates, reduce, checks):
    return Right.scatter(self, x, [i[::-1] for i in indices], updates[::-1], reduce, checks)


@fault("scatter", "Tensor.__setitem__")
def writes_until_the_bad_index(self, x, indices, updates, reduce, checks):
    x = Right.scatter(self, x, [i[:1] for i in indices], updates[:1], reduce, checks)
    return Right.scatter(self, x, indices, updates, reduce, checks)


@fault("matmul", "matmul")
def uses_tf32(self, a, b):
    if a.dtype == np.float32:
        a = (a.view(np.uint32) & 0xFFFFE000).view(np.float32)
    return Right.matmul(self, a, b)


@fault("to_host", "Tensor.numpy")
def exports_its_own_memory(self, x):
    return np.asarray(x) if x.flags.writeable else np.array(x)


def failures(device, function):
    cases = [case for case in generate(device) if case.id.split("/")[1] == function]
    results = [run_case(case, device) for case in cases]
    return [result for result in results if result.outcome is Outcome.FAILED]


@pytest.mark.parametrize(("primitive", "method", "function"), FAULTS)
def test_the_fault_is_caught(altered_numpy, primitive, method, function):
    assert not failures(altered_numpy(), function)
    assert failures(altered_numpy(**{primitive: method}), function)


def late_index_errors(altered_numpy, *, forgets):
    """A device that reports a bad index at the next read, as a GPU does."""
    waiting = []

    def gather(self, x, indices, axis, checks):
        try:
            return Right.gather(self, x, indices, axis, checks)
        except IndexError as error:
            waiting.append(error)
            return Right.gather(self, x, [np.zeros_like(i) for i in indices], axis, checks)

    def to_host(self, x):
        if waiting:
            raise waiting.pop() if forgets else waiting[0]
        return Right.to_host(self, x)

    def synchronize(self):
        if waiting:
            raise waiting.pop()

    return altered_numpy(gather=gather, to_host=to_host, synchronize=synchronize)


def test_an_index_error_may_wait_for_the_read(altered_numpy):
    assert not failures(late_index_errors(altered_numpy, forgets=True), "index_select")


def test_an_index_error_may_not_come_twice(altered_numpy):
    first, *_ = failures(late_index_errors(altered_numpy, forgets=False), "index_select")
    assert "raised a second time" in first.detail


def forgets_a_factor(g, x):
    return g


def wrong_in_one_element(g, x):
    result = g * tv.cos(x)
    result[(0,) * x.ndim] *= 1.01
    return result


def right_only_to_first_order(g, x):
    return g * tv.stop_gradient(tv.cos(x))


def ignores_a_varying_cotangent(g, x):
    return tv.stop_gradient(g) * tv.cos(x)


@pytest.mark.parametrize(
    "pull",
    [
        forgets_a_factor,
        wrong_in_one_element,
        right_only_to_first_order,
        ignores_a_varying_cotangent,
        None,
    ],
)
def test_a_wrong_or_missing_derivative_rule_is_caught(monkeypatch, pull):
    case = next(case for case in generate("numpy") if "/sin/gradient/floats/" in case.id)
    assert run_case(case, "numpy").outcome is Outcome.PASSED
    monkeypatch.setitem(tape.RULES, "sin", None)
    if pull:
        tape.define_rule("sin", "x", x=pull)
    assert run_case(case, "numpy").outcome is Outcome.FAILED
