"""The cases of one device."""

from __future__ import annotations

import functools
import importlib.metadata
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import trivet as tv
from trivet.backend import PRIMITIVES, Backend
from trivet_conformance.allowance import Allowance
from trivet_conformance.findings import reviewed_by
from trivet_conformance.generator import Case, generate, open_device
from trivet_conformance.overridden import is_native_in_place
from trivet_conformance.results import DeviceReport, function_of
from trivet_conformance.runner import on_device
from trivet_conformance.spec import Spec
from trivet_conformance.specs import families

_PRIMITIVES_BY_OTHER_NAMES = ("astype", "broadcast_to", "cumulative_prod", "cumulative_sum")


@dataclass(frozen=True)
class Suite:
    """The arguments are those of `generate`."""

    device: tv.Device | str
    full: bool = False
    seed: int = 0
    specs: Mapping[str, Sequence[Spec]] | None = None

    @functools.cached_property
    def cases(self) -> dict[str, Case]:
        cases = generate(self.device, full=self.full, seed=self.seed, specs=self.specs)
        return {case.id: case for case in cases}

    def check(self, case_id: str) -> None:
        """Run one case in this process, and let what goes wrong be raised, for a debugger."""
        if case_id not in self.cases:
            hint = "" if self.full else "; some need full=True"
            raise ValueError(f"{self.device} has no case {case_id!r}{hint}")
        with on_device(case := self.cases[case_id], self.device) as device:
            trial = case.trial()
            with reviewed_by(Allowance(function_of(case_id), trial, device, {}).review):
                case.check(trial)

    def script(self, case_id: str) -> str:
        """Lines that call `check`. They expect a suite's own specs in a variable `specs`."""
        options = ", full=True" * self.full + ", specs=specs" * (self.specs is not None)
        return (
            "from trivet_conformance import Suite\n"
            f"suite = Suite({str(self.device)!r}, seed={self.seed}{options})\n"
            f"suite.check({case_id!r})"
        )

    def load(self) -> Suite:
        return self

    def describe(self) -> DeviceReport:
        try:
            device = open_device(self.device)
        except tv.TrivetError as error:
            return DeviceReport(str(self.device), problem=str(error))
        specs = [spec for family in (self.specs or families()).values() for spec in family]
        return DeviceReport(
            str(device),
            planned=list(self.cases),
            known_gaps={str(glob): str(why) for glob, why in device.backend.known_gaps.items()},
            deviations=device.deviations.declarations(),
            native=_native(specs, device.backend),
            dtypes=[dtype.name for dtype in device.dtypes],
            versions=_versions(),
        )


def _native(specs: Sequence[Spec], backend: Backend[Any]) -> set[str]:
    calls = {*backend.overrides, *PRIMITIVES}

    def is_native(spec: Spec) -> bool:
        owner, _, name = spec.name.rpartition(".")
        if owner == "fft":
            return not name.endswith(("freq", "shift")) and "fft_fftn" in calls
        if is_native_in_place(backend, spec):
            return True
        names = {*(spec.composite or "").split(), name, f"{owner}_{name}"}
        return owner == "Backend" or name in _PRIMITIVES_BY_OTHER_NAMES or bool(names & calls)

    # An operator shares its reference with the function that it stands for.
    references = [spec.reference for spec in specs if spec.reference and is_native(spec)]
    return {
        spec.name
        for spec in specs
        if is_native(spec) or (spec.name.startswith("Tensor.__") and spec.reference in references)
    }


def _versions() -> dict[str, str]:
    """The versions of Python, of the plugins, and of the libraries that they have imported."""
    versions = {"python": platform.python_version()}
    for entry in importlib.metadata.entry_points(group="trivet"):
        versions |= {entry.dist.name: entry.dist.version} if entry.dist else {}
    for name, module in sorted(sys.modules.copy().items()):
        is_library = name.isidentifier() and name[0] != "_" and name not in sys.stdlib_module_names
        if is_library and isinstance(
            version := getattr(module, "__dict__", {}).get("__version__"), str
        ):
            versions.setdefault(name, str(version))
    return versions
