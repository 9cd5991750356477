"""The part of `numpy.lib` that is about arrays."""

from trivet.numpy.lib import stride_tricks

__all__ = ["stride_tricks"]
