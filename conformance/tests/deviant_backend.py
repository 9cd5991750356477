"""NumPy with the habits of an accelerator: it flushes subnormals, and its `exp` is 40 ulps off."""

import ml_dtypes
import numpy as np

from trivet.backend import OVERRIDES
from trivet_numpy.backend import NumPyBackend

COMPUTING = (
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "maximum",
    "minimum", "less", "less_equal", "equal", "atan2", "floor", "sqrt", "exp", "expm1", "log",
    "log1p", "sin", "cos", "tanh", "erf", "cast", "sum", "prod", "max", "min", "argmax", "argsort",
    "cumsum", "cumprod", "matmul",
)  # fmt: skip
right = NumPyBackend("cpu")


@np.errstate(all="ignore")
def flushed(x):
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "fV":
        return x
    is_subnormal = abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal
    return np.where(is_subnormal, x * x.dtype.type(0), x) if is_subnormal.any() else x


def flushing(method):
    return lambda self, *args: flushed(method(self, *map(flushed, args)))


@np.errstate(all="ignore")
def off_by(ulps, y):
    """Up or down as the last bit says. NumPy's own error and the rounding take up to 4 more."""
    if y.itemsize == 2:
        return y
    y = np.asarray(y)
    signs = np.where(y.view(f"u{y.itemsize}") & 1, 1, -1).astype(y.dtype)
    moved = y + signs * ulps * np.spacing(y * y.dtype.type(0.999))
    return np.where(np.isfinite(moved) & (moved * np.sign(y) > 0), moved, y)


def plain(name):
    return lambda self, *args: getattr(right, name)(*args)


def deviant(**members):
    """The class's attributes. These members take NumPy's place, and deviate in their turn."""
    members = {name: plain(name) for name in COMPUTING} | members
    exp = members["exp"]
    members["exp"] = lambda self, x: off_by(36, exp(self, x))
    capabilities = {
        n: call for n, call in right.overrides.items() if not OVERRIDES[n].has_definition
    }
    return {
        "overrides": capabilities,
        "elementwise": lambda *_: None,
        "flushes_subnormals": True,
        "ulps": {"exp": 40},
        **members,
        **{name: flushing(members[name]) for name in COMPUTING},
    }
