"""Making keys. A key is a uint32 tensor of shape (2,)."""

from __future__ import annotations

import numpy as np

from trivet.core import primitives
from trivet.core.tensor import DeviceLike, Tensor
from trivet.ops.checks.arguments import as_device, as_int, as_shape, check_same_device, describe
from trivet.random import generator
from trivet.random.arguments import check_key
from trivet.random.generator import counting, random_words, threefry, word, words_of
from trivet.types import dtypes
from trivet.types.errors import TrivetOverflowError, TrivetTypeError, show_number


def _halves(operation: str, value: object, name: str) -> tuple[int, int]:
    """The low and high words of a signed or unsigned 64-bit integer."""
    number = as_int(operation, value, name)
    if not -(2**63) <= number < 2**64:
        raise TrivetOverflowError(
            f"{operation}: {name} must fit in 64 bits, got {show_number(number)}"
        )
    return number % 2**32, (number >> 32) % 2**32


def key(seed: int, *, device: DeviceLike | None = None) -> Tensor:
    """The key for a seed of up to 64 bits. Draws from it are made on its device.

    >>> tv.random.key(7).tolist()
    [7, 0]
    """
    words = np.array(_halves("key", seed, "seed"), np.uint32)
    return primitives.from_host(
        words, as_device("key", device).kind("key", dtypes.uint32), donate=True
    )


def split(key: Tensor, num: int = 2) -> Tensor:
    """`num` new keys, as rows. They differ, and are independent of draws from `key`.

    >>> key, subkey = tv.random.split(tv.random.key(0))
    >>> subkey.shape
    (2,)
    """
    check_key("split", key)
    shape = as_shape("split", (as_int("split", num, "num"), 2))
    return primitives.reshape(random_words(key, generator.SPLIT, 2 * shape[0]), shape)


def fold_in(key: Tensor, data: int | Tensor) -> Tensor:
    """A new key for each value of `data`, such as a step number, whatever its integer dtype.

    >>> key = tv.random.key(0)
    >>> tv.random.fold_in(key, 3).tolist() == tv.random.fold_in(key, tv.asarray(3)).tolist()
    True
    """
    check_key("fold_in", key)
    if isinstance(data, Tensor):
        check_same_device("fold_in", key, data)
        low, high = _tensor_halves(data)
    else:
        low, high = [word(half, key) for half in _halves("fold_in", data, "data")]
    # The data fills a whole counter, so it goes through a key that serves nothing else.
    start = *words_of(key), word(0, key), word(generator.FOLD_IN, key)
    flags = primitives.kind_of(key, dtypes.bool)
    inner = [threefry(*start, primitives.full((), flag, flags)) for flag in (False, True)]
    return threefry(inner[0], inner[1], low, high, primitives.cast(counting(2, key), dtypes.bool))


def _tensor_halves(data: Tensor) -> tuple[Tensor, Tensor]:
    if data.ndim or not data.dtype.is_integer:
        raise TrivetTypeError(f"fold_in: data must be an integer, got {describe(data)}")
    if data.dtype.bits < 32:
        data = primitives.cast(data, dtypes.int32)
    # Shifting every bit out leaves the sign, which is the high word of a 32-bit integer.
    return primitives.cast(data, dtypes.uint32), primitives.cast(data >> 32, dtypes.uint32)
