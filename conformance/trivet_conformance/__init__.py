"""The conformance suite that every trivet backend passes.

Importing it needs only trivet's base install: SciPy, pytest and rich load when they are used.
"""

from trivet_conformance.campaign import run_suite
from trivet_conformance.generator import Case, generate
from trivet_conformance.pytest_tests import testgen
from trivet_conformance.results import Outcome, Report, Result
from trivet_conformance.runner import run_case

__all__ = ["Case", "Outcome", "Report", "Result", "generate", "run_case", "run_suite", "testgen"]
