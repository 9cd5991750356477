"""`trivet.random`: its streams bit for bit, and the distributions that they make."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INTEGERS,
    Array,
    DType,
    Shape,
    float_limits,
    integer_limits,
)
from trivet_conformance.spec import Example, Spec, Sweep, everywhere, gives, once, refuses, scenario

_UINT32, _INT64 = np.dtype("uint32"), np.dtype("int64")
_KEY = tensor([7, 0], _UINT32)
_SPLIT, _FOLD_IN = 14, 15
_SAMPLES = 20_000


def threefry(key: Any, low: Any, high: Any) -> Array:
    """The block of Threefry-2x32-20 for each counter, along a new last axis."""
    schedule = [int(key[0]), int(key[1]), int(key[0]) ^ int(key[1]) ^ 0x1BD11BDA]
    a, b = [(np.asarray(c, np.int64) + k) % 2**32 for c, k in zip((low, high), schedule)]
    for number in range(20):
        rotation = (13, 15, 26, 6, 17, 29, 16, 24)[number % 8]
        a = (a + b) % 2**32
        b = (b * 2**rotation % 2**32 + b // 2 ** (32 - rotation)) ^ a
        if number % 4 == 3:
            step = number // 4 + 1
            a, b = (a + schedule[step % 3]) % 2**32, (b + schedule[(step + 1) % 3] + step) % 2**32
    return np.stack([a, b], axis=-1).astype(_UINT32)


def _words(key: Array, shape: Shape, stream: int = 0) -> Array:
    count = math.prod(shape)
    return threefry(key, np.arange(count), stream << 28).ravel()[:count].reshape(shape)


def _long(key: Array, shape: Shape, streams: int) -> Array:
    """Each element's words side by side, as a flat array of Python integers."""
    total: Any = 0
    for stream in range(streams):
        total = total * 2**32 + _words(key, shape, stream).ravel().astype(object)
    return np.asarray(total)


def _wide(dtype: DType) -> DType:
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def _positive_fraction(key: Array, shape: Shape, wide: DType) -> Array:
    if wide == FLOAT32:
        return np.asarray((_words(key, shape).astype(wide) + 0.5) / 2**32)
    return np.asarray((2 * _long(key, shape, 2) + 1) / 2**65, wide).reshape(shape)


def _key(draw: Draw) -> Input:
    words = draw.rng.integers(2**32, size=2, dtype=np.uint32)
    return Input(words, draw.pick("contiguous", "stepped", "flipped"))


def _bad_keys(name: str, *args: Any) -> dict[str, Example]:
    return {
        "seed-for-key": refuses(
            Call(0, *args), TypeError, f"{name}: needs a key from random.key, got int"
        ),
        "several-keys": refuses(
            Call(counting(3, 2, dtype=_UINT32), *args),
            ValueError,
            f"{name}: needs one key, of shape (2,), got shape (3, 2)",
        ),
    }


def _fits(sample: Callable[[Any], Any], distribution: str) -> Example:
    """A Kolmogorov-Smirnov test. The key is fixed, so it cannot fail now and then."""

    def program(key: Any) -> bool:
        import scipy.stats  # slow to import

        return bool(scipy.stats.kstest(sample(key).numpy(), distribution).pvalue > 0.001)

    return scenario(program, True, _KEY)


def _counts_fit(sample: Callable[[Any], Any], chances: Any) -> Example:
    """A chi-squared test of draws from `range(len(chances))`."""

    def program(key: Any) -> bool:
        counts = np.bincount(np.asarray(sample(key)).astype(int).ravel(), minlength=len(chances))
        expected = counts.sum() * np.array(chances)
        statistic = ((counts - expected) ** 2 / expected).sum()
        return bool(scipy.special.chdtrc(len(chances) - 1, statistic) > 0.001)

    return scenario(program, True, _KEY)


# Keys


def _fold_in(key: Array, data: Any) -> Array:
    high, low = divmod(int(data) % 2**64, 2**32)
    return threefry(threefry(key, 0, _FOLD_IN << 28), low, high)


def _fold_in_call(draw: Draw) -> Call:
    least, greatest = integer_limits(draw.dtype)
    data = draw.pick(least, greatest, 3)
    return Call(_key(draw), draw.pick(data, tensor(data, draw.dtype), tensor(data, draw.dtype)))


def _distinct_words(key: Any) -> int:
    """Of 64 words from each way to use a key."""
    parts = [tv.random.split(key, 32), *[tv.random.fold_in(key, n) for n in range(32)]]
    parts.append(tv.random.integers(key, 0, 2**32, 64, dtype=tv.uint32))
    return len({word for part in parts for word in part.numpy().ravel().tolist()})


