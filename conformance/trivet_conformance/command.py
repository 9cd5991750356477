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


class _CannotRunError(Exception):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        status: int = options.command(options)
    except _CannotRunError as error:
        return _fail(options, str(error))
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trivet", description="List and test trivet's backends.")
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
    suite.add_argument("--full", action="store_true", help="run more cases, and the heavy ones")
    suite.add_argument("--seed", type=int, default=0, help="choose other data (default: 0)")
    fuzz = commands.add_parser("fuzz", help="check random programs against plain NumPy")
    fuzz.set_defaults(command=_fuzz)
    _add_backend_option(fuzz)
    fuzz.add_argument("--seed", type=_count, default=0, help="of the first program (default: 0)")
    length = fuzz.add_mutually_exclusive_group()
    length.add_argument("--programs", type=_count, default=200, help="a device (default: 200)")
    length.add_argument("--seconds", type=_count, help="run for this long on each device instead")
    return parser


def _add_backend_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-b",
        "--backend",
        action="append",
        metavar="BACKEND[:DEVICE]",
        help="where to run; repeat it for several (default: every usable device)",
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"needs a whole number of 0 or more, got {text!r}")
    return int(text)


def _backends(options: argparse.Namespace) -> int:
    statuses = backend_statuses()
    width = max((len(status.name) for status in statuses), default=0)
    for status in statuses:
        print(f"{status.name:<{width}}  {status.problem or ', '.join(status.devices)}")
    return 0


def _conformance(options: argparse.Namespace) -> int:
    _require("rich", "scipy")
    from trivet_conformance.report import print_report, run_with_progress

    devices = _devices(options)
    results = run_with_progress({device: _chosen(device, options) for device in devices})
    print_report(results)
    status = 0
    for device, own in results.items():
        outcomes = {result.outcome for result in own}
        if Outcome.FAILED in outcomes:
            status = 1
        elif Outcome.PASSED not in outcomes:
            status = _fail(options, f"nothing was tested on {device}")
    return status


def _fuzz(options: argparse.Namespace) -> int:
    _require("rich")
    from trivet_conformance.fuzz.report import fuzz_with_progress

    status = 0
    for device in _devices(options):
        programs, failures = fuzz_with_progress(
            device, options.seed, options.programs, options.seconds
        )
        print(f"{device}: {programs - failures} programs passed, {failures} failed")
        if failures:
            status = 1
        elif not programs:
            status = _fail(options, f"nothing was tested on {device}")
    return status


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
            print(f"Left out: {status.problem}", file=sys.stderr)
    return [device for status in statuses for device in status.devices]


def _chosen(device: str, options: argparse.Namespace) -> list[Case]:
    patterns = [f"*{pattern}*" for pattern in options.patterns or [""]]
    cases = generate(device, full=options.full, seed=options.seed)
    return [case for case in cases if any(fnmatchcase(case.id, glob) for glob in patterns)]


def _fail(options: argparse.Namespace, problem: str) -> int:
    print(f"trivet {options.name}: {problem}", file=sys.stderr)
    return 1
