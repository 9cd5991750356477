"""Deferred execution for backends that generate their own kernels.

`FusingBackend` records primitives on a tape. When a value is needed, the tape runs by a plan, which
groups it into kernels and describes each as a `Kernel`. A `Generator` renders and launches those.
"""

from trivet.backend.verdicts import Report
from trivet.fusion.generator import Generator, Graphs, Launch, Memory, Place, Program
from trivet.fusion.kernel import (
    KEPT,
    PLAIN_LOOPS,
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
from trivet.fusion.layers import (
    LEFT,
    RESULT,
    RIGHT,
    Attention,
    AttentionSpace,
    Axis,
    Bound,
    LayerProgram,
    Layers,
    Product,
    ProductSpace,
)
from trivet.fusion.plan.compaction import SPARSE_RATIO
from trivet.fusion.plan.graph import COMBINERS, identity
from trivet.fusion.record.backend import FusingBackend
from trivet.fusion.record.bounds import note_bounds
from trivet.fusion.record.composites import OPENED
from trivet.fusion.record.interrupts import uninterrupted
from trivet.fusion.record.lazy import Lazy, number
from trivet.fusion.record.library import BorrowingBackend, any_mode, is_profiling
from trivet.fusion.record.replays import Varying
from trivet.fusion.run.calls import reported_call
from trivet.fusion.run.interpreter import Interpreter
from trivet.fusion.writer import Writer, spell_number
from trivet.types.layout import Layout

__all__ = [
    "COMBINERS", "KEPT", "LEFT", "OPENED", "PLAIN_LOOPS", "REDUCED", "RESULT", "RIGHT",
    "SPARSE_RATIO", "Attention", "AttentionSpace", "Axis", "BorrowingBackend", "Bound", "Buffer",
    "FusingBackend", "Generator", "Graphs", "Instruction", "Interpreter", "Kernel", "Launch",
    "LayerProgram", "Layers", "Layout", "Lazy", "Memory", "Number", "Place", "Product",
    "ProductSpace", "Program", "Report", "Size", "Stage", "Tiling", "Varying", "Writer", "any_mode",
    "axes_of", "identity", "is_profiling", "may_round", "note_bounds", "number", "reported_call",
    "spell_number", "uninterrupted",
]  # fmt: skip
