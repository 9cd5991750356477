"""A process to run code that may crash or hang, and that starts anew when it has."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeVar

T = TypeVar("T")

_LINES_OF_OUTPUT = 30


class WorkerError(Exception):
    """The worker crashed, hung, or raised where it should not."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Worker:
    """A fresh interpreter, never a fork, since CUDA and thread pools do not survive one."""

    def __init__(self, threads: int = 1) -> None:
        self.loaded: set[object] = set()
        """What its user has set up in the process. It is emptied when the process ends."""
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()
        self._starting = threading.Lock()
        self._is_killed = False

    def stream(self, timeout: float, steps: Callable[..., Iterable[T]], *args: Any) -> Iterator[T]:
        """What `steps(*args)` yields in the process, which has `timeout` seconds for each item."""
        process = self._running()
        assert process.stdin
        assert process.stdout
        since = time.monotonic()
        try:
            _send(process.stdin, (timeout, steps, args))
            while (reply := pickle.load(process.stdout))[0] == "item":
                yield reply[1]
                since = time.monotonic()
        except (EOFError, OSError, pickle.UnpicklingError):
            has_hung = time.monotonic() - since >= timeout
            raise WorkerError(self._post_mortem(process, timeout if has_hung else None)) from None
        except BaseException:
            self.close()  # its next replies would answer the wrong question
            raise
        if reply[0] == "error":
            raise WorkerError(reply[1])

    def kill(self) -> None:
        """End the process for good. Any thread may call this."""
        with self._starting:
            self._is_killed = True
            if self._process:
                self._process.kill()

    def close(self) -> None:
        """End the process. The next `stream` starts another."""
        if process := self._process:
            process.kill()
            with contextlib.suppress(BrokenPipeError):
                self._resources.close()
        self._process = None
        self.loaded.clear()

    def _running(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._is_killed:
                raise WorkerError("the run was stopped")
            if not self._process:
                self._output = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                threads = {"OMP_NUM_THREADS": str(self._threads)}
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._output,
                    env={**threads, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                    process_group=0,  # out of Ctrl-C's reach, which would look like a crash
                )
                self._process = self._resources.enter_context(process)
            return self._process

    def _post_mortem(self, process: subprocess.Popen[bytes], timeout: float | None) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        self._output.seek(0)
        lines = self._output.read().decode(errors="replace").splitlines()
        self.close()
        shown = [line for line in lines if line and not line.startswith("Extension modules:")]
        ending = f"hung: no answer in {timeout:g} s" if timeout else _ending(process.returncode)
        return "\n".join([f"the process {ending}", *shown[:_LINES_OF_OUTPUT]])


def _ending(status: int) -> str:
    return f"crashed: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The worker's own side. It ends when its parent does."""
    # The pipes move out of the way of whatever a backend prints or reads.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=replies.close)  # or a child would hide a crash
    faulthandler.enable(all_threads=False)
    while requests.peek(1):
        timeout, steps, args = pickle.load(requests)
        try:
            _begin_step(timeout)
            for item in steps(*args):
                _send(replies, ("item", item))
                _begin_step(timeout)
        except Exception:
            _send(replies, ("error", traceback.format_exc().rstrip()))
        else:
            _send(replies, ("done", None))
        faulthandler.cancel_dump_traceback_later()


def _begin_step(timeout: float) -> None:
    os.ftruncate(2, os.lseek(2, 0, os.SEEK_SET))  # keep only this step's output
    # The watchdog is a C thread, so it fires even while native code holds the interpreter's lock.
    faulthandler.dump_traceback_later(timeout, exit=True)
