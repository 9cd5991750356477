"""Giving a new file the owner, mode, access control list and attributes of one that it replaces."""

from __future__ import annotations

import contextlib
import errno
import functools
import operator
import os
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

_ACL, _NFS_ACL = "system.posix_acl_access", "system.nfs4_acl"
_LISTS = {_ACL, _NFS_ACL}
# Linux keeps a list as a version number, then a tag, permission bits and an ID for each entry.
_ACL_VERSION, _ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32
_NO_ID = 0xFFFFFFFF
# These vouch for the old contents, and a write would end them too.
_OF_THE_CONTENTS = {"security.capability", "security.evm", "security.ima"}


class Permissions(NamedTuple):
    status: os.stat_result
    attributes: dict[str, bytes]


def read_attributes(path: str) -> dict[str, bytes]:
    """A file's access control list, and those of its other attributes that this user may read."""
    attributes = {}
    if hasattr(os, "listxattr"):
        with _unless_absent():
            for name in set(os.listxattr(path)) - _OF_THE_CONTENTS:
                with _unless_absent() if name in _LISTS else contextlib.suppress(OSError):
                    attributes[name] = os.getxattr(path, name)
    return attributes


@contextlib.contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENODATA):
            raise


def give_permissions(draft: str, old: Permissions) -> None:
    """If the old owner or group cannot be kept, nobody gains by it."""
    for name in old.attributes.keys() - _LISTS:
        with contextlib.suppress(OSError):  # some are the administrator's or the file system's
            os.setxattr(draft, name, old.attributes[name])
    if _ACL in read_attributes(draft):  # from the folder's default list
        os.removexattr(draft, _ACL)
    if hasattr(os, "chown"):
        for owner in ((-1, old.status.st_gid), (old.status.st_uid, -1)):
            with contextlib.suppress(OSError):  # only as far as this user may
                os.chown(draft, *owner)
    new = os.stat(draft)
    os.chmod(draft, _mode(old.status, new))
    try:
        _give_list(draft, old, new)
    except OSError as error:
        reason = f"its access control list cannot be kept: {error.strerror}"
        raise OSError(error.errno, reason) from error


def _give_list(draft: str, old: Permissions, new: os.stat_result) -> None:
    if acl := old.attributes.get(_ACL):
        os.setxattr(draft, _ACL, _acl(acl, old.status, new))
    # NFS shows a list for every file, even where the mode says it all and lists cannot be set.
    if (acl := old.attributes.get(_NFS_ACL)) and acl != os.getxattr(draft, _NFS_ACL):
        if new.st_gid != old.status.st_gid:
            raise OSError(errno.EPERM, "it would apply to another group")
        os.setxattr(draft, _NFS_ACL, acl)


def _mode(old: os.stat_result, new: os.stat_result) -> int:
    mode = stat.S_IMODE(old.st_mode)
    if new.st_uid != old.st_uid:
        mode &= ~stat.S_ISUID
    if new.st_gid != old.st_gid:
        # People have moved between the group and the others, so both get what both had.
        common = (mode >> 3) & mode & stat.S_IRWXO
        mode = (mode & stat.S_IRWXU) | (common << 3) | common
    return mode


def _acl(acl: bytes, old: os.stat_result, new: os.stat_result) -> bytes:
    """The list, with an entry by name for an owner or a group that the file has lost."""
    if (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid):
        return acl
    listed = _ENTRY.iter_unpack(acl[len(_ACL_VERSION) :])
    rights: dict[tuple[int, int], int] = {(tag, who): bits for tag, bits, who in listed}
    mask = rights.get((_MASK, _NO_ID), stat.S_IRWXO)
    for tag, who in rights:
        if tag in (_USER, _OWN_GROUP, _GROUP):
            rights[tag, who] &= mask  # since the mask may have to grow
    if new.st_uid != old.st_uid:
        rights[_USER, old.st_uid] = rights[_OWNER, _NO_ID]
        mask |= rights[_OWNER, _NO_ID]
    if new.st_gid != old.st_gid:
        rights[_GROUP, old.st_gid] = (
            rights.get((_GROUP, old.st_gid), 0) | rights[_OWN_GROUP, _NO_ID]
        )
        # A member of the new group may have had any one of these.
        earlier = [bits for (tag, _), bits in rights.items() if tag in (_GROUP, _OTHERS)]
        rights[_OWN_GROUP, _NO_ID] = functools.reduce(operator.and_, earlier)
    # Under an empty mask Linux skips the list, and would count a lost group among the others.
    rights[_MASK, _NO_ID] = mask or rights[_OTHERS, _NO_ID]
    entries = [_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(rights.items())]
    return _ACL_VERSION + b"".join(entries)
