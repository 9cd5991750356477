"""Trees of tensors in safetensors files. docs/storage.md describes the format."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from trivet.core import dtypes, primitives
from trivet.core.device import Device
from trivet.core.errors import (
    TrivetError,
    TrivetMemoryError,
    TrivetTypeError,
    TrivetValueError,
    UnsupportedError,
)
from trivet.core.tape import refuse_tracked
from trivet.core.tensor import DeviceLike, Tensor
from trivet.ops.arguments import as_device, describe, possible_shape
from trivet.ops.conversion import convert
from trivet.ops.files import FilePath, as_path, os_error, replacing

__all__ = ["load", "save"]

FORMAT_VERSION = 1
_METADATA_KEY = "trivet"
_RESERVED_NAME = "__metadata__"
_DTYPES = {
    "BOOL": dtypes.bool,
    **{f"I{bits}": dtype for bits, dtype in dtypes.SIGNED.items()},
    **{f"U{bits}": dtype for bits, dtype in dtypes.UNSIGNED.items()},
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
}


def save(path: FilePath, tree: Any, /) -> None:
    """Write a tensor, or nested dictionaries, lists and tuples of them, as a safetensors file.

    Keys are strings or integers. If saving fails, a file that was at `path` stays as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tv.save(f"{folder}/model.safetensors", {"layers": [tv.ones(2), tv.zeros(1)]})
    ...     tv.load(f"{folder}/model.safetensors")["layers"][0].tolist()
    [1.0, 1.0]
    """
    from safetensors.numpy import save_file

    name = as_path("save", path)
    tensors: dict[str, Tensor] = {}
    try:
        outline = json.dumps({"version": FORMAT_VERSION, "tree": _outline(tree, (), name, tensors)})
    except RecursionError:
        raise TrivetValueError(f"save: {name}: the tree contains itself, or is too deep") from None
    refuse_tracked("save", *tensors.values())
    # The library writes an array's memory as it lies, whatever its strides.
    arrays = {key: np.asarray(primitives.to_host(x), order="C") for key, x in tensors.items()}
    with _reporting("save", name, "cannot be written"), replacing(name) as draft:
        save_file(arrays, draft, metadata={_METADATA_KEY: outline})


def _outline(node: object, route: tuple[object, ...], file: str, tensors: dict[str, Tensor]) -> Any:
    """`node` as JSON data, with each tensor replaced by the name that it gets in `tensors`."""
    # A lone surrogate is valid in a key, but not in the UTF-8 of a name.
    dotted = ".".join(map(str, route)).encode(errors="backslashreplace").decode()
    place = f"save: {file}: {repr(dotted) if route else 'the tree'}"
    if node is None:
        return None
    if isinstance(node, Tensor):
        if node.dtype not in _DTYPES.values():
            raise TrivetTypeError(f"{place} is {node.dtype}; save its real and imag apart")
        name, number = dotted if route else "tensor", 1
        while name in tensors or name == _RESERVED_NAME:
            number += 1
            name = f"{dotted}#{number}"
        tensors[name] = node
        return name
    if isinstance(node, Mapping):
        for key in node:
            if isinstance(key, bool) or not isinstance(key, str | int):
                raise TrivetTypeError(f"{place} needs string or integer keys, got {describe(key)}")
        return {"dict": [[k, _outline(v, (*route, k), file, tensors)] for k, v in node.items()]}
    if isinstance(node, list | tuple):
        items = [_outline(item, (*route, n), file, tensors) for n, item in enumerate(node)]
        return {"list" if isinstance(node, list) else "tuple": items}
    raise TrivetTypeError(f"{place} must be a Tensor, dict, list or tuple, got {describe(node)}")


def load(path: FilePath, /, *, device: DeviceLike | None = None) -> Any:
    """What `save` wrote, on `device`. Any other safetensors file gives a dictionary by name.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tv.save(f"{folder}/x.safetensors", tv.arange(3))
    ...     tv.load(f"{folder}/x.safetensors", device="numpy").tolist()
    [0, 1, 2]
    """
    from safetensors import safe_open

    name, target = as_path("load", path), as_device("load", device)
    with _reporting("load", name, "is not a whole safetensors file"):
        open(name, "rb").close()  # the library calls every failure to open a missing file
        with safe_open(name, framework="numpy") as file:
            keys, outline = file.keys(), (file.metadata() or {}).get(_METADATA_KEY)
            if outline is None:
                return {key: _read(file, key, name, target) for key in keys}
            return _rebuilt(outline, name, set(keys), lambda key: _read(file, key, name, target))


def _read(file: Any, key: str, name: str, device: Device) -> Tensor:
    entry, place = file.get_slice(key), f"load: {name}: {key!r}"
    dtype = _DTYPES.get(entry.get_dtype())
    if dtype is None:
        raise UnsupportedError(f"{place} has dtype {entry.get_dtype()}, which trivet cannot load")
    shape = possible_shape(place, tuple(entry.get_shape()))
    host_dtype = dtype.numpy  # asking for bfloat16 teaches NumPy the name that the library uses
    array = np.zeros(shape, host_dtype) if 0 in shape else file.get_tensor(key)
    if dtype.is_bool:
        array = np.asarray(array.view(np.uint8) != 0)  # backends rely on bytes of 0 and 1
    if dtype not in device.dtypes:
        return convert(place, array, device)
    return primitives.from_host(array, device.kind(place, dtype), donate=True)


def _rebuilt(outline: str, name: str, keys: set[str], read: Callable[[str], Tensor]) -> Any:
    damaged = TrivetValueError(f"load: {name}: the description of its tree is damaged")
    unread = set(keys)

    def build(node: object) -> Any:
        match node:
            case None:
                return None
            case str() if node in keys:
                unread.discard(node)
                return read(node)
            case {"list": list(items)}:
                return list(map(build, items))
            case {"tuple": list(items)}:
                return tuple(map(build, items))
            case {"dict": list(items)}:
                return dict(map(build_item, items))
        raise damaged

    def build_item(item: object) -> tuple[str | int, Any]:
        match item:
            case [str(key) | int(key), node]:
                return key, build(node)
        raise damaged

    try:
        match json.loads(outline):
            case {"version": int(version)} if version > FORMAT_VERSION:
                raise TrivetValueError(
                    f"load: {name} has format version {version}, and this trivet reads up to "
                    f"{FORMAT_VERSION}; upgrade trivet"
                )
            case {"version": 1, "tree": tree}:
                result = build(tree)
                if unread:
                    raise TrivetValueError(
                        f"load: {name} holds {min(unread)!r}, which the description of its tree "
                        "leaves out; another tool has changed the file"
                    )
                return result
    except (json.JSONDecodeError, RecursionError):
        pass
    raise damaged


@contextlib.contextmanager
def _reporting(operation: str, name: str, complaint: str) -> Iterator[None]:
    """Turn the errors of the system and of the library into trivet's, which name the file."""
    from safetensors import SafetensorError

    try:
        yield
    except TrivetError:
        raise
    except MemoryError as error:
        raise TrivetMemoryError(f"{operation}: {name}: out of memory") from error
    except OSError as error:
        raise os_error(operation, name, error) from error
    except SafetensorError as error:
        if found := re.search(r"os error (\d+)|Os \{ code: (\d+)", str(error)):
            code = int(found[1] or found[2])
            raise os_error(operation, name, OSError(code, os.strerror(code))) from error
        raise TrivetValueError(f"{operation}: {name} {complaint}: {error}") from error
