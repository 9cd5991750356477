"""Wrong primitives and overrides, each with one fault that a real backend might have."""

import math
import warnings

import numpy as np
import pytest

import trivet as tv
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
