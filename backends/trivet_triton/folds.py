"""Functions that generated kernels combine the terms of reductions and scans with."""

import triton
import triton.language as tl


@triton.jit
def add(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a + b


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a * b


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def either(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a | b


@triton.jit
def both(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a & b


# A reduction with several running results has two functions. The one of its name joins two sets of
# them. Its step takes a later element into one set, which needs less care.


@triton.jit
def sum_exp(
    a: tl.tensor, a_total: tl.tensor, b: tl.tensor, b_total: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Two maxima, each with a sum of exponentials relative to it, as one."""
    # The error of the quick `exp` grows with the gap, as that of the gap's own rounding does.
    scale = tl.exp(tl.where(a == b, 0.0, tl.abs(a - b) * -1.0))
    total = tl.where(a < b, tl.fma(a_total, scale, b_total), tl.fma(b_total, scale, a_total))
    return maximum(a, b), total


@triton.jit
def sum_exp_step(peak: tl.tensor, total: tl.tensor, x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    peak, total = sum_exp(peak, total, x, tl.full(total.shape, 1.0, total.dtype))
    return peak, total


@triton.jit
def argmax(
    a: tl.tensor, a_at: tl.tensor, b: tl.tensor, b_at: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The greater value and its position. NaN is greatest, and of equals the first wins."""
    a_is_nan = a != a
    b_is_nan = b != b
    ties = (a == b) | (a_is_nan & b_is_nan)
    keeps_a = tl.where(ties, a_at < b_at, (a > b) | a_is_nan)
    return tl.where(keeps_a, a, b), tl.where(keeps_a, a_at, b_at)


@triton.jit
def argmax_step(
    peak: tl.tensor, peak_at: tl.tensor, x: tl.tensor, at: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The least value never wins, so a row that has no other keeps its first position, 0."""
    stays = (x <= peak) | (peak != peak)
    return tl.where(stays, peak, x), tl.where(stays, peak_at, at)


@triton.jit
def spread(
    a_mean: tl.tensor, a_spread: tl.tensor, a_count: tl.tensor,
    b_mean: tl.tensor, b_spread: tl.tensor, b_count: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Chan's rule for the means of two sets, and their sums of squared deviations from those."""
    count, gap = a_count + b_count, b_mean - a_mean
    move = gap * tl.where(a_count == 0, 1.0, b_count / count)
    return a_mean + move, a_spread + b_spread + move * a_count * gap, count


@triton.jit
def spread_step(
    mean: tl.tensor, spread: tl.tensor, x: tl.tensor, count: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Welford's rule, for the element after `count` others. The mean itself changes nothing."""
    gap, share = x - mean, 1.0 / (count + 1.0)
    return tl.fma(gap, share, mean), tl.fma(gap * (count * share), gap, spread)


@triton.jit
def spread_of_lanes(
    means: tl.tensor, spreads: tl.tensor, counts: tl.tensor, count: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """By plain sums, which take a third of the work of joining pairs. `count` is the row's."""
    mean = tl.reduce(means * (counts * (1.0 / count)), 1, add, keep_dims=True)
    gaps = means - mean
    total = tl.reduce(spreads + counts * gaps * gaps, 1, add, keep_dims=True)
    return mean, total, tl.broadcast_to(count, mean.shape)


# A scan within runs of equal keys. The keys are sorted, which makes these associative.


@triton.jit
def add_in_run(
    a: tl.tensor, a_key: tl.tensor, b: tl.tensor, b_key: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return tl.where(a_key == b_key, a + b, b), b_key


@triton.jit
def multiply_in_run(
    a: tl.tensor, a_key: tl.tensor, b: tl.tensor, b_key: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return tl.where(a_key == b_key, a * b, b), b_key


@triton.jit
def maximum_in_run(
    a: tl.tensor, a_key: tl.tensor, b: tl.tensor, b_key: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return tl.where(a_key == b_key, maximum(a, b), b), b_key


@triton.jit
def minimum_in_run(
    a: tl.tensor, a_key: tl.tensor, b: tl.tensor, b_key: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return tl.where(a_key == b_key, minimum(a, b), b), b_key
