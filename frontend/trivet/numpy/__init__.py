"""NumPy's functions on tensors: `import trivet.numpy as np`."""

# ruff: noqa: F401, F403
from numpy import (
    bool,
    complex64,
    complex128,
    float32,
    float64,
    inf,
    int8,
    int32,
    int64,
    nan,
    pi,
    uint8,
)

from trivet.numpy import fft, linalg, random
from trivet.numpy._calculus import *
from trivet.numpy._covariance import *
from trivet.numpy._elementwise import *
from trivet.numpy._histograms import *
from trivet.numpy._nans import *
from trivet.numpy._polynomials import *
from trivet.numpy._products import *
from trivet.numpy._quantiles import *
from trivet.numpy._reductions import *
from trivet.numpy._sets import *
from trivet.numpy._signals import *
from trivet.numpy._sorting import *
from trivet.numpy._stacking import *
from trivet.numpy._ufuncs import *
