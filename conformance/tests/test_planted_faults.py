"""The quick suite must catch each of these backends, and in the function that is at fault."""

import collections
import dataclasses
import functools
import math
import warnings

import numpy as np
import pytest

import trivet as tv
from conformance.tests.deviant_backend import deviant
from trivet.backend import PRIMITIVES
from trivet.core.op import OPS, clear_function_caches, define_rule
from trivet_conformance import Mismatch, Outcome, Suite, generate, run_case, run_suite
from trivet_conformance.specs import families
from trivet_numpy.backend import NumPyBackend

right = NumPyBackend("cpu")
FAULTS = []
OVERRIDDEN = []


def fault(primitive, function):
    """A method in place of `primitive`, which shows in its own cases and in any `function`."""

    def register(method):
        FAULTS.append(pytest.param(primitive, method, function, id=method.__name__))

    return register


def override(composite, function):
    def register(native):
        OVERRIDDEN.append(pytest.param(composite, native, function, id=native.__name__))

    return register


@fault("negative", "negative")
def loses_the_sign_of_zero(self, x):
    return right.subtract(np.zeros_like(x), x)


@fault("abs", "abs")
def wrong_past_element_4096(self, x):
    result = np.array(right.abs(x))
    result.flat[4096:] = x.flat[4096:]
    return result


@fault("floor", "floor")
def ignores_strides(self, x):
    return right.floor(np.ravel(x, "K").reshape(x.shape))


@fault("sqrt", "sqrt")
def writes_to_its_input(self, x):
    result = right.sqrt(x)
    if isinstance(x, np.ndarray) and x.flags.writeable:
        x[...] = result
    return result


@fault("copy", "positive")
def aliases_its_input(self, x):
    return x if x.flags.writeable else x.copy()


@fault("multiply", "multiply")
def flushes_subnormals(self, a, b):
    product = right.multiply(a, b)
    return np.where(abs(product) < 2.0**-126, product * 0, product) if a.dtype == "f4" else product


@fault("divide", "divide")
def multiplies_by_the_reciprocal(self, a, b):
    return (
        right.multiply(a, right.divide(np.ones_like(b), b)) if not b.shape else right.divide(a, b)
    )


@fault("maximum", "maximum")
def drops_nan(self, a, b):
    return np.fmax(a, b)


@fault("log", "log")
def warns(self, x):
    warnings.warn("divide by zero", RuntimeWarning, stacklevel=1)
    return right.log(x)


@fault("tanh", "tanh")
def cancels_near_zero(self, x):
    return np.where(abs(x) < 1e-5, 0 * x, right.tanh(x))


@fault("exp", "exp")
def twenty_ulps_off(self, x):
    return right.multiply(right.exp(x), x.dtype.type(1 + 20 * 2.0**-52))


@fault("sin", "sin")
def gives_a_wider_dtype(self, x):
    return right.sin(x.astype(np.float64))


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
    return right.sum(x, axes, dtype)


@fault("argmax", "argmax")
def finds_the_last_maximum(self, x, axis):
    return x.shape[axis] - 1 - right.argmax(np.flip(x, axis), axis)


@fault("argsort", "argsort")
def sorts_unstably(self, x, axis):
    return x.shape[axis] - 1 - right.argsort(np.flip(x, axis), axis)


@fault("argmax", "argmin")
def shows_only_without_overrides(self, x, axis):
    return np.zeros_like(right.argmax(x, axis))


@fault("gather", "take")
def wraps_a_bad_index(self, x, indices, axis, checks):
    wrapped = [i.astype(np.int64) % size for i, size in zip(indices, x.shape[axis:])]
    return right.gather(x, wrapped, axis, checks)


@fault("gather", "take")
def raises_the_library_s_error(self, x, indices, axis, checks):
    return right.gather(x, indices, axis, [None] * len(checks))


@fault("scatter", "scatter")
def first_duplicate_wins(self, x, indices, updates, reduce, checks):
    return right.scatter(x, [i[::-1] for i in indices], updates[::-1], reduce, checks)


