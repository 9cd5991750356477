"""Who may use a file after `save` has replaced it."""

import errno
import functools
import os
import stat
import struct

import pytest

import trivet as tv

pytestmark = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's attributes")

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
NFS = "system.nfs4_acl"
TAGS = {"owner": 1, "user": 2, "own group": 4, "group": 8, "mask": 16, "others": 32}
STRANGER, STRANGERS, COLLEAGUE = 4001, 4002, 4003
# The mode of a file with this list shows the mask, 6, where the group's bits would be.
ONE_COLLEAGUE = ("owner", 6), ("user", 6, COLLEAGUE), ("own group", 0), ("mask", 6), ("others", 0)


def acl(*entries):
    packed = [struct.pack("<HHi", TAGS[tag], bits, *who or [-1]) for tag, bits, *who in entries]
    return struct.pack("<I", 2) + b"".join(packed)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"this file system refuses {name}: {error}")


def permissions(path):
    status = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), attributes


@pytest.fixture
def path(tmp_path):
    tv.save(tmp_path / "x", tv.zeros(1))
    return tmp_path / "x"


@pytest.fixture
def foreign(path):
    try:
        os.chown(path, STRANGER, STRANGERS)
    except OSError:
        pytest.skip("this user cannot give a file away")
    return path


def refuse(*_, code=errno.EPERM):
    raise OSError(code, os.strerror(code))


def assert_kept_by_a_save(path):
    before = permissions(path)
    tv.save(path, tv.ones(1))
    assert (tv.load(path).tolist(), permissions(path)) == ([1], before)


def test_the_list_and_the_attributes_are_kept(path):
    set_attribute(path, ACCESS, acl(*ONE_COLLEAGUE))
    set_attribute(path, "user.origin", b"run 7")
    assert_kept_by_a_save(path)


def test_the_owner_and_the_group_are_kept(foreign):
    foreign.chmod(0o640)
    assert_kept_by_a_save(foreign)


def test_a_folder_s_default_list_reaches_only_new_files(path):
    path.chmod(0o640)
    set_attribute(path.parent, DEFAULT, acl(*ONE_COLLEAGUE))
    assert_kept_by_a_save(path)
    (usual := path.with_name("usual")).touch()
    tv.save(new := path.with_name("new"), tv.ones(1))
    assert permissions(new) == permissions(usual)


def test_a_list_that_cannot_be_copied_fails_the_save(path, monkeypatch):
    set_attribute(path, ACCESS, acl(*ONE_COLLEAGUE))
    monkeypatch.setattr(os, "setxattr", refuse)
    with pytest.raises(PermissionError, match=r"save: .*access control list cannot be kept"):
        tv.save(path, tv.ones(1))
    assert (tv.load(path).tolist(), list(path.parent.iterdir())) == ([0], [path])


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.EINVAL, errno.EEXIST])
def test_another_attribute_that_cannot_be_copied_does_not(path, monkeypatch, code):
    set_attribute(path, "user.layout", b"1")
    monkeypatch.setattr(os, "setxattr", functools.partial(refuse, code=code))
    tv.save(path, tv.ones(1))
    assert tv.load(path).tolist() == [1]


def test_the_old_file_may_be_deleted_during_a_save(path, monkeypatch):
    set_attribute(path, ACCESS, acl(*ONE_COLLEAGUE))
    monkeypatch.setattr(os, "fsync", lambda _: path.unlink())
    assert_kept_by_a_save(path)


@pytest.fixture
def nfs(monkeypatch):
    """The lists that have been set on NFS, by inode. Other files show one made from their mode."""
    lists = {}

    def getxattr(path, _):
        status = os.stat(path)
        return lists.get(status.st_ino, b"%o" % status.st_mode)

    def setxattr(path, _, value):
        lists[os.stat(path).st_ino] = value

    monkeypatch.setattr(os, "listxattr", lambda _: [NFS])
    monkeypatch.setattr(os, "getxattr", getxattr)
    monkeypatch.setattr(os, "setxattr", setxattr)
    return lists


def test_a_list_on_nfs_is_set_only_if_the_mode_does_not_say_it_all(path, nfs):
    assert_kept_by_a_save(path)
    assert not nfs
    os.setxattr(path, NFS, b"the group may write")
    assert_kept_by_a_save(path)


def test_a_list_on_nfs_does_not_pass_to_another_group(foreign, nfs, monkeypatch):
    os.setxattr(foreign, NFS, b"the group may write")
    monkeypatch.setattr(os, "chown", refuse)
    with pytest.raises(PermissionError, match="another group"):
        tv.save(foreign, tv.ones(1))
    assert tv.load(foreign).tolist() == [0]


@pytest.mark.parametrize(("old", "new"), [(0o660, 0o600), (0o664, 0o644), (0o6606, 0o600)])
def test_another_group_gains_nothing(foreign, monkeypatch, old, new):
    foreign.chmod(old)
    monkeypatch.setattr(os, "chown", refuse)
    tv.save(foreign, tv.ones(1))
    assert stat.S_IMODE(foreign.stat().st_mode) == new


def test_a_list_names_the_owner_and_the_group_that_were_lost(foreign, monkeypatch):
    before = ("owner", 6), ("user", 7, COLLEAGUE), ("own group", 4), ("mask", 4), ("others", 0)
    set_attribute(foreign, ACCESS, acl(*before))
    monkeypatch.setattr(os, "chown", refuse)
    tv.save(foreign, tv.ones(1))
    assert os.getxattr(foreign, ACCESS) == acl(
        ("owner", 6),
        ("user", 6, STRANGER),
        ("user", 4, COLLEAGUE),
        ("own group", 0),
        ("group", 4, STRANGERS),
        ("mask", 6),
        ("others", 0),
    )


def test_a_lost_group_that_an_empty_mask_shut_out_stays_out(path, foreign, monkeypatch):
    os.chown(path, os.getuid(), STRANGERS)
    set_attribute(path, ACCESS, acl(*ONE_COLLEAGUE))
    path.chmod(0o604)
    monkeypatch.setattr(os, "chown", refuse)
    tv.save(path, tv.ones(1))
    shut_out = ("user", 0, COLLEAGUE), ("own group", 0), ("group", 0, STRANGERS)
    assert os.getxattr(path, ACCESS) == acl(("owner", 6), *shut_out, ("mask", 4), ("others", 4))


def test_another_hard_link_keeps_the_old_contents(path):
    os.link(path, snapshot := path.with_name("snapshot"))
    assert_kept_by_a_save(path)
    assert tv.load(snapshot).tolist() == [0]
