"""The distributions that have no formula, and are drawn again where a proposal is rejected.

Parameters are checked tensors of the widest float, each 0-d or of the shape of the draw.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import trivet as tv
from trivet import Tensor

Shape = tuple[int, ...]
Keys = Callable[[], Tensor]
"""Gives a new key at each call."""

_LARGE_MEAN = 10  # Hörmann's hats hold from here, and smaller counts are found by inversion
_MOST_STEPS = 64  # a smaller mean passes this with a chance of 1e-30


def fraction(keys: Keys, shape: Shape) -> Tensor:
    """Uniform, and neither 0 nor 1."""
    key = keys()
    dtype = key.device.widest_float
    return tv.maximum(tv.random.uniform(key, shape, dtype=dtype), tv.finfo(dtype).eps / 4)


def exponential(keys: Keys, shape: Shape) -> Tensor:
    return -tv.log(fraction(keys, shape))


def normal(keys: Keys, shape: Shape) -> Tensor:
    key = keys()
    return tv.random.normal(key, shape, dtype=key.device.widest_float)


def _until_accepted(
    propose: Callable[..., tuple[Tensor, Tensor]], keys: Keys, shape: Shape, *parameters: Tensor
) -> Tensor:
    values, is_accepted = propose(keys, shape, *parameters)
    flat = tv.reshape(values, (-1,))
    (again,) = tv.nonzero(tv.reshape(~is_accepted, (-1,)))
    if len(again):
        own = [tv.reshape(x, (-1,))[again] if x.ndim else x for x in parameters]
        flat[again] = _until_accepted(propose, keys, again.shape, *own)
    return tv.reshape(flat, shape)


def _propose_gamma(keys: Keys, shape: Shape, a: Tensor) -> tuple[Tensor, Tensor]:
    """Marsaglia and Tsang, "A simple method for generating gamma variables" (2000), for a >= 1."""
    d, x = a - 1 / 3, normal(keys, shape)
    y = x / (3 * tv.sqrt(d))
    growth = y * (3 + y * (3 + y))  # (1 + y) ** 3 - 1, which keeps its digits for a large `a`
    bound = x * x / 2 + d * (3 * tv.log1p(y) - growth)
    return d * (1 + growth), tv.log(fraction(keys, shape)) < bound


@tv.custom_vjp
def _without_derivative(a: Tensor) -> Tensor:
    return a


def _refuse_derivative(*_: object) -> tuple[Tensor]:
    raise tv.UnsupportedError("grad: a gamma draw has no derivative by its shape parameter")


_without_derivative.defvjp(lambda a: (a, None), _refuse_derivative)


def _gamma_factors(keys: Keys, shape: Shape, a: Tensor) -> tuple[Tensor, Tensor]:
    """A draw for a shape of at least 1, and the logarithm of a factor that takes it down to `a`."""
    a = _without_derivative(a)
    is_small = a < 1
    draws = _until_accepted(_propose_gamma, keys, shape, a + is_small)
    if not tv.any(is_small):
        return draws, tv.zeros((), dtype=a.dtype)
    return draws, tv.where(is_small, tv.log(fraction(keys, shape)) / a, 0)


def gamma(keys: Keys, shape: Shape, a: Tensor) -> Tensor:
    draws, shrinking = _gamma_factors(keys, shape, a)
    return draws * tv.exp(shrinking)


def log_gamma(keys: Keys, shape: Shape, a: Tensor) -> Tensor:
    """The logarithm of `gamma`, for ratios of draws that may underflow."""
    draws, shrinking = _gamma_factors(keys, shape, a)
    return tv.log(draws) + shrinking


def _log_poisson(k: Tensor, mean: Tensor) -> Tensor:
    """The log probability, by Stirling's formula in a form whose large terms do not cancel."""
    m = k + 1
    correction = (1 / 12) / (m + (1 / 30) / (m + (53 / 210) / (m + (195 / 371) / m)))
    excess = m - mean
    return excess - k * tv.log1p(excess / mean) - tv.log(m * math.tau) / 2 - correction


def _under_hat(
    keys: Keys, shape: Shape, a: Tensor, b: Tensor, centre: Tensor
) -> tuple[Tensor, Tensor]:
    """A count, and the log of a height under the hat there.

    From Hörmann's transformed rejection for Poisson and binomial variables (two papers of 1993).
    """
    u = fraction(keys, shape) - 0.5
    margin = 0.5 - abs(u)
    height = fraction(keys, shape) / (a / (margin * margin) + b)
    return tv.floor((2 * a / margin + b) * u + centre), tv.log(height)


