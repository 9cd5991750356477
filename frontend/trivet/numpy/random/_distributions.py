"""What `Generator` and `RandomState` share."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

import trivet as tv
from trivet import Tensor
from trivet.core.tracking import is_mapping, is_repeating
from trivet.numpy._arguments import axis_of
from trivet.numpy._calls import ArrayLike, floating, into, named, target, tensor
from trivet.numpy._host import starts_with_text, with_own_errors
from trivet.numpy.random import _rejection
from trivet.numpy.random._rejection import Shape, exponential, fraction, gamma, log_gamma, normal
from trivet.types.errors import (
    TrivetAttributeError,
    TrivetRuntimeError,
    TrivetTypeError,
    TrivetValueError,
)

F = TypeVar("F", bound=Callable[..., Any])

Size: TypeAlias = int | Sequence[int] | None
Draw: TypeAlias = Any
"""A tensor, or as in NumPy a Python number if there is no size and no parameter is an array."""

Domain: TypeAlias = tuple[str, Callable[[Any], Any]]
_ANY: Domain = ("real", lambda x: True)
_FINITE: Domain = ("finite", lambda x: abs(x) < math.inf)
_SCALE: Domain = ("at least 0", lambda x: (x >= 0) | (x != x))
_SHAPE: Domain = ("finite and at least 0", lambda x: (x >= 0) & (x < math.inf))
_POSITIVE: Domain = ("finite and above 0", lambda x: (x > 0) & (x < math.inf))
_CHANCE: Domain = ("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_SOME_CHANCE: Domain = ("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
_COUNT: Domain = ("from 0 to 9.2e18", lambda x: (x >= 0) & (x <= 9.2e18))


def method(body: F) -> F:
    """Run a method as `function` runs a function."""
    declared: Any = named(body.__name__, body)
    return declared  # type: ignore[no-any-return]


def missing(owner: str, name: str) -> NoReturn:
    is_numpys = name[:1] != "_" and (name in np.random.__all__ or name in vars(np.random.Generator))
    advice = "; draw it with NumPy, and convert the result with asarray" if is_numpys else ""
    raise TrivetAttributeError(f"{owner} has no attribute {name!r}{advice}")


def shape_of(size: Size, *own: Shape) -> Shape:
    """`size`, which the parameters' shapes must broadcast to, or else theirs."""
    if size is None:
        return tv.broadcast_shapes(*own)
    shape = tv.broadcast_shapes(size)
    if tv.broadcast_shapes(shape, *own) != shape:
        raise TrivetValueError(f"parameters of shapes {list(own)} do not fit the size {shape}")
    return shape


def _parameter(name: str, value: ArrayLike, domain: Domain) -> Tensor:
    x = tensor(value, tv.get_backend().widest_float)
    is_valid = domain[1](value if isinstance(value, int | float) else x)
    if is_valid is not True and not tv.all(tensor(is_valid)):
        raise TrivetValueError(f"{name} must be {domain[0]}, got {x[~domain[1](x)][0].item()}")
    return x


def _parameters(size: Size, **given: tuple[ArrayLike, Domain]) -> tuple[Shape, list[Tensor]]:
    own = [_parameter(name, *pair) for name, pair in given.items()]
    shape = shape_of(size, *[x.shape for x in own])
    return shape, [tv.broadcast_to(x, shape) if x.ndim else x for x in own]


def single(draws: Tensor, size: Size, *given: object) -> Draw:
    """See `Draw`."""
    is_plain = size is None and not draws.ndim and not any(isinstance(x, Tensor) for x in given)
    return draws.item() if is_plain else draws


def _last_axis(name: str, value: ArrayLike, domain: Domain) -> Tensor:
    if not (x := _parameter(name, value, domain)).ndim or not x.shape[-1]:
        raise TrivetValueError(f"{name} needs a last axis that is not empty, got shape {x.shape}")
    return x


def _rounding_of(p: ArrayLike) -> float:
    """How far from 1 the sum of probabilities of this dtype may be."""
    return math.sqrt(tv.finfo(floating(p).dtype).eps)


