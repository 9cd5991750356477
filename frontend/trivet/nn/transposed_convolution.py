"""Transposed convolutions, in which each element adds a scaled filter to the result."""

from __future__ import annotations

from trivet.core import primitives
from trivet.core.tensor import Tensor
from trivet.nn.convolution import check_weight, conv_transpose, with_batch_and_rows
from trivet.nn.operands import as_floats, check_shape
from trivet.nn.windows import SizesLike, as_sizes, check_images, fitted, windows
from trivet.ops.checks.arguments import as_int, possible_shape
from trivet.ops.shape.padding import pad
from trivet.types.errors import TrivetValueError


def conv_transpose1d(
    x: Tensor, /, weight: Tensor, bias: Tensor | None = None, stride: SizesLike = 1,
    padding: SizesLike = 0, output_padding: SizesLike = 0, groups: int = 1, dilation: SizesLike = 1,
) -> Tensor:  # fmt: skip
    """`conv_transpose2d` along one axis: `x` is (batch, channels, length).

    >>> tv.nn.conv_transpose1d(tv.asarray([[1.0, 10.0]]), tv.ones((1, 1, 3)), stride=2).tolist()
    [[1.0, 1.0, 11.0, 10.0, 10.0]]
    """
    return _transpose(1, x, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    x: Tensor, /, weight: Tensor, bias: Tensor | None = None, stride: SizesLike = 1,
    padding: SizesLike = 0, output_padding: SizesLike = 0, groups: int = 1, dilation: SizesLike = 1,
) -> Tensor:  # fmt: skip
    """The transpose of `conv2d` with these arguments, plus a bias. The batch of `x` is optional.

    `weight` is (channels, outputs // groups, height, width). `padding` is cut from both ends of
    each axis of the result, and `output_padding` then lengthens it at the far end.

    >>> tv.nn.conv_transpose2d(tv.asarray([[[1.0, 2.0]]]), tv.ones((1, 1, 2, 2)), stride=2).tolist()
    [[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]
    """
    return _transpose(2, x, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    x: Tensor, /, weight: Tensor, bias: Tensor | None = None, stride: SizesLike = 1,
    padding: SizesLike = 0, output_padding: SizesLike = 0, groups: int = 1, dilation: SizesLike = 1,
) -> Tensor:  # fmt: skip
    """`conv_transpose2d` along three axes: `x` is (batch, channels, depth, height, width).

    >>> tv.nn.conv_transpose3d(tv.ones((1, 2, 3, 4)), tv.ones((1, 5, 2, 2, 2)), stride=2).shape
    (5, 4, 6, 8)
    """
    return _transpose(3, x, weight, bias, stride, padding, output_padding, groups, dilation)


def _transpose(
    count: int, x: Tensor, weight: Tensor, bias: Tensor | None, stride: SizesLike,
    padding: SizesLike, output_padding: SizesLike, groups: int, dilation: SizesLike,
) -> Tensor:  # fmt: skip
    operation = f"conv_transpose{count}d"
    x, weight, bias = as_floats(operation, ("x", "weight", "bias"), 2, x, weight, bias)
    check_images(operation, x, count)
    groups = as_int(operation, groups, "groups")
    _check_filters(operation, weight, x._shape[-count - 1], groups, count)
    outputs, size = weight._shape[1] * groups, weight._shape[2:]
    check_shape(operation, "bias", bias, (outputs,))
    stride = as_sizes(operation, stride, "stride", count, 1)
    padding = as_sizes(operation, padding, "padding", count, 0)
    extra = as_sizes(operation, output_padding, "output_padding", count, 0)
    dilation = as_sizes(operation, dilation, "dilation", count, 1)
    if any(more >= max(step, gap) for more, step, gap in zip(extra, stride, dilation)):
        raise TrivetValueError(
            f"{operation}: output_padding must be less than stride {stride} or dilation "
            f"{dilation} on each axis, got {extra}"
        )
    axes = zip(x._shape[-count:], stride, size, dilation, padding, extra)
    sizes = [
        (n - 1) * step + (k - 1) * gap + 1 - 2 * cut + more for n, step, k, gap, cut, more in axes
    ]
    if min(sizes) < 1:
        raise TrivetValueError(
            f"{operation}: padding {padding} leaves nothing of the result, "
            f"whose sizes would be {tuple(sizes)}"
        )
    shape = possible_shape(operation, (*x._shape[: -count - 1], outputs, *sizes))
    sliding = windows(shape, size, stride, padding, dilation, False)
    # An output padding of a whole stride makes room for windows that `x` has no elements for.
    if lacking := {w.axis: (0, n) for w in sliding if (n := w.stops - x._shape[w.axis])}:
        x = pad(x, lacking)
    stride, dilation = fitted(operation, shape, sliding)
    images, filters, settings = with_batch_and_rows(x, weight, (stride, padding, dilation, groups))
    result = conv_transpose(images, filters, bias, settings, (1, *sizes)[2 - images.ndim :])
    return primitives.reshape(result, shape)


def _check_filters(operation: str, weight: Tensor, channels: int, groups: int, count: int) -> None:
    check_weight(operation, weight, count)
    if len(weight) != channels:
        raise TrivetValueError(
            f"{operation}: a weight of shape {weight.shape} needs {len(weight)} channels, "
            f"got {channels}"
        )
    if groups < 1 or channels % groups:
        raise TrivetValueError(
            f"{operation}: groups must be a positive divisor of the {channels} channels, "
            f"got {groups}"
        )