@fault("scatter", "Tensor.__setitem__")
def writes_until_the_bad_index(self, x, indices, updates, reduce, checks):
    x = right.scatter(x, [i[:1] for i in indices], updates[:1], reduce, checks)
    return right.scatter(x, indices, updates, reduce, checks)


@fault("matmul", "matmul")
def uses_tf32(self, a, b):
    if a.dtype == np.float32:
        a = (a.view(np.uint32) & 0xFFFFE000).view(np.float32)
    return right.matmul(a, b)


@fault("to_host", "Tensor.numpy")
def exports_its_own_memory(self, x):
    return np.asarray(x) if x.flags.writeable else np.array(x)


@fault("from_host", "asarray")
def keeps_the_caller_s_memory(self, array, donate):
    return array


@fault("from_host", "asarray")
def uploads_in_memory_order(self, array, donate):
    return np.array(array).ravel("K").reshape(array.shape)


@fault("full", "full")
def fills_through_a_double(self, shape, value, dtype):
    through = np.array(float(value)) if dtype.is_integer else None
    return (
        right.full(shape, value, dtype)
        if through is None
        else np.full(shape, right.cast(through, dtype))
    )


@fault("iota", "arange")
def counts_within_one_block(self, size, dtype):
    return right.iota(size, dtype) % 1024


@fault("slice", "flip")
def ignores_a_negative_step(self, x, box):
    backwards = [n for n, s in enumerate(s for s in box if type(s) is slice) if (s.step or 1) < 0]
    return np.flip(right.slice(x, box), backwards)[...]


@fault("permute", "permute_dims")
def applies_the_inverse_permutation(self, x, axes):
    return x.transpose(np.argsort(axes))


@fault("reshape", "reshape")
def reshapes_in_memory_order(self, x, shape):
    return np.ravel(x, "K").reshape(shape)


@fault("broadcast", "broadcast_to")
def broadcasts_by_tiling(self, x, shape):
    return np.resize(x, shape)


@fault("write_slice", "Tensor.__setitem__")
def writes_a_reversed_box_forwards(self, x, box, value):
    backwards = [n for n, s in enumerate(s for s in box if type(s) is slice) if (s.step or 1) < 0]
    return right.write_slice(x, box, np.flip(value, backwards))


@fault("concat", "concat")
def joins_only_two_parts_in_order(self, parts, axis):
    return np.concatenate([parts[0], *parts[:0:-1]], axis)


@fault("where", "where")
def selects_by_multiplying(self, condition, a, b):
    if a.dtype != np.float32:
        return np.where(condition, a, b)
    return right.add(right.multiply(condition, a), right.multiply(~condition, b))


@fault("cast", "astype")
def rounds_to_the_nearest_integer(self, x, dtype):
    return right.cast(np.rint(x) if x.dtype.kind == "f" and dtype.is_integer else x, dtype)


@fault("cast", "astype")
def truncates_to_bfloat16(self, x, dtype):
    if dtype is tv.bfloat16 and x.dtype.kind == "f":
        x = (np.array(self.convert(x, tv.float32)).view("u4") & 0xFFFF0000).view("f4")
    return right.cast(x, dtype)


@fault("bitcast", "random.uniform")
def converts_instead_of_reinterpreting(self, x, dtype):
    return right.cast(x, dtype)


@fault("add", "add")
def wrong_only_past_element_1024(self, a, b):
    result = np.array(right.add(a, b))
    result.flat[1024:1025] = np.broadcast_to(a, result.shape).flat[1024:1025]
    return result


@fault("add", "add")
def saturates_instead_of_wrapping(self, a, b):
    if a.dtype != np.int8:
        return right.add(a, b)
    return np.clip(a.astype(int) + b, -128, 127).astype(a.dtype)


@fault("subtract", "subtract")
def gives_a_vector_for_0d(self, a, b):
    return np.atleast_1d(right.subtract(a, b))


@fault("cos", "cos")
def fails_on_an_empty_array(self, x):
    right.max(x, None)
    return right.cos(x)


