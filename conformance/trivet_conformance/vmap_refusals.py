"""The functions that `vmap` refuses for some arguments, and the reason that each must give.

A case that is refused in any other way fails.
"""

from __future__ import annotations

import functools

from trivet_conformance.specs import families


def _in_numpy(names: str) -> list[str]:
    return [f"numpy.{name}" for name in names.split()]


_READS = """
    Tensor.numpy Tensor.tolist Tensor.item Tensor.__array__ Tensor.__bool__ Tensor.__float__
    Tensor.__complex__ Tensor.__int__ Tensor.__index__ Tensor.__dlpack__ Tensor.__reduce__
    from_dlpack load allclose
"""
_READS_IN_NUMPY = """
    array2string array_repr array_str binary_repr base_repr real_if_close allclose array_equal
    array_equiv ndenumerate linalg.eigvals linalg.lstsq trim_zeros poly quantile histogramdd
    ndarray.item ndarray.tobytes ndarray.is_integer ndarray.__hash__ ndarray.__trunc__
    ndarray.__round__ ufunc.reduceat
"""
_SHAPES = "masked-read mask-among-indices Tensor.__getitem__ nonzero repeat-by-counts isin bincount"
_SHAPES_IN_NUMPY = """
    extract where nonzero flatnonzero argwhere ix_ piecewise ndarray.nonzero insert delete polymul
    polydiv unique_all unique_counts unique_inverse intersect1d setdiff1d setxor1d bincount ufunc.at
"""
_EITHER = """
    masked-write Tensor.__setitem__ index_put repeat unique_values unique_counts unique_inverse
    unique_all
"""
_EITHER_IN_NUMPY = "unique unique_values union1d histogram histogram_bin_edges histogram2d"

_FOR_EITHER_REASON = {*_EITHER.split(), *_in_numpy(_EITHER_IN_NUMPY)}
REFUSED = {
    "cannot read a batched tensor": {
        *_READS.split(),
        *_in_numpy(_READS_IN_NUMPY),
        *_FOR_EITHER_REASON,
    },
    "the shape of this result depends on batched values": {
        *_SHAPES.split(),
        *_in_numpy(_SHAPES_IN_NUMPY),
        *_FOR_EITHER_REASON,
    },
    "cannot write batched values to a tensor from outside": {"Tensor.__setitem__"},
}
"""The names of specs, by a part of the error's text."""

READ_BY_THEIR_SPECS = "linalg.eig", "linalg.eigh", "linalg.qr", "linalg.svd"
"""These specs read the factors to check them, so only their gradients' cases can be mapped."""


@functools.cache
def _own_specs() -> set[str]:
    return {spec.name for specs in families().values() for spec in specs}


def refusals_of(name: str) -> tuple[str, ...]:
    """An author's own function may be refused for any of the reasons."""
    is_foreign = name not in _own_specs()
    return tuple(reason for reason, names in REFUSED.items() if is_foreign or name in names)
