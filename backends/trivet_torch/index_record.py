"""Where device code leaves a bad index, and how the host learns of it without a wait."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trivet.backend import fork_safe_lock
from trivet.backend.verdicts import Doubts, Report, Verdict, failures, raise_for, verdicts_under
from trivet_torch import streams
from trivet_torch.waiting import wait_for

# The words of plain launches, of the graph that is running, and of users' own graphs.
_PLAIN, _GRAPH, _STANDING = range(1024), range(1024, 2048), range(2048, 3072)
_BATCH = 32  # words that are fetched together
_FAILURES_KEPT = 1024  # for `raise_unreported`

Entry = tuple[int, Report]  # a word, and what it stands for


class _Fetch(NamedTuple):
    """A copy of the words that is on its way to the host."""

    entries: list[Entry]
    words: Tensor
    arrival: Any
    """A CUDA event, or None if the copy is there."""


class IndexRecord:
    """A word for each check that has started. A bad index is never 0, so 0 means clean.

    Hold `lock` from `take` until the code that stores to the words is launched. Otherwise another
    thread could fetch them in between, and find nothing.
    """

    graph_capacity = len(_GRAPH)

    def __init__(self, device: torch.device) -> None:
        # An upload waits, unlike a fill, so any stream may use the words.
        with torch.inference_mode(False):  # or the words could be cleared in that mode only
            self.words = torch.zeros(_STANDING.stop, dtype=torch.int64, device="cpu").to(device)
        self.lock = fork_safe_lock()
        self._device = device
        self._free = list(_PLAIN)
        self._started: list[Entry] = []  # all on one stream, and not yet fetched
        self._stream: Any = None
        self._stream_handle: int | None = None
        self._fetches: deque[_Fetch] = deque()
        self._standing: list[Entry] = []
        self._graph_words: Iterator[int] | None = None
        self._failed: deque[Verdict] = deque(maxlen=_FAILURES_KEPT)

    def take(self, reports: Sequence[Report]) -> list[int]:
        """The position of a clean word for each, for one launch on the current stream."""
        if self._graph_words:
            return [next(self._graph_words) for _ in reports]
        if streams.is_capturing(self._device):
            return [self._take_standing(report) for report in reports]
        self._follow_stream()
        if len(self._started) >= _BATCH:
            self._fetch()
            self._read_arrived()
        if len(self._free) < len(reports):  # the device is a thousand lookups behind
            self._read_all()
        positions = [self._free.pop() for _ in reports]
        self._await(positions, reports)
        return positions

    def _take_standing(self, report: Report) -> int:
        """A user's graph may run again at any time, so its verdicts stay open."""
        position = _STANDING[len(self._standing) % len(_STANDING)]
        self._standing.append((position, report))
        report.verdict.unread.add(position)
        return position

    @contextlib.contextmanager
    def in_graph(self, count: int) -> Iterator[None]:
        """For the capture of launches that take `count` words. Such graphs never run together."""
        self._graph_words = iter(_GRAPH)
        try:
            if count:
                self.words[_GRAPH.start : _GRAPH.start + count].zero_()
            yield
        finally:
            self._graph_words = None

    def after_graph(self, reports: Sequence[Report]) -> None:
        """A graph has been started, and its words stand for these, until the next one starts."""
        self._follow_stream()
        self._read_arrived()
        self._await(_GRAPH, reports)
        self._fetch()

    def verify(self, doubts: Doubts) -> None:
        """Raise if any of these verdicts finds a bad index. It waits only for one that is open."""
        is_open = any(verdict.unread for verdict in verdicts_under(doubts))
        if is_open and not streams.is_capturing(self._device):
            self._read_all()
        raise_for(failures(doubts))

    def raise_unreported(self) -> None:
        """Raise, once, for bad indices in the calls of this thread and of ended ones."""
        with self.lock:
            self._read_all()
            news = [verdict for verdict in self._failed if verdict.is_news]
            due = {verdict for verdict in news if verdict.concerns_this_thread}
            waiting = [v for v in self._failed if v not in due and v.thread not in v.told]
            self._failed = deque(waiting, _FAILURES_KEPT)
        raise_for([verdict for verdict in failures(due) if verdict.is_news])

    def _follow_stream(self) -> None:
        if (handle := streams.stream_handle(self._device)) != self._stream_handle:
            self._fetch()
            self._stream, self._stream_handle = streams.current_stream(self._device), handle

    def _await(self, positions: Sequence[int], reports: Sequence[Report]) -> None:
        for position, report in zip(positions, reports):
            self._started.append((position, report))
            report.verdict.unread.add(position)

    def _fetch(self) -> None:
        if not self._started:
            return
        if self._stream is None:
            fetch = _Fetch(self._started, self.words.clone(), None)
        else:
            with torch.cuda.stream(self._stream):
                words = self.words.to("cpu", non_blocking=True)
            fetch = _Fetch(self._started, words, self._stream.record_event())
        self._started = []
        self._fetches.append(fetch)

    def _read_arrived(self) -> None:
        fetches = self._fetches
        while fetches and (fetches[0].arrival is None or fetches[0].arrival.query()):
            self._read_oldest()

    def _read_all(self) -> None:
        with self.lock:
            self._fetch()
            while self._fetches:
                if arrival := self._fetches[0].arrival:
                    arrival.synchronize()
                self._read_oldest()
            if self._standing:
                wait_for(self._device)
                self._note_bad(self._standing, self.words.cpu())

    def _read_oldest(self) -> None:
        entries, words, _ = self._fetches[0]
        used = [position for position in self._note_bad(entries, words) if position in _PLAIN]
        for position in used:
            self.words[position].zero_()
        if used:
            wait_for(self._device)  # since any stream may take them next
        for position, report in entries:
            report.verdict.unread.discard(position)
            if report.verdict.sources:
                report.verdict.let_go()
        self._fetches.popleft()
        self._free += [position for position, _ in entries if position in _PLAIN]

    def _note_bad(self, entries: list[Entry], words: Tensor) -> list[int]:
        """Tell the verdicts of the bad indices among the words, and give their positions."""
        values, positions = words.numpy(), []
        for position, (verdict, check, dtype) in entries:
            if index := values.item(position):
                positions.append(position)
                if verdict.found is None:
                    verdict.found = check, index % 2**64 if dtype.category == "unsigned" else index
                    self._failed.append(verdict)
        return positions
