"""A run as JSON."""

from __future__ import annotations

import json
from typing import Any

from trivet_conformance.reports.text import TOLERANCES
from trivet_conformance.results import DeviceReport, Report, Result, count


def as_json(report: Report) -> str:
    fields = {
        "passed": report.passed,
        "interrupted": report.interrupted,
        "seed": report.seed,
        "full": report.full,
        "patterns": report.patterns,
        "started": report.started,
        "seconds": round(report.seconds, 1),
        "versions": report.versions,
        "tolerances": TOLERANCES,
        "left_out": report.left_out,
        "devices": list(map(_device, report.devices)),
    }
    return json.dumps(fields, allow_nan=False) + "\n"


def _device(device: DeviceReport) -> dict[str, Any]:
    return {
        "name": device.name,
        "problem": device.problem,
        "dtypes": device.dtypes,
        "native": sorted(device.native),
        "known_gaps": device.known_gaps,
        "planned": len(device.planned),
        "counts": {outcome.value: number for outcome, number in count(device.results).items()},
        "cases": list(map(_case, device.results)),
    }


def _case(result: Result) -> dict[str, Any]:
    own = {"outcome": result.outcome.value, "seconds": round(result.seconds, 4)}
    fields = (result._asdict() | own).items()
    return {name: value for name, value in fields if value not in (None, "", ())}
