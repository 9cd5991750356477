"""Pooling to a given size. Window `i` of `n` covers `i / n` to `(i + 1) / n` of its axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.nn.operands import check_float
from trivet.nn.pooling import check_pooled, maxima
from trivet.nn.resampling import resample, table
from trivet.nn.stencils import bins
from trivet.nn.windows import Sizes, SizesLike, as_sizes
from trivet.ops.checks.arguments import possible_shape
from trivet.ops.indexing.indices import pick


def _as_output_size(
    operation: str, x: Tensor, given: SizesLike | Sequence[int | None], count: int
) -> Sizes:
    check_pooled(operation, x, count)
    if isinstance(given, tuple | list) and len(given) == count > 1:
        given = [own if size is None else size for size, own in zip(given, x._shape[-count:])]
    sizes = as_sizes(operation, given, "output_size", count, 1)
    possible_shape(operation, x._shape[:-count] + sizes)
    return sizes


def _means(x: Tensor, output_size: SizesLike | Sequence[int | None], count: int) -> Tensor:
    operation = f"adaptive_avg_pool{count}d"
    check_float(operation, x)
    sizes = _as_output_size(operation, x, output_size, count)
    images = primitives.reshape(x, (math.prod(x._shape[: -count - 1]), *x._shape[-count - 1 :]))
    means = resample(images, (sizes, (None,) * count, "area", False, False))
    return primitives.reshape(means, x._shape[:-count] + sizes)


def adaptive_avg_pool1d(x: Tensor, /, output_size: SizesLike) -> Tensor:
    """`adaptive_avg_pool2d` along one axis: `x` is (batch, channels, length).

    >>> tv.nn.adaptive_avg_pool1d(tv.asarray([[1.0, 3.0, 7.0]]), 2).tolist()
    [[2.0, 5.0]]
    """
    return _means(x, output_size, 1)


def adaptive_avg_pool2d(x: Tensor, /, output_size: SizesLike | Sequence[int | None]) -> Tensor:
    """Means of windows that shrink `x`, (batch, channels, height, width), to `output_size`.

    The batch is optional, and a size of None keeps that axis. Windows overlap by an element where
    a size does not divide its axis.

    >>> tv.nn.adaptive_avg_pool2d(tv.asarray([[[1.0, 2.0], [3.0, 6.0]]]), 1).tolist()
    [[[3.0]]]
    """
    return _means(x, output_size, 2)


def adaptive_avg_pool3d(x: Tensor, /, output_size: SizesLike | Sequence[int | None]) -> Tensor:
    """`adaptive_avg_pool2d` along three axes: `x` is (batch, channels, depth, height, width).

    >>> tv.nn.adaptive_avg_pool3d(tv.ones((2, 4, 5, 6)), (1, None, 3)).shape
    (2, 1, 5, 3)
    """
    return _means(x, output_size, 3)


def _maxima(x: Tensor, output_size: SizesLike | Sequence[int | None], count: int) -> Tensor:
    sizes = _as_output_size(f"adaptive_max_pool{count}d", x, output_size, count)
    for axis, size in enumerate(sizes, x.ndim - count):
        if x._shape[axis] % size:  # the windows are then laid end to end, at one length
            places = bins(x._shape[axis], size)[0].T.ravel()
            x = pick(x, table(places, primitives.index_kind(x)), axis)
    runs = tuple([length // size for length, size in zip(x._shape[-count:], sizes)])
    return maxima(x, (runs, runs, (0,) * count, (1,) * count, False))


def adaptive_max_pool1d(x: Tensor, /, output_size: SizesLike) -> Tensor:
    """The maximum of each window of `adaptive_avg_pool1d`.

    >>> tv.nn.adaptive_max_pool1d(tv.asarray([[1.0, 7.0, 3.0]]), 2).tolist()
    [[7.0, 7.0]]
    """
    return _maxima(x, output_size, 1)


def adaptive_max_pool2d(x: Tensor, /, output_size: SizesLike | Sequence[int | None]) -> Tensor:
    """The maximum of each window of `adaptive_avg_pool2d`.

    >>> tv.nn.adaptive_max_pool2d(tv.asarray([[[1, 2], [6, 3]]]), 1).tolist()
    [[[6]]]
    """
    return _maxima(x, output_size, 2)


def adaptive_max_pool3d(x: Tensor, /, output_size: SizesLike | Sequence[int | None]) -> Tensor:
    """The maximum of each window of `adaptive_avg_pool3d`.

    >>> tv.nn.adaptive_max_pool3d(tv.ones((2, 4, 5, 6)), (1, None, 3)).shape
    (2, 1, 5, 3)
    """
    return _maxima(x, output_size, 3)
