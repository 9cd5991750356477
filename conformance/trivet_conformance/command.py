"""The `trivet` command."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase

import trivet as tv
from trivet.backend import backend_statuses
from trivet_conformance.generator import Case, generate, open_device
from trivet_conformance.runner import Outcome


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    status: int = options.command(options)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trivet", description="List and test trivet's backends.")
    commands = parser.add_subparsers(required=True, metavar="command")
    backends = commands.add_parser("backends", help="list each backend's devices, or its problem")
    backends.set_defaults(command=_backends)
    suite = commands.add_parser("conformance", help="run the conformance suite")
    suite.set_defaults(command=_conformance)
    suite.add_argument(
        "-b",
        "--backend",
        action="append",
        metavar="BACKEND[:DEVICE]",
        help="where to run; repeat it for several (default: every usable device)",
    )
    suite.add_argument(
        "-k",
        action="append",
        dest="patterns",
        metavar="GLOB",
        help="run only cases with this in their id, such as 'sum/*float16'; repeat it for several",
    )
    suite.add_argument("--full", action="store_true", help="run more cases, and the heavy ones")
    suite.add_argument("--seed", type=int, default=0, help="choose other data (default: 0)")
    return parser


def _backends(options: argparse.Namespace) -> int:
    statuses = backend_statuses()
    width = max((len(status.name) for status in statuses), default=0)
    for status in statuses:
        print(f"{status.name:<{width}}  {status.problem or ', '.join(status.devices)}")
    return 0


def _conformance(options: argparse.Namespace) -> int:
    if missing := [name for name in ("rich", "scipy") if importlib.util.find_spec(name) is None]:
        return _fail(f"it needs {' and '.join(missing)}: pip install 'trivet[conformance]'")
    from trivet_conformance.report import print_report, run_with_progress

    try:
        devices = [str(open_device(name)) for name in options.backend or _usable_devices()]
    except tv.TrivetError as error:
        return _fail(str(error))
    if not devices:
        return _fail("no backend can be used")
    results = run_with_progress({device: _chosen(device, options) for device in devices})
    print_report(results)
    status = 0
    for device, own in results.items():
        outcomes = {result.outcome for result in own}
        if Outcome.FAILED in outcomes:
            status = 1
        elif Outcome.PASSED not in outcomes:
            status = _fail(f"nothing was tested on {device}")
    return status


def _usable_devices() -> list[str]:
    statuses = backend_statuses()
    for status in statuses:
        if status.problem:
            print(f"Left out: {status.problem}", file=sys.stderr)
    return [device for status in statuses for device in status.devices]


def _chosen(device: str, options: argparse.Namespace) -> list[Case]:
    patterns = [f"*{pattern}*" for pattern in options.patterns or [""]]
    cases = generate(device, full=options.full, seed=options.seed)
    return [case for case in cases if any(fnmatchcase(case.id, glob) for glob in patterns)]


def _fail(problem: str) -> int:
    print(f"trivet conformance: {problem}", file=sys.stderr)
    return 1
