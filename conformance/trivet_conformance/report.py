"""A run in the terminal: a progress bar, the failures, and a table of families by devices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from trivet_conformance.generator import Case
from trivet_conformance.runner import Outcome, Result, run_case

_FAILURES_IN_FULL = 10
_STYLES = {
    Outcome.PASSED: "green",
    Outcome.FAILED: "bold red",
    Outcome.UNSUPPORTED: "dim",
    Outcome.KNOWN_GAP: "yellow",
}


def run_with_progress(plan: Mapping[str, Sequence[Case]]) -> dict[str, list[Result]]:
    *columns, _ = Progress.get_default_columns()
    console = Console(stderr=True)
    with Progress(*columns, MofNCompleteColumn(), TimeElapsedColumn(), console=console) as progress:
        return {
            device: [run_case(case, device) for case in progress.track(cases, description=device)]
            for device, cases in plan.items()
        }


def print_report(results: Mapping[str, Sequence[Result]]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for device, own in results.items():
        failures = [result for result in own if result.outcome is Outcome.FAILED]
        for number, failure in enumerate(failures):
            console.print(f"FAILED {device} {failure.case.id}", style="red", soft_wrap=True)
            if number < _FAILURES_IN_FULL:
                console.print(failure.detail, end="\n\n", soft_wrap=True)
        if len(failures) > _FAILURES_IN_FULL:
            console.print(f"Pick a case with -k to see its details on {device}.")
    console.print(_table(results))


def _table(results: Mapping[str, Sequence[Result]]) -> Table:
    table = Table("family", *results)
    for family in dict.fromkeys(result.case.family for own in results.values() for result in own):
        cells = [_counts(r for r in own if r.case.family == family) for own in results.values()]
        table.add_row(family, *cells)
    table.add_section()
    table.add_row("total", *map(_counts, results.values()))
    return table


def _counts(results: Iterable[Result]) -> Text:
    counts = Counter(result.outcome for result in results)
    return Text(", ").join(
        Text(f"{counts[outcome]} {outcome.value}", style)
        for outcome, style in _STYLES.items()
        if counts[outcome]
    )
