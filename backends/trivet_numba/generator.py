"""Kernel descriptions as compiled programs."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Collection, Sequence

from trivet.backend import DType, IndexCheck, Scalar
from trivet.fusion import Kernel, Launch, Program
from trivet_numba import allocation
from trivet_numba.compiler import address_of, define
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

    def __init__(self) -> None:
        self.errors: dict[IndexCheck, Exception] = {}
        """For bad indices that kernels have met, and that nobody has been told of."""

    def compile(self, kernel: Kernel) -> Program:
        return _Program(kernel, self.errors)


@functools.lru_cache(maxsize=4096)
def _address(source: str) -> int:
    """Descriptions that differ only in alignment or divisibility have one source."""
    return address_of(define(source))


class _Program:
    def __init__(self, kernel: Kernel, errors: dict[IndexCheck, Exception]) -> None:
        self.kernel, self.errors = kernel, errors
        self.source = render(kernel)
        self.address = _address(self.source)

    def bind(self, sizes: Sequence[int]) -> Launch:
        kernel, errors = self.kernel, self.errors
        rows = sizes[kernel.kept_count.position]
        part_length = sizes[(kernel.part_length or kernel.reduced_count).position]
        clean_words = [0] * kernel.reports
        formats = "q" * len(clean_words) + "Q" * len(kernel.buffers)
        formats += "".join(map(packing, kernel.scalars)) + "q" * len(sizes)
        rows_each = rows_in_a_task(kernel.rows, part_length)
        job = Job(self.address, formats, rows, rows_each, kernel.parts(sizes))

        def launch(
            addresses: list[int], scalars: list[Scalar], checks: list[tuple[IndexCheck, DType]]
        ) -> None:
            if kernel.flag is not None:
                ctypes.memset(addresses[kernel.instructions[-1].detail], kernel.flag, 1)
            words = job.run(*clean_words, *addresses, *scalars, *sizes)
            for at, (check, dtype) in enumerate(checks, -len(formats)):
                if index := words[at]:
                    is_unsigned = dtype.category == "unsigned"
                    errors[check] = check.error(index % 2**64 if is_unsigned else index)

        return launch
