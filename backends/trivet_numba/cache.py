"""Compiled kernels on disk. Whatever is wrong with the folder costs only a recompile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = 32  # at the start of a file, of its name and all the rest
_MOST_FILES = 128  # in each of 256 folders


def _path(name: str) -> Path:
    root = os.environ.get("TRIVET_CACHE_DIR") or platformdirs.user_cache_dir("trivet")
    return Path(root, "numba", name[-2:], name)


def _packed(name: str, code: bytes) -> bytes:
    return hashlib.sha256(b"%s %s" % (name.encode(), code)).digest() + code


def _is_mine(status: os.stat_result) -> bool:
    """Code that another user could have written is never run. Windows has no owners to compare."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(name: str) -> bytes | None:
    with contextlib.suppress(OSError), _path(name).open("rb") as file:
        if _is_mine(os.fstat(file.fileno())):
            data = file.read()
            code = data[_DIGEST_BYTES:]
            return code if _packed(name, code) == data else None
    return None


def write(name: str, code: bytes) -> None:
    """A reader sees all of a file or none of it. The oldest files make room."""
    path = _path(name)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        others = sorted(path.parent.glob("trivet_*"), key=os.path.getmtime, reverse=True)
        for old in others[_MOST_FILES - 1 :]:
            old.unlink()
        descriptor, draft = tempfile.mkstemp(prefix="trivet_", dir=path.parent)
        with open(descriptor, "wb") as file:
            file.write(_packed(name, code))
        os.replace(draft, path)
