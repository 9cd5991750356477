"""`Generator`, and the older `RandomState`. They differ only in some names."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import ArrayLike, into, tensor
from trivet.numpy.random._distributions import Distributions, Draw, Size, method, single
from trivet.types.errors import TrivetTypeError, TrivetValueError


def _source(seed: Any) -> np.random.BitGenerator:
    """From anything that seeds NumPy's generators, which includes such a generator."""
    if isinstance(seed, Distributions):
        return seed.bit_generator
    try:
        return np.random.default_rng(seed.tolist() if type(seed) is Tensor else seed).bit_generator
    except (TypeError, ValueError) as error:
        kind = TrivetTypeError if isinstance(error, TypeError) else TrivetValueError
        raise kind(f"a seed must be None or integers of at least 0, got {seed!r}") from None


class Generator(Distributions):
    """A stream of draws. A seed gives the same ones on every backend, but not NumPy's."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self.bit_generator = _source(bit_generator)

    @method
    def spawn(self, n_children: int) -> list[Generator]:
        """Generators that are independent of this one and of each other."""
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]

    @method
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: Any = int,
        endpoint: bool = False,
    ) -> Tensor:
        """Integers from `low` up to `high`, or from 0 up to `low`."""
        return self._integers(low, high, size, dtype, endpoint)

    @method
    def permuted(
        self, x: ArrayLike, *, axis: int | None = None, out: Tensor | None = None
    ) -> Tensor:
        """`x` with each lane along `axis` in a random order of its own."""
        x = tensor(x)
        ranks = tv.reshape(self.permutation(x.size), x.shape)
        if axis is None:
            return into(out, tv.reshape(x, (-1,))[ranks])
        return into(out, tv.take_along_axis(x, tv.argsort(ranks, axis=axis), axis=axis))


class RandomState(Distributions):
    """NumPy's older interface to the same draws."""

    def __init__(self, seed: Any = None) -> None:
        self.seed(seed)

    @method
    def seed(self, seed: Any = None) -> None:
        """Start again from a seed, or from the system's entropy."""
        self.bit_generator = _source(seed)

    @method
    def get_state(self, legacy: bool = True) -> Any:
        """What `set_state` takes to come back here. It is a dictionary, whatever `legacy` is."""
        return self.bit_generator.state

    @method
    def set_state(self, state: Any) -> None:
        """Go back to a result of `get_state`."""
        try:
            self.bit_generator.state = state
        except (KeyError, TypeError, ValueError) as error:
            raise TrivetValueError(f"needs a result of get_state: {error}") from None

    @method
    def random_sample(self, size: Size = None) -> Draw:
        """Another name for `random`."""
        return self.random(size)

    @method
    def rand(self, *shape: int) -> Draw:
        """`random`, with an argument for each axis."""
        return self.random(shape or None)

    @method
    def randn(self, *shape: int) -> Draw:
        """`standard_normal`, with an argument for each axis."""
        return self.standard_normal(shape or None)

    @method
    def randint(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None, dtype: Any = int
    ) -> Draw:
        """Integers from `low` up to `high`, or from 0 up to `low`."""
        draws = self._integers(low, high, size, dtype, False)
        return single(draws, size, low, high) if dtype is int else draws


@method
def default_rng(seed: Any = None) -> Generator:
    """A generator from a seed, or from the system's entropy. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)
