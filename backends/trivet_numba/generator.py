"""Kernel descriptions as compiled programs."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Collection, Sequence

from trivet.backend import DType, Scalar
from trivet.fusion import Kernel, Launch, Program
from trivet_numba import allocation
from trivet_numba.compiler import Address, address_of, define
from trivet_numba.lanes import packing
from trivet_numba.render import render
from trivet_numba.threads import Job
from trivet_numba.tiling import adapted, rows_in_a_task, tiling, transposing


class NumbaGenerator:
    atomic_dtypes: Collection[DType] = ()
    tiling = staticmethod(tiling)
    transposing = staticmethod(transposing)
    adapted = staticmethod(adapted)
    allocate = staticmethod(allocation.allocate)

    def compile(self, kernel: Kernel) -> Program:
        return _Program(kernel)


@functools.lru_cache(maxsize=4096)
def _address(source: str) -> Address:
    """Each launch asks anew, so this bounds the loaded code however many plans are kept.

    Descriptions that differ only in alignment or divisibility have one source.
    """
    return address_of(define(source))


class _Program:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.source = render(kernel)

    def bind(self, sizes: Sequence[int]) -> Launch:
        kernel, source = self.kernel, self.source
        rows = sizes[kernel.kept_count.position]
        part_length = sizes[(kernel.part_length or kernel.reduced_count).position]
        formats = "Q" * len(kernel.buffers)
        formats += "".join(map(packing, kernel.scalars)) + "q" * len(sizes)
        rows_each = rows_in_a_task(kernel.rows, part_length)
        job = Job(formats, rows, rows_each, kernel.parts(sizes))

        def launch(addresses: list[int], scalars: list[Scalar], _: object) -> None:
            if kernel.flag is not None:
                ctypes.memset(addresses[kernel.instructions[-1].detail], kernel.flag, 1)
            job.run(_address(source), *addresses, *scalars, *sizes)

        return launch
