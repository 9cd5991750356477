"""Reading safetensors files. The library checks the header, and NumPy allocates the arrays.

The library's own reader panics when memory runs out.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trivet.types import dtypes
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetValueError, UnsupportedError
from trivet.types.layout import Shape

_LENGTH_BYTES = 8  # a file begins with the length of its header
_ATTEMPTS = 16  # some file systems give a file another identity each time that it is asked for
_DTYPES = {
    "BOOL": dtypes.bool,
    **{f"I{bits}": dtype for bits, dtype in dtypes.SIGNED.items()},
    **{f"U{bits}": dtype for bits, dtype in dtypes.UNSIGNED.items()},
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


class Entry(NamedTuple):
    dtype: DType
    shape: Shape
    offset: int


class SafetensorsFile:
    """An open file. Its errors begin with `place`."""

    def __init__(self, place: str, file: BinaryIO, header: Any) -> None:
        self.place, self._file = place, file
        self.metadata: dict[str, str] = header.metadata() or {}
        self.entries: dict[str, Entry] = {}
        offset = _LENGTH_BYTES + int.from_bytes(file.read(_LENGTH_BYTES), "little")
        for key in header.offset_keys():  # the format allows no gap between tensors
            described = header.get_slice(key)
            if (dtype := _DTYPES.get(code := described.get_dtype())) is None:
                raise UnsupportedError(
                    f"{place}: {key!r} has dtype {code}, which trivet cannot load"
                )
            shape = tuple(described.get_shape())
            self.entries[key] = Entry(dtype, shape, offset)
            offset += math.prod(shape) * dtype.itemsize

    def read(self, key: str) -> NDArray[Any]:
        """The elements of a tensor, along one axis."""
        dtype, shape, offset = self.entries[key]
        raw = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        self._file.seek(offset)
        if self._file.readinto(raw) < raw.size:  # type: ignore[attr-defined]
            raise TrivetValueError(f"{self.place} was cut short while {key!r} was being read")
        if dtype.is_bool:
            np.minimum(raw, 1, out=raw)  # backends rely on bytes of 0 and 1
        array = raw.view(dtype.numpy)
        return array if np.little_endian else array.byteswap(inplace=True)


@contextlib.contextmanager
def open_safetensors(place: str, path: str) -> Iterator[SafetensorsFile]:
    from safetensors import safe_open

    for attempts_left in reversed(range(_ATTEMPTS)):
        with open(path, "rb") as file, safe_open(path, "numpy", backend="pread") as header:
            # A save that replaced the file between these two calls has left each with its own.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)) or not attempts_left:
                yield SafetensorsFile(place, file, header)
                return
