"""A run as JSON, and back."""

from __future__ import annotations

import dataclasses
import json
import math
import types
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from trivet_conformance.reports.text import TOLERANCES
from trivet_conformance.results import DeviceReport, Outcome, Report, Result, count
from trivet_conformance.selection import Shard


class ReportError(ValueError):
    """A file is not the report that is needed."""


def as_json(report: Report) -> str:
    fields = {
        "passed": report.passed,
        "interrupted": report.interrupted,
        "stopped": report.stopped,
        "shard": report.shard,
        "seed": report.seed,
        "full": report.full,
        "brief": report.brief,
        "patterns": report.patterns,
        "started": report.started,
        "seconds": round(report.seconds, 1),
        "versions": report.versions,
        "tolerances": TOLERANCES,
        "left_out": report.left_out,
        "devices": [_device(device, bool(report.shard)) for device in report.devices],
    }
    return json.dumps(fields, allow_nan=False) + "\n"


def _device(device: DeviceReport, is_shard: bool) -> dict[str, Any]:
    return {
        "name": device.name,
        "problem": device.problem,
        "dtypes": device.dtypes,
        "native": sorted(device.native),
        "known_gaps": device.known_gaps,
        "deviations": device.deviations,
        "suggestions": device.suggestions,
        "versions": device.versions,
        **({"selected": device.selected} if is_shard else {}),
        "planned": len(device.planned),
        "counts": {outcome.value: number for outcome, number in count(device.results).items()},
        "cases": list(map(_case, device.results)),
    }


def _case(result: Result) -> dict[str, Any]:
    own = {"outcome": result.outcome.value, "seconds": round(result.seconds, 4)}
    fields = (result._asdict() | own).items()
    return {name: value for name, value in fields if value not in (None, "", ())}


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_text("utf-8"))
    except OSError as error:
        raise ReportError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ReportError(f"{file} is damaged, or is not JSON: {error}") from None


def read_report(file: Path) -> Report:
    """What `as_json` wrote there."""
    fields = read_json(file)
    try:
        report = Report(**_members(fields, Report, "devices"))
        report.devices = [_read_device(own, report) for own in typed(fields, "devices", list[Any])]
    except ValueError as error:
        raise ReportError(f"{file} is damaged, or is not a run's report: {error}") from None
    return report


def _read_device(fields: Any, report: Report) -> DeviceReport:
    device = DeviceReport(**_members(fields, DeviceReport, "planned", "selected", "results"))
    device.results = [_as(Result, case) for case in typed(fields, "cases", list[Any])]
    ran = [result.id for result in device.results]
    device.planned = device.selected = typed(fields, "selected", list[str]) if report.shard else ran
    if any(case_id.count("/") < 2 for case_id in device.selected):
        raise ReportError(f"{device.name} has a case with a malformed id")
    if report.shard:
        device.planned = Shard.parse(report.shard).share(device.selected)
    if len(set(ran) & set(device.planned)) < len(ran):
        raise ReportError(f"{device.name} has a case twice, or one of another shard")
    is_cut_short = report.interrupted or report.stopped or device.problem
    if len(ran) < len(device.planned) and not is_cut_short:
        raise ReportError(f"{device.name} has {len(ran)} of its {len(device.planned)} cases")
    return device


def _members(fields: Any, record: type, *apart_from: str) -> dict[str, Any]:
    kinds = get_type_hints(record)
    names = [field.name for field in dataclasses.fields(record) if field.name not in apart_from]
    return {name: typed(fields, name, kinds[name]) for name in names}


def typed(fields: Any, name: str, kind: Any) -> Any:
    """A member of a JSON object, as a value of the type `kind`."""
    if not isinstance(fields, dict) or name not in fields:
        raise ReportError(f"it has no {name!r}")
    try:
        return _as(kind, fields[name])
    except TypeError:
        raise ReportError(f"{name!r} has a value of the wrong type") from None


_RESULT_FIELDS = get_type_hints(Result)


def _as(kind: Any, value: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Result:
        required = [name for name in _RESULT_FIELDS if name not in Result._field_defaults]
        given = [name for name in _RESULT_FIELDS if isinstance(value, dict) and name in value]
        return Result(**{n: typed(value, n, _RESULT_FIELDS[n]) for n in [*required, *given]})
    if hasattr(kind, "_fields") and type(value) is list and len(value) == len(kind._fields):
        return kind(*map(_as, get_type_hints(kind).values(), value))
    if kind is Outcome:
        return Outcome(value)
    if origin is types.UnionType:
        return None if value is None else _as(arguments[0], value)
    if origin in (list, set, tuple) and type(value) is list:
        return origin(_as(arguments[0], item) for item in value)
    if origin is dict and type(value) is dict:
        return {key: _as(arguments[1], item) for key, item in value.items()}
    if kind is float and type(value) in (int, float) and abs(value) < math.inf:
        return value
    if kind is Any or (type(value) is kind and kind is not float):
        return value
    raise TypeError