def _propose_poisson(keys: Keys, shape: Shape, mean: Tensor) -> tuple[Tensor, Tensor]:
    b = 0.931 + 2.53 * tv.sqrt(mean)
    k, height = _under_hat(keys, shape, 0.02483 * b - 0.059, b, mean + 0.43)
    return k, (k >= 0) & (height + tv.log(1.1239 + 1.1328 / (b - 3.4)) <= _log_poisson(k, mean))


def _propose_binomial(keys: Keys, shape: Shape, n: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    mean = n * p

    def log_weight(k: Tensor) -> Tensor:
        return _log_poisson(k, mean) + _log_poisson(n - k, n - mean)

    spread = tv.sqrt(mean * (1 - p))
    b = 1.15 + 2.53 * spread
    k, height = _under_hat(keys, shape, 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5)
    offset = tv.log((2.83 + 5.1 / b) * spread) + log_weight(tv.floor(mean + p))
    return k, (k >= 0) & (k <= n) & (height + offset <= log_weight(k))


def _inverted(keys: Keys, shape: Shape, first: Tensor, ratio: Callable[[int], Tensor]) -> Tensor:
    """Counts with the probability `first` of 0, and `ratio(k)` of `k + 1` to `k`."""
    u, count = fraction(keys, shape), tv.zeros(shape, dtype=tv.uint8)
    term = total = first
    for k in range(_MOST_STEPS):
        if not tv.any(is_beyond := u > total):
            break
        count += is_beyond
        term = term * ratio(k)
        total = total + term
    return tv.astype(count, first.dtype)


def _by_mean(
    mean: Tensor, small: Callable[[Tensor], Tensor], large: Callable[[Tensor], Tensor]
) -> Tensor:
    """Each method is told where its draws are used, and is not run if that is nowhere."""
    is_large = mean >= _LARGE_MEAN
    if tv.all(is_large):
        return large(is_large)
    counts = small(~is_large)
    return tv.where(is_large, large(is_large), counts) if tv.any(is_large) else counts


def poisson(keys: Keys, shape: Shape, mean: Tensor) -> Tensor:
    def small(is_used: Tensor) -> Tensor:
        own = tv.where(is_used, mean, 0)
        return _inverted(keys, shape, tv.exp(-own), lambda k: own / (k + 1))

    def large(is_used: Tensor) -> Tensor:
        return _until_accepted(_propose_poisson, keys, shape, tv.where(is_used, mean, _LARGE_MEAN))

    return _by_mean(mean, small, large)


def binomial(keys: Keys, shape: Shape, n: Tensor, p: Tensor) -> Tensor:
    rare = tv.minimum(p, 1 - p)

    def small(is_used: Tensor) -> Tensor:
        own, odds = tv.where(is_used, n, 0), rare / (1 - rare)
        first = tv.exp(own * tv.log1p(-rare))
        return tv.minimum(_inverted(keys, shape, first, lambda k: (own - k) * odds / (k + 1)), n)

    def large(is_used: Tensor) -> Tensor:
        own = tv.where(is_used, n, 2 * _LARGE_MEAN), tv.where(is_used, rare, 0.5)
        return _until_accepted(_propose_binomial, keys, shape, *own)

    counts = _by_mean(n * rare, small, large)
    return tv.where(p > 0.5, n - counts, counts)


def multinomial(keys: Keys, n: Tensor, weights: Tensor) -> Tensor:
    """The counts of pairs of classes come first, and a binomial draw then divides each."""
    if (classes := weights.shape[-1]) == 1:
        return n[..., None]
    padded = tv.pad(weights, {-1: (0, classes % 2)})
    first, both = padded[..., ::2], padded[..., ::2] + padded[..., 1::2]
    pairs = multinomial(keys, n, both)
    share = tv.broadcast_to(first / tv.where(both > 0, both, 1), pairs.shape)
    counts = binomial(keys, pairs.shape, pairs, share)
    joined = tv.stack([counts, pairs - counts], axis=-1)
    return tv.reshape(joined, (*n.shape, padded.shape[-1]))[..., :classes]
