import json
import os
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import save_file

import trivet as tv
from trivet.interop.safetensors_file import SafetensorsFile

WEIGHT_MAP = {"c": "one.safetensors", "b": "more/two.safetensors", "a": "one.safetensors"}
EXPECTED = [("a", [0, 1]), ("b", [2.5]), ("c", [True])]


@pytest.fixture
def index(tmp_path):
    (folder := tmp_path / "model").joinpath("more").mkdir(parents=True)
    save_file({"a": np.arange(2), "c": np.array([True])}, folder / "one.safetensors")
    save_file({"b": np.array([2.5]), "a": np.arange(9)}, folder / "more/two.safetensors")
    path = folder / "model.safetensors.index.json"
    path.write_text(json.dumps({"metadata": {"total_size": 25}, "weight_map": WEIGHT_MAP}))
    return path


def loaded(index):
    return [(name, x.tolist()) for name, x in tv.load(index).items()]


def refused(index, kind, text):
    with pytest.raises(kind, match=text) as caught:
        tv.load(index)
    assert isinstance(caught.value, tv.TrivetError)


def test_each_tensor_comes_from_the_shard_that_the_index_names(index, monkeypatch):
    assert loaded(index) == EXPECTED
    monkeypatch.chdir(index.parent)
    assert loaded(index.name) == EXPECTED


@pytest.mark.parametrize("name", ["model.safetensors.index.fp16.json", "index.json"])
def test_an_index_under_another_usual_name(index, name):
    assert loaded(index.rename(index.with_name(name))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_was_saved_on_windows(index, encoding):
    index.write_text(json.dumps({"weight_map": WEIGHT_MAP}, indent=2), encoding, newline="\r\n")
    assert loaded(index) == EXPECTED


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_the_index_and_its_shards_may_be_links_as_in_the_hubs_cache(index, tmp_path):
    for number, path in enumerate([index, index.with_name("one.safetensors")]):
        path.symlink_to(path.rename(tmp_path / f"blob{number}"))
    assert loaded(index) == EXPECTED


def test_a_missing_shard_is_found_before_any_tensor_is_read(index, monkeypatch):
    monkeypatch.setattr(SafetensorsFile, "read", mock.Mock(side_effect=AssertionError))
    (index.parent / "more/two.safetensors").unlink()
    refused(index, FileNotFoundError, r"load: .*two\.safetensors: No such file")


def test_a_missing_index_a_missing_tensor_and_a_cut_shard(index):
    refused(index.with_name("other.index.json"), FileNotFoundError, r"other\.index\.json")
    save_file({"a": np.arange(2)}, shard := index.with_name("one.safetensors"))
    refused(index, ValueError, r"one\.safetensors lacks 'c', which .*index\.json says")
    shard.write_bytes(shard.read_bytes()[:-1])
    refused(index, ValueError, r"one\.safetensors is not a whole safetensors file")


@pytest.mark.parametrize(
    "name", ["../x", "more/../../x", "..\\x", "{outside}", "C:x", "", ".", "a\0", "\ud800", 1, None]
)
def test_a_shard_is_a_file_within_the_folder(index, tmp_path, name):
    save_file({"a": np.arange(2)}, outside := tmp_path / "x")
    index.write_text(
        json.dumps({"weight_map": {"a": name if name != "{outside}" else str(outside)}})
    )
    refused(index, ValueError, "puts 'a' in .*, which is no file's name within its folder")


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"", "is not JSON"),
        (b'{"weight_map": {"\xff', "is not JSON"),
        (b"[]", "has no 'weight_map'"),
        (b'{"weight_map": ["a"]}', "has no 'weight_map'"),
    ],
)
def test_a_malformed_index(index, data, text):
    index.write_bytes(data)
    refused(index, ValueError, rf"load: .*index\.json {text}")
