"""Activations, and softmax with its relatives."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from trivet.backend import Axes
from trivet_torch.dimensions import FEW
from trivet_torch.nn.kernels import aten, in_float32, kernel

_ONEDNN_GELU_LIMIT = 1e38
_MOST_OPTION = torch.finfo(torch.float32).max
_MOST_THRESHOLD = 80  # up to which `exp` cannot overflow in softplus


def _gelu(x: Tensor, approximate: str) -> Any:
    by_onednn = approximate == "none" and x.is_cpu and x.dtype is torch.float32
    if by_onednn and not float(x.amax()) < _ONEDNN_GELU_LIMIT:
        return NotImplemented  # it would overflow on the way, and give NaN for infinity
    return torch.nn.functional.gelu(x, approximate=approximate)


def _softplus(x: Tensor, beta: float, threshold: float) -> Any:
    if not (threshold <= _MOST_THRESHOLD and _is_single(beta, threshold)):
        return NotImplemented
    return torch.nn.functional.softplus(x, beta, threshold)


def _softplus_backward(g: Tensor, x: Tensor, beta: float, threshold: float) -> Any:
    scaled = in_float32(x) if beta == 1 else in_float32(x) * beta
    # torch's kernel multiplies `g` by `exp(x)` first, which can overflow.
    return _like(g, torch.sigmoid(scaled).masked_fill_(scaled > threshold, 1).mul_(g))


def _is_single(*numbers: float) -> bool:
    """Whether torch takes these as options of a float32 kernel."""
    return max(map(abs, numbers)) < _MOST_OPTION


def _leaky_relu(x: Tensor, slope: float) -> Any:
    return torch.nn.functional.leaky_relu(x, slope) if _is_single(slope) else NotImplemented


def _leaky_relu_backward(g: Tensor, x: Tensor, slope: float) -> Any:
    if not _is_single(slope):
        return NotImplemented
    return aten.leaky_relu_backward.default(g, x, slope, False)


def _times_slope(g: Tensor, below: Tensor) -> Tensor:
    """Sigmoid's slope is even, and is taken below zero, where `1 - sigmoid(x)` does not cancel."""
    aten.sigmoid_backward.grad_input(in_float32(g), below.sigmoid_(), grad_input=below)
    return below


def _logistic_backward(g: Tensor, x: Tensor) -> Tensor:
    return _like(g, _times_slope(g, in_float32(x).abs().neg_()))


def _tanh_backward(g: Tensor, x: Tensor) -> Tensor:
    if x.is_cpu and x.numel() > FEW:  # the CPU's `cosh` is several times slower than its sigmoid
        return _times_slope(g, x.abs().mul_(-2)).mul_(4)
    cosh = in_float32(x).cosh()
    return _like(g, (g / cosh).div_(cosh))


def _like(g: Tensor, result: Tensor) -> Tensor:
    return result if result.dtype is g.dtype else result.to(g.dtype)


def _logsumexp(x: Tensor, axes: Axes) -> Any:
    # torch takes no axes to mean all of them, and works in a half type step by step.
    return torch.logsumexp(in_float32(x), axes).to(x.dtype) if axes else NotImplemented


OVERRIDES = {
    "relu": torch.relu,
    "relu_backward": lambda g, out: aten.threshold_backward.default(g, out, 0),
    "leaky_relu": kernel(_leaky_relu),
    "leaky_relu_backward": kernel(_leaky_relu_backward),
    "softplus": kernel(_softplus),
    "softplus_backward": kernel(_softplus_backward),
    "sigmoid": kernel(torch.sigmoid),
    "logistic_backward": kernel(_logistic_backward),
    "tanh_backward": kernel(_tanh_backward),
    "silu": kernel(torch.nn.functional.silu, takes_halves=True),
    "silu_backward": kernel(aten.silu_backward.default),
    "gelu": kernel(_gelu),
    "gelu_backward": kernel(lambda g, x, form: aten.gelu_backward.default(g, x, approximate=form)),
    "softmax": kernel(torch.softmax),
    "softmax_backward": kernel(
        lambda g, out, axis: torch._softmax_backward_data(g, out, axis, g.dtype)
    ),
    "log_softmax": kernel(torch.log_softmax),
    "log_softmax_backward": kernel(
        lambda g, out, axis: torch._log_softmax_backward_data(g, out, axis, g.dtype)
    ),
    "logsumexp": kernel(_logsumexp),
}
