"""A differential fuzzer: random programs, run in several ways, against plain NumPy."""

from trivet_conformance.fuzz.campaign import Failure, Fuzzer
from trivet_conformance.fuzz.checking import check
from trivet_conformance.fuzz.inputs import data, indices
from trivet_conformance.fuzz.program import Program
from trivet_conformance.fuzz.writer import random_program

__all__ = ["Failure", "Fuzzer", "Program", "check", "data", "indices", "random_program"]
