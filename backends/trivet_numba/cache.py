"""Compiled kernels on disk. Whatever is wrong with the folder costs only a recompile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
import tempfile
from pathlib import Path

import platformdirs

Code = tuple[bytes, bytes]

_HEADER = struct.Struct("<32sQ")  # a digest of all the rest, and the length of the first piece
_MOST_FILES = 128  # in each of 256 folders


def _path(name: str) -> Path:
    root = os.environ.get("TRIVET_CACHE_DIR") or platformdirs.user_cache_dir("trivet")
    return Path(root, "numba", name[-2:], name)


def _packed(name: str, code: Code) -> bytes:
    digest = hashlib.sha256(b"%s %d %s%s" % (name.encode(), len(code[0]), *code)).digest()
    return _HEADER.pack(digest, len(code[0])) + b"".join(code)


def _is_mine(status: os.stat_result) -> bool:
    """Code that another user could have written is never run. Windows has no owners to compare."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(name: str) -> Code | None:
    with contextlib.suppress(OSError, struct.error), _path(name).open("rb") as file:
        if _is_mine(os.fstat(file.fileno())):
            data = file.read()
            middle = _HEADER.size + _HEADER.unpack_from(data)[1]
            code = data[_HEADER.size : middle], data[middle:]
            return code if _packed(name, code) == data else None
    return None


def write(name: str, code: Code) -> None:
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
