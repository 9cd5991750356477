"""Locks that are never held by another thread when the process forks."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_forking = threading.local()


def fork_safe_lock() -> threading.RLock:
    """A reentrant lock. A fork waits for it, so that the child never finds it taken."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _before_fork() -> None:
    """A child must not inherit work that a thread it lacks has half done."""
    locks = list(_locks)
    while True:
        # Threads take these in orders of their own, so this waits only while it holds none.
        with contextlib.ExitStack() as held:
            for at, lock in enumerate(locks):
                if not lock.acquire(blocking=at == 0):
                    locks.insert(0, locks.pop(at))
                    break
                held.callback(lock.release)
            else:
                _forking.held = held.pop_all()
                return


def _after_fork() -> None:
    _forking.held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
