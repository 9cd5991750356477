"""Where device code leaves a bad index, for the host to find after its next wait."""

from __future__ import annotations

from collections import OrderedDict

import torch

from trivet.backend import IndexCheck, fork_safe_lock
from trivet_torch.waiting import wait_for

_WORDS = 1024
_RECENT = 256  # slots that outlive a full table: one kernel takes several before it launches


class IndexRecord:
    """One word for each check in use. A bad index is never 0, so 0 means clean.

    Hold `lock` from `slot` until the code that stores to the slot is launched. Otherwise another
    thread could look in between, find nothing, and never look again.
    """

    def __init__(self, device: torch.device) -> None:
        with torch.inference_mode(False):  # or the words could be cleared in that mode only
            self.words = torch.zeros(_WORDS, dtype=torch.int64, device=device)
        self.lock = fork_safe_lock()
        self._slots: OrderedDict[tuple[IndexCheck, bool], int] = OrderedDict()  # oldest use first
        self._free = list(range(_WORDS))
        self._found: list[Exception] = []
        self._needs_look = False

    def slot(self, check: IndexCheck, unsigned: bool) -> int:
        """The word for an index that fails `check`. Ask again for every launch."""
        key = check, unsigned
        with self.lock:
            if key in self._slots:
                self._slots.move_to_end(key)
            else:
                if not self._free:
                    self._make_room()
                self._slots[key] = self._free.pop()
            self._needs_look = True
            return self._slots[key]

    def raise_if_bad(self) -> None:
        """Raise, once, for the bad indices stored so far."""
        if not self._needs_look:
            return
        with self.lock:
            self._collect()
            found, self._found, self._needs_look = self._found, [], False
        if found:
            for other in found[1:]:
                found[0].add_note(f"Also: {other}")
            raise found[0]

    def _collect(self) -> None:
        wait_for(self.words.device)
        words = self.words.cpu().numpy()
        if words.any():
            for (check, unsigned), slot in self._slots.items():
                if index := int(words[slot]):
                    self._found.append(check.error(index % 2**64 if unsigned else index))
            self.words.zero_()

    def _make_room(self) -> None:
        self._collect()
        while len(self._slots) > _RECENT:
            self._free.append(self._slots.popitem(last=False)[1])
