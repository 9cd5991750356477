"""What trivet adds to small calls, and to a program's start."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from .comparison import measure
from .contenders import Contender
from .workload import Array, Draw, Spelling, Workload

_IMPORT = (
    "import time, numpy; start = time.perf_counter(); import trivet; "
    "print(time.perf_counter() - start)"
)


def _inputs(draw: Draw) -> tuple[Array, ...]:
    return draw.floats(12), draw.floats(12), draw.indices(12, 5), draw.floats(12) > 0.5


def _call(name: str, spelling: Spelling, **own: Spelling) -> Workload:
    """A call that is spelled alike in all libraries but those in `own`."""
    spellings: dict[str, Any] = dict.fromkeys(("trivet", "numpy", "torch", "jax"), spelling) | own
    return Workload(f"overhead: {name}", _inputs, rtol=1e-6, **spellings)


CALLS = [
    _call("add", lambda xp, x, y, i, mask: x + y),
    _call("add a scalar", lambda xp, x, y, i, mask: x + 1.5),
    _call("divide", lambda xp, x, y, i, mask: x / y),
    _call("compare", lambda xp, x, y, i, mask: x < y),
    _call("compare with a scalar", lambda xp, x, y, i, mask: x > 0.5),
    _call("exp", lambda xp, x, y, i, mask: xp.exp(x)),
    _call("where", lambda xp, x, y, i, mask: xp.where(mask, x, y)),
    _call("sum", lambda xp, x, y, i, mask: x.sum()),
    _call("slice", lambda xp, x, y, i, mask: x[2:9]),
    _call("reshape", lambda xp, x, y, i, mask: x.reshape((3, 4))),
    _call(
        "take",
        lambda xp, x, y, i, mask: x.take(i),
        trivet=lambda tv, x, y, i, mask: tv.take(x, i),
    ),
    _call("matmul", lambda xp, x, y, i, mask: x @ y),
]


def table(
    calls: list[Workload], own: Contender, library: Contender, seed: int, seconds: float
) -> Iterator[list[str]]:
    yield ["call on 12 elements", f"{own.name} us", f"{library.name} us", "added us"]
    for call in calls:
        times = measure(call, [own, library], Draw(seed, "tiny", call.name), seconds)
        ours, theirs = times.values()
        yield [call.name, *[f"{time * 1e6:.2f}" for time in (ours, theirs, ours - theirs)]]


def import_seconds() -> float:
    """The time of `import trivet`, from bytecode, in a new process that has imported NumPy."""
    command = [sys.executable, "-c", _IMPORT]
    with tempfile.TemporaryDirectory() as cache:
        caching = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        _, *times = [float(subprocess.check_output(command, env=caching)) for _ in range(6)]
    return statistics.median(times)
