"""The processor that kernels are compiled for."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NamedTuple

from llvmlite import binding


class Registers(NamedTuple):
    """The vector registers."""

    number: int
    nbytes: int


@functools.cache
def settings() -> dict[str, Any]:
    """The arguments of LLVM's target machine."""
    features = ""
    with contextlib.suppress(RuntimeError):  # LLVM then goes by the processor's name
        features = binding.get_host_cpu_features().flatten()
    is_x86 = binding.get_process_triple().startswith("x86")
    return {
        "cpu": binding.get_host_cpu_name(),
        "features": features,
        "opt": 3,
        "reloc": "static" if is_x86 else "default",  # LLVM's loader takes no other code on x86
        "jit": True,
    }


def new_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(**settings())


def registers() -> Registers:
    features = settings()["features"].split(",")
    if "+avx512f" in features:
        return Registers(32, 64)
    return Registers(16, 32) if "+avx" in features else Registers(32, 16)
