"""Index checks. On CUDA torch asserts on a bad index, which ruins the context for good."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from trivet.backend import Checks, IndexCheck, check_host_indices
from trivet.backend.verdicts import Report, Verdict
from trivet_torch.index_record import IndexRecord
from trivet_torch.transfer import FROM_TORCH


class Reporter:
    """Leaves the bad indices of one call in the record, for its verdict."""

    def __init__(self, record: IndexRecord, verdict: Verdict) -> None:
        self._record, self.verdict = record, verdict
        self.is_used = False

    def report(self, check: IndexCheck, dtype: torch.dtype, is_bad: Tensor, index: Tensor) -> None:
        record, self.is_used = self._record, True
        with record.lock:
            (position,) = record.take([Report(self.verdict, check, FROM_TORCH[dtype])])
            word = record.words[position]
            torch.where(is_bad, index, word, out=word)


def are_int64(indices: Sequence[Tensor]) -> bool:
    for index in indices:  # noqa: SIM110
        if index.dtype is not torch.int64:
            return False
    return True


def resolve(
    indices: Sequence[Tensor], checks: Checks, reporter: Reporter | None
) -> tuple[list[Tensor], Tensor | None]:
    """The indices as int64 within their axes, and a 0-d flag if any may have been bad.

    Without a reporter a bad index raises at once. With one nothing waits: the index is reported,
    and some valid one takes its place.
    """
    key, refused = [], None
    for index, check in zip(indices, checks):
        wide = index.view(torch.int64) if index.dtype is torch.uint64 else index.long()
        if check:
            unsigned = index.dtype is torch.uint64
            least = 0 if unsigned else -check.size  # a uint64 that looks negative is too large
            low, high = torch.aminmax(wide)
            if reporter:
                worst = torch.where(high >= check.size, high, low)
                bad = worst != worst.clamp(least, check.size - 1)
                reporter.report(check, index.dtype, bad, worst)
                refused = bad if refused is None else refused | bad
                wide = wide.remainder(check.size)
            elif (lowest := int(low)) < least or int(high) >= check.size:
                check_host_indices(index.numpy(), check)
            elif lowest < 0:
                wide = torch.where(wide < 0, wide + check.size, wide)
        key.append(wide)
    return key, refused


def flat_positions(key: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """Row-major positions among axes of these sizes, for indices that are in range."""
    flat = key[0]
    for index, size in zip(key[1:], sizes[1:]):
        flat = torch.add(index, flat, alpha=size)
    return flat
