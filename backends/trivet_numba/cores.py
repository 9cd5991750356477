"""How many threads the user, the affinity and a container's quota allow."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

_CONTROL_GROUP = Path("/sys/fs/cgroup")
# Between them, the files of each version give a quota and its period.
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")


def thread_count() -> int:
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            return int(first)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, _cores_in_quota() or cores)


def _cores_in_quota() -> int | None:
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join((_CONTROL_GROUP / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None
    return None
