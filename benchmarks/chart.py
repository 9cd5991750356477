"""A picture of the speedups: a line for each workload, a mark for each peer."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from .comparison import Speedups, with_means

_MARKS = [("o", "#0072B2"), ("s", "#D55E00"), ("^", "#009E73"), ("D", "#CC79A7"), ("v", "#555555")]
_TICKS = [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32, 64, 128, 256]


def draw(speedups: Speedups, title: str, path: Path) -> None:
    by_peer = with_means(speedups)
    *labels, mean = max(by_peer.values(), key=len)
    rows = {label: -at for at, label in enumerate(labels)} | {mean: -len(labels) - 0.5}
    figure = Figure(figsize=(8, 1.4 + 0.23 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1)
    for (peer, own), (marker, color) in zip(by_peer.items(), _MARKS):
        places = [rows[label] for label in own]
        name = f"{peer} ({own[mean]:.1f}x)"
        axes.scatter([*own.values()], places, 28, color, marker=marker, label=name, zorder=3)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(FixedLocator(_TICKS))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("trivet's speedup; left of the line is a loss")
    axes.set_yticks([*rows.values()], [label.split(": ")[-1] for label in rows], fontsize=9)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set_ylim(rows[mean] - 0.8, 0.8)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=9)
    figure.legend(
        loc="outside lower center",
        ncols=len(by_peer),
        frameon=False,
        fontsize=9,
        columnspacing=1,
        handletextpad=0,
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # text stays text, and the file small
        figure.savefig(path, metadata={"Date": None})
