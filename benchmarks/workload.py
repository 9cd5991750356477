"""What a row of the benchmark is."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Spelling = Callable[..., Any]

# Roughly how many elements the main input has. In float32, large is 200 MB.
SIZES = {"tiny": 500, "small": 20_000, "medium": 6_000_000, "large": 50_000_000}


class Draw:
    """Random inputs for one workload, which depend only on the seed, the size and its name."""

    def __init__(self, seed: int, size: str, name: str) -> None:
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._elements = SIZES[size]

    def shape(self, *proportions: float) -> tuple[int, ...]:
        """Sizes within a tenth of these proportions, so that few are round."""
        scale = (self._elements / math.prod(proportions)) ** (1 / len(proportions))
        return tuple(max(2, round(scale * p * self.random.uniform(0.9, 1.1))) for p in proportions)

    def floats(self, *shape: int) -> Array:
        return self.random.random(shape, dtype=np.float32)

    def indices(self, size: int, *shape: int) -> Array:
        return self.random.integers(size, size=shape)


@dataclass(frozen=True)
class Workload:
    """One computation in each library's best spelling.

    A spelling takes the library's module, then the inputs. It leaves them unchanged.
    """

    name: str
    inputs: Callable[[Draw], tuple[Array, ...]]
    trivet: Spelling
    numpy: Spelling
    torch: Spelling
    jax: Spelling
    rtol: float = 0.0
    """How far a result may be from that of the NumPy spelling in float64."""
