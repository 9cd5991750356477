"""Giving a new file the owner, mode, access control list and attributes of one that it replaces."""

from __future__ import annotations

import contextlib
import errno
import functools
import operator
import os
import stat
import struct

# Linux keeps a list as a version number, then a tag, permission bits and an ID for each entry.
_ACL, _NFS_ACL = "system.posix_acl_access", "system.nfs4_acl"
_ACL_VERSION, _ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32
_NO_ID = 0xFFFFFFFF
# These vouch for the old contents, and a write would end them too.
_OF_THE_CONTENTS = ("security.capability", "security.evm", "security.ima")


def copy_permissions(source: str, old: os.stat_result, draft: str) -> None:
    """`old` is the status of `source`. If its owner or group cannot be kept, nobody gains by it."""
    names = _attribute_names(source)
    for name in names - {_ACL, _NFS_ACL, *_OF_THE_CONTENTS}:
        with contextlib.suppress(PermissionError):  # some are for the administrator alone
            os.setxattr(draft, name, os.getxattr(source, name))
    if _ACL in _attribute_names(draft):  # from the folder's default list
        os.removexattr(draft, _ACL)
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # only as far as this user may
                os.chown(draft, *owner)
    new = os.stat(draft)
    os.chmod(draft, _mode(old, new))
    if _ACL in names:
        os.setxattr(draft, _ACL, _acl(os.getxattr(source, _ACL), old, new))
    if _NFS_ACL in names:
        os.setxattr(draft, _NFS_ACL, os.getxattr(source, _NFS_ACL))


def _attribute_names(path: str) -> set[str]:
    try:
        return set(os.listxattr(path)) if hasattr(os, "listxattr") else set()
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return set()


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
    rights[_MASK, _NO_ID] = mask
    entries = [_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(rights.items())]
    return _ACL_VERSION + b"".join(entries)
