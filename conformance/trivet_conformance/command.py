"""The `trivet` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import trivet as tv
from trivet.backend import backend_statuses
from trivet_conformance import last_failed
from trivet_conformance.campaign import run_suite
from trivet_conformance.generator import open_device
from trivet_conformance.hosts import TIMEOUT
from trivet_conformance.processes import WorkerError, usable_cores
from trivet_conformance.reports import as_html, as_json, as_junit, merge_reports
from trivet_conformance.reports.data import ReportError
from trivet_conformance.reports.text import printable
from trivet_conformance.results import Report
from trivet_conformance.scaffold import ScaffoldError, new_backend
from trivet_conformance.selection import Shard

_INTERRUPTED = 130
_FORMATS = {
    "json": (as_json, "every result as JSON"),
    "junit": (as_junit, "JUnit XML"),
    "html": (as_html, "a page of operations by backends and dtypes"),
}

# The length is odd, since every fourth seed of the first kind gives a differentiated program.
_KINDS_IN_TURN = (
    "tensors", "state", "errors", "loops", "transforms", "tensors", "threads", "state", "errors",
    "transforms",
)  # fmt: skip


class _CannotRunError(Exception):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        status: int = options.command(options)
    except (_CannotRunError, ReportError, ScaffoldError, WorkerError) as error:
        return _fail(options, str(error))
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trivet", description="List, test and start trivet's backends."
    )
    commands = parser.add_subparsers(required=True, metavar="command", dest="name")
    backends = commands.add_parser("backends", help="list each backend's devices, or its problem")
    backends.set_defaults(command=_backends)
    suite = commands.add_parser("conformance", help="run the conformance suite")
    suite.set_defaults(command=_conformance)
    _add_backend_option(suite)
    suite.add_argument(
        "-k",
        action="append",
        dest="patterns",
        metavar="GLOB",
        help="run only cases with this in their id, such as 'sum/*float16'; repeat it for several",
    )
    depth = suite.add_mutually_exclusive_group()
    depth.add_argument("--full", action="store_true", help="run more cases, and the heavy ones")
    depth.add_argument(
        "--brief",
        action="store_true",
        help="run all cases of the backend's own calls, and a sample of the other functions'",
    )
    suite.add_argument("--seed", type=int, help="choose other data (default: 0)")
    suite.add_argument("--list", action="store_true", help="print the chosen cases, and run none")
    suite.add_argument("-x", "--exit-first", action="store_true", help="stop at the first failure")
    part = suite.add_mutually_exclusive_group()
    part.add_argument(
        "--last-failed",
        action="store_true",
        help="run only the cases that failed or were blocked before, on the same data",
    )
    part.add_argument(
        "--shard", type=_shard, metavar="I/N", help="run part I of N, for `trivet merge-reports`"
    )
    suite.add_argument(
        "-j",
        "--jobs",
        type=_count,
        default=usable_cores(),
        help="worker processes, or 0 to run in this one (default: the %(default)s usable cores)",
    )
    suite.add_argument(
        "--timeout",
        type=_seconds,
        default=TIMEOUT,
        metavar="SECONDS",
        help="fail a case that takes its worker longer (default: %(default)g)",
    )
    _add_report_options(suite)
    merge = commands.add_parser("merge-reports", help="make one report of the shards of a run")
    merge.set_defaults(command=_merge_reports)
    merge.add_argument("shards", nargs="+", metavar="SHARD", help="each shard's --json report")
    _add_report_options(merge)
    fuzz = commands.add_parser("fuzz", help="check random programs against plain NumPy")
    fuzz.set_defaults(command=_fuzz)
    _add_backend_option(fuzz)
    fuzz.add_argument("--seed", type=_count, default=0, help="of the first program (default: 0)")
    fuzz.add_argument(
        "--kind",
        action="append",
        choices=list(dict.fromkeys(_KINDS_IN_TURN)),
        help="of program; repeat it for several (default: all)",
    )
    length = fuzz.add_mutually_exclusive_group()
    length.add_argument("--programs", type=_count, default=200, help="a device (default: 200)")
    length.add_argument("--seconds", type=_count, help="run for this long on each device instead")
    new = commands.add_parser("new-backend", help="write a package with a backend to make your own")
    new.set_defaults(command=_new_backend)
    new.add_argument("backend", metavar="NAME", help="what users will pass to set_backend")
    new.add_argument("--folder", type=Path, help="a new or empty one (default: trivet-NAME)")
    new.add_argument("--fusing", action="store_true", help="one that generates its kernels, in C")
    return parser


def _add_backend_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        metavar="BACKEND[:DEVICE]",
        help="where to run; repeat it for several (default: every usable device)",
    )


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    for name, (_, what) in _FORMATS.items():
        text = f"write {what}, without a file to standard output"
        parser.add_argument(
            f"--{name}", nargs="?", const="-", type=_output, metavar="FILE", help=text
        )


def _shard(text: str) -> str:
    try:
        return str(Shard.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"needs a whole number of 0 or more, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1e6:
            return float(text)
    raise argparse.ArgumentTypeError(f"needs a number above 0 and up to 1e6, got {text!r}")


def _output(text: str) -> str:
    """Refuse at once what could not be written after the run."""
    path = Path(text)
    target = path if path.exists() else path.parent
    if text != "-" and (
        path.is_dir() or not path.parent.is_dir() or not os.access(target, os.W_OK)
    ):
        raise argparse.ArgumentTypeError(f"cannot write a file at {text!r}")
    return text


def _backends(options: argparse.Namespace) -> int:
    statuses = backend_statuses()
    width = max((len(status.name) for status in statuses), default=0)
    for status in statuses:
        print(printable(f"{status.name:<{width}}  {status.problem or ', '.join(status.devices)}"))
    return 0


def _conformance(options: argparse.Namespace) -> int:
    _require("rich", "scipy", "mpmath")
    from trivet_conformance.reports.terminal import progress_bars

    files = _report_files(options)
    if options.list and files:
        raise _CannotRunError(f"--list runs nothing, so it cannot write --{next(iter(files))}")
    seed, full, only = 0, False, None
    if options.last_failed:
        if (failures := last_failed.recall()) is None:
            raise _CannotRunError(f"no failure is on record in {last_failed.FILE}")
        seed, full, only = failures
    with progress_bars() as watch:
        report = run_suite(
            *options.backend or only or (),
            patterns=options.patterns or (),
            full=options.full or full,
            seed=seed if options.seed is None else options.seed,
            jobs=options.jobs,
            timeout=options.timeout,
            watch=watch,
            brief=options.brief,
            shard=options.shard,
            only=only,
            exit_first=options.exit_first,
            list_only=options.list,
        )
    return _list_cases(options, report) if options.list else _publish(options, report, files)


def _merge_reports(options: argparse.Namespace) -> int:
    _require("rich")
    files = _report_files(options)
    for name, file in files.items():
        if os.path.realpath(file) in map(os.path.realpath, options.shards):
            raise _CannotRunError(f"--{name} would overwrite the shard {file}")
    return _publish(options, merge_reports(*options.shards), files)


def _report_files(options: argparse.Namespace) -> dict[str, str]:
    files = {name: file for name in _FORMATS if (file := getattr(options, name))}
    if len({os.path.realpath(file) for file in files.values()}) < len(files):
        raise _CannotRunError(f"--{' and --'.join(files)} need a file each")
    return files


def _list_cases(options: argparse.Namespace, report: Report) -> int:
    lines = [
        f"{device.name} {case_id}\n" for device in report.devices for case_id in device.planned
    ]
    try:
        print(printable("".join(lines)), end="", flush=True)
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for device in report.devices:
        if not (device.selected or device.problem or report.problem):
            device.problem = f"no case was chosen on {device.name}"
    return _exit_status(options, report)


def _publish(options: argparse.Namespace, report: Report, files: dict[str, str]) -> int:
    from trivet_conformance.reports.terminal import print_report

    for name, file in files.items():
        text = _FORMATS[name][0](report)
        if file == "-":
            sys.stdout.write(text)
        else:
            Path(file).write_text(text, "utf-8")
    print_report(report, sys.stderr if "-" in files.values() else sys.stdout)
    try:
        last_failed.remember(report)
    except OSError as error:
        print(f"The failures cannot be kept for --last-failed: {error}", file=sys.stderr)
    return _exit_status(options, report)


def _exit_status(options: argparse.Namespace, report: Report) -> int:
    for problem in report.left_out:
        print(f"Left out: {printable(problem)}", file=sys.stderr)
    for fault in filter(None, [*[device.problem for device in report.devices], report.problem]):
        _fail(options, fault)
    return _INTERRUPTED if report.interrupted else int(not report.passed)


def _fuzz(options: argparse.Namespace) -> int:
    _require("rich")
    from trivet_conformance.fuzz.report import fuzz_with_progress

    status = 0
    for device in _devices(options):
        programs, failures = fuzz_with_progress(
            device, options.seed, options.programs, options.seconds, options.kind or _KINDS_IN_TURN
        )
        print(f"{device}: {programs - failures} programs passed, {failures} failed")
        if failures:
            status = 1
        elif not programs:
            status = _fail(options, f"nothing was tested on {device}")
    return status


def _new_backend(options: argparse.Namespace) -> int:
    folder = new_backend(options.backend, options.folder, fusing=options.fusing)
    print(f"Wrote {folder}. In it, run:\n")
    print(f'    pip install -e ".[test]"\n    trivet conformance -b {options.backend}')
    return 0


def _require(*modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise _CannotRunError(
            f"it needs {' and '.join(missing)}: pip install 'trivet[conformance]'"
        )


def _devices(options: argparse.Namespace) -> list[str]:
    try:
        devices = [str(open_device(name)) for name in options.backend or _usable_devices()]
    except tv.TrivetError as error:
        raise _CannotRunError(str(error)) from None
    if not devices:
        raise _CannotRunError("no backend can be used")
    return devices


def _usable_devices() -> list[str]:
    statuses = backend_statuses()
    for status in statuses:
        if status.problem:
            print(f"Left out: {printable(status.problem)}", file=sys.stderr)
    return [device for status in statuses for device in status.devices]


def _fail(options: argparse.Namespace, problem: str) -> int:
    print(f"trivet {options.name}: {printable(problem)}", file=sys.stderr)
    return 1
