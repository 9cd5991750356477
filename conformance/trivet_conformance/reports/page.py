"""A run as one HTML page, which loads nothing else.

The results go in as JSON, and `page.js` puts them in the document only as text.
"""

from __future__ import annotations

import base64
import hashlib
import json
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any

from trivet_conformance.oracle import DTYPES
from trivet_conformance.reports.text import TOLERANCES, printable
from trivet_conformance.results import DeviceReport, Outcome, Report, Result, count

_COLUMNS = [*[dtype.name for dtype in DTYPES], "gradient", "examples"]
_MOSTLY = 2 / 3
_FAILURES_IN_FULL = 5  # of each function


def as_html(report: Report) -> str:
    folder = resources.files(__package__)
    page, style, script = [
        (folder / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    ]
    # With no "<" in it, the data cannot end its element.
    data = json.dumps(_made_printable(_data(report)), separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return string.Template(page).substitute(policy=policy, style=style, script=script, data=data)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _made_printable(data: Any) -> Any:
    if isinstance(data, dict):
        return {printable(key): _made_printable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_made_printable, data))
    return printable(data) if isinstance(data, str) else data


def _data(report: Report) -> dict[str, Any]:
    rows = {result.function: result.family for d in report.devices for result in d.results}
    depth = "brief" if report.brief else "full" if report.full else "quick"
    return {
        "passed": report.passed,
        "problem": report.problem,
        "settings": {
            "seed": report.seed,
            "cases": ", ".join([depth, *report.patterns]),
            **({"shard": report.shard} if report.shard else {}),
            "started": report.started,
            "took": f"{report.seconds:.0f} s",
        },
        "versions": report.versions,
        "tolerances": TOLERANCES,
        "leftOut": report.left_out,
        "columns": _COLUMNS,
        "rows": list(rows.items()),
        "devices": list(map(_device, report.devices)),
    }


def _device(device: DeviceReport) -> dict[str, Any]:
    by_function = defaultdict(list)
    for result in device.results:
        by_function[result.function].append(result)
    return {
        "name": device.name,
        "problem": device.problem,
        "counts": _counts(device.results),
        "knownGaps": list(device.known_gaps.items()),
        "deviations": list(device.deviations.items()),
        "suggestions": device.suggestions,
        "functions": {name: _function(device, name, own) for name, own in by_function.items()},
        "faults": [
            {
                "function": fault.function,
                "failed": len(fault.failures),
                "blocked": fault.blocked,
                "shown": [
                    {
                        "id": result.id,
                        "detail": f"{result.detail}\n{result.advice}".rstrip(),
                        "script": result.script,
                    }
                    for result in fault.failures[:_FAILURES_IN_FULL]
                ],
            }
            for fault in device.faults
        ],
    }


def _function(device: DeviceReport, name: str, results: Sequence[Result]) -> dict[str, Any]:
    by_column = defaultdict(list)
    for result in results:
        by_column[_column(result.id)].append(result)
    # Refusals, and answers for empty tensors, pass even where the function itself is missing.
    swept = [r for dtype in device.dtypes for r in by_column.get(dtype, ())] or results
    is_missing = count(swept).get(Outcome.UNSUPPORTED, 0) > len(swept) * _MOSTLY
    return {
        "kind": "unsupported" if is_missing else "native" if name in device.native else "composed",
        "cells": {column: _cell(own) for column, own in by_column.items()},
    }


def _column(case_id: str) -> str:
    _, _, sweep, *label = case_id.removesuffix("/composed").split("/")
    if not label:
        return "examples"
    return "gradient" if sweep == "gradient" else label[0].partition("-")[0]


def _cell(results: Sequence[Result]) -> dict[str, Any]:
    cell: dict[str, Any] = {"counts": _counts(results)}
    # A twin's error is that of a composite which this backend's users never run.
    own = [result for result in results if result.ulps and not result.id.endswith("/composed")]
    if worst := max(own, key=lambda result: result.ulps or 0, default=None):
        cell |= {"ulps": float(f"{worst.ulps:.3g}"), "worst": worst.id}
    others = [result for result in results if result.outcome is not Outcome.PASSED]
    if notes := Counter(
        f"{r.outcome.value}: {r.explanation.splitlines()[0]}" for r in others if r.explanation
    ):
        cell["notes"] = [note for note, _ in notes.most_common(3)]
    return cell


def _counts(results: Iterable[Result]) -> dict[str, int]:
    return {outcome.value: number for outcome, number in count(results).items()}
