"""The language that kernels are written in: Python functions over vectors of lanes.

A compiler vectorises a scalar loop only if it can prove that harmless, and so never one with a
float sum, a bounds check or an `exp` in it. Here the vectors are explicit. A kernel is run once,
on values whose operators write the instructions that LLVM then compiles.
"""

from trivet_numba.lanes.arithmetic import (
    bitcast,
    bitwise_left_shift,
    bitwise_right_shift,
    cast,
    checked,
    floor,
    floor_divide,
    in_range,
    maximum,
    minimum,
    modulo,
    quotient,
    random_word,
    remainder,
    sqrt,
    threefry,
)  # fmt: skip
from trivet_numba.lanes.circular import atan2, cos, sin
from trivet_numba.lanes.control import Variable, as_long_as, each, in_lanes, runs, use_lanes, when
from trivet_numba.lanes.exponentials import erf, exp, expm1, log, log1p, pow, tanh
from trivet_numba.lanes.folds import COMBINE, Band, Scan, reduction
from trivet_numba.lanes.halves import rounded
from trivet_numba.lanes.memory import Arguments, Buffer, Row, fence, held_as, packing
from trivet_numba.lanes.values import Value, constant, where

__all__ = [
    "COMBINE",
    "Arguments",
    "Band",
    "Buffer",
    "Row",
    "Scan",
    "Value",
    "Variable",
    "as_long_as",
    "atan2",
    "bitcast",
    "bitwise_left_shift",
    "bitwise_right_shift",
    "cast",
    "checked",
    "constant",
    "cos",
    "each",
    "erf",
    "exp",
    "expm1",
    "fence",
    "floor",
    "floor_divide",
    "held_as",
    "in_lanes",
    "in_range",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "modulo",
    "packing",
    "pow",
    "quotient",
    "random_word",
    "reduction",
    "remainder",
    "rounded",
    "runs",
    "sin",
    "sqrt",
    "tanh",
    "threefry",
    "use_lanes",
    "when",
    "where",
]  # fmt: skip