def _split_then_write(key: Any) -> Any:
    own = key.copy()
    tv.evaluate(own)
    keys = tv.random.split(own)
    own[0] = 1
    return keys


_KEYS = [
    Spec(
        "random.key",
        examples={
            "small": gives(Call(7), [7, 0], _UINT32),
            "long": gives(Call(2**63 + 5), [5, 2**31], _UINT32),
            "negative": gives(Call(-2), [2**32 - 2, 2**32 - 1], _UINT32),
            "fraction": refuses(Call(0.5), TypeError, "key: seed must be an integer, got float"),
            "too-long": refuses(
                Call(2**64), OverflowError, f"key: seed must fit in 64 bits, got {2**64}"
            ),
        },
    ),
    Spec(
        "random.split",
        lambda key, num=2: _words(key, (num, 2), _SPLIT),
        [once("any", lambda d: Call(_key(d), *d.pick((), (0,), (1,), (1031,))), 4, [_UINT32])],
        {
            **_bad_keys("split"),
            "negative": refuses(
                Call(_KEY, -1), ValueError, "split: sizes cannot be negative, got shape (-1, 2)"
            ),
            "key-written-later": scenario(
                _split_then_write, lambda: _words(_KEY.base, (2, 2), _SPLIT), _KEY
            ),
            "apart-from-other-streams": scenario(_distinct_words, 192, _KEY),
        },
        composite="random_words",
    ),
    Spec(
        "random.fold_in",
        _fold_in,
        [once("any", _fold_in_call, 16, INTEGERS)],
        {
            **_bad_keys("fold_in", 1),
            "several": refuses(
                Call(_KEY, tensor([1], "int32")),
                TypeError,
                "fold_in: data must be an integer, got a tensor of shape (1,) and dtype int32",
            ),
        },
        composite="threefry",
    ),
]


# Floats


def _uniform(key: Array, shape: Shape, low: Any = 0, high: Any = 1, dtype: Any = None) -> Array:
    dtype = low.dtype if dtype is None else dtype
    wide, low, high = _wide(dtype), np.asarray(low, dtype), np.asarray(high, dtype)
    bits = 53 if wide == FLOAT64 else 24
    fraction = ((_long(key, shape, 2) >> 64 - bits) / 2**bits).astype(wide).reshape(shape)
    start, stop = low.astype(wide), high.astype(wide)
    values = (start + fraction * (stop - start)).astype(dtype)
    return np.asarray(np.where(values == high, np.nextafter(high, low), values))


def _uniform_numbers(draw: Draw) -> Call:
    low, high = draw.pick((0, 1), (-3, 0.1), (100, 101))
    return Call(_key(draw), draw.shape(), low=low, high=high, dtype=draw.dtype)


def _uniform_tensors(draw: Draw) -> Call:
    shape = draw.shape()
    low = draw.rng.uniform(-9, 9, draw.broadcastable(shape)).astype(draw.dtype)
    high = draw.rng.uniform(9.5, 10, draw.broadcastable(shape)).astype(draw.dtype)
    return Call(_key(draw), shape, low=draw.main(low), high=draw.pick(draw.other(high), 10))


def _between_neighbours(draw: Draw) -> Call:
    limits = float_limits(draw.dtype)
    high = np.array(draw.pick(1, 0, limits.smallest_subnormal, limits.max), draw.dtype)
    low = np.nextafter(high, np.array(-1, draw.dtype))
    as_given: Any = draw.pick(float, Input)
    return Call(_key(draw), (67,), low=as_given(low), high=as_given(high), dtype=draw.dtype)


def _whole_range(key: Any) -> Any:
    greatest = float(float_limits(FLOAT32).max)
    values = tv.random.uniform(key, _SAMPLES, low=-greatest, high=greatest, dtype=tv.float32)
    return values / greatest / 2 + 0.5


def _slopes_of_bounds(key: Any) -> bool:
    """The bounds are neighbours, so that half of the values round up and are stepped back."""

    def draws(bounds: Any) -> Any:
        return tv.sum(tv.random.uniform(key, 100, low=bounds[0], high=bounds[1]))

    slopes = tv.grad(draws)(tv.asarray([2**23, 2**23 + 1], dtype=tv.float32))
    total = _uniform(key.numpy(), (100,), dtype=FLOAT32).sum(dtype=FLOAT64)
    error = tolerances.drift(100, 100, FLOAT32)
    return bool((np.abs(slopes.numpy() - [100 - total, total]) <= error).all())


def _normal(key: Array, shape: Shape, dtype: DType) -> Any:
    wide = _wide(dtype)
    steps = _words(key, shape, 2).view(np.int32).astype(wide) + 0.5
    angle = np.asarray(steps * (math.pi / 2**32), FLOAT64)
    values = np.sqrt(-2 * np.log(_positive_fraction(key, shape, wide).astype(FLOAT64))) * np.sin(
        angle
    )
    error = 2 * tolerances.FUNCTION_ULPS * tolerances.ulp(values, wide)  # of two functions
    return tolerances.accumulated(values, dtype, error)


