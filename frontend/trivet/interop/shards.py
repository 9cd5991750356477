"""The index of a checkpoint that is split over several safetensors files."""

from __future__ import annotations

import json
import os
from pathlib import Path, PureWindowsPath

from trivet.types.errors import TrivetValueError


def is_index(path: str) -> bool:
    """Whether it is named as one is, with or without a variant, as in `model.index.fp16.json`."""
    parts = os.path.basename(path).split(".")
    return parts[-1] == "json" and "index" in parts[-3:]


def read_index(place: str, path: str) -> dict[str, list[str]]:
    """The names of the tensors in each shard, by the shard's path. Errors begin with `place`."""
    try:
        index = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise TrivetValueError(f"{place} is not JSON: {error}") from None
    weight_map = index.get("weight_map") if type(index) is dict else None
    if type(weight_map) is not dict:
        raise TrivetValueError(f"{place} has no 'weight_map' from tensors to their files")
    shards: dict[str, list[str]] = {}
    for key, shard in weight_map.items():
        if not _is_inside_folder(shard):
            raise TrivetValueError(
                f"{place} puts {key!r} in {shard!r}, which is no file's name within its folder"
            )
        shards.setdefault(os.path.join(os.path.dirname(path), shard), []).append(key)
    return shards


def _is_inside_folder(name: object) -> bool:
    """Only the name is judged, since in the hub's cache every shard is a link to another folder."""
    if type(name) is not str or not name.isprintable():
        return False
    path = PureWindowsPath(name)  # which knows both systems' separators and roots
    return bool(path.parts) and not path.anchor and ".." not in path.parts
