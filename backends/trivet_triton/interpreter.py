"""Runs a kernel in Triton's interpreter, for one launch and with no effect on the process.

`TRITON_INTERPRET` would switch the whole process, so this uses the interpreter's private parts;
no other module does. It also fills in what the interpreter lacks or does slowly.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter

import trivet as tv
from trivet.backend import Scalar, quiet
from trivet_triton.compiler import language_lock

_builder = interpreter.interpreter_builder
_plain_cast = _builder.cast_impl
_plain_atomic = _builder.create_atomic_rmw


def run(
    function: Callable[..., None],
    grid: tuple[int, int],
    arguments: Iterable[tuple[Scalar, str]],
    constants: tuple[int, int],
) -> None:
    """Call `function` for each program, on arguments paired with their signature types."""
    with language_lock:
        patch, restore = _switches()
        try:
            for call in patch:
                call()
            values = [*itertools.starmap(_argument, arguments), *constants]
            _builder.set_grid_dim(*grid, 1)
            for program in itertools.product(*map(range, grid)):
                _builder.set_grid_idx(*program, 0)
                quiet().run(function, *values)
        finally:
            # A loop in C, which Ctrl-C cannot leave half done.
            collections.deque(map(operator.call, restore), maxlen=0)


@functools.cache
def _switches() -> tuple[list[Callable[[], None]], list[Callable[[], None]]]:
    """Calls that patch and calls that restore. Finding them takes longer than most launches."""
    patch: list[Callable[[], None]] = []
    restore: list[Callable[[], None]] = []
    for owner, name, replacement in _replacements():
        patch.append(functools.partial(setattr, owner, name, replacement))
        restore.append(functools.partial(setattr, owner, name, getattr(owner, name, None)))
        if not hasattr(owner, name):
            restore.append(functools.partial(delattr, owner, name))
    return patch, restore


def _replacements() -> list[tuple[Any, str, Any]]:
    # It patches the language modules that a function's globals name.
    scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        patches = [(owner, name, getattr(owner, name)) for owner, name, _ in scope._changes]
    finally:
        scope.restore()
    # libdevice has no interpreted form.
    functions = {name: getattr(np, name) for name in _NUMPY_FUNCTIONS} | _OTHER_FUNCTIONS
    return [
        *patches,
        *[(libdevice, name, _lifted(function)) for name, function in functions.items()],
        (triton.JITFunction, "__call__", lambda self, *args, **kwargs: self.fn(*args, **kwargs)),
        (tl.tensor, "__index__", lambda self: self.handle.data.item()),
        (tl, "reduce", _reduce),
        (tl, "associative_scan", _scan),
        (_builder, "cast_impl", _cast),
        (_builder, "create_fma", _fma),
        (_builder, "create_atomic_rmw", _atomic),
        (_builder, "options", dataclasses.replace(_builder.options, sanitize_overflow=False)),
    ]


_NUMPY_FUNCTIONS = (
    "floor",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tanh",
    "atan2",
    "fmod",
    "copysign",
)
_OTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erf": np.vectorize(math.erf, otypes=[float]),
    # With a repeated exponent NumPy takes shortcuts that C's `pow` does not.
    "pow": lambda a, b: (
        np.power(a.ravel(), b.ravel()).reshape(a.shape) if a.size > 1 else np.float_power(a, b)
    ),
}


def _argument(value: Scalar, signature_type: str) -> Any:
    dtype = tl.str_to_ty(signature_type, None)
    data = np.array([value], interpreter._get_np_dtype(dtype))
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


def _like(data: Any, model: Any) -> Any:
    """A tile of the model's dtype."""
    data = np.asarray(data).astype(interpreter._get_np_dtype(model.dtype), copy=False)
    shape = tl.block_type(model.dtype, list(data.shape)) if data.ndim else model.dtype
    return tl.tensor(interpreter.TensorHandle(np.atleast_1d(data), model.dtype), shape)


def _lifted(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *tiles: _like(function(*[tile.handle.data for tile in tiles]), tiles[0])


def _cast(source: Any, target: Any) -> Any:
    """The interpreter's own conversions of bfloat16 truncate, and are slow."""
    if source.dtype.scalar == tl.bfloat16:
        source = interpreter.TensorHandle(
            source.data.view(tv.bfloat16.numpy).astype("f"), tl.float32
        )
    if target.scalar == tl.bfloat16:
        return interpreter.TensorHandle(
            source.data.astype(tv.bfloat16.numpy).view("H"), tl.bfloat16
        )
    return _plain_cast(source, target)


def _fma(*operands: Any) -> Any:
    """Products of float32 are exact in float64. No kernel counts on that of float64 ones."""
    x, y, z = [operand.data.astype(float) for operand in operands]
    return interpreter.TensorHandle((x * y + z).astype(operands[2].data.dtype), operands[2].dtype)


def _atomic(kind: Any, pointers: Any, values: Any, mask: Any, *options: Any) -> Any:
    """Triton 3.6 reads the memory of a broadcast operand as if it were dense."""
    dense = [
        interpreter.TensorHandle(np.ascontiguousarray(data), handle.dtype)
        for handle, data in zip(
            (pointers, values, mask), np.broadcast_arrays(pointers.data, values.data, mask.data)
        )
    ]
    return _plain_atomic(kind, *dense, *options)


def _combined(combine: Any, tiles: tuple[Any, ...], left: list[Any], right: list[Any]) -> list[Any]:
    result = combine.fn(*map(_like, left, tiles), *map(_like, right, tiles))
    return [tile.handle.data for tile in (result if isinstance(result, tuple) else [result])]


def _reduce(source: Any, axis: int | None, combine: Any, keep_dims: bool = False) -> Any:
    """By halves, over the last axis or all; the interpreter's own goes an element at a time."""
    tiles = source if isinstance(source, tuple) else (source,)
    data = [tile.handle.data.ravel() if axis is None else tile.handle.data for tile in tiles]
    while half := data[0].shape[-1] // 2:
        data = _combined(
            combine, tiles, [d[..., :half] for d in data], [d[..., half:] for d in data]
        )
    results = tuple(_like(d if keep_dims else d[..., 0], tile) for d, tile in zip(data, tiles))
    return results if isinstance(source, tuple) else results[0]


def _scan(source: Any, axis: int, combine: Any) -> Any:
    """By doubling steps, over the last axis."""
    tiles = source if isinstance(source, tuple) else (source,)
    data = [tile.handle.data for tile in tiles]
    width = data[0].shape[axis]
    for step in (1 << power for power in range(width.bit_length() - 1)):
        joined = _combined(combine, tiles, [np.roll(d, step, axis) for d in data], data)
        data = [np.where(np.arange(width) < step, old, new) for old, new in zip(data, joined)]
    results = tuple(map(_like, data, tiles))
    return results if isinstance(source, tuple) else results[0]
