"""A run in the terminal: progress bars, the failures, and the counts for each device."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)
from rich.text import Text

from trivet_conformance.reports.text import printable
from trivet_conformance.results import DeviceReport, Fault, Outcome, Report, Result, count

_FAULTS_IN_FULL = 10
_STYLES = {
    Outcome.PASSED: "green",
    Outcome.FAILED: "bold red",
    Outcome.UNSUPPORTED: "dim",
    Outcome.KNOWN_GAP: "yellow",
    Outcome.BLOCKED: "magenta",
}


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[DeviceReport], None]]:
    """A `watch` for `run_suite`."""
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars: dict[str, TaskID] = {}

    def watch(device: DeviceReport) -> None:
        if device.name in bars:
            progress.update(bars[device.name], completed=len(device.results))
        elif device.planned:
            bars[device.name] = progress.add_task(printable(device.name), total=len(device.planned))

    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as progress:
        yield watch


def print_report(report: Report, file: TextIO) -> None:
    console = Console(file=file, markup=False, highlight=False, emoji=False)
    for device in report.devices:
        for number, fault in enumerate(faults := device.faults):
            console.print(printable(_headline(device, fault)), style="red", soft_wrap=True)
            if number < _FAULTS_IN_FULL:
                console.print(printable(fault.failures[0].explanation), end="\n\n", soft_wrap=True)
        if len(faults) > _FAULTS_IN_FULL:
            console.print("Pick a case with -k to see its details.")
    for device in report.devices:
        for line in _declarations(device):
            console.print(printable(line), soft_wrap=True)
    tested = {printable(d.name): d.results for d in report.devices if d.results}
    for name, results in tested.items():
        console.print(name.ljust(max(map(len, tested))), _counts(results), sep="  ", soft_wrap=True)


def _declarations(device: DeviceReport) -> Iterator[str]:
    if device.deviations or device.known_gaps:
        yield f"{device.name} declares:"
    yield from (f"    {name} = {value}" for name, value in device.deviations.items())
    reasons = Counter(r.detail for r in device.results if r.outcome is Outcome.KNOWN_GAP)
    for gap, reason in device.known_gaps.items():
        yield f"    {gap}: {reason} (cases of this run with that reason: {reasons[reason]})"
    if explained := sum(bool(result.suggestions) for result in device.results):
        yield f"If {device.name} is meant to be so, this would explain {explained} of its failures:"
        yield from (f"    {line}" for line in device.suggestions)


def _headline(device: DeviceReport, fault: Fault) -> str:
    first, *others = fault.failures
    more = f", and {len(others)} more of {fault.function}" if others else ""
    blocked = f", which blocks {fault.blocked} other cases" if fault.blocked else ""
    return f"FAILED {device.name} {first.id}{more}{blocked}"


def _counts(results: Iterable[Result]) -> Text:
    return Text(", ").join(
        Text(f"{number} {outcome.value}", _STYLES[outcome])
        for outcome, number in count(results).items()
    )
