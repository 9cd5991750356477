"""Linear algebra on the last two axes, for stacks of matrices.

Integers and bools are factorised in the device's widest float, and half types in float32. A matrix
with NaN or an infinity gives NaN in `solve`, `inv`, `det`, `slogdet` and `qr`, and a `LinAlgError`
in the other factorisations.
"""

from trivet.linalg.decompositions import (
    EighResult,
    EigResult,
    QRResult,
    SVDResult,
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from trivet.linalg.equations import (
    SlogdetResult,
    det,
    inv,
    matrix_power,
    matrix_rank,
    pinv,
    slogdet,
    solve,
)
from trivet.linalg.norms import matrix_norm, vector_norm
from trivet.linalg.products import cross, diagonal, outer, trace
from trivet.ops.reduce.contractions import tensordot, vecdot
from trivet.ops.reduce.products import matmul
from trivet.ops.shape.manipulation import matrix_transpose
from trivet.types.errors import TrivetLinAlgError as LinAlgError

__all__ = [
    "EigResult", "EighResult", "LinAlgError", "QRResult", "SVDResult", "SlogdetResult", "cholesky",
    "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr",
    "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
