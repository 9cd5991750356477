"""Kernel descriptions as compiled programs."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import cast

from trivet.backend import DType
from trivet.fusion import Kernel, Launch, Memory, Program
from trivet_numba import allocation
from trivet_numba.backlog import BACKLOG
from trivet_numba.compiler import address_of
from trivet_numba.lanes import packing
from trivet_numba.launching import Code, Steps, chain
from trivet_numba.render import render
from trivet_numba.tiling import adapted, least_task, rows_in_a_task, tiling, transposing


class NumbaGenerator:
    atomic_dtypes: Collection[DType] = ()
    tiling = staticmethod(tiling)
    transposing = staticmethod(transposing)
    adapted = staticmethod(adapted)

    @staticmethod
    def allocate(count: int, dtype: DType) -> Memory:
        memory = allocation.allocate(count, dtype)
        if BACKLOG.holder:
            BACKLOG.keep(memory)
        return memory

    def compile(self, kernel: Kernel) -> Program:
        return _Program(kernel)

    def chain(self, launches: Sequence[Launch]) -> Launch:
        """One launch for all of these in order. It takes their addresses and scalars, joined."""
        return chain(cast("Sequence[Steps]", launches))


class _Program:
    def __init__(self, kernel: Kernel) -> None:
        # Descriptions that differ only in alignment or divisibility have one source.
        self.source = source = render(kernel)
        self._code = Code(
            source,
            lambda: address_of(source),
            len(kernel.buffers),
            "".join(map(packing, kernel.scalars)),
            len(kernel.sizes),
            (-1, 0) if kernel.flag is None else (kernel.instructions[-1].detail, kernel.flag),
        )
        counts = kernel.kept_count, kernel.reduced_count, kernel.part_length or kernel.reduced_count
        self._counts = operator.itemgetter(*[count.position for count in counts])
        self._tile_rows, self._least_task = kernel.rows, least_task(kernel)
        self._band = kernel.band

    def bind(self, sizes: Sequence[int]) -> Launch:
        rows, row_length, part_length = self._counts(sizes)
        if self._band:
            return self._code.bind(rows, sizes[self._band.position], 1, sizes)
        rows_each = rows_in_a_task(rows, part_length, self._tile_rows, self._least_task)
        return self._code.bind(rows, rows_each, -(-row_length // part_length), sizes)
