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
Inputs = Callable[["Draw"], tuple[Array, ...]]

# The modes of `torch.compile`, by their names as peers. The last two use CUDA graphs.
COMPILE_MODES = {
    "torch.compile": None,
    "reduce-overhead": "reduce-overhead",
    "max-autotune": "max-autotune",
}
# The peers that trace a function, and so need every shape before they see any value.
COMPILERS = ("tv.compile", "torch.compile", "jax.jit")

# Roughly how many elements the main input has. In float32, large is 200 MB.
SIZES = {"tiny": 500, "small": 20_000, "medium": 6_000_000, "large": 50_000_000}


class Draw:
    """Random inputs for one workload, which depend only on the seed, the size and its name."""

    def __init__(self, seed: int, size: str, name: str) -> None:
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._elements = SIZES[size]

    def shape(self, *proportions: float, share: float = 1) -> tuple[int, ...]:
        """Sizes within a tenth of these proportions, so that few are round.

        Work that makes many passes takes only a `share` of the size's elements.
        """
        scale = (share * self._elements / math.prod(proportions)) ** (1 / len(proportions))
        return tuple(max(2, round(scale * p * self.random.uniform(0.9, 1.1))) for p in proportions)

    def length(self, share: float) -> int:
        return self.shape(1, share=share)[0]

    def floats(self, *shape: int) -> Array:
        return self.random.random(shape, dtype=np.float32)

    def indices(self, size: int, *shape: int) -> Array:
        return self.random.integers(size, size=shape)


@dataclass(frozen=True)
class Workload:
    """One computation in each library's best spelling.

    A spelling takes the library's module, then the inputs. Each library has its own copy of
    those, which it may write to: only the first call's result is checked.
    """

    name: str
    inputs: Inputs
    trivet: Spelling
    numpy: Spelling
    torch: Spelling
    jax: Spelling
    rtol: float = 0.0
    """How far a result may be from that of the NumPy spelling in float64."""
    not_for: tuple[str, ...] = ()
    """The peers that cannot run it."""
    host_inputs: int = 0
    """How many of the inputs, from the first, every library gets as NumPy arrays."""
    numexpr: Spelling | None = None
    """Where there is elementwise work for it. NumPy does the reductions, which it is slow at."""
    atol: float = 0.0
    """What is allowed on top of `rtol`, for a result that passes through zero."""

    def is_for(self, peer: str) -> bool:
        peer = "torch.compile" if peer in COMPILE_MODES else peer
        return peer not in self.not_for and (peer != "numexpr" or self.numexpr is not None)


def evaluated(numexpr: Any, expression: str, **operands: Any) -> Array:
    """With Python floats in float32, or numexpr would do all the work in float64."""
    narrow = {name: np.float32(x) if type(x) is float else x for name, x in operands.items()}
    result: Array = numexpr.evaluate(expression, narrow)
    return result


def alike(
    name: str, inputs: Inputs, spelling: Spelling, rtol: float = 0.0, **options: Any
) -> Workload:
    """A workload that all libraries spell as NumPy does."""

    def in_jax(jax: Any, *arrays: Any) -> Any:
        return spelling(jax.numpy, *arrays)

    return Workload(name, inputs, spelling, spelling, spelling, in_jax, rtol, **options)


def named(name: str, inputs: Inputs, rtol: float = 0.0) -> Workload:
    """A call of the function that has this name in all libraries."""
    return alike(name, inputs, lambda xp, *arrays: getattr(xp, name)(*arrays), rtol)


def matrix_and_row(draw: Draw) -> tuple[Array, ...]:
    x = draw.floats(*draw.shape(1, 1))
    return x, draw.floats(x.shape[1])


def operands(count: int, dtype: str = "float32") -> Inputs:
    """Matrices of one shape, with floats from 1.5 to 3.5 or integers from 1 to 99."""
    low, span = (1.5, 2) if np.dtype(dtype).kind == "f" else (1, 99)

    def inputs(draw: Draw) -> tuple[Array, ...]:
        shape = draw.shape(1, 1)
        return tuple((draw.floats(*shape) * span + low).astype(dtype) for _ in range(count))

    return inputs
