"""From source text to Triton functions and GPU code. Nothing here needs a GPU."""

from __future__ import annotations

import hashlib
import importlib
import linecache
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime.cache import triton_key

from trivet.backend import fork_safe_lock, record_compile
from trivet.fusion import Kernel
from trivet_triton import device_functions, folds, trigonometry
from trivet_triton.render import parameters
from trivet_triton.tiling import warps

# The interpreter patches Triton's language module, which the compiler reads.
language_lock = fork_safe_lock()


def load_function(source: str, *, has_ptx: bool) -> Callable[..., None]:
    """Only the compiler for NVIDIA's GPUs understands inline PTX."""
    filename = f"<trivet kernel {hashlib.sha256(source.encode()).hexdigest()[:16]}>"
    scope = {"__name__": __name__, "tl": tl, "libdevice": libdevice, "dev": device_functions}
    scope |= {"fold": folds, "trig": trigonometry}
    report = device_functions.report_in_ptx if has_ptx else device_functions.report_by_store
    scope["report"] = report
    defined: dict[str, Callable[..., None]] = {}
    exec(compile(source, filename, "exec"), scope, defined)
    (function,) = defined.values()
    return function


class _Source(triton.compiler.ASTSource):  # type: ignore[misc]
    """Only these steps of a compile read the language, so the rest can run side by side."""

    def hash(self) -> Any:
        with language_lock:
            return super().hash()

    def make_ir(self, *args: Any) -> Any:
        """Triton calls this unless it has the code on disk."""
        with language_lock:
            record_compile()
            return super().make_ir(*args)


def set_up_compiler() -> None:
    """What Triton does once in a process. Hashing its own files takes longer than a compile."""
    with language_lock:
        triton_key()
        importlib.import_module("triton.compiler.code_generator")


def compile_for(kernel: Kernel, source: str, target: Any) -> Any:
    """GPU code for a `GPUTarget`. Triton keeps it on disk for later processes."""
    function = load_function(source, has_ptx=target.backend == "cuda")
    filename = function.__code__.co_filename
    arguments = parameters(kernel)
    constants = {"ROWS": kernel.rows, "COLUMNS": kernel.columns}
    signature = {p.name: p.type for p in arguments} | dict.fromkeys(constants, "constexpr")
    hints = {
        (n,): [["tt.divisibility", p.divisor]] for n, p in enumerate(arguments) if p.divisor > 1
    }
    options = {
        "num_warps": warps(kernel),
        "enable_fp_fusion": False,  # a fused multiply-add rounds once where NumPy rounds twice
        "enable_reflect_ftz": False,  # keeps subnormals in libdevice
    }
    set_up_compiler()
    with language_lock:
        # Triton reads a function's source back through `inspect`.
        linecache.cache[filename] = len(source), None, source.splitlines(True), filename
        try:
            tree = _Source(triton.JITFunction(function), signature, constants, hints)
        finally:
            del linecache.cache[filename]
    return triton.compile(tree, target=target, options=options)
