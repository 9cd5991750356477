"""NumPy's memory as `trivet.fusion` sees it, and a pool that spares large results fresh pages."""

from __future__ import annotations

import collections
import ctypes
import weakref
from typing import Any, ClassVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from trivet.backend import DType
from trivet.fusion import Layout, Lazy, Memory, Place

_ALIGNMENT = 64  # a cache line
_LEAST_POOLED = 1 << 17  # bytes; the C library keeps smaller blocks itself
_new = tuple.__new__  # which skips the Python of a named tuple's own
_first_byte: Any = ctypes.c_char.from_buffer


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
    # The limits are here because a finaliser may run at exit, after the module's names are cleared.
    most_blocks, most_bytes = 64, 1 << 30

    def __del__(self) -> None:
        free = self.free
        free.append(self.owner)
        try:
            while len(free) > self.most_blocks or sum(map(len, free.copy())) > self.most_bytes:
                free.popleft()
        except IndexError:  # another thread took the last
            pass


class Borrower(_Bytes):
    """What NumPy's views of a tensor's memory have as the `base` of their `base`."""

    def __init__(self, lender: Lazy, memory: Memory) -> None:
        super().__init__(memory.owner, memory.address, memory.nbytes)
        self.memory, self.lender = memory, weakref.ref(lender)
        # Other arrays may lie on the same memory. Their borrowers keep the first one alive.
        self._first = memory.loan and memory.loan()
        if self._first is None:
            memory.loan = weakref.ref(self)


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


def _address(block: NDArray[Any]) -> int:
    """In a fifth of the time that `block.ctypes.data` takes."""
    return ctypes.addressof(_first_byte(block))


def allocate(count: int, dtype: DType) -> Memory:
    nbytes = count * dtype.itemsize
    is_pooled = nbytes >= _LEAST_POOLED
    block = _block(nbytes + _ALIGNMENT) if is_pooled else np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = _address(block)
    skipped = -start % _ALIGNMENT
    if is_pooled:
        return _Loan(block, start + skipped, nbytes).as_memory()
    return Memory(block[skipped:], start + skipped, nbytes)


def release() -> None:
    """Give the pool's memory back to the system."""
    _Loan.free.clear()


def place_of(array: NDArray[Any]) -> Place:
    """Where an aligned array lies."""
    size = array.itemsize
    strides = tuple([stride // size for stride in array.strides])
    if array.flags.carray and array.size:
        block = np.ndarray(array.nbytes, np.uint8, array)
        return Memory(block, _address(block), len(block)), _new(Layout, (array.shape, strides, 0))
    low, high = byte_bounds(array)
    offset = (array.ctypes.data - low) // size
    return _Bytes(array, low, high - low).as_memory(), Layout(array.shape, strides, offset)


def array_at(place: Place, dtype: DType) -> NDArray[Any]:
    return _array_on(place[0].owner, place[1], dtype)


def lent_array(x: Lazy, memory: Memory) -> NDArray[Any]:
    """An array whose views may outlive the call. No result takes the memory while one does."""
    return _array_on(np.asarray(Borrower(x, memory)), x.layout, x.dtype)


def _array_on(buffer: NDArray[Any], layout: Layout, dtype: DType) -> NDArray[Any]:
    shape, strides, offset = layout
    if 0 in shape:
        return np.empty(shape, dtype.numpy)
    size = dtype.itemsize
    return np.ndarray(shape, dtype.numpy, buffer, offset * size, [s * size for s in strides])
