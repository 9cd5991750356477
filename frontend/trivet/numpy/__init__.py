"""NumPy's functions on tensors: `import trivet.numpy as np`."""

# ruff: noqa: F401, F403
from typing import TYPE_CHECKING

from trivet.numpy import fft, lib, linalg, random
from trivet.numpy._calculus import *
from trivet.numpy._callbacks import *
from trivet.numpy._constants import *
from trivet.numpy._covariance import *
from trivet.numpy._creation import *
from trivet.numpy._editing import *
from trivet.numpy._elementwise import *
from trivet.numpy._grids import *
from trivet.numpy._histograms import *
from trivet.numpy._host import *
from trivet.numpy._indexing import *
from trivet.numpy._layouts import *
from trivet.numpy._matrices import *
from trivet.numpy._nans import *
from trivet.numpy._polynomials import *
from trivet.numpy._products import *
from trivet.numpy._quantiles import *
from trivet.numpy._ranges import *
from trivet.numpy._reductions import *
from trivet.numpy._selection import *
from trivet.numpy._sets import *
from trivet.numpy._shapes import *
from trivet.numpy._signals import *
from trivet.numpy._sorting import *
from trivet.numpy._stacking import *
from trivet.numpy._types import *
from trivet.numpy._ufuncs import *

if not TYPE_CHECKING:  # or a type checker would accept every name
    from trivet.numpy._missing import missing_name as __getattr__

    __all__ = sorted(name for name in globals() if name[0] != "_" and name != "TYPE_CHECKING")
