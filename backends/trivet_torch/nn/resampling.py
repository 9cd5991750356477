"""Resizing images, where torch's kernels place the samples as trivet does."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from trivet.backend import Shape
from trivet_torch.nn.kernels import aten, kernel

Settings = tuple[Any, ...]
"""The sizes, the scale factors, the mode, `align_corners` and `antialias`."""

_SAMPLERS = {
    ("linear", 1): "upsample_linear1d", ("linear", 2): "upsample_bilinear2d",
    ("linear", 3): "upsample_trilinear3d", ("cubic", 2): "upsample_bicubic2d",
}  # fmt: skip


def _choose(shape: Shape, settings: Settings) -> tuple[str, tuple[bool, ...]] | None:
    """The name of the kernel for images of this shape, and its last arguments."""
    sizes, scales, mode, align_corners, antialias = settings
    # torch's kernels disagree on a factor that gives no whole size, and on how to round the
    # position of a nearest element.
    if any(scales) or antialias:
        return None
    if mode.startswith("nearest") and sizes == tuple([2 * length for length in shape[2:]]):
        return f"upsample_nearest{len(sizes)}d", ()
    name = _SAMPLERS.get((mode, len(sizes)))
    return (name, (align_corners,)) if name else None


def _resample(x: Tensor, settings: Settings) -> Any:
    chosen = _choose(x.shape, settings)
    if not (chosen and x.is_floating_point()):
        return NotImplemented
    return getattr(aten, chosen[0]).default(x, settings[0], *chosen[1])


def _resample_backward(g: Tensor, shape: Shape, settings: Settings) -> Any:
    chosen = _choose(shape, settings)
    if not (chosen and g.is_floating_point()):
        return NotImplemented
    return getattr(aten, f"{chosen[0]}_backward").default(g, settings[0], shape, *chosen[1])


# CUDA's backward kernels add by atomics, which is not repeatable.
CPU_OVERRIDES = {"resample": kernel(_resample), "resample_backward": kernel(_resample_backward)}
