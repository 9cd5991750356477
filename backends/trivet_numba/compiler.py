"""From a function in the language of `lanes` to machine code, by way of the cache on disk.

This is the one module that uses Numba's code generator, which is not a public interface. Going in
below Numba's bytecode and type inference passes makes a compile several times shorter.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

import trivet as tv
from trivet.backend import REAL_DTYPES, record_compile
from trivet.fusion import uninterrupted
from trivet_numba import cache, lanes
from trivet_numba.lanes.control import inside
from trivet_numba.lanes.memory import POINTER

Definition = Callable[[lanes.Arguments, lanes.Value, lanes.Value, lanes.Value], None]
"""It takes its arguments, the `begin` and `end` of its rows, and its `part` of each."""

SIGNATURE = ir.FunctionType(ir.VoidType(), [POINTER, *[ir.IntType(64)] * 3])

_PLACEHOLDER = "trivet_kernel"
_SCOPE = {name: getattr(lanes, name) for name in lanes.__all__} | {
    dtype.name: dtype for dtype in REAL_DTYPES
}
_addresses: dict[str, int] = {}  # Numba never unloads code, so none is loaded twice


def define(source: str) -> Definition:
    defined: dict[str, Definition] = {}
    exec(compile(source, "<trivet kernel>", "exec"), dict(_SCOPE), defined)
    (function,) = defined.values()
    return function


def address_of(definition: Definition) -> int:
    """Where the machine code is, which has the `SIGNATURE`."""
    # LLVM hands over its code through a callback, in which Ctrl-C would be lost, and the code too.
    with global_compiler_lock, uninterrupted():
        codegen = cpu_target.target_context.codegen()
        library = codegen.create_library(_PLACEHOLDER)
        module = library.create_ir_module(_PLACEHOLDER)
        function = ir.Function(module, SIGNATURE, _PLACEHOLDER)
        with inside(function) as builder:
            arguments, *numbers = function.args
            definition(lanes.Arguments(arguments), *[lanes.Value(n, tv.int64) for n in numbers])
            builder.ret_void()
        text = str(module)
        identity = text, numba.__version__, codegen.magic_tuple(), int(numba.config.OPT)
        name = f"trivet_{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"
        if name not in _addresses:
            if stored := cache.read(name):
                library = codegen.unserialize_library((name, "object", stored))
            else:
                _compile(library, text.replace(_PLACEHOLDER, name))
                cache.write(name, library.serialize_using_object_code()[2])
            _addresses[name] = library.get_pointer_to_function(name)
        return _addresses[name]


def _compile(library: Any, text: str) -> None:
    library.enable_object_caching()
    # `add_llvm_module` would optimise it once more, for a third of the time and of the memory.
    library._final_module.link_in(binding.parse_assembly(text))
    library.finalize()
    record_compile()
