"""Waits for a whole GPU, which CUDA refuses while any thread captures a graph on it."""

from __future__ import annotations

import threading

import torch

_locks: dict[torch.device, threading.RLock] = {}


def no_waits(device: torch.device) -> threading.RLock:
    """While it is held, other threads put their waits off."""
    return _locks.setdefault(device, threading.RLock())


def wait_for(device: torch.device) -> None:
    """Wait for every stream of the device, not only this thread's."""
    if device.type == "cuda":
        with no_waits(device):
            torch.cuda.synchronize(device)
