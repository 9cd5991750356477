import errno
import json
import os
import stat
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import trivet as tv
from trivet.backend import DTYPES
from trivet_conformance import usable_devices

DEVICES = usable_devices()
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def plain(tree):
    """The tree in a form whose equality covers types, the order of keys, dtypes and shapes."""
    if isinstance(tree, tv.Tensor):
        return tree.dtype.name, tree.shape, tree.tolist()
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return type(tree), [(key, plain(value)) for key, value in items]


def write_raw(path, dtype, shape, data, metadata=None):
    header = {"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}
    text = json.dumps(header | ({"__metadata__": metadata} if metadata else {})).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def refusal(kind, text, function, path, *args):
    with pytest.raises(kind, match=text) as caught:
        function(path, *args)
    assert isinstance(caught.value, tv.TrivetError)
    assert str(caught.value).startswith(f"{function.__name__}: {path}")
    return caught.value


@pytest.mark.parametrize("source", DEVICES)
def test_every_dtype_and_layout_loads_on_every_device(path, source):
    def views(x):
        return [x, x.T, x[::-1, ::2], x[1, 2, ...], x[:0]]

    values = np.arange(12).reshape(3, 4) % 5
    hosts = {d.name: (values * (1 - 2j if d.is_complex else 1)).astype(d.numpy) for d in DTYPES}
    tv.save(path, {name: views(tv.asarray(host, device=source)) for name, host in hosts.items()})
    for target in DEVICES:
        loaded = tv.load(path, device=target)
        for name, host in hosts.items():
            for x, view in zip(loaded[name], views(host), strict=True):
                assert x.device is tv.zeros(0, device=target).device
                assert plain(x) == (name, view.shape, view.tolist())


def test_structure_round_trips(path):
    x = [tv.asarray(number) for number in range(9)]
    tree = {"a.b": x[0], "a": {"b": x[1]}, "a.b#2": x[2], 1: x[3], "1": x[4], "": x[5]}
    tree |= {"__metadata__": x[6], "é\ud800": (x[7], [], {}, ((),)), -(2**70): [x[8]]}
    for own in (tree, x[0], {}, [], (), [[x[1]]]):
        tv.save(path, own)
        assert plain(tv.load(path)) == plain(own)


def test_a_version_1_file_loads():
    assert plain(tv.load(Path(__file__).parent / "data" / "version-1.safetensors")) == plain(
        {
            "layers": [{"w": tv.asarray([[1, 3], [2, 4]], dtype=tv.bfloat16)}, ()],
            7: (tv.asarray(True), tv.zeros((0, 3), dtype=tv.uint16)),
            "layers.0.w": tv.asarray([-5], dtype=tv.int32),
        }
    )


@pytest.mark.parametrize("device", DEVICES)
def test_loaded_tensors_are_independent(path, device):
    x = tv.zeros(2)
    tv.save(path, [x, x])
    first, second = tv.load(path, device=device)
    first[0] = 1
    assert tv.load(path)[0].tolist() == [0, 0]
    path.write_bytes(b"")
    assert (first.tolist(), second.tolist()) == ([1, 0], [0, 0])


def test_files_pass_to_and_from_other_tools(path):
    tv.save(path, {"layers": [{"w": tv.reshape(tv.arange(4), (2, 2)).T}]})
    assert safetensors.numpy.load_file(path)["layers.0.w"].tolist() == [[0, 2], [1, 3]]
    safetensors.numpy.save_file({"a.b": np.ones(1, np.float16)}, path, metadata={"format": "pt"})
    assert plain(tv.load(path)) == (dict, [("a.b", ("float16", (1,), [1.0]))])


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def test_a_file_has_the_format_that_accelerate_demands(path):
    tv.save(path, {"w": tv.ones(1)})
    assert metadata_of(path)["format"] == "pt"


@pytest.mark.parametrize(
    ("dtype", "version", "stored"), [(tv.complex64, 1, [1 - 2j]), (tv.complex128, 2, [[1, -2]])]
)
def test_complex_numbers_as_other_tools_see_them(path, dtype, version, stored):
    tv.save(path, {"z": tv.asarray([1 - 2j], dtype=dtype)})
    assert safetensors.numpy.load_file(path)["z"].tolist() == stored
    assert json.loads(metadata_of(path)["trivet"])["version"] == version


def test_complex128_keeps_its_bits_and_all_its_dimensions(path):
    values = np.array([complex(np.inf, -0.0), complex(-0.0, np.nan), 0.1 + 1e300j])
    tv.save(path, tv.asarray(values.reshape((1,) * 31 + (3,))))
    loaded = tv.load(path)
    assert (loaded.ndim, loaded.numpy().tobytes()) == (32, values.tobytes())


def test_any_byte_but_zero_is_true(path):
    write_raw(path, "BOOL", [3], b"\0\2\xff")
    assert tv.load(path)["x"].numpy().tobytes() == b"\0\1\1"


def test_a_load_that_meets_a_save_gets_one_whole_file(path, monkeypatch):
    safe_open, unsaved = safetensors.safe_open, [{"new": tv.ones(2, dtype=tv.int8)}]

    def save_then_open(*args, **options):
        if unsaved:
            tv.save(path, unsaved.pop())
        return safe_open(*args, **options)

    tv.save(path, {"old": tv.zeros(9)})
    monkeypatch.setattr(safetensors, "safe_open", save_then_open)
    assert plain(tv.load(path)) == (dict, [("new", ("int8", (2,), [1, 1]))])


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_work_goes_on_after_a_load_ran_out_of_memory(path, limit):
    size, small = 2**34, path.with_name("small")
    header = json.dumps({"x": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, path.stat().st_size + size)  # which takes no room on the disk
    tv.save(small, tv.arange(3))
    code = (
        "import resource, sys, trivet as tv\n"
        f"resource.setrlimit(resource.{limit}, ({size // 2}, {size // 2}))\n"
        "try: tv.load(sys.argv[1], device='numpy')\n"
        "except MemoryError as error: print(isinstance(error, tv.TrivetError), error)\n"
        "print(tv.load(sys.argv[2], device='numpy').tolist())"
    )
    done = subprocess.run([sys.executable, "-c", code, path, small], capture_output=True, text=True)
    path.unlink()
    assert (done.stdout, done.stderr) == (f"True load: {path}: out of memory\n[0, 1, 2]\n", "")


def test_a_save_that_runs_out_of_memory_names_the_file(path):
    endless = tv.broadcast_to(tv.ones(1, device="numpy"), (2**57,))
    with pytest.raises(MemoryError, match=r"save: .*model\.safetensors: out of memory on numpy"):
        tv.save(path, endless)


def test_a_missing_source_is_not_blamed_on_the_file_being_saved(path):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    from trivet_dask import from_dask

    source = dask.delayed(np.load)(path.with_name("source.npy"))
    with pytest.raises(FileNotFoundError, match=r"source\.npy"):
        tv.save(path, from_dask(da.from_delayed(source, (2,), float)))


def test_bfloat16_loads_in_a_fresh_process_without_torch(path):
    write_raw(path, "BF16", [2], struct.pack("<2H", 0x3F80, 0xC000))
    code = (
        "import sys; sys.modules['torch'] = None; import trivet as tv;"
        "assert 'safetensors' not in sys.modules;"
        "assert tv.load(sys.argv[1], device='numpy')['x'].tolist() == [1, -2]"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_at_most_one_more_copy_is_held(path):
    tree = [tv.ones((500, 250)).T for _ in range(10)]
    for step in (lambda: tv.save(path, tree), lambda: tv.load(path)):
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.3 * sum(x.nbytes for x in tree)


@posix_only
def test_a_write_that_fails_half_way_leaves_the_old_file(path):
    tv.save(path, tv.arange(3))
    code = (
        "import errno, resource, sys, trivet as tv\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
        "try: tv.save(sys.argv[1], tv.ones(10_000))\n"
        "except tv.TrivetError as error: print(isinstance(error, OSError), error.errno, error)"
    )
    done = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)
    assert done.stdout.startswith(f"True {errno.EFBIG} save: {path}: "), done.stderr
    assert tv.load(path).tolist() == [0, 1, 2]
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_permissions_and_links_are_kept(path):
    (usual := path.with_name("usual")).touch()
    tv.save(path, tv.arange(1))
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path.name)
    tv.save(link, tv.arange(2))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert tv.load(path).tolist() == [0, 1]


@posix_only
def test_the_system_s_refusals(path):
    x = tv.ones(1)
    assert refusal(FileNotFoundError, "No such", tv.load, path).errno == errno.ENOENT
    refusal(FileNotFoundError, "No such", tv.save, path / "inner", x)
    refusal(IsADirectoryError, "directory", tv.load, path.parent)
    refusal(IsADirectoryError, "directory", tv.save, path.parent, x)
    os.mkfifo(path)
    refusal(OSError, "Not a regular file", tv.save, path, x)
    refusal(NotADirectoryError, "directory", tv.load, path / "inner")


def test_a_read_only_file_is_not_replaced(path):
    tv.save(path, tv.arange(1))
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    refusal(PermissionError, "denied", tv.save, path, tv.arange(2))


def test_truncated_and_foreign_files_are_named(path):
    tv.save(path, tv.arange(3))
    whole = path.read_bytes()
    for content in [*(whole[:length] for length in range(len(whole))), b"PK\3\4" * 50]:
        path.write_bytes(content)
        refusal(ValueError, "is not a whole safetensors file", tv.load, path)


@pytest.mark.parametrize(
    ("outline", "text"),
    [
        ('{"version": 4}', "format version 4.*upgrade"),
        ('{"version": 2, "tree": {"complex": "x"}}', "damaged"),
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"version": 1, "tree": "y"}', "damaged"),
        ('{"version": 1, "tree": {"dict": [[[], "x"]]}}', "damaged"),
        ('{"version": 1, "tree": {"set": []}}', "damaged"),
    ],
)
def test_a_bad_description_is_refused(path, outline, text):
    write_raw(path, "U8", [1], b"\1", {"trivet": outline})
    refusal(ValueError, text, tv.load, path)