@fault("sin", "sin")
def reduces_large_arguments_badly(self, x):
    return right.sin(np.where(abs(x) > 1e4, right.remainder(x, x.dtype.type(2 * np.pi)), x))


@fault("log1p", "log1p")
def adds_one_first(self, x):
    return right.log(right.add(x, x.dtype.type(1)))


@fault("floor_divide", "floor_divide")
def divides_towards_zero(self, a, b):
    quotient = right.floor_divide(a, b)
    if a.dtype.kind != "i":
        return quotient
    return quotient + ((quotient < 0) & (right.remainder(a, b) != 0))


@fault("floor_divide", "floor_divide")
def gives_all_ones_for_a_zero_divisor(self, a, b):
    quotient = right.floor_divide(a, b)
    return np.where(b == 0, ~np.zeros_like(b), quotient) if a.dtype.kind in "iu" else quotient


@fault("remainder", "remainder")
def takes_the_sign_of_the_dividend(self, a, b):
    with np.errstate(all="ignore"):
        return np.fmod(a, b)


@fault("pow", "pow")
def raises_through_exp_and_log(self, a, b):
    if a.dtype.kind != "f":
        return right.pow(a, b)
    return right.exp(right.multiply(b, right.log(a)))


@fault("less", "less")
def compares_unsigned_as_signed(self, a, b):
    return right.less(*[x.astype(np.int32) if x.dtype == np.uint32 else x for x in (a, b)])


@fault("less_equal", "less_equal")
def negates_greater(self, a, b):
    return ~right.less(b, a)


@fault("equal", "equal")
def compares_int64_as_doubles(self, a, b):
    return right.equal(*[x.astype(float) if x.dtype == np.int64 else x for x in (a, b)])


@fault("bitwise_left_shift", "bitwise_left_shift")
def masks_the_shift_count(self, a, b):
    return right.bitwise_left_shift(a, b & (8 * a.itemsize - 1))


@fault("bitwise_right_shift", "bitwise_right_shift")
def shifts_in_zeros(self, a, b):
    unsigned = f"u{a.itemsize}"
    return right.bitwise_right_shift(a.astype(unsigned), b.astype(unsigned)).astype(a.dtype)


@fault("sum", "sum")
def accumulates_in_float16(self, x, axes, dtype):
    if x.dtype != np.float16:
        return right.sum(x, axes, dtype)
    for axis in reversed(axes):
        with np.errstate(all="ignore"):
            x = np.add.accumulate(x, axis).take(-1, axis)
    return x.astype(dtype.numpy)


@fault("sum", "sum")
def counts_a_broadcast_axis_once(self, x, axes, dtype):
    once = tuple(slice(None if stride else 1) for stride in x.strides)
    return right.sum(x[once], axes, dtype) if len(axes) == x.ndim else right.sum(x, axes, dtype)


@fault("prod", "prod")
def keeps_the_reduced_axes(self, x, axes, dtype):
    return np.expand_dims(right.prod(x, axes, dtype), axes)


@fault("max", "max")
def skips_nan(self, x, axes):
    return np.fmax.reduce(x, axes)


@fault("max", None)
def drops_nan_in_5000_elements(self, x, axes):
    is_long = math.prod(x.shape[axis] for axis in axes) >= 5000
    return np.fmax.reduce(x, axes) if is_long else right.max(x, axes)


@fault("min", None)
def drops_nan_from_whole_blocks_of_a_long_vector(self, x, axes):
    if x.ndim > 1 or x.size < 5000 or x.dtype != np.float16:
        return right.min(x, axes)
    return right.minimum(np.fmin.reduce(x), right.min(x[-8:], axes))


@fault("min", "min")
def pads_a_partial_block_with_zeros(self, x, axes):
    least = right.min(x, axes)
    return right.minimum(least, np.zeros_like(least)) if x.size > 1024 else least


@fault("argmax", "argmax")
def passes_over_nan(self, x, axis):
    return right.argmax(np.where(x != x, np.zeros_like(x), x), axis)


