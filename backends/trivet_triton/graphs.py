"""CUDA graphs."""

from __future__ import annotations

from collections.abc import Callable

import torch

from trivet.backend import DType, IndexCheck
from trivet.fusion import Memory
from trivet_torch.index_record import IndexRecord
from trivet_triton.programs import record_slots


class CudaGraphs:
    def __init__(self, record: IndexRecord) -> None:
        self._record = record

    def capture(self, launches: Callable[[], object]) -> Callable[[], object] | None:
        """The part that needs a GPU."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._record.words.device):
            if torch.cuda.is_current_stream_capturing():
                return None  # the user is making a graph of their own
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            try:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    launches()
            except RuntimeError:
                return None  # a library call waits for the device, which no graph can
        return graph.replay

    def freeze(
        self, launches: Callable[[], object], checks: list[tuple[IndexCheck, DType]]
    ) -> Callable[[], bool] | None:
        record, distinct = self._record, list(dict.fromkeys(checks))
        with record.lock:
            slots = record_slots(record, distinct)
            replay = self.capture(launches)
        if replay is None:
            return None

        def run() -> bool:
            with record.lock:
                # Asking again also tells the record that the next read must look at it.
                is_current = record_slots(record, distinct) == slots
                if is_current:
                    replay()
                return is_current

        return run

    def copy(self, target: Memory, source: Memory) -> None:
        count = (target.nbytes // target.owner.itemsize,)
        target.owner.as_strided(count, (1,)).copy_(source.owner.as_strided(count, (1,)))
