"""The parts of complex numbers."""

from __future__ import annotations

import numpy as np

from trivet_conformance.specs._elementwise import unary

SPECS = [
    *unary("real", lambda x: x.real.copy()),
    *unary("imag", lambda x: x.imag.copy()),
    *unary("conj", lambda x: np.conj(x).astype(x.dtype)),
]
