"""One report from those of a run's shards."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from trivet_conformance.blame import unblamed
from trivet_conformance.campaign import conclude
from trivet_conformance.reports.data import ReportError, read_report
from trivet_conformance.results import DeviceReport, Report
from trivet_conformance.selection import Shard

_MISSING_NAMED = 8
# All else that a device's report holds describes the device, and must be the same in each shard.
_OF_ONE_SHARD = ("planned", "results", "problem", "versions")


def merge_reports(*files: str | os.PathLike[str]) -> Report:
    """The whole run, from the JSON report of each of its shards.

    It raises `ValueError` for a missing, doubled or foreign shard, and for a damaged file.
    """
    parts = _shards([Path(file) for file in files])
    names = dict.fromkeys(device.name for part in parts for device in part.devices)
    report = dataclasses.replace(
        parts[0],
        shard=None,
        started=min(part.started for part in parts),
        seconds=sum(part.seconds for part in parts),
        interrupted=any(part.interrupted for part in parts),
        stopped=any(part.stopped for part in parts),
        left_out=list(dict.fromkeys(why for part in parts for why in part.left_out)),
        devices=[_joined([d for p in parts for d in p.devices if d.name == n]) for n in names],
    )
    conclude(report)
    return report


def _shards(files: list[Path]) -> list[Report]:
    """The reports in the order of their shards, once they are known to make one whole run."""
    if not files:
        raise ReportError("there is no report to merge")
    reports: dict[Path, Report] = {}
    found: dict[int, Path] = {}
    for file in files:
        report = read_report(file)
        if report.shard is None:
            raise ReportError(f"{file} is not a shard: its run had no --shard")
        for other, earlier in reports.items():
            for difference in _differences(report, earlier):
                raise ReportError(f"{file} is from another run than {other}: {difference}")
        shard = Shard.parse(report.shard)
        if shard.number in found:
            raise ReportError(f"shard {shard} is given twice: {found[shard.number]} and {file}")
        reports[file], found[shard.number] = report, file
    if missing := [f"{n}/{shard.count}" for n in range(1, shard.count + 1) if n not in found]:
        more = ", ..." * (len(missing) > _MISSING_NAMED)
        raise ReportError(f"missing shards: {', '.join(missing[:_MISSING_NAMED])}{more}")
    return [reports[found[number]] for number in sorted(found)]


def _differences(report: Report, other: Report) -> Iterator[str]:
    yield from _unequal(_settings(report), _settings(other))
    theirs = {device.name: device for device in other.devices}
    for device in report.devices:
        twin = theirs.get(device.name)
        # A device that could not be opened has no description.
        if twin and twin.dtypes and device.dtypes:
            for field in dataclasses.fields(device):
                is_same = getattr(device, field.name) == getattr(twin, field.name)
                if not is_same and field.name not in _OF_ONE_SHARD:
                    yield f"they differ in {field.name!r} of {device.name}"


def _settings(report: Report) -> dict[str, object]:
    settings = {
        "the number of shards": Shard.parse(report.shard or "").count,
        "the seed": report.seed,
        "--full": report.full,
        "--brief": report.brief,
        "-k": sorted(report.patterns),
        **{f"the version of {name}": number for name, number in report.versions.items()},
    }
    # A shard that has failed in this way fails the whole, and may not know its devices' names.
    if not (report.interrupted or any(device.problem for device in report.devices)):
        settings["the list of devices"] = sorted(device.name for device in report.devices)
    return settings


def _unequal(own: Mapping[str, object], other: Mapping[str, object]) -> Iterator[str]:
    for name, value in own.items():
        if other.get(name, value) != value:
            yield f"{name} is {value}, not {other[name]}"


def _joined(parts: list[DeviceReport]) -> DeviceReport:
    described = next((part for part in parts if part.dtypes), parts[0])
    return dataclasses.replace(
        described,
        planned=described.selected,
        # A shard could blame only the primitives that it had itself.
        results=[unblamed(result) for part in parts for result in part.results],
        problem=next((part.problem for part in parts if part.problem), None),
        versions={name: number for part in parts for name, number in part.versions.items()},
    )
