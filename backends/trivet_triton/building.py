"""Builds the kernels of a plan side by side, and loads them on a GPU.

Threads suffice, since most of a build is spent in LLVM, `ptxas` and the C compiler. Only the thread
that needs a kernel touches the GPU.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
import triton

from trivet.backend import fork_safe_lock
from trivet.fusion import Kernel
from trivet_triton.compiler import compile_for, set_up_compiler

_driver_lock = fork_safe_lock()


@dataclasses.dataclass(eq=False)
class Build:
    kernel: Kernel
    source: str
    code: Any = None
    """Triton's compiled kernel, from when it is built until it is loaded."""


class Builder:
    def __init__(self, device_index: int) -> None:
        self.device_index = device_index
        self._waiting = deque[Build]()
        # Both take a while, which the program can spend on its inputs.
        _in_background(_driver)
        _in_background(set_up_compiler)

    def add(self, kernel: Kernel, source: str) -> Build:
        self._waiting.append(build := Build(kernel, source))
        return build

    def load(self, build: Build) -> Any:
        """The build's code, on the device. A failure is not kept, so another call tries again."""
        with torch.cuda.device(self.device_index):
            if build.code is None:
                target = _driver().get_current_target()
                self._build_waiting(target)
            # One that failed beside the others is built again here, to raise its own error.
            code, build.code = build.code or _built(build, target), None
            _ = code.run  # which loads it on the current device
        return code

    def _build_waiting(self, target: Any) -> None:
        """After Ctrl-C, the builds that have begun run to their end, and the others wait on."""
        is_over = threading.Event()

        def work() -> None:
            while self._waiting and not is_over.is_set():
                with contextlib.suppress(Exception):
                    build = self._waiting.popleft()
                    build.code = _built(build, target)

        count = min(len(self._waiting), len(os.sched_getaffinity(0)))
        try:
            helpers = [_in_background(work) for _ in range(count - 1)]
            work()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        finally:
            is_over.set()


def _driver() -> Any:
    """Triton builds it with the C compiler."""
    with _driver_lock:
        return triton.runtime.driver.active


def _built(build: Build, target: Any) -> Any:
    code = compile_for(build.kernel, build.source, target)
    # Triton 3.6 builds a launcher for each signature with the C compiler, and keeps it on disk.
    _driver().launcher_cls(code.src, code.metadata)
    return code


def _in_background(work: Callable[[], object]) -> threading.Thread:
    """For work that is done again, with its errors, by whoever finds it missing.

    This is no executor, since those refuse work once the main thread has ended.
    """
    quietly = contextlib.suppress(Exception)

    def run() -> None:
        with quietly:
            work()

    # The context has the profiles, which count compiles.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[run])
    with quietly:  # a process that is exiting may start no thread
        thread.start()
    return thread
