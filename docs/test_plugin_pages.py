"""The protocol's reference is current, and the pages' plugins do as they say."""

import inspect
import re
import subprocess
import sys
import textwrap
import tomllib

import pytest

import trivet as tv
from docs import overrides_page, protocol_page
from docs.code_blocks import ROOT, blocks
from trivet.backend import OVERRIDES, PRIMITIVES, LibraryBackend
from trivet_conformance import Outcome, run_suite

TUTORIAL = blocks(ROOT / "docs/new-backend.md")[:3]
(OFFER,) = [code for code in blocks(ROOT / "docs/backends.md") if "@hookimpl" in code]
(TEST_FILE,) = [code for code in blocks(ROOT / "docs/conformance.md") if "testgen(" in code]
FRAGMENTS = [*TUTORIAL, OFFER, TEST_FILE]


def test_the_reference_has_every_primitive_as_the_source_has_it():
    text = protocol_page.PAGE.read_text("utf-8")
    assert text == protocol_page.page(), "run `python docs/protocol_page.py`"
    assert [name for name in PRIMITIVES if f"| `{name}(" not in text] == []


def test_the_page_on_libraries_lists_just_what_is_called():
    source = inspect.getsource(inspect.getmodule(LibraryBackend))
    called = set(re.findall(r"""(?:\bxp\.|_unary\("|_binary\(")(\w+)""", source))
    page = (ROOT / "docs/library-backend.md").read_text("utf-8")
    rows = re.findall(r"^\| (?!For |---).*", page.partition("## What it calls")[2], re.M)
    assert set(re.findall(r"`(\w{2,})[(`]", " ".join(rows))) == called


def test_the_list_of_overrides_is_current():
    text = overrides_page.PAGE.read_text("utf-8")
    assert text == overrides_page.page(), "run `python docs/overrides_page.py`"
    assert sorted(re.findall(r"^\| `(\w+)\(", text, re.M)) == sorted(OVERRIDES)


def test_the_pages_explain_every_type_that_an_override_has():
    signatures = " ".join(str(contract.signature) for contract in OVERRIDES.values())
    explained = overrides_page.INTRODUCTION + protocol_page.INTRODUCTION
    used = set(re.findall(r"\b[A-Z]\w+", signatures)) - {"None"}
    assert {name for name in used if f"`{name}`" not in explained} == set()


@pytest.mark.parametrize(("steps", "failing"), [(1, False), (2, True), (3, False)])
def test_the_tutorials_backend(steps, failing):
    module = {"__name__": "tutorial"}
    first, *methods = TUTORIAL[:steps]
    exec(first + textwrap.indent("".join(methods), "    "), module)
    device = tv.Device("abacus", "cpu", module["AbacusBackend"]("cpu"))
    (report,) = run_suite(device, patterns=["reshape/", "floor/", "/sum/any/"]).devices
    failed = [result.id for result in report.results if result.outcome is Outcome.FAILED]
    assert report.problem is None
    assert bool(failed) == failing
    assert all("floor" in case for case in failed)


def test_the_plugin_is_found_and_its_test_file_runs(tmp_path):
    (project,) = blocks(ROOT / "docs/backends.md", "toml")
    ((group, entries),) = tomllib.loads(project)["project"]["entry-points"].items()
    files = {
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1",
        "mine-1.dist-info/entry_points.txt": f"[{group}]\nmine = {entries['mine']}",
        "trivet_mine/__init__.py": OFFER,
        "trivet_mine/backend.py": "from trivet_numpy.backend import NumPyBackend as MyBackend",
        "test_mine.py": TEST_FILE,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    case = "test_mine.py::TestMine::test_case[arithmetic/remainder/signs]"
    command = [sys.executable, "-m", "pytest", "-q", case]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