@fault("argsort", "argsort")
def orders_the_two_zeros(self, x, axis):
    if x.dtype != np.float32:
        return right.argsort(x, axis)
    return np.lexsort((~np.signbit(x), x), axis)


@fault("cumsum", "cumulative_sum")
def drops_the_carry_between_blocks(self, x, axis):
    blocks = np.split(x, range(1024, x.shape[axis], 1024), axis)
    return np.concatenate([right.cumsum(block, axis) for block in blocks], axis)


@fault("gather", "index_select")
def clamps_a_negative_index(self, x, indices, axis, checks):
    clamped = [np.where((i < 0) & (i >= -n), 0, i) for i, n in zip(indices, x.shape[axis:])]
    return right.gather(x, clamped, axis, checks)


@fault("gather", "gather")
def keeps_32_bits_of_an_index(self, x, indices, axis, checks):
    return right.gather(x, [i.astype(np.int32) for i in indices], axis, checks)


@fault("gather", "select")
def takes_its_source_for_contiguous(self, x, indices, axis, checks):
    return right.gather(np.ravel(x, "K").reshape(x.shape), indices, axis, checks)


@fault("scatter", "scatter")
def adds_a_repeated_index_once(self, x, indices, updates, reduce, checks):
    if reduce == "add":
        updates, reduce = right.add(right.gather(x, indices, 0, checks), updates), None
    return right.scatter(x, indices, updates, reduce, checks)


@fault("matmul", "matmul")
def loses_the_last_partial_tile(self, a, b):
    inner = a.shape[-1] if a.shape[-1] < 32 else a.shape[-1] // 32 * 32
    return right.matmul(a[..., :inner], b[..., :inner, :])


@fault("make_complex", "conj")
def spoils_an_infinite_part(self, real, imag):
    with np.errstate(all="ignore"):
        return real + 1j * imag


@override("tril", "tril")
def mirrors_the_diagonal_s_offset(x, k):
    return np.tril(x, -k)


@override("variance", "var")
def subtracts_the_squared_mean(x, axes, correction):
    if x.dtype.char not in "fd" or correction or not x.size:
        return NotImplemented
    with np.errstate(all="ignore"):
        return np.mean(x * x, axes) - np.mean(x, axes) ** 2


@override("round", "round")
def rounds_halves_up(x):
    return right.floor(right.add(x, x.dtype.type(0.5))) if x.dtype.kind == "f" else NotImplemented


@override("sort", "sort")
def sorts_nan_first(x, axis, descending):
    if x.dtype.kind != "f" or descending:
        return NotImplemented
    return -np.flip(np.sort(-x, axis), axis)


@override("softmax", "nn.softmax")
def does_not_subtract_the_maximum(x, axes):
    powers = right.exp(
        x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else "f4")
    )
    return right.divide(powers, powers.sum(axes, keepdims=True)).astype(x.dtype)


@override("linalg_cholesky", "linalg.cholesky")
def gives_the_upper_factor(x):
    return tuple(lower.swapaxes(-1, -2) for lower in right.overrides["linalg_cholesky"](x))


@override("fft_ifftn", "fft.ifft")
def transforms_the_wrong_way(*arguments):
    return right.overrides["fft_fftn"](*arguments)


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


@pytest.mark.parametrize(("primitive", "method", "function"), FAULTS)
def test_a_faulty_primitive_is_caught(altered_numpy, primitive, method, function):
    for name in filter(None, [f"Backend.{primitive}", function]):
        assert_caught(altered_numpy(**{primitive: method}), name, method.__name__)


@pytest.mark.parametrize(("composite", "native", "function"), OVERRIDDEN)
def test_a_faulty_override_is_caught(altered_numpy, composite, native, function):
    device = altered_numpy(overrides={**right.overrides, composite: native})
    assert_caught(device, function, native.__name__)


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
    try:
        with monkeypatch.context() as patch:
            patch.setattr(OPS["sin"], "derivative", None)
            clear_function_caches()
            if pull:
                define_rule("sin", x=pull)
            assert run_case(case, "numpy").outcome is Outcome.FAILED
    finally:
        clear_function_caches()
