"""The conformance suite that every trivet backend passes.

Importing it needs only trivet's base install: the other libraries load when they are used.
"""

from trivet_conformance import oracle, tolerances
from trivet_conformance.campaign import run_suite
from trivet_conformance.comparison import Mismatch
from trivet_conformance.custom_ops import op_spec
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Raises
from trivet_conformance.generator import Case, generate, usable_devices
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.pytest_tests import testgen
from trivet_conformance.results import Outcome, Report, Result
from trivet_conformance.runner import run_case
from trivet_conformance.spec import (
    Example,
    Gradient,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.suite import Suite

__all__ = [
    "Call", "Case", "Draw", "Example", "Gradient", "Mismatch", "Outcome", "Raises", "Report",
    "Result", "Spec", "Suite", "Sweep", "counting", "everywhere", "generate", "gives", "op_spec",
    "oracle", "refuses", "run_case", "run_suite", "scenario", "tensor", "testgen",
    "tolerances", "usable_devices",
]  # fmt: skip
