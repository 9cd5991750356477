"""What a backend that builds on the NumPy backend may import from it.

`NumPyBackend` lends its primitives, `overrides` and `elementwise`. The rest works on NumPy's
arrays, and lets another backend make the same choices and draw the same random numbers.
"""

from trivet_numpy.backend import NumPyBackend
from trivet_numpy.creation import is_plain_range
from trivet_numpy.elementwise import UFUNCS
from trivet_numpy.normalization import LEAST_EPS, is_accurate
from trivet_numpy.probes import are_sound_squares, greatest, greatest_as_unsigned, least
from trivet_numpy.random import PARITY, ROTATIONS, fill_blocks
from trivet_numpy.rearranging import is_plain_repeat
from trivet_numpy.searching import bincount, run_starts

__all__ = [
    "LEAST_EPS", "PARITY", "ROTATIONS", "UFUNCS", "NumPyBackend", "are_sound_squares", "bincount",
    "fill_blocks", "greatest", "greatest_as_unsigned", "is_accurate", "is_plain_range",
    "is_plain_repeat", "least", "run_starts",
]  # fmt: skip
