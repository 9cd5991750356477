"""Linear algebra on the last two axes, for stacks of matrices.

Integers and bools are factorised in the device's widest float, and half types in float32. A matrix
with NaN or an infinity gives NaN in `solve`, `inv`, `det`, `slogdet` and `qr`, and a `LinAlgError`
in the other factorisations.
"""

# ruff: noqa: F403
from trivet.linalg import decompositions, equations
from trivet.linalg.decompositions import *
from trivet.linalg.equations import *
from trivet.linalg.norms import matrix_norm, vector_norm
from trivet.linalg.products import cross, diagonal, outer, trace
from trivet.ops.reduce.contractions import tensordot, vecdot
from trivet.ops.reduce.products import matmul
from trivet.ops.shape.manipulation import matrix_transpose
from trivet.types.errors import TrivetLinAlgError as LinAlgError

__all__ = [
    "LinAlgError", "cross", "diagonal", "matmul", "matrix_norm", "matrix_transpose", "outer",
    "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
__all__ += decompositions.__all__
__all__ += equations.__all__