_FLOATS = [
    Spec(
        "random.uniform",
        _uniform,
        [
            *everywhere(_uniform_numbers, 12, dtypes=FLOATS, values=("ordinary",)),
            *everywhere(_uniform_tensors, 8, name="tensors", dtypes=FLOATS, values=("ordinary",)),
            once("neighbours", _between_neighbours, 16, FLOATS),
        ],
        {
            **_bad_keys("uniform"),
            "distribution": _fits(
                lambda key: tv.random.uniform(key, _SAMPLES, dtype=tv.float32), "uniform"
            ),
            "bounds-have-slopes": scenario(_slopes_of_bounds, True, _KEY),
            "span-overflows": _fits(_whole_range, "uniform"),
            "equal-once-rounded": gives(
                Call(_KEY, (2,), low=1, high=1.0001, dtype=np.dtype("float16")), [1, 1], "float16"
            ),
            "equal-bounds": gives(
                Call(_KEY, (2,), low=-0.0, high=0.0, dtype=np.dtype("float32")), [-0.0] * 2
            ),
            "bounds-in-reverse": refuses(
                Call(_KEY, low=2, high=1, dtype=np.dtype("float16")),
                ValueError,
                "uniform: needs finite bounds with low <= high in float16, got 2.0 and 1.0",
            ),
            "bounds-outgrow-shape": refuses(
                Call(_KEY, (2,), low=counting(3)),
                ValueError,
                "uniform: shape (3,) does not broadcast to (2,)",
            ),
        },
        composite="random_words random_fractions",
    ),
    Spec(
        "random.normal",
        _normal,
        everywhere(
            lambda draw: Call(_key(draw), draw.shape(), dtype=draw.dtype),
            8,
            dtypes=FLOATS,
            layouts=("contiguous",),
            values=("ordinary",),
        ),
        {
            **_bad_keys("normal"),
            "distribution": _fits(
                lambda key: tv.random.normal(key, _SAMPLES, dtype=tv.float32), "norm"
            ),
            "integer-dtype": refuses(
                Call(_KEY, dtype=_UINT32), TypeError, "normal: needs a real float dtype, got uint32"
            ),
        },
        composite="random_normals",
    ),
]


# Bools, integers and orders


def _bernoulli(key: Array, p: Any, shape: Shape) -> Array:
    return np.asarray(_words(key, shape) < np.floor(np.asarray(p, FLOAT64) * 2**32))


def _bernoulli_call(draw: Draw) -> Call:
    shape = draw.shape()
    chances = draw.rng.uniform(-0.2, 1.2, draw.broadcastable(shape)).clip(0, 1).astype(draw.dtype)
    return Call(_key(draw), draw.pick(0, 1, 0.3, draw.main(chances), draw.main(chances)), shape)


def _integers(key: Array, low: Any, high: Any, shape: Shape, dtype: DType) -> Array:
    low, high = [np.broadcast_to(np.asarray(b).astype(object), shape).ravel() for b in (low, high)]
    size = high - low
    offsets = np.where(
        size <= 2**32, size * _long(key, shape, 2) >> 64, size * _long(key, shape, 3) >> 96
    )
    return np.array((low + offsets).tolist(), dtype).reshape(shape)


