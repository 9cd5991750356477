"""Writes gpu-results.md and its chart from benchmarks/gpu/results.

Run it as `python -m docs.gpu_results_page`.
"""

from pathlib import Path

from benchmarks.gpu.journal import Journal
from benchmarks.gpu.report import report, speedups

PAGE = Path(__file__).with_name("gpu-results.md")
CHART = PAGE.with_name("triton.svg")
RESULTS = Path(__file__).parents[1] / "benchmarks/gpu/results"

INTRODUCTION = """\
<!-- Written by gpu_results_page.py from benchmarks/gpu/results. Edit neither by hand. -->
# Results on a GPU

These are the latest results for each part of [the GPU command](gpu.md#checking-a-gpu), whose page
explains the method. Each section names the commit that it is from. A time is that of one call, and
the column for `torch.compile` has the best of the modes that were timed. Where a peer has one fused
call for several operations, a row cannot meet every target, so each target has a mean as well.
"""

TITLES = {
    "conformance": "The quick conformance suite",
    "tests": "The tests that use CUDA",
    "fuzzer": "The fuzzer",
    "large": "Large inputs, of about 200 MB",
    "small": "Small inputs, of about 80 kB",
    "first-calls": "First calls, with empty caches",
    "models": "Models",
}


def journal(part):
    return Journal(RESULTS / f"{part}.jsonl")


def section(part):
    results = journal(part)
    text = report(part, results) if results.heading else "There are no results of this part.\n"
    if part == "large" and results.times():
        text += f"\n![The speedup on each large workload over each peer]({CHART.name})\n"
    return f"## {TITLES[part]}\n\n{text}"


def page():
    return "\n".join([INTRODUCTION, *map(section, TITLES)])


def draw_chart():
    from benchmarks.chart import draw

    large = journal("large")
    title = "Triton on {device}, large inputs, commit {commit}".format(**large.heading)
    if large.times():
        draw(speedups(large.times()), title, CHART)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    draw_chart()
