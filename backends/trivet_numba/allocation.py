"""NumPy's memory as `trivet.fusion` sees it, and a pool that spares large results fresh pages."""

from __future__ import annotations

import collections
import weakref
from typing import Any, ClassVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from trivet.backend import DType
from trivet.fusion import Layout, Memory, Place

_ALIGNMENT = 64  # a cache line
_LEAST_POOLED = 1 << 17  # bytes; the C library keeps smaller blocks itself
_MOST_POOLED = 1 << 30
_MOST_BLOCKS = 64


class _Bytes:
    """A span of memory that lives as long as this does. Every array on it keeps this alive."""

    def __init__(self, owner: NDArray[Any], address: int, nbytes: int) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, False), "shape": (nbytes,), "typestr": "|u1", "version": 3,
        }  # fmt: skip

    def as_memory(self) -> Memory:
        interface: Any = self.__array_interface__
        return Memory(np.asarray(self), interface["data"][0], *interface["shape"])


class _Loan(_Bytes):
    free: ClassVar[collections.deque[NDArray[Any]]] = collections.deque()
    """Blocks that no array uses, oldest first. Finalisers run anywhere, so it takes no lock."""

    def __del__(self) -> None:
        free = self.free
        free.append(self.owner)
        try:
            while len(free) > _MOST_BLOCKS or sum(map(len, free.copy())) > _MOST_POOLED:
                free.popleft()
        except IndexError:  # another thread took the last
            pass


class Borrower(_Bytes):
    """What NumPy's views of a tensor's memory have as the `base` of their `base`."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory.owner, memory.address, memory.nbytes)
        self.memory = memory


def _block(nbytes: int) -> NDArray[Any]:
    """A free block that is at most an eighth too large, or else a new one."""
    free, skipped = _Loan.free, []
    try:
        while not nbytes <= len(block := free.pop()) <= nbytes + nbytes // 8:
            skipped.append(block)
    except IndexError:
        # As much goes as comes, so the pool never adds to the most that results have held at once.
        dropped = 0
        while skipped and dropped < nbytes:
            dropped += len(skipped.pop())
        block = np.empty(nbytes, np.uint8)
    free.extend(reversed(skipped))
    return block


def allocate(count: int, dtype: DType) -> Memory:
    nbytes = count * dtype.itemsize
    is_pooled = nbytes >= _LEAST_POOLED
    block = _block(nbytes + _ALIGNMENT) if is_pooled else np.empty(nbytes + _ALIGNMENT, np.uint8)
    address = -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT
    return (_Loan if is_pooled else _Bytes)(block, address, nbytes).as_memory()


def release() -> None:
    """Give the pool's memory back to the system."""
    _Loan.free.clear()


def place_of(array: NDArray[Any]) -> Place:
    """Where an aligned array lies."""
    low, high = byte_bounds(array)
    strides = tuple([stride // array.itemsize for stride in array.strides])
    offset = (array.ctypes.data - low) // array.itemsize
    return _Bytes(array, low, high - low).as_memory(), Layout(array.shape, strides, offset)


def array_at(place: Place, dtype: DType) -> NDArray[Any]:
    return _array_on(place[0].owner, place[1], dtype)


def lent_array_at(place: Place, dtype: DType) -> NDArray[Any]:
    """An array whose views may outlive the call. No result takes the memory while one does."""
    memory, layout = place
    if (borrower := memory.borrower and memory.borrower()) is None:
        memory.borrower = weakref.ref(borrower := Borrower(memory))
    return _array_on(np.asarray(borrower), layout, dtype)


def _array_on(buffer: NDArray[Any], layout: Layout, dtype: DType) -> NDArray[Any]:
    shape, strides, offset = layout
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    size = dtype.itemsize
    return np.ndarray(shape, dtype.numpy, buffer, offset * size, [s * size for s in strides])
