"""Kernels on disk and in memory: a later process compiles nothing, no state of the folder does
harm, and code that nothing can run is unloaded."""

import os
import subprocess
import sys

import pytest

import trivet as tv
from trivet_numba import cache, launching

NAME, CODE = "trivet_00ab", b"machine code"

PROGRAM = """
import trivet as tv
x = tv.arange({size}, dtype=tv.float32, device="numba")
with tv.profile() as profile:
    assert float(tv.max(tv.sqrt(x * x))) == {size} - 1
print(profile.compiles)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIVET_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def start(size=200_000):
    command = [sys.executable, "-c", PROGRAM.format(size=size)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def compiles(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return int(printed)


def test_processes_share_kernels_for_all_lengths_and_replace_damaged_ones(folder):
    assert sum(map(compiles, [start(), start()])) > 0
    assert compiles(start(333_333)) == 0
    files = list(folder.rglob("trivet_*"))
    for file in files:
        data = bytearray(file.read_bytes())
        data[200:300] = bytes(100)
        file.write_bytes(data)
    assert compiles(start()) == len(files)
    assert all(cache.read(file.name) for file in files)


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda data: data[:-1],
        lambda data: data[:32] + b"\1" + data[33:],
        bytes.upper,
    ],
)
def test_a_damaged_file_is_not_read(folder, damage):
    cache.write(NAME, CODE)
    assert cache.read(NAME) == CODE
    (file,) = folder.rglob(NAME)
    file.write_bytes(damage(file.read_bytes()))
    assert cache.read(NAME) is None


def test_another_kernels_file_is_not_read(folder):
    cache.write(NAME, CODE)
    (file,) = folder.rglob(NAME)
    file.rename(file.with_name("trivet_11ab"))
    assert cache.read("trivet_11ab") is None


@pytest.mark.skipif(os.name != "posix", reason="files have no owner's number here")
def test_a_file_that_another_user_could_have_written_is_not_read(folder, monkeypatch):
    cache.write(NAME, CODE)
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda own=os.geteuid: own() + 1)
        assert cache.read(NAME) is None
    next(folder.rglob(NAME)).chmod(0o666)
    assert cache.read(NAME) is None


def test_a_folder_that_cannot_be_written_keeps_nothing(folder):
    folder.write_text("not a folder")
    cache.write(NAME, CODE)
    assert cache.read(NAME) is None


def test_the_oldest_files_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_FILES", 3)
    for number in range(5):
        cache.write(f"trivet_{number}ab", CODE)
        os.utime(next(folder.rglob(f"trivet_{number}ab")), (number, number))
    assert sorted(file.name[-3] for file in folder.rglob("trivet_*")) == ["2", "3", "4"]


def nth_kernel(x, number):
    """Each number below 16 takes a kernel of its own, which adds the number's bits."""
    for bit in range(4):
        x = x + 1 if number >> bit & 1 else x - 0
    return x


@pytest.mark.skipif(sys.platform != "linux", reason="it counts Linux's memory mappings")
def test_few_kernels_stay_loaded_and_old_plans_still_run(monkeypatch):
    def pieces_of_code():
        with open("/proc/self/maps") as mappings:
            return sum(line.split()[1:6:3] == ["r-xp", "0"] for line in mappings)

    monkeypatch.setattr(launching, "_MOST_LOADED", 2)
    x = tv.zeros(2**17, dtype=tv.int8, device="numba")
    tv.evaluate(x)
    counts = []
    for number in [*range(16), 0, 1]:
        for _ in range(6):  # often enough to reuse its plan
            assert nth_kernel(x, number).numpy()[-1] == number.bit_count()
        counts.append(pieces_of_code())
    together = [nth_kernel(x[number:], number) for number in range(16)]
    tv.evaluate(*together)
    assert [y.numpy()[-1] for y in together] == [number.bit_count() for number in range(16)]
    for number in range(4):  # a chain has all its kernels loaded at once, but not for ever
        assert nth_kernel(x, number).numpy()[-1] == number.bit_count()
    assert 0 < max(*counts, pieces_of_code()) <= counts[0] + 4
