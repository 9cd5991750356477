"""From a function in the language of `lanes` to machine code, by way of the cache on disk."""

from __future__ import annotations

import collections
import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import llvmlite
from llvmlite import binding, ir
from llvmlite.binding.newpassmanagers import NewPassManager

import trivet as tv
from trivet.backend import REAL_DTYPES, record_compile
from trivet.fusion import uninterrupted
from trivet_numba import cache, lanes
from trivet_numba.lanes.control import inside
from trivet_numba.lanes.values import Building
from trivet_numba.processor import new_machine, settings

Definition = Callable[..., None]
"""It takes six words. A kernel's are the places of its addresses, scalars and sizes, the `begin`
and `end` of its rows, and its `part` of each."""

_SIGNATURE = ir.FunctionType(ir.VoidType(), [*[ir.IntType(64)] * 6, ir.PointerType()])
"""The last argument is the workspace."""

_NAME = "trivet_kernel"
_LOCK = threading.RLock()  # `lanes` builds one function at a time
_SCOPE = {name: getattr(lanes, name) for name in lanes.__all__} | {
    dtype.name: dtype for dtype in REAL_DTYPES
}
_PACKAGE = (
    llvmlite.__version__,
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


def defined(source: str) -> Callable[..., Any]:
    """The one function in the source."""
    names: dict[str, Callable[..., Any]] = {}
    exec(compile(source, "<trivet kernel>", "exec"), dict(_SCOPE), names)
    (function,) = names.values()
    return function


def address_of(definition: str | Definition, *options: object) -> Address:
    """Load a kernel's source, or a function of this package that takes the options first."""
    label = definition if isinstance(definition, str) else (definition.__qualname__, options)
    # Ctrl-C between two calls to LLVM would lose a compile, or leave its objects half owned.
    with _LOCK, uninterrupted():
        digest = hashlib.sha256(repr((label, _PACKAGE, settings())).encode()).hexdigest()
        if (code := cache.read(name := f"trivet_{digest[:32]}")) is None:
            function = defined(definition) if isinstance(definition, str) else definition
            code = _compile(_instructions(functools.partial(function, *options)))
            cache.write(name, code)
        return _load(code)


def _instructions(definition: Definition) -> str:
    module = ir.Module(_NAME)
    module.triple = binding.get_process_triple()
    module.data_layout = str(_compiling_machine().target_data)
    function = ir.Function(module, _SIGNATURE, _NAME)
    *words, Building.workspace = function.args
    Building.workspace.add_attribute("noalias")
    Building.workspace_used = 0
    with inside(function) as builder:
        definition(*[lanes.Value(word, tv.int64) for word in words])
        builder.ret_void()
    return str(module)


_compiling_machine = functools.cache(new_machine)


def _compile(text: str) -> bytes:
    """An object file. A context of its own frees the constants that LLVM would keep for ever."""
    machine = _compiling_machine()
    tuning = binding.create_pipeline_tuning_options(speed_level=settings()["opt"])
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
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), new_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(_NAME)
    Address.engines[address] = engine
    return Address(address)
