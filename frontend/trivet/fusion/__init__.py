"""Deferred execution for backends that generate their own kernels.

`FusingBackend` records primitives as a graph. When a value is needed, the planner groups the graph
into kernels and describes each as a `Kernel`. A `Generator` renders and launches those.
"""

from trivet.core.layout import Layout
from trivet.fusion.backend import FusingBackend
from trivet.fusion.generator import Generator, Launch, Memory, Program
from trivet.fusion.graph import COMBINERS, identity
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
)
from trivet.fusion.recorder import Lazy
from trivet.fusion.recording import Place, Recording

__all__ = [
    "COMBINERS", "KEPT", "REDUCED", "Buffer", "FusingBackend", "Generator", "Instruction", "Kernel",
    "Launch", "Layout", "Lazy", "Memory", "Number", "Place", "Program", "Recording", "Size",
    "Stage", "Tiling", "axes_of", "identity",
]  # fmt: skip
