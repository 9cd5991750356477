"""A part's results as Markdown, for the terminal and for the manual."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence

from .journal import Journal
from .targets import TARGETS, Target, seconds_of

Times = dict[str, dict[str, float]]

_OURS = "trivet", "tv.compile"
_PEERS = "torch", "torch.compile", "jax.jit"
_UNITS = {"large": (1e6, "µs"), "small": (1e6, "µs")}
_MILLISECONDS = 1e3, "ms"
_MOST_LISTED = 12


def report(part: str, journal: Journal) -> str:
    times = journal.times()
    results = [_times(part, times), _targets(part, times)] if times else [_counts(journal)]
    lists = {
        "Failed": journal.texts("failures"),
        "Left out": journal.texts("left_out"),
        "Not reached": journal.not_reached,
    }
    notes = [_listing(title, items) for title, items in lists.items() if items]
    return "\n\n".join(filter(None, [origin(journal), *results, *notes])) + "\n"


def origin(journal: Journal) -> str:
    heading = journal.heading
    versions = ", ".join(f"{name} {number}" for name, number in heading["versions"].items())
    facts = [
        f"Commit {heading['commit']} on {heading['device']}",
        versions,
        f"seed {heading['seed']}" * (heading["seed"] is not None),
        f"{heading['size']} inputs" * bool(heading["size"]),
    ]
    return f"{'; '.join(filter(None, facts))}. {heading.get('note', '')}".strip()


def speedups(times: Times, own: str = "trivet") -> Times:
    """By peer, then by row."""
    found: Times = defaultdict(dict)
    for peer in _PEERS:
        for row, each in times.items():
            if own in each and (theirs := seconds_of(peer, each)):
                found[peer][row] = theirs / each[own]
    return found


def _counts(journal: Journal) -> str:
    passed, failed = defaultdict[str, int](int), defaultdict[str, int](int)
    for job, record in journal.records.items():
        if "passed" in record:
            place = re.split("[ /]", job)[0]  # a backend, or a folder of tests
            passed[place] += record["passed"]
            failed[place] += len(record.get("failures", ()))
    rows = [[f"`{place}`", f"{passed[place]:,}", f"{failed[place]:,}"] for place in passed]
    return _table(["Where", "Passed", "Failed"], rows) if rows else ""


def _times(part: str, times: Times) -> str:
    scale, unit = _UNITS.get(part, _MILLISECONDS)
    names = [n for n in _OURS + _PEERS if any(seconds_of(n, each) for each in times.values())]
    rows = []
    for row, each in times.items():
        seconds = [seconds_of(name, each) for name in names]
        cells = ["-" if taken is None else _rounded(taken * scale) for taken in seconds]
        rows.append([row.partition(": ")[2], *cells, _verdict(TARGETS[part], row, each)])
    for own in _OURS:
        if by_peer := speedups(times, own):
            means = {peer: statistics.geometric_mean(s.values()) for peer, s in by_peer.items()}
            cells = [f"**{means[name]:.2f}x**" if name in means else "" for name in names]
            rows.append([f"**Speedup of `{own}`, geometric mean**", *cells, ""])
    return _table(["Workload", *[f"`{name}`, {unit}" for name in names], "Targets met"], rows)


def _verdict(targets: Sequence[Target], row: str, times: dict[str, float]) -> str:
    found = [(target.speedup_in(times), target) for target in targets if target.is_for(row)]
    met = [speedup >= target.speedup for speedup, target in found if speedup is not None]
    return f"{sum(met)} of {len(met)}" if met else ""


def _targets(part: str, times: Times) -> str:
    rows = []
    for target in TARGETS[part]:
        own = {row: target.speedup_in(each) for row, each in times.items() if target.is_for(row)}
        timed = {row: speedup for row, speedup in own.items() if speedup is not None}
        if not timed:
            rows.append([str(target), "not timed", "", ""])
            continue
        met = sum(speedup >= target.speedup for speedup in timed.values())
        worst = min(timed, key=timed.__getitem__)
        lowest = f"{timed[worst]:.2f}x, {worst.partition(': ')[2]}"
        mean = f"{statistics.geometric_mean(timed.values()):.2f}x"
        rows.append([str(target), f"{met} of {len(timed)}", mean, lowest])
    return _table(["Target", "Rows that meet it", "Geometric mean", "The lowest"], rows)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _listing(title: str, items: Sequence[str]) -> str:
    """The first line of each, as code, so that no message is read as markup."""
    lines = [item.splitlines()[0].replace("`", "'") for item in items[:_MOST_LISTED]]
    more = [f"- and {len(items) - len(lines)} more"] * (len(items) > len(lines))
    return "\n".join([f"{title}:\n", *[f"- `{line}`" for line in lines], *more])


def _table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
