"""A whole backend over another array library: array-api-strict, which has only the standard.

    python examples/array_api_backend.py

The standard has no `bitcast`, `erf` or `scatter`. Where a library has its own, call those; here
they are NumPy's and SciPy's, on the same memory.
"""

import inspect
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import array_api_strict as xp
import numpy as np
import scipy.special
from numpy.typing import NDArray

import trivet as tv
from trivet.backend import REAL_DTYPES, Checks, DType, LibraryBackend, Reduce, register_backend

NATIVE = {dtype: getattr(xp, dtype.name) for dtype in REAL_DTYPES if not dtype.is_half}
OWN = {native: dtype for dtype, native in NATIVE.items()}
UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
# No primitive may warn, and this library passes on NumPy's warnings.
silent = np.errstate(all="ignore")
FUNCTIONS = {
    name: silent(function) for name, function in inspect.getmembers(xp, inspect.isfunction)
}


class StrictBackend(LibraryBackend):
    xp = SimpleNamespace(**FUNCTIONS)
    dtypes = tuple(NATIVE)

    def native_dtype(self, dtype: DType) -> Any:
        return NATIVE[dtype]

    def dtype_of(self, x: Any) -> DType:
        return OWN[x.dtype]

    def from_host(self, array: NDArray[Any], donate: bool) -> Any:
        return xp.asarray(array, copy=None if donate else True)

    def to_host(self, x: Any) -> NDArray[Any]:
        return np.from_dlpack(x).copy()

    def bitcast(self, x: Any, dtype: DType) -> Any:
        return xp.asarray(self.to_host(x).view(dtype.numpy))

    def erf(self, x: Any) -> Any:
        return xp.asarray(scipy.special.erf(np.from_dlpack(x)))

    def pow(self, a: Any, b: Any) -> Any:
        power = super().pow(a, b)
        if self.dtype_of(a).is_integer:
            return power
        # The suite found this: the library takes a square root for 0.5, wrong at -inf and -0.
        return xp.where((b == 0.5) & ((a == 0) | xp.isinf(a)), xp.abs(a), power)

    @silent
    def scatter(
        self, x: Any, indices: Sequence[Any], updates: Any, reduce: Reduce | None, checks: Checks
    ) -> Any:
        key = tuple(map(self.to_host, map(self.checked_index, indices, checks)))
        target, values = np.from_dlpack(x), np.from_dlpack(updates)
        if reduce is None:
            target[key] = values
        else:
            # In runs of one slot, which NumPy adds pairwise: a long sum in a row would stall.
            slots = np.ravel_multi_index(key, target.shape[: len(key)])
            order = np.argsort(slots, stable=True)
            starts = np.flatnonzero(np.diff(slots[order], prepend=-1))
            key = tuple(index[order[starts]] for index in key)
            combine = UFUNCS[reduce]
            target[key] = combine(target[key], combine.reduceat(values[order], starts))
        return x


if __name__ == "__main__":
    tv.set_backend(register_backend("strict", StrictBackend))
    x = tv.random.normal(tv.random.key(0), (2, 3))
    print(tv.grad(lambda x: tv.sum(tv.nn.softmax(x, axis=1)[:, 0]))(x))
