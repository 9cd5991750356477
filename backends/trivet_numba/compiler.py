"""From a function in the language of `lanes` to machine code, by way of the cache on disk.

This is the one module that uses Numba's code generator, which is not a public interface. Going in
below Numba's bytecode and type inference passes makes a compile several times shorter. The code is
loaded apart from Numba's own, which can never be unloaded.
"""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numba
from llvmlite import binding, ir
from llvmlite.binding.newpassmanagers import NewPassManager
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

import trivet as tv
from trivet.backend import REAL_DTYPES, record_compile
from trivet.fusion import uninterrupted
from trivet_numba import cache, lanes
from trivet_numba.lanes.control import inside

Definition = Callable[..., None]
"""It takes six words. A kernel's are the places of its addresses, scalars and sizes, the `begin`
and `end` of its rows, and its `part` of each."""

_SIGNATURE = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 6)

_NAME = "trivet_kernel"
_SCOPE = {name: getattr(lanes, name) for name in lanes.__all__} | {
    dtype.name: dtype for dtype in REAL_DTYPES
}
_PACKAGE = (
    numba.__version__,
    binding.llvm_version_info,
    binding.get_process_triple(),
    hashlib.sha256(
        b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
    ).digest(),
)
"""All that a definition's code depends on, but for the settings."""


class Address(int):
    """Where machine code lies. The code stays loaded while this very object lives.

    Each piece of code takes two memory mappings, of the 65,530 that Linux allows a process.
    """

    engines: ClassVar[dict[int, Any]] = {}
    abandoned: ClassVar[collections.deque[int]] = collections.deque()
    """Code for the next load to free. A finaliser runs anywhere, so it may not take LLVM's lock."""

    def __del__(self) -> None:
        self.abandoned.append(int(self))


def _defined(source: str) -> Definition:
    defined: dict[str, Definition] = {}
    exec(compile(source, "<trivet kernel>", "exec"), dict(_SCOPE), defined)
    (function,) = defined.values()
    return function


def address_of(definition: str | Definition, *options: object) -> Address:
    """Load a kernel's source, or a function of this package that takes the options first."""
    label = definition if isinstance(definition, str) else (definition.__qualname__, options)
    # Ctrl-C between two calls to LLVM would lose a compile, or leave its objects half owned.
    with global_compiler_lock, uninterrupted():
        digest = hashlib.sha256(repr((label, _PACKAGE, _settings())).encode()).hexdigest()
        if (code := cache.read(name := f"trivet_{digest[:32]}")) is None:
            function = _defined(definition) if isinstance(definition, str) else definition
            code = _compile(_instructions(functools.partial(function, *options)))
            cache.write(name, code)
        return _load(code)


def _instructions(definition: Definition) -> str:
    module = cpu_target.target_context.codegen().create_library(_NAME).create_ir_module(_NAME)
    function = ir.Function(module, _SIGNATURE, _NAME)
    with inside(function) as builder:
        definition(*[lanes.Value(word, tv.int64) for word in function.args])
        builder.ret_void()
    return str(module)


@functools.cache
def _settings() -> dict[str, Any]:
    """Numba's, for this processor."""
    options = {"opt": int(numba.config.OPT)}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    return options


def _new_machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(**_settings())


_compiling_machine = functools.cache(_new_machine)


def _compile(text: str) -> bytes:
    """An object file. A context of its own frees the constants that LLVM would keep for ever."""
    machine = _compiling_machine()
    tuning = binding.create_pipeline_tuning_options(speed_level=int(numba.config.OPT))
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.verify()
        with binding.create_pass_builder(machine, tuning) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            NewPassManager._dispose(passes)  # its own `close` frees nothing, which leaks 100 kB
            passes.detach()
        code: bytes = machine.emit_object(module)
    record_compile()
    return code


def _load(code: bytes) -> Address:
    """In an engine of its own, since LLVM frees code only with its engine."""
    while Address.abandoned:
        Address.engines.pop(Address.abandoned.pop()).close()
    engine = binding.create_mcjit_compiler(
        binding.parse_assembly(""), _new_machine(), numba.config.USE_LLVMLITE_MEMORY_MANAGER
    )
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(_NAME)
    Address.engines[address] = engine
    return Address(address)
