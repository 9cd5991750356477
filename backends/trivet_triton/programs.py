"""Rendered kernels, ready to launch on a GPU or in the interpreter."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

from trivet.backend import Scalar, record_compile
from trivet.fusion import Kernel, Launch, Report
from trivet_torch.support import IndexRecord
from trivet_triton import interpreter
from trivet_triton.building import Builder
from trivet_triton.compiler import load_function
from trivet_triton.render import parameters, render

Start = Callable[..., None]

_INTERPRETED_PROGRAMS = 4
_INTERPRETED_TILE = 1 << 18


def _after_reset(reset: Start, search: Start) -> Start:
    def start(*arguments: Scalar) -> None:
        reset(*arguments, 1)
        search(*arguments, 0)

    return start


class TritonProgram(ABC):
    def __init__(self, kernel: Kernel, record: IndexRecord) -> None:
        self.kernel = kernel
        self.record = record
        self.source = render(kernel)

    @abstractmethod
    def starter(self, rows: int, repeats: int, parts: int) -> Start:
        """A function of the run-time arguments that starts the work on `repeats` runs of rows."""

    def bind(self, sizes: Sequence[int]) -> Launch:
        kernel, words = self.kernel, self.record.words
        parts = kernel.parts(sizes)
        count = sizes[kernel.kept_count.position]
        rows = sizes[kernel.kept[-1].position] if kernel.strips else count
        start = self.starter(rows, count // rows, parts)
        if kernel.flag is not None:
            start = _after_reset(self.starter(1, 1, 1), start)
        first_word, word_size = words.data_ptr(), words.element_size()

        def launch(addresses: list[int], scalars: list[Scalar], checks: list[Report]) -> None:
            if not checks:
                return start(*addresses, *scalars, *sizes)
            # Naming `self` also keeps the code loaded: Triton unloads a kernel that is dropped.
            with self.record.lock:
                reports = [first_word + word_size * at for at in self.record.take(checks)]
                return start(*addresses, *scalars, *reports, *sizes)

        return launch


class CompiledProgram(TritonProgram):
    """It is built at its first use, together with all others that are waiting by then."""

    def __init__(self, kernel: Kernel, record: IndexRecord, builder: Builder) -> None:
        super().__init__(kernel, record)
        self._build, self._builder = builder.add(kernel, self.source), builder

    @functools.cached_property
    def compiled(self) -> Any:
        return self._builder.load(self._build)

    def starter(self, rows: int, repeats: int, parts: int) -> Start:
        # `compiled.run` is what `kernel[grid](...)` ends in, at a third of the host time.
        run, index = self.compiled.run, self._builder.device_index
        current_device, current_stream = (
            torch._C._cuda_getDevice,
            torch._C._cuda_getCurrentRawStream,
        )
        programs = triton.cdiv(rows, self.kernel.rows) * repeats
        tile = self.kernel.rows, self.kernel.columns
        code = self.compiled.function, self.compiled.packed_metadata, None, None, None

        def start(*arguments: Scalar) -> None:
            if current_device() == index:
                run(programs, parts, 1, current_stream(index), *code, *arguments, *tile)
            else:
                with torch.cuda.device(index):
                    start(*arguments)

        return start


class InterpretedProgram(TritonProgram):
    def __init__(self, kernel: Kernel, record: IndexRecord) -> None:
        super().__init__(kernel, record)
        record_compile()
        self.function = load_function(self.source, has_ptx=False)
        self.types = [parameter.type for parameter in parameters(kernel)]

    def starter(self, rows: int, repeats: int, parts: int) -> Start:
        # The interpreter pays by the program, not by the element, so its programs take more rows.
        columns = self.kernel.columns
        share = triton.next_power_of_2(
            triton.cdiv(rows, triton.cdiv(_INTERPRETED_PROGRAMS, repeats))
        )
        tile_rows = max(self.kernel.rows, min(share, _INTERPRETED_TILE // columns))
        grid = triton.cdiv(rows, tile_rows) * repeats, parts
        return lambda *arguments: interpreter.run(
            self.function, grid, zip(arguments, self.types), (tile_rows, columns)
        )