def _integers_call(draw: Draw) -> Call:
    shape, dtype = draw.shape(), draw.dtype
    least, greatest = integer_limits(dtype)
    lows = draw.rng.integers(least, 100, draw.broadcastable(shape), dtype)
    highs = draw.rng.integers(100, greatest, draw.broadcastable(shape), dtype)
    bounds = draw.pick(
        (least, greatest + 1),
        (least + 1, greatest // 3),
        (3, 10),
        (draw.main(lows), greatest + 1),
        (draw.main(lows), draw.other(highs)),
    )
    return Call(_key(draw), *bounds, shape, dtype=dtype)


def _permutation(key: Array, x: Any, axis: int = 0) -> Array:
    x = np.arange(x, dtype=_INT64) if isinstance(x, int) else x
    return np.take(x, np.argsort(_long(key, (x.shape[axis],), 2), stable=True), axis)


def _permutation_call(draw: Draw) -> Call:
    x = draw.tensor(1)
    return Call(_key(draw), x, axis=draw.axis(len(x.shape)))


def _orders_of_triples(key: Any) -> Array:
    """Which of the six orders each three neighbours of a long permutation are in."""
    a, b, c = tv.random.permutation(key, 3 * 2000).numpy().reshape(-1, 3).T
    return np.asarray(2 * ((a > b) * 1 + (a > c)) + (b > c))


def _categorical(key: Array, logits: Array, axis: int) -> Array:
    last = np.moveaxis(logits, axis, -1).astype(FLOAT64)
    fraction = _positive_fraction(key, last.shape, _wide(logits.dtype)).astype(FLOAT64)
    return np.asarray(np.argmax(last - np.log(-np.log1p(-fraction)), axis=-1), _INT64)


def _categorical_call(draw: Draw) -> Call:
    # Few enough draws that no two scores lie within rounding of each other.
    logits = draw.rng.normal(size=draw.shape(1)).astype(draw.dtype)
    return Call(_key(draw), draw.main(logits), axis=draw.axis(logits.ndim))


def _classes(logits: list[float], dtype: Any) -> Callable[[Any], Any]:
    return lambda key: tv.random.categorical(key, tv.asarray(logits, dtype=dtype), 4000)


_DISCRETE = [
    Spec(
        "random.bernoulli",
        _bernoulli,
        everywhere(_bernoulli_call, 10, dtypes=FLOATS, values=("ordinary",)),
        {
            **_bad_keys("bernoulli"),
            "distribution": _counts_fit(
                lambda key: tv.random.bernoulli(key, 0.1, _SAMPLES), [0.9, 0.1]
            ),
            "no-probability": refuses(
                Call(_KEY, 1.5), ValueError, "bernoulli: p must be from 0 to 1, got 1.5"
            ),
        },
        composite="random_flags",
    ),
    Spec(
        "random.integers",
        _integers,
        everywhere(_integers_call, 30, dtypes=INTEGERS, values=("ordinary",)),
        {
            **_bad_keys("integers", 0, 2),
            # The first of Random123's known answers for threefry2x32 with 20 rounds.
            "published-block": gives(
                Call(tensor([0, 0], _UINT32), 0, 2**32, 2, dtype=_UINT32),
                [0x6B200159, 0x99BA4EFE],
                _UINT32,
            ),
            # One word for each element would make a third of these values twice as likely.
            "unbiased": _counts_fit(
                lambda key: tv.random.integers(key, 0, 3 << 30, _SAMPLES, dtype=tv.uint32) % 3,
                [1 / 3] * 3,
            ),
            "empty-tensor-range": gives(Call(_KEY, tensor([4, 9], "int8"), 4), [4, 9], "int8"),
            "empty-range": refuses(
                Call(_KEY, 3, 3), ValueError, "integers: needs low < high, got 3 and 3"
            ),
            "beyond-dtype": refuses(
                Call(_KEY, 0, 257, dtype=np.dtype("uint8")),
                OverflowError,
                "integers: 257 is out of range for uint8",
            ),
            "fraction": refuses(
                Call(_KEY, 0, 2.5), TypeError, "integers: high must be an integer, got float"
            ),
        },
        composite="random_integers",
    ),
    Spec(
        "random.permutation",
        _permutation,
        [
            *everywhere(_permutation_call, 6),
            once("count", lambda draw: Call(_key(draw), draw.pick(0, 1, 1031)), 3, [_INT64]),
        ],
        {
            **_bad_keys("permutation", 3),
            "distribution": _counts_fit(_orders_of_triples, [1 / 6] * 6),
            "list": refuses(
                Call(_KEY, [1, 2]),
                TypeError,
                "permutation: x must be an integer or a Tensor, got list",
            ),
        },
    ),
    Spec(
        "random.categorical",
        _categorical,
        [Sweep("any", _categorical_call, 8, FLOATS, ("odd", "odd", "one"), values=("ordinary",))],
        {
            **_bad_keys("categorical", counting(3)),
            "distribution": _counts_fit(
                _classes([0, 1, -2], tv.bfloat16), scipy.special.softmax([0, 1, -2])
            ),
            "large-logits": _counts_fit(_classes([1e30, 1e30], tv.float32), [0.5, 0.5]),
            "masked": gives(
                Call(_KEY, tensor([-math.inf, -3e38, -math.inf]), (50,)), [1] * 50, _INT64
            ),
            "nan": gives(Call(_KEY, tensor([-math.inf, 0, math.nan]), (8,)), [2] * 8, _INT64),
            "infinite-logits": _counts_fit(_classes([math.inf] * 2, tv.float32), [0.5, 0.5]),
            "no-rows": gives(Call(_KEY, counting(0, 3)), [], _INT64),
            "no-classes": refuses(
                Call(_KEY, counting(2, 0)),
                ValueError,
                "categorical: axis 1 of shape (2, 0) has no classes",
            ),
        },
    ),
]

SPECS = [*_KEYS, *_FLOATS, *_DISCRETE]
