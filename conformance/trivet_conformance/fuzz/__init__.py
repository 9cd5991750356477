"""A differential fuzzer: random programs, run in several ways, against plain NumPy."""

from trivet_conformance.fuzz.campaign import KINDS, Failure, Fuzzer
from trivet_conformance.fuzz.checking import check
from trivet_conformance.fuzz.inputs import data, indices, whole_numbers
from trivet_conformance.fuzz.nesting import check_nest
from trivet_conformance.fuzz.program import Program
from trivet_conformance.fuzz.scripts.checking import check_script
from trivet_conformance.fuzz.scripts.script import Script
from trivet_conformance.fuzz.scripts.writing import random_script
from trivet_conformance.fuzz.writer import random_program

__all__ = [
    "KINDS", "Failure", "Fuzzer", "Program", "Script", "check", "check_nest", "check_script",
    "data", "indices", "random_program", "random_script", "whole_numbers",
]  # fmt: skip