def test_what_no_tensor_can_hold_is_refused(path):
    write_raw(path, "F8_E4M3", [1], b"\1")
    refusal(tv.UnsupportedError, "'x' has dtype F8_E4M3", tv.load, path)
    write_raw(path, "U8", [1] * 33, b"\1")
    refusal(ValueError, "at most 32 dimensions", tv.load, path)


def test_a_bad_tree_is_refused_before_anything_is_written(path):
    refusal(TypeError, "'a.0' must be a Tensor.*got bytes", tv.save, path, {"a": [b""]})
    refusal(TypeError, "string or integer keys, got tuple", tv.save, path, {(): tv.ones(1)})
    loop = []
    loop.append(loop)
    refusal(ValueError, "contains itself", tv.save, path, loop)
    assert list(path.parent.iterdir()) == []


def test_an_empty_place_round_trips(tmp_path):
    tv.save(tmp_path / "x", {"weight": tv.ones(1), "bias": None})
    assert tv.tree_map(tv.Tensor.tolist, tv.load(tmp_path / "x")) == {"weight": [1], "bias": None}


def test_a_tensor_that_another_tool_added_is_not_dropped(tmp_path):
    outline = '{"version": 1, "tree": "a"}'
    arrays = {"a": np.ones(1), "b": np.ones(1)}
    safetensors.numpy.save_file(arrays, tmp_path / "x", {"trivet": outline})
    with pytest.raises(ValueError, match="holds 'b', which the description of its tree leaves out"):
        tv.load(tmp_path / "x")


def test_a_path_that_ends_in_a_slash_replaces_no_file(tmp_path):
    tv.save(tmp_path / "x", tv.ones(1))
    with pytest.raises(IsADirectoryError):
        tv.save(f"{tmp_path}/x/", tv.zeros(1))
    assert tv.load(tmp_path / "x").tolist() == [1]
