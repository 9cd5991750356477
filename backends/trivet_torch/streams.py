"""A device's current stream. The CPU has none, and no index."""

from __future__ import annotations

from collections.abc import Callable

import torch


def stream_handle(device: torch.device) -> int | None:
    """What tells streams apart, at a tenth of the cost of `current_stream`."""
    return None if (index := device.index) is None else torch._C._cuda_getCurrentRawStream(index)


def current_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.current_stream(device)


def is_capturing(device: torch.device) -> bool:
    """Whether this thread's work goes into a CUDA graph, and so has not run when it returns."""
    return device.index is not None and torch.cuda.is_current_stream_capturing()


def capture_test(device: torch.device) -> Callable[[], object] | None:
    """`is_capturing`, cheap enough for every operation: the default stream, 0, never captures."""
    if (index := device.index) is None:
        return None
    current = torch._C._cuda_getCurrentRawStream
    return lambda: current(index) and is_capturing(device)
