"""The names of `trivet.numpy`, its files, and what its functions do with the user's callbacks."""

import pickle

import numpy
import pytest

import trivet as tv
import trivet.numpy as np


def test_a_star_import_gives_only_numpy_s_names():
    assert {"array", "float32", "linalg", "ndarray", "r_"} <= set(np.__all__) <= set(numpy.__all__)


@pytest.mark.parametrize("name", sorted(set(numpy.__all__) - {*np.__all__, "testing"}))
def test_a_name_that_is_left_out_says_what_to_do(name):
    if name in ("typing", "__version__"):
        assert getattr(np, name) is getattr(numpy, name)
        return
    with pytest.raises(tv.TrivetError, match=f"leaves out '{name}'; .+") as caught:
        getattr(np, name)
    assert isinstance(caught.value, AttributeError)


@pytest.mark.parametrize(("name", "text"), [("float_", "float64"), ("nothing", "no attribute")])
def test_a_name_that_numpy_lacks_too(name, text):
    with pytest.raises(tv.TrivetError, match=text):
        getattr(np, name)


def test_ndarray_is_a_class_an_annotation_and_a_constructor():
    x = np.ndarray((2, 3), dtype=np.int8)
    assert (type(x), x.shape, x.dtype) == (tv.Tensor, (2, 3), tv.int8)
    assert isinstance(x, np.ndarray[float] | None)
    assert not isinstance([1], np.ndarray)


def test_bfloat16_is_a_float():
    x = tv.ones(2, dtype=tv.bfloat16)
    assert np.issubdtype(x.dtype, np.floating)
    assert float(np.finfo(x.dtype).eps) == 2**-7
    assert np.concatenate([x, [1.5]], dtype=x.dtype).dtype is tv.bfloat16


def test_functions_pickle_by_name():
    for function in (np.zeros, np.empty, np.loadtxt, np.lib.stride_tricks.sliding_window_view):
        assert pickle.loads(pickle.dumps(function)) is function


def test_files_hold_tensors(tmp_path):
    x = np.arange(6.0).reshape(2, 3)
    np.save(tmp_path / "one.npy", x)
    np.savetxt(tmp_path / "one.txt", x)
    x.numpy().tofile(tmp_path / "raw")
    read = [np.load(tmp_path / "one.npy"), np.loadtxt(tmp_path / "one.txt")]
    read.append(np.fromfile(tmp_path / "raw", x.dtype).reshape(2, 3))
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "many.npz", x, named=x, words=["a"])
        with np.load(tmp_path / "many.npz") as archive:
            assert sorted(archive) == sorted(archive.files) == ["arr_0", "named", "words"]
            assert type(archive["words"]) is numpy.ndarray
            read += [archive["arr_0"], archive["named"]]
    assert all(type(y) is tv.Tensor and y.tolist() == x.tolist() for y in read)
    with pytest.raises(tv.TrivetError, match=r"^load: .* mapped"):
        np.load(tmp_path / "one.npy", mmap_mode="r+")
    with pytest.raises(FileNotFoundError):
        np.load(tmp_path / "none.npy")


@pytest.mark.parametrize(
    "call",
    [
        lambda f: np.apply_along_axis(f, 0, np.ones(2)),
        lambda f: np.apply_over_axes(f, np.ones(2), 0),
        lambda f: np.fromfunction(f, (2,)),
        lambda f: np.mask_indices(2, f),
        lambda f: np.pad(np.ones(2), 1, f),
        lambda f: np.piecewise(np.ones(2), [[True, False]], [f]),
        lambda f: np.vectorize(f)(np.ones(2)),
    ],
)
def test_a_callback_s_error_passes_unchanged(call):
    with pytest.raises(tv.TrivetError, match=r"^vstack: dimension 1 differs"):
        call(lambda *_: np.vstack([[1], [1, 2]]))


def test_what_needs_strides_or_objects_is_refused_with_advice():
    with pytest.raises(tv.TrivetError, match="use sliding_window_view"):
        np.lib.stride_tricks.as_strided(np.ones(4), (2, 2), (8, 8))
    with pytest.raises(tv.TrivetError, match=r"array: ndmax=1 .* leave it out"):
        np.array([[1, 2]], ndmax=1)


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
def test_masked_arrays_see_a_tensor_s_values(device):
    x = tv.arange(4, device=device)
    assert numpy.ma.masked_equal(tv.flip(x), 0).tolist() == [3, 2, 1, None]
    assert numpy.ma.masked_equal(x, 0).tolist() == [None, 1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_a_ufunc_that_a_backend_has_answered_still_compiles():
    pytest.importorskip("llvmlite")

    def root(x):
        return np.fmod(np.cbrt(x), 2)

    x = tv.asarray([27.0], device="numba")
    assert root(x).tolist() == tv.compile(root)(x).tolist() == pytest.approx([1])


def test_what_numpy_does_only_from_version_2_4():
    """The suite's references must also hold on 2.3."""
    assert np.size(np.zeros((2, 3, 4)), (0, -1)) == 8
    counts = np.arange(3)
    np.round(counts, 1)[0] = 7
    assert counts.tolist() == [0, 1, 2]
    halves = np.full(2, 0.5, np.float32)
    products = np.vectorize(lambda one, other: one * other)(halves[:, None], halves)
    assert (products.dtype, products.tolist()) == (np.float32, [[0.25] * 2] * 2)
