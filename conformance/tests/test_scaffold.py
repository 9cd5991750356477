"""`trivet new-backend`, up to a plugin that passes in an environment of its own."""

import importlib.metadata
import os
import re
import runpy
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from trivet.backend import PRIMITIVES
from trivet_conformance.command import main

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", ["", "Mine", "9lives", "my-chip", "a:b", "../up", "end_", "a__b", "é", "x" * 33, "a\n"]
)
def test_a_bad_name_is_refused(name, capsys):
    assert main(["new-backend", name]) == 1
    assert f"got {name!r}" in capsys.readouterr().err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("name", "owner"), [("numpy", "an installed backend"), ("conformance", "the module")]
)
def test_a_name_in_use_is_refused(name, owner, capsys):
    assert main(["new-backend", name]) == 1
    assert f"the name {name!r} is in use by {owner}" in capsys.readouterr().err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("folder", "complaint"),
    [("work", "work is in use"), ("work/notes", "is in use"), ("work/notes/x", "cannot write to")],
)
def test_a_folder_in_use_is_left_alone(folder, complaint, capsys):
    notes = Path("work/notes")
    notes.parent.mkdir()
    notes.write_text("mine")
    assert main(["new-backend", "chip", "--folder", folder]) == 1
    assert complaint in capsys.readouterr().err
    assert (os.listdir("work"), notes.read_text()) == (["notes"], "mine")


def test_an_empty_folder_will_do_and_the_rest_is_borrowed():
    assert main(["new-backend", "my_chip2", "--folder", "."]) == 0
    backend = runpy.run_path("trivet_my_chip2/backend.py")["MyChip2Backend"]
    assert set(PRIMITIVES) - set(backend.borrowed()) == {"from_host", "to_host", "negative"}


def run(*command, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST"))}
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, "--no-index")


def wheel_of(project):
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", "wheels", project)


def link_requirements(name, extra, site):
    """Put what a distribution needs into `site` from this environment, in place of a download."""
    for needed in map(Requirement, importlib.metadata.requires(name) or []):
        if needed.marker is None or needed.marker.evaluate({"extra": extra}):
            distribution = importlib.metadata.distribution(needed.name)
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(distribution.locate_file(top))
            link_requirements(needed.name, "", site)


def test_a_new_backend_installs_and_passes_in_a_clean_environment(tmp_path):
    for part in ["frontend", "backends", "conformance"]:
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info", "tests")
        shutil.copytree(ROOT / part, f"source/{part}", ignore=litter)
    for part in ["pyproject.toml", "README.md"]:
        shutil.copy(ROOT / part, "source")
    wheel_of("./source")
    shutil.rmtree("source")
    venv.create("clean")
    python, trivet = tmp_path / "clean/bin/python", tmp_path / "clean/bin/trivet"
    link_requirements("trivet", "conformance", next(tmp_path.glob("clean/lib/*/site-packages")))
    install = "--python", python, "install", "--no-compile", "--find-links", "wheels"
    pip(*install, "trivet")

    run(trivet, "new-backend", "my_chip")
    wheel_of("./trivet-my-chip")
    pip(*install, "trivet-my-chip[test]")

    listed = run(trivet, "backends")
    assert re.search(r"^my_chip +my_chip:cpu$", listed, re.M)
    assert "No module named 'torch'" in listed
    code = "import trivet as tv; print(-tv.arange(2), tv.__file__)"
    printed = run(python, "-c", code, TRIVET_BACKEND="my_chip")
    assert printed.startswith(f"Tensor([ 0, -1], dtype=int64, device='my_chip:cpu') {tmp_path}")
    report = run(trivet, "conformance", "-b", "my_chip", "-j", "1")
    assert max(map(int, re.findall(r"(\d+) passed", report))) > 7000
    assert " passed" in run(python, "-m", "pytest", "-q", "trivet-my-chip", "-k", "negative")
