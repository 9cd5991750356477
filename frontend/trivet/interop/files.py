"""Paths, the system's errors as trivet's, and replacing a file in one step."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import Any, TypeAlias

from trivet.interop.permissions import Permissions, give_permissions, read_attributes
from trivet.ops.checks.arguments import describe
from trivet.types.errors import TrivetError, TrivetTypeError, TrivetValueError

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class TrivetOSError(TrivetError, OSError):
    """The system refused to read or write a file."""


class TrivetFileNotFoundError(TrivetOSError, FileNotFoundError):
    """A file or its folder does not exist."""


class TrivetPermissionError(TrivetOSError, PermissionError):
    """A file may not be read or written."""


class TrivetIsADirectoryError(TrivetOSError, IsADirectoryError):
    """A path names a folder."""


class TrivetNotADirectoryError(TrivetOSError, NotADirectoryError):
    """A path leads through a file."""


_OWN_CLASSES: dict[type[OSError], type[TrivetOSError]] = {
    FileNotFoundError: TrivetFileNotFoundError,
    PermissionError: TrivetPermissionError,
    IsADirectoryError: TrivetIsADirectoryError,
    NotADirectoryError: TrivetNotADirectoryError,
}


def os_error(operation: str, path: str, error: OSError) -> TrivetOSError:
    own_class = _OWN_CLASSES.get(type(error), TrivetOSError)
    own = own_class(f"{operation}: {path}: {error.strerror or error}")
    own.errno = error.errno
    return own


def as_path(operation: str, path: Any) -> str:
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise TrivetTypeError(f"{operation}: needs a path first, got {describe(path)}") from None
    if not name or "\0" in name:
        raise TrivetValueError(f"{operation}: {name!r} is not a path")
    return name


@contextlib.contextmanager
def replacing(path: str) -> Iterator[str]:
    """A path to write to. If the block succeeds, that file takes the place of the one at `path`."""
    import tempfile  # slow to import

    if not os.path.basename(path):  # `realpath` would drop the slash, and find a file
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    target = os.path.realpath(path)
    old = _replaceable(target)
    # A folder of its own keeps the draft private until it has its final permissions.
    with tempfile.TemporaryDirectory(prefix=".trivet-", dir=os.path.dirname(target)) as folder:
        draft = os.path.join(folder, "draft")
        open(draft, "xb").close()  # to learn the permissions of a new file
        fresh = os.stat(draft)
        yield draft
        with open(draft, "r+b") as written:
            os.fsync(written.fileno())
        if old:
            give_permissions(draft, old)
        else:
            os.chmod(draft, stat.S_IMODE(fresh.st_mode))
        os.replace(draft, target)


def _replaceable(path: str) -> Permissions | None:
    """The permissions of the file, if there is one. A rename would destroy what this refuses."""
    try:
        status, attributes = os.stat(path), read_attributes(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return Permissions(status, attributes)
