"""The failures that the command keeps from one run to the next, for `--last-failed`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

from trivet_conformance.reports.data import ReportError, read_json, typed
from trivet_conformance.results import Outcome, Report

FILE = Path(".trivet_cache/last-failed.json")


class Failures(NamedTuple):
    seed: int
    full: bool
    ids: dict[str, list[str]]
    """By the name of the device."""


def recall() -> Failures | None:
    if not FILE.exists():
        return None
    fields = read_json(FILE)
    try:
        return Failures(
            typed(fields, "seed", int),
            typed(fields, "full", bool),
            typed(fields, "ids", dict[str, list[str]]),
        )
    except ReportError as error:
        raise ReportError(f"{FILE} is damaged: {error}") from None


def remember(report: Report) -> None:
    """Add a run's failed and blocked cases, and drop those that it has cleared.

    Only a run on the same data can clear a case. One on other data that fails starts a new record.
    """
    try:
        earlier = recall()
    except ReportError:
        earlier = None
    is_same_data = earlier and (earlier.seed, earlier.full) == (report.seed, report.full)
    ids = dict(earlier.ids) if earlier and is_same_data else {}
    for device in report.devices:
        ran = {result.id for result in device.results}
        failed = [r.id for r in device.results if r.outcome in (Outcome.FAILED, Outcome.BLOCKED)]
        ids[device.name] = [i for i in ids.get(device.name, ()) if i not in ran] + failed
    if ids := {name: own for name, own in ids.items() if own}:
        _write(Failures(report.seed, report.full, ids))
    elif is_same_data:
        FILE.unlink(missing_ok=True)


def _write(failures: Failures) -> None:
    FILE.parent.mkdir(exist_ok=True)
    (FILE.parent / ".gitignore").write_text("*\n", "utf-8")
    # Another run in this folder must never read half a file.
    draft = FILE.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(failures._asdict()), "utf-8")
    draft.replace(FILE)
