"""One part's results, in a file that gains a line of JSON as each job ends.

The first line says what was run, and where. A later line replaces an earlier one of its job.
"""

from __future__ import annotations

import json
import threading
from pathlib import Path
from typing import Any

Record = dict[str, Any]
"""It has the name of its `job`, and any of these:

- `passed`, a count of checks, and `failures`, a text for each check that failed;
- `row`, the workload, and `seconds`, the time of a call by each contender;
- `left_out`, a text for each thing that cannot run on this machine;
- `is_partial`, if the job was stopped before its end.
"""


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        # What follows the last line break was cut short by a kill.
        lines = path.read_text("utf-8").split("\n")[:-1] if path.exists() else []
        self.heading: dict[str, Any] = json.loads(lines[0]) if lines else {}
        self.records: dict[str, Record] = {r["job"]: r for r in map(json.loads, lines[1:])}

    def start(self, heading: dict[str, Any], *, keep_records: bool) -> None:
        self.heading, self.records = heading, self.records if keep_records else {}
        lines = [json.dumps(line) + "\n" for line in (heading, *self.records.values())]
        self.path.write_text("".join(lines), "utf-8")

    def add(self, record: Record) -> None:
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            self.records[record["job"]] = record
            file.write(json.dumps(record) + "\n")

    @property
    def not_reached(self) -> list[str]:
        done = {job for job, record in self.records.items() if not record.get("is_partial")}
        return [job for job in self.heading["jobs"] if job not in done]

    def texts(self, field: str) -> list[str]:
        """The `failures` or what was `left_out`, each after the name of its job."""
        return [f"{job}: {text}" for job, r in self.records.items() for text in r.get(field, ())]

    def times(self) -> dict[str, dict[str, float]]:
        """Seconds by row, then by contender."""
        rows: dict[str, dict[str, float]] = {}
        for record in self.records.values():
            if record.get("seconds"):
                rows.setdefault(record["row"], {}).update(record["seconds"])
        return rows
