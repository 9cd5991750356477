"""Quick looks at a tensor's values, to see if torch's answer is trivet's. On a GPU they wait."""

from __future__ import annotations

import cmath
import math

from torch import Tensor

from trivet_numpy import support as on_numpy
from trivet_torch.dimensions import FEW
from trivet_torch.transfer import HALVES


def has_zero(x: Tensor) -> bool:
    return x.count_nonzero().item() != x.numel() if x.ndim else not x.item()


def may_have_nan(x: Tensor) -> bool:
    """True if any element is NaN, and perhaps also if both infinities occur."""
    return not x.equal(x) if x.numel() <= FEW else math.isnan(x.sum().item())


def surely_finite(x: Tensor) -> bool:
    """One pass, which is wrong only in doubting numbers whose sum overflows."""
    return cmath.isfinite((x.sum() if x.ndim else x).item())


def lies_within(x: Tensor, least: float, greatest: float) -> bool:
    """Whether all floats do, none being NaN."""
    if not x.ndim:
        return least <= x.item() <= greatest
    if x.is_cpu and x.numel() <= FEW and x.dtype not in HALVES:  # NumPy starts sooner
        values = x.numpy()
        return least <= on_numpy.least(values) <= on_numpy.greatest(values) <= greatest  # type: ignore[no-any-return]
    low, high = x.aminmax() if x.is_contiguous() else (x.amin(), x.amax())  # `aminmax` would copy
    return least <= low.item() <= high.item() <= greatest
