"""Everything that a backend's author imports."""

from trivet.backend.arrays import array_of, tensor_of
from trivet.backend.library import LibraryBackend
from trivet.backend.overrides import OVERRIDES, Override
from trivet.backend.plugins import BackendPlugin, hookimpl
from trivet.backend.protocol import PRIMITIVES, PROTOCOL_VERSION, Backend, Replay
from trivet.backend.registry import BackendStatus, backend_statuses, installed_names
from trivet.backend.selection import register_backend
from trivet.core.op import clear_function_caches, use_overrides
from trivet.core.primitives import Checks, Reduce, check_host_indices
from trivet.core.profiling import KernelRecord, record_compile, record_kernel
from trivet.interop.dlpack import HostExport, import_to_host
from trivet.types.deviations import INEXACT_PRIMITIVES, Deviations, Gap, LargestShape
from trivet.types.dtypes import DTYPES, REAL_DTYPES, DType, from_numpy
from trivet.types.errors import (
    BackendError,
    IndexCheck,
    TrivetMemoryError,
    TrivetTypeError,
    TrivetValueError,
)
from trivet.types.forking import fork_safe_lock
from trivet.types.layout import Axes, Box, Shape, common_shape
from trivet.types.scalars import Scalar, quiet

__all__ = [
    "DTYPES", "INEXACT_PRIMITIVES", "OVERRIDES", "PRIMITIVES", "PROTOCOL_VERSION", "REAL_DTYPES",
    "Axes", "Backend", "BackendError", "BackendPlugin", "BackendStatus", "Box", "Checks", "DType",
    "Deviations", "Gap", "HostExport", "IndexCheck", "KernelRecord", "LargestShape",
    "LibraryBackend", "Override", "Reduce", "Replay", "Scalar", "Shape", "TrivetMemoryError",
    "TrivetTypeError", "TrivetValueError", "array_of", "backend_statuses", "check_host_indices",
    "clear_function_caches", "common_shape", "fork_safe_lock", "from_numpy", "hookimpl",
    "import_to_host", "installed_names", "quiet", "record_compile", "record_kernel",
    "register_backend", "tensor_of", "use_overrides",
]  # fmt: skip
