"""Trees of tensors in safetensors files. docs/storage.md describes the format."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet.core import primitives
from trivet.core.tensor import DeviceLike, Tensor
from trivet.core.tracking import refuse_tracked
from trivet.interop.files import FilePath, as_path, os_error, replacing
from trivet.interop.safetensors_file import Entry, SafetensorsFile, open_safetensors
from trivet.interop.shards import is_index, read_index
from trivet.ops.checks.arguments import as_device, as_int, describe, possible_shape
from trivet.ops.creation.conversion import convert
from trivet.transforms.branches import open_branch
from trivet.transforms.trees import check_static, dotted, tree_leaves
from trivet.types import dtypes
from trivet.types.device import Device
from trivet.types.errors import (
    TrivetError,
    TrivetMemoryError,
    TrivetTypeError,
    TrivetValueError,
)

__all__ = ["load", "save"]

FORMAT_VERSION = 3
_METADATA_KEY = "trivet"
_UNSAVED = object()
_RESERVED_NAME = "__metadata__"
# accelerate loads a file only if it claims to be PyTorch's, whose layout is the same.
_FOR_OTHER_TOOLS = {"format": "pt"}


def save(path: FilePath, tree: Any, /) -> None:
    """Write a tree of tensors, numbers and strings as a safetensors file.

    Keys are strings or integers. If saving fails, a file that was at `path` stays as it was.

    A file that is replaced keeps its mode, owner and group, as far as the user may give a file
    away. If the group cannot be kept, the new group and the others get only what both had.

    On Linux its access control list is kept, or the save fails. In a POSIX list, an owner or group
    that cannot be kept gets an entry by name. The folder's default list applies only to new files.
    Extended attributes are kept too, except capabilities, signatures of the contents, and those
    that the system will not let the user copy.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tv.save(f"{folder}/model.safetensors", {"layers": [tv.ones(2), tv.zeros(1)]})
    ...     tv.load(f"{folder}/model.safetensors")["layers"][0].tolist()
    [1.0, 1.0]
    """
    from safetensors.numpy import save_file

    name = as_path("save", path)
    outliner = _Outliner(name)
    tensors = outliner.tensors
    try:
        root = outliner.outline(tree, (), is_in_record=False)
        outline = json.dumps({"version": outliner.version, "tree": root})
    except RecursionError:
        raise TrivetValueError(f"save: {name}: the tree contains itself, or is too deep") from None
    refuse_tracked("save", *tensors.values())
    with _reporting_memory("save", name):
        # Pending work may read files of its own, whose errors are not this one's.
        arrays = {key: _as_stored(x) for key, x in tensors.items()}
        with _reporting("save", name, "cannot be written"), replacing(name) as draft:
            save_file(arrays, draft, metadata={_METADATA_KEY: outline, **_FOR_OTHER_TOOLS})


def _as_stored(x: Tensor) -> NDArray[Any]:
    # The library writes an array's memory as it lies, whatever its strides.
    array = np.asarray(primitives.to_host(x), order="C")
    if x.dtype is dtypes.complex128:  # which the format lacks
        return array.reshape(-1).view(np.float64).reshape(*x.shape, 2)
    return array


class _Outliner:
    """Makes JSON data of a tree, with each tensor replaced by the name that it gets."""

    def __init__(self, file: str) -> None:
        self._file = file
        self.tensors: dict[str, Tensor] = {}
        self.version = 1
        """The oldest that can hold the tree, so that more releases can read the file."""

    def outline(self, node: Any, route: tuple[object, ...], *, is_in_record: bool) -> Any:
        # A lone surrogate is valid in a key, but not in the UTF-8 of a name.
        path = dotted(route).encode(errors="backslashreplace").decode()
        place = f"save: {self._file}: {repr(path) if route else 'the tree'}"
        if node is None:
            return None
        if isinstance(node, Tensor):
            return self._tensor(node, path if route else "tensor")
        if opened := open_branch(node) or (isinstance(node, Mapping) and open_branch(dict(node))):
            branch, items = opened
            for key in branch.keys:
                if isinstance(key, bool) or not isinstance(key, str | int):
                    raise TrivetTypeError(
                        f"{place} needs string or integer keys, got {describe(key)}"
                    )
            parts = [
                self.outline(item, (*route, key), is_in_record=is_in_record or branch.is_record)
                for key, item in zip(branch.keys, items)
            ]
            if branch.is_sequence:
                return {"list" if isinstance(node, list) else "tuple": parts}
            return {"dict": list(map(list, zip(branch.keys, parts)))}
        self.version = 3
        plain = node.item() if isinstance(node, np.generic) else node
        if type(plain) is complex or (type(plain) is float and not math.isfinite(plain)):
            return {type(plain).__name__ + " number": repr(plain)}  # which JSON lacks
        if type(plain) is int:
            as_int(place, plain, "an integer")  # Python refuses to print a huge one
        if type(plain) in (bool, int, float, str):
            return {"value": plain}
        if isinstance(node, np.ndarray):
            raise TrivetTypeError(f"{place} is a NumPy array; convert it with asarray")
        if not is_in_record:
            raise TrivetTypeError(
                f"{place} must be a Tensor, a number, a string or a tree of them, "
                f"got {describe(node)}"
            )
        check_static(place, node)
        return {"unsaved": describe(node)}

    def _tensor(self, x: Tensor, path: str) -> Any:
        name, number = path, 1
        while name in self.tensors or name == _RESERVED_NAME:
            number += 1
            name = f"{path}#{number}"
        self.tensors[name] = x
        if x.dtype is not dtypes.complex128:
            return name
        self.version = max(self.version, 2)
        return {"complex": name}


def load(path: FilePath, /, *, device: DeviceLike | None = None, like: Any = None) -> Any:
    """What `save` wrote, on `device`. Any other safetensors file gives a dictionary by name.

    So does the index of a checkpoint in shards, such as `model.safetensors.index.json`.

    A file names no classes, so a dataclass loads as a dictionary of its fields. Given a tree `like`
    the saved one, the result has its classes, and those of its fields that a file cannot hold.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tv.save(f"{folder}/x.safetensors", tv.arange(3))
    ...     tv.load(f"{folder}/x.safetensors", device="numpy").tolist()
    [0, 1, 2]
    """
    name, target = as_path("load", path), as_device("load", device)
    with _reporting_memory("load", name):
        if is_index(name):
            tree = _from_shards(name, target)
        else:
            tree = _from_file(name, target, None if like is None else _UNSAVED)
    return tree if like is None else _fitted(f"load: {name}", tree, like, ())


@contextlib.contextmanager
def _opened(name: str) -> Iterator[SafetensorsFile]:
    with (
        _reporting("load", name, "is not a whole safetensors file"),
        open_safetensors(f"load: {name}", name) as file,
    ):
        yield file


def _from_file(name: str, device: Device, unsaved: object) -> Any:
    with _opened(name) as file:
        if (outline := file.metadata.get(_METADATA_KEY)) is None:
            return {key: _read(file, key, device) for key in sorted(file.entries)}
        return _rebuilt(outline, file, device, unsaved)


def _from_shards(index: str, device: Device) -> dict[str, Tensor]:
    with _reporting("load", index, "cannot be read"):
        shards = read_index(f"load: {index}", index)
    tensors: dict[str, Tensor] = {}
    for reads in False, True:  # so that a fault in the last shard costs no reading of the others
        for shard, keys in shards.items():
            with _opened(shard) as file:
                if missing := set(keys) - set(file.entries):
                    raise TrivetValueError(
                        f"{file.place} lacks {min(missing)!r}, which {index} says that it holds"
                    )
                if reads:
                    tensors |= {key: _read(file, key, device) for key in keys}
    return {key: tensors[key] for key in sorted(tensors)}


def _fitted(place: str, saved: Any, like: Any, route: tuple[object, ...]) -> Any:
    """What was saved, in the branches of `like`."""
    if saved is _UNSAVED:
        return like
    own, wanted = open_branch(saved), open_branch(like)
    if own and wanted and set(own[0].keys) == set(wanted[0].keys):
        items, (branch, parts) = dict(zip(own[0].keys, own[1])), wanted
        pairs = zip(branch.keys, parts)
        return branch.build(branch, [_fitted(place, items[k], x, (*route, k)) for k, x in pairs])
    # Plain values may differ in form, as a history that has grown does.
    kinds = {type(leaf) for leaf in tree_leaves([saved, like])}
    if (own or wanted) and (Tensor in kinds or type(_UNSAVED) in kinds):
        forms = [
            f"keys {list(opened[0].keys)}" if opened else describe(item)
            for opened, item in ((own, saved), (wanted, like))
        ]
        raise TrivetValueError(
            f"{place} has {forms[0]} at {repr(dotted(route)) if route else 'the top'}, "
            f"where `like` has {forms[1]}"
        )
    return saved


def _read(file: SafetensorsFile, key: str, device: Device, *, as_pairs: bool = False) -> Tensor:
    place, (dtype, shape, _) = f"{file.place}: {key!r}", file.entries[key]
    if as_pairs:
        dtype, shape = dtypes.complex128, shape[:-1]
    possible_shape(place, shape)
    array = file.read(key).view(dtype.numpy).reshape(shape)
    if dtype not in device.dtypes:
        return convert(place, array, device)
    return primitives.from_host(array, device.kind(place, dtype), donate=True)


def _holds_pairs(entry: Entry) -> bool:
    return entry.dtype is dtypes.float64 and entry.shape[-1:] == (2,)


def _rebuilt(outline: str, file: SafetensorsFile, device: Device, unsaved: object) -> Any:
    damaged = TrivetValueError(f"{file.place}: the description of its tree is damaged")
    entries, unread = file.entries, set(file.entries)

    def build(node: object) -> Any:
        match node:
            case None:
                return None
            case str(key) if key in entries:
                unread.discard(key)
                return _read(file, key, device)
            case {"complex": str(key)} if key in entries and _holds_pairs(entries[key]):
                unread.discard(key)
                return _read(file, key, device, as_pairs=True)
            case {"value": bool(value) | int(value) | float(value) | str(value)}:
                return value
            case {"float number": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"complex number": str(text)}:
                with contextlib.suppress(ValueError):
                    return complex(text)
            case {"unsaved": str()}:
                return unsaved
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
                    f"{file.place} has format version {version}, and this trivet reads up to "
                    f"{FORMAT_VERSION}; upgrade trivet"
                )
            case {"version": 1 | 2 | 3, "tree": tree}:
                result = build(tree)
                if unread:
                    raise TrivetValueError(
                        f"{file.place} holds {min(unread)!r}, which the description of its tree "
                        "leaves out; another tool has changed the file"
                    )
                return result
    except (json.JSONDecodeError, RecursionError):
        pass
    raise damaged


@contextlib.contextmanager
def _reporting_memory(operation: str, name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        cause = error if isinstance(error, TrivetError) else "out of memory"
        raise TrivetMemoryError(f"{operation}: {name}: {cause}") from error


@contextlib.contextmanager
def _reporting(operation: str, name: str, complaint: str) -> Iterator[None]:
    """Turn the errors of the system and of the library into trivet's, which name the file."""
    from safetensors import SafetensorError

    try:
        yield
    except TrivetError:
        raise
    except OSError as error:
        raise os_error(operation, name, error) from error
    except SafetensorError as error:
        if found := re.search(r"os error (\d+)|Os \{ code: (\d+)", str(error)):
            code = int(found[1] or found[2])
            raise os_error(operation, name, OSError(code, os.strerror(code))) from error
        raise TrivetValueError(f"{operation}: {name} {complaint}: {error}") from error
