"""CUDA graphs."""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Iterator

import torch

from trivet.fusion import Memory, Report
from trivet_torch.support import IndexRecord, no_waits, streams, writing

_STREAMS = 32  # for each device, which torch hands out in turn
_one_capture = threading.Lock()  # is all that torch allows in a process
_copy_into = writing(torch.Tensor.copy_)
_upload_into = writing(lambda target, source: target.copy_(source, non_blocking=True))


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Garbage may hold graphs and kernels, and freeing one of those would ruin a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def graphs_for(record: IndexRecord) -> CudaGraphs | None:
    return CudaGraphs(record) if record.words.is_cuda else None


class CudaGraphs:
    def __init__(self, record: IndexRecord) -> None:
        self._record, self._device = record, record.words.device
        self._by_stream = weakref.WeakValueDictionary[int, torch.cuda.CUDAGraph]()

    def _unused_stream(self) -> torch.cuda.Stream | None:
        """Graphs of one stream share cuBLAS's workspace, which torch frees with any of them."""
        pool = (torch.cuda.Stream() for _ in range(_STREAMS))  # type: ignore[no-untyped-call]
        return next((each for each in pool if each.cuda_stream not in self._by_stream), None)

    def capture(self, launches: Callable[[], object]) -> Callable[[], object] | None:
        """The part that needs a GPU."""
        with torch.cuda.device(self._device):
            if (stream := self._unused_stream()) is None:
                return None
            graph = self._by_stream[stream.cuda_stream] = torch.cuda.CUDAGraph()
            capturing = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
            try:
                # After a failure, `capturing` does not put the thread's stream back.
                with torch.cuda.stream(stream), capturing:
                    launches()
            except RuntimeError:
                return None  # such as memory running out, where plain launches may still do
        return graph.replay

    def is_available(self) -> bool:
        """Within a user's capture a graph can be neither made nor run."""
        return not streams.is_capturing(self._device)

    def freeze(
        self, launches: Callable[[], object], checks: int
    ) -> Callable[[list[Report]], None] | None:
        record = self._record
        if checks > record.graph_capacity:
            return None

        def reporting_launches() -> None:
            with record.in_graph(checks):
                launches()

        # Outside inference mode, or torch's next capture must be in that mode too.
        with (
            record.lock,
            _one_capture,
            no_waits(self._device),
            _no_collection(),
            torch.inference_mode(False),
        ):
            replay = self.capture(reporting_launches)
        if replay is None:
            return None

        def run(reports: list[Report]) -> None:
            with record.lock:
                replay()
                if reports:
                    record.after_graph(reports)

        return run

    def copy(self, target: Memory, source: Memory, count: int) -> None:
        _copy_into(target.owner.as_strided((count,), (1,)), source.owner.as_strided((count,), (1,)))

    def upload(self, target: Memory, data: bytes) -> None:
        # CUDA has read memory that is not pinned by the time that the call returns.
        _upload_into(target.owner, torch.frombuffer(bytearray(data), dtype=torch.int64))
