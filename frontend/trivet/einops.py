"""Importing this lets `einops.rearrange` and the rest of einops' main interface take tensors.

`einops.array_api` needs no such import.

>>> import einops, trivet.einops
>>> einops.rearrange(tv.arange(4), "(a b) -> b a", a=2).tolist()
[[0, 2], [1, 3]]
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from einops._backends import AbstractBackend

import trivet as tv


class _Tensors(AbstractBackend):
    """einops finds a library through the subclasses of its base class."""

    framework_name = "trivet"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, tv.Tensor)

    def is_float_type(self, x: tv.Tensor) -> bool:
        return x.dtype.is_inexact

    def add_axes(self, x: tv.Tensor, n_axes: int, pos2len: Mapping[int, int]) -> tv.Tensor:
        x = tv.expand_dims(x, tuple(pos2len))
        copies = [pos2len.get(axis, 1) for axis in range(n_axes)]
        return tv.tile(x, copies)

    def stack_on_zeroth_dimension(self, tensors: Sequence[tv.Tensor]) -> tv.Tensor:
        return tv.stack(tensors)

    def concat(self, tensors: Sequence[tv.Tensor], axis: int) -> tv.Tensor:
        return tv.concat(tensors, axis=axis)

    transpose = staticmethod(tv.permute_dims)
    to_numpy = staticmethod(tv.Tensor.numpy)
    einsum = staticmethod(tv.einsum)