class Distributions:
    """Each draw takes new keys from one of NumPy's bit generators, which has a lock of its own."""

    bit_generator: np.random.BitGenerator

    def _key(self) -> Tensor:
        if is_mapping():
            raise tv.BatchError(
                "vmap: every example would get the same draw; "
                "map over keys from tv.random.split, and draw with tv.random"
            )
        if is_repeating():
            raise TrivetRuntimeError(
                "a generator would give every step of a scan the same draw; "
                "scan over draws, or over the keys of trivet.random.split"
            )
        return tv.asarray(self.bit_generator.random_raw(2).astype(np.uint32))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({type(self.bit_generator).__name__})"

    if not TYPE_CHECKING:  # or a type checker would accept every name

        def __getattr__(self, name: str) -> NoReturn:
            missing(type(self).__name__, name)

    def _draw(
        self,
        formula: Callable[..., Tensor],
        size: Size,
        dtype: Any = float,
        out: Tensor | None = None,
        **given: tuple[ArrayLike, Domain],
    ) -> Draw:
        """`formula(keys, shape, *parameters)`, for parameters that lie in their domains."""
        if out is not None and size is None:
            size = target(out).shape
        shape, parameters = _parameters(size, **given)
        draws = tensor(formula(self._key, shape, *parameters), dtype)
        return single(into(out, draws), size, *[value for value, _ in given.values()])

    def _located(
        self, standard: Callable[..., Tensor], loc: ArrayLike, scale: ArrayLike, size: Size
    ) -> Draw:
        def formula(keys: _rejection.Keys, shape: Shape, loc: Tensor, scale: Tensor) -> Tensor:
            return standard(keys, shape) * scale + loc

        return self._draw(formula, size, loc=(loc, _ANY), scale=(scale, _SCALE))

    @method
    def random(self, size: Size = None, dtype: Any = float, out: Tensor | None = None) -> Draw:
        """Uniform from 0 up to but not including 1."""
        return self._draw(lambda k, s: tv.random.uniform(k(), s, dtype=dtype), size, dtype, out)

    @method
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Uniform from `low` to `high`."""
        return self._draw(
            lambda k, s, low, high: tv.random.uniform(k(), s) * (high - low) + low,
            size,
            low=(low, _FINITE),
            high=(high, _FINITE),
        )

    @method
    def standard_normal(
        self, size: Size = None, dtype: Any = float, out: Tensor | None = None
    ) -> Draw:
        """Normal with mean 0 and deviation 1."""
        return self._draw(lambda k, s: tv.random.normal(k(), s, dtype=dtype), size, dtype, out)

    @method
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Normal with mean `loc` and deviation `scale`."""
        return self._located(normal, loc, scale, size)

    @method
    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Draw:
        """The exponential of a normal draw."""
        return self._draw(
            lambda k, s, mean, sigma: tv.exp(normal(k, s) * sigma + mean),
            size,
            mean=(mean, _ANY),
            sigma=(sigma, _SCALE),
        )

    @method
    def standard_exponential(
        self, size: Size = None, dtype: Any = float, method: str = "zig", out: Tensor | None = None
    ) -> Draw:
        """Exponential with mean 1. Each `method` gives the same draws."""
        return self._draw(exponential, size, dtype, out)

    @method
    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Exponential with mean `scale`."""
        return self._draw(lambda k, s, b: exponential(k, s) * b, size, scale=(scale, _SCALE))

    @method
    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Exponential to both sides of `loc`."""
        return self._located(lambda k, s: tv.log(fraction(k, s) / fraction(k, s)), loc, scale, size)

    @method
    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """The logistic distribution."""
        return self._located(lambda k, s: tv.log((u := fraction(k, s)) / (1 - u)), loc, scale, size)

    @method
    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Gumbel's distribution of maxima."""
        return self._located(lambda k, s: -tv.log(exponential(k, s)), loc, scale, size)

    @method
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """The length of a vector of two normal draws."""
        return self._located(lambda k, s: tv.sqrt(exponential(k, s) * 2), 0, scale, size)

    @method
    def weibull(self, a: ArrayLike, size: Size = None) -> Draw:
        """Weibull's distribution of shape `a`."""
        return self._draw(
            lambda k, s, a: tv.where(a == 0, 0, exponential(k, s) ** (1 / a)), size, a=(a, _SCALE)
        )

    @method
    def pareto(self, a: ArrayLike, size: Size = None) -> Draw:
        """Pareto's distribution of the second kind, which starts at 0."""
        return self._draw(lambda k, s, a: tv.expm1(exponential(k, s) / a), size, a=(a, _POSITIVE))

    @method
    def power(self, a: ArrayLike, size: Size = None) -> Draw:
        """From 0 to 1, with the density `a * x ** (a - 1)`."""
        return self._draw(lambda k, s, a: fraction(k, s) ** (1 / a), size, a=(a, _POSITIVE))

    @method
    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> Draw:
        """With a density that rises from `left` to `mode`, and falls to `right`."""

        def formula(keys: Any, shape: Shape, left: Tensor, mode: Tensor, right: Tensor) -> Tensor:
            if tv.any((left > mode) | (mode > right) | (left == right)):
                raise TrivetValueError("needs left <= mode <= right and left < right")
            u, width = fraction(keys, shape), right - left
            is_rising = u * width <= mode - left
            area = tv.where(is_rising, u * (mode - left), (1 - u) * (right - mode))
            distance = tv.sqrt(area * width)
            return tv.where(is_rising, left + distance, right - distance)

        return self._draw(formula, size, left=(left, _ANY), mode=(mode, _ANY), right=(right, _ANY))

    @method
    def standard_cauchy(self, size: Size = None) -> Draw:
        """Cauchy's distribution about 0."""
        return self._draw(lambda k, s: tv.tan((fraction(k, s) - 0.5) * math.pi), size)

    @method
    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: Any = float, out: Tensor | None = None
    ) -> Draw:
        """`gamma` with scale 1."""
        return self._draw(gamma, size, dtype, out, shape=(shape, _SHAPE))

    @method
    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Draw:
        """The gamma distribution."""
        given = {"shape": (shape, _SHAPE), "scale": (scale, _SCALE)}
        return self._draw(lambda k, s, a, b: gamma(k, s, a) * b, size, float, None, **given)

    @method
    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Draw:
        """The beta distribution."""
        return self._draw(
            lambda k, s, a, b: 1 / (1 + tv.exp(log_gamma(k, s, b) - log_gamma(k, s, a))),
            size,
            a=(a, _POSITIVE),
            b=(b, _POSITIVE),
        )

    @method
    def chisquare(self, df: ArrayLike, size: Size = None) -> Draw:
        """The sum of `df` squared normal draws."""
        return self._draw(lambda k, s, df: gamma(k, s, df / 2) * 2, size, df=(df, _POSITIVE))

    @method
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Draw:
        """The F distribution."""
        return self._draw(
            lambda k, s, m, n: tv.exp(log_gamma(k, s, m / 2) - log_gamma(k, s, n / 2)) * (n / m),
            size,
            dfnum=(dfnum, _POSITIVE),
            dfden=(dfden, _POSITIVE),
        )

    @method
    def standard_t(self, df: ArrayLike, size: Size = None) -> Draw:
        """Student's distribution."""
        return self._draw(
            lambda k, s, df: normal(k, s) * tv.sqrt(df / 2 / gamma(k, s, df / 2)),
            size,
            df=(df, _POSITIVE),
        )

    @method
    def geometric(self, p: ArrayLike, size: Size = None) -> Draw:
        """The number of trials up to the first success."""
        return self._draw(
            lambda k, s, p: tv.floor(exponential(k, s) / -tv.log1p(-p)) + 1,
            size,
            int,
            p=(p, _SOME_CHANCE),
        )

    @method
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Draw:
        """The number of successes in `n` trials."""
        return self._draw(
            lambda k, s, n, p: _rejection.binomial(k, s, tv.floor(n), p),
            size,
            int,
            n=(n, _COUNT),
            p=(p, _CHANCE),
        )

    @method
    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Draw:
        """Poisson's distribution with mean `lam`."""
        return self._draw(_rejection.poisson, size, int, lam=(lam, _COUNT))

    @method
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Draw:
        """The number of failures before the `n`th success."""

        def formula(keys: _rejection.Keys, shape: Shape, n: Tensor, p: Tensor) -> Tensor:
            mean = _parameter("the mean", gamma(keys, shape, n) * ((1 - p) / p), _COUNT)
            return _rejection.poisson(keys, shape, mean)

        return self._draw(formula, size, int, n=(n, _POSITIVE), p=(p, _SOME_CHANCE))

    @method
    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Tensor:
        """How many of `n` trials fall in each class. The last has the probability that is left."""
        n, p = tv.floor(_parameter("n", n, _COUNT)), _last_axis("pvals", pvals, _CHANCE)
        left = 1 - tv.sum(p[..., :-1], axis=-1, keepdims=True)
        if tv.any(left < -_rounding_of(pvals)):
            raise TrivetValueError(f"pvals[:-1] must sum to 1 at most, got {1 - left.min().item()}")
        weights = tv.concat([p[..., :-1], tv.maximum(left, 0)], axis=-1)
        n = tv.broadcast_to(n, shape_of(size, n.shape, p.shape[:-1]))
        return tensor(_rejection.multinomial(self._key, n, weights), int)

    @method
    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Tensor:
        """Shares that sum to 1 along the last axis."""
        alpha = _last_axis("alpha", alpha, _SHAPE)
        shape = (*shape_of(size, alpha.shape[:-1]), alpha.shape[-1])
        logits = log_gamma(self._key, shape, tv.broadcast_to(alpha, shape))
        return tensor(tv.nn.softmax(logits, axis=-1), float)

    @method
    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Tensor:
        """Normal vectors. A `cov` that is no covariance is refused only with "raise"."""
        mean, cov = _last_axis("mean", mean, _ANY), _parameter("cov", cov, _ANY)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise TrivetValueError(f"needs shapes (n,) and (n, n), got {mean.shape}, {cov.shape}")
        is_known = check_valid in ("warn", "raise", "ignore")
        if not is_known or method not in ("svd", "eigh", "cholesky"):
            raise TrivetValueError(f"has no check_valid={check_valid!r} with method={method!r}")
        if method == "cholesky":
            root = tv.linalg.cholesky(cov).mT
        else:  # the symmetric root, which does not depend on the backend's choice of vectors
            values, vectors = tv.linalg.eigh(cov)
            root = (vectors * tv.sqrt(abs(values))) @ vectors.mT
        if check_valid == "raise" and not tv.allclose(root.mT @ root, cov, tol, tol):
            raise TrivetValueError("cov must be symmetric and positive semidefinite")
        return tensor(normal(self._key, shape_of(size) + mean.shape) @ root + mean, float)

    @method
    def bytes(self, length: int) -> bytes:
        """Random bytes, made on the host."""
        return np.random.Generator(self.bit_generator).bytes(length)

    def _integers(self, low: Any, high: Any, size: Size, dtype: Any, endpoint: bool) -> Tensor:
        low, high = map(_bound, (0, low) if high is None else (low, high))
        high, dtype = high + bool(endpoint), tv.empty(0, dtype=dtype).dtype
        shape = shape_of(size, *[x.shape for x in (low, high) if isinstance(x, Tensor)])
        if not (dtype.is_integer or dtype.is_bool):
            raise TrivetTypeError(f"needs an integer or bool dtype, got {dtype}")
        if 0 in shape:
            return tv.empty(shape, dtype=dtype)
        is_valid = (low < high) & (low >= dtype.limits[0]) & (high - 1 <= dtype.limits[1])
        if is_valid is not True and not tv.all(tensor(is_valid)):
            raise TrivetValueError(f"needs low < high within {dtype}, got {low} and {high}")
        drawn = tv.uint8 if dtype.is_bool else dtype
        return tensor(tv.random.integers(self._key(), low, high, shape, dtype=drawn), dtype)

    def _distinct(self, population: int, count: int) -> Tensor:
        if 8 * count > population:
            return tv.random.permutation(self._key(), population)[:count]
        while True:  # far cheaper than an order of all, and nearly always enough at once
            draws = tv.random.integers(self._key(), 0, population, count + count // 4 + 16)
            if len(firsts := tv.unique_all(draws).indices) >= count:
                return draws[tv.sort(firsts)[:count]]

    def _weighted(self, p: ArrayLike, population: int, count: int, replace: bool) -> Tensor:
        weights = _parameter("p", p, _SHAPE)
        if weights.shape != (population,):
            raise TrivetValueError(f"p must have shape ({population},), got {weights.shape}")
        if abs((total := float(tv.sum(weights))) - 1) > _rounding_of(p):
            raise TrivetValueError(f"p must sum to 1, got {total}")
        (possible,) = tv.nonzero(weights)
        weights = weights[possible]
        if replace:
            ends = tv.cumulative_sum(weights)
            return possible[tv.searchsorted(ends[:-1], fraction(self._key, (count,)) * ends[-1])]
        if count > len(possible):
            raise TrivetValueError(f"cannot take {count} of {len(possible)} with a chance above 0")
        # Exponential clocks at these rates ring in the order of draws without replacement.
        earliness = tv.log(weights) - tv.log(exponential(self._key, weights.shape))
        return possible[tv.topk(earliness, count)[1]]

    @method
    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Draw:
        """Slices of `a` along `axis`, or integers below it. They are always in a random order."""
        if (labels := _labels(a, axis)) is not None:
            picks = self.choice(labels.shape[axis], size, replace, p)
            return labels.take(np.asarray(picks), axis)
        source, shape = tensor(a), shape_of(size)
        population = len(tv.moveaxis(source, axis, 0)) if source.ndim else _count(source)
        count = math.prod(shape)
        if count > population and not (replace and population > 0):
            raise TrivetValueError(f"cannot take {count} of {population} with replace={replace}")
        if p is not None:
            picks = self._weighted(p, population, count, replace)
        elif replace or not count:
            picks = self._integers(population, None, count, int, False)
        else:
            picks = self._distinct(population, count)
        picks = tv.reshape(picks, shape)
        return tv.gather(source, picks, axis=axis) if source.ndim else single(picks, size, a, p)

    @method
    def permutation(self, x: ArrayLike, axis: int = 0) -> Tensor:
        """The slices of `x` in a random order, or the integers below it."""
        if (labels := _labels(x, axis)) is not None:
            order = self.permutation(labels.shape[axis])
            return labels.take(order.numpy(), axis)  # type: ignore[return-value]
        x = tensor(x)
        return tv.random.permutation(self._key(), x if x.ndim else max(_count(x), 0), axis=axis)

    @method
    def shuffle(self, x: Tensor | MutableSequence[Any], axis: int = 0) -> None:
        """Put the slices of a tensor, or the items of a list, in a random order."""
        if isinstance(x, MutableSequence):
            order: Any = tv.random.permutation(self._key(), len(x), axis=axis).tolist()
            for at, item in enumerate([x[source] for source in order]):
                x[at] = item
        else:
            x[...] = tv.random.permutation(self._key(), target(x, "x"), axis=axis)


def _labels(a: Any, axis: int) -> NDArray[Any] | None:
    """Text to draw from, which stays in NumPy since no tensor holds it."""
    if not starts_with_text(a):
        return None
    labels: NDArray[Any] = with_own_errors(np.asarray, a)
    axis_of(axis, labels.ndim)
    return labels


def _count(x: Tensor) -> int:
    if not x.dtype.is_integer:
        raise TrivetValueError(f"needs an array or an integer, got a single {x.dtype}")
    return int(x)


def _bound(value: Any) -> Any:
    """A Python integer, or a tensor of wide ones. As in NumPy, floats are truncated."""
    if isinstance(value, int | np.integer):
        return operator.index(value)
    x = tensor(value)
    x = x if x.dtype is tv.uint64 else tensor(x, int)
    return x if isinstance(value, Tensor) or x.ndim else int(x)
