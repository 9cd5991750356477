"""Deferred execution for backends that generate their own kernels.

`FusingBackend` records primitives as a graph. When a value is needed, the planner groups the graph
into kernels and describes each as a `Kernel`. A `Generator` renders and launches those.
"""

from trivet.backend.verdicts import Report
from trivet.core.layout import Layout
from trivet.fusion.backend import FusingBackend
from trivet.fusion.bounds import note_bounds
from trivet.fusion.generator import Generator, Launch, Memory, Program
from trivet.fusion.graph import COMBINERS, identity
from trivet.fusion.interrupts import uninterrupted
from trivet.fusion.kernel import (
    KEPT,
    REDUCED,
    Buffer,
    Instruction,
    Kernel,
    Number,
    Size,
    Stage,
    Tiling,
    axes_of,
    may_round,
)
from trivet.fusion.library import BorrowingBackend, reported_call
from trivet.fusion.recorder import Lazy
from trivet.fusion.recording import Place, Recording
from trivet.fusion.writer import Writer, spell_number

__all__ = [
    "COMBINERS", "KEPT", "REDUCED", "BorrowingBackend", "Buffer", "FusingBackend", "Generator",
    "Instruction", "Kernel", "Launch", "Layout", "Lazy", "Memory", "Number", "Place", "Program",
    "Recording", "Report", "Size", "Stage", "Tiling", "Writer", "axes_of", "identity", "may_round",
    "note_bounds", "reported_call", "spell_number", "uninterrupted",
]  # fmt: skip
