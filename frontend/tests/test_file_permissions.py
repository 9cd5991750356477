"""Who may use a file after `save` has replaced it."""

import errno
import os
import stat
import struct

import pytest

import trivet as tv

pytestmark = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's attributes")

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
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


def refuse(*_):
    raise OSError(errno.EPERM, os.strerror(errno.EPERM))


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
    with pytest.raises(PermissionError, match="save: "):
        tv.save(path, tv.ones(1))
    assert (tv.load(path).tolist(), list(path.parent.iterdir())) == ([0], [path])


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


def test_another_hard_link_keeps_the_old_contents(path):
    os.link(path, snapshot := path.with_name("snapshot"))
    assert_kept_by_a_save(path)
    assert tv.load(snapshot).tolist() == [0]
