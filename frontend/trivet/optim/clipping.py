"""Clipping of gradients."""

from __future__ import annotations

import math

from trivet.core.primitives import cast, wide
from trivet.core.tensor import Tensor
from trivet.linalg.norms import vector_norm
from trivet.ops.checks.arguments import check_tensor
from trivet.ops.elementwise.arithmetic import minimum
from trivet.ops.shape.manipulation import stack
from trivet.optim.optimizer import Tree
from trivet.optim.settings import as_setting
from trivet.transforms.trees import flatten
from trivet.types.errors import TrivetValueError

_NAME = "clip_by_global_norm"
_EPS = 1e-6  # as in torch


def clip_by_global_norm(gradients: Tree, max_norm: float) -> tuple[Tree, Tensor]:
    """The gradients, scaled down together to a 2-norm of `max_norm` at most, and their old norm.

    A gradient that is not finite makes the norm so, and leaves NaN in the result. With a
    `max_norm` of infinity, the norm is only measured.

    >>> clipped, norm = tv.optim.clip_by_global_norm([tv.asarray([3.0]), tv.asarray([4.0])], 1)
    >>> [round(x.item(), 4) for x in clipped], norm.item()
    ([0.6, 0.8], 5.0)
    """
    if not (max_norm.__class__ is float and max_norm == math.inf):
        max_norm = as_setting(_NAME, max_norm, "max_norm")
    leaves, structure = flatten(_NAME, gradients)
    for leaf in leaves:
        check_tensor(_NAME, leaf, "each gradient")
    norms = [vector_norm(wide(x)) for x in leaves if x.dtype.is_inexact]
    if not norms:
        raise TrivetValueError(f"{_NAME}: the gradients hold no float tensor")
    norm = vector_norm(stack([each.to_device(norms[0].device) for each in norms]))
    scale = minimum(max_norm / (norm + _EPS), 1)

    def scaled(x: Tensor) -> Tensor:
        exact = wide(x)
        return cast(exact * cast(scale.to_device(x.device), exact.dtype), x.dtype)

    return structure.unflatten([scaled(x) if x.dtype.is_inexact else x for x in leaves]), norm
