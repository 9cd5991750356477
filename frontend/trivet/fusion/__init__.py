"""Deferred execution for backends that generate their own kernels.

`FusingBackend` records primitives as a graph. When a value is needed, the planner groups the graph
into kernels and describes each as a `Kernel`. A `Generator` renders and launches those.
"""

from trivet.backend.verdicts import Report
from trivet.fusion.generator import Generator, Launch, Memory, Program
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
from trivet.fusion.plan.graph import COMBINERS, identity
from trivet.fusion.record.backend import FusingBackend
from trivet.fusion.record.bounds import note_bounds
from trivet.fusion.record.interrupts import uninterrupted
from trivet.fusion.record.library import BorrowingBackend, is_profiling, reported_call
from trivet.fusion.record.recorder import Lazy
from trivet.fusion.run.recording import Place, Recording
from trivet.fusion.writer import Writer, spell_number
from trivet.types.layout import Layout

__all__ = [
    "COMBINERS", "KEPT", "REDUCED", "BorrowingBackend", "Buffer", "FusingBackend", "Generator",
    "Instruction", "Kernel", "Launch", "Layout", "Lazy", "Memory", "Number", "Place", "Program",
    "Recording", "Report", "Size", "Stage", "Tiling", "Writer", "axes_of", "identity",
    "is_profiling", "may_round", "note_bounds", "reported_call", "spell_number", "uninterrupted",
]  # fmt: skip
