"""The MLX package, installed as a user would. MLX stays out of the tests' own process."""

import ast
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs.code_blocks import PAGES, blocks

PACKAGE = Path(__file__).with_name("trivet-mlx")
SAMPLE = ["primitives/", "/nn.softmax/", "/index_put/", "/Tensor.__setitem__/", "/compile/"]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python with the package installed, and gives what it prints."""
    if not importlib.util.find_spec("mlx"):
        pytest.skip("MLX is not installed")
    folder = tmp_path_factory.mktemp("mlx")
    source, site = shutil.copytree(PACKAGE, folder / "source"), folder / "site"
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run("-m", "pip", "install", *offline, "--target", site, source)
    return run


def test_it_passes_a_sample_of_the_suite_and_its_own_tests(python):
    command = "import sys; from trivet_conformance.command import main; sys.exit(main())"
    patterns = [f"-k{pattern}" for pattern in SAMPLE]
    report = python("-c", command, "conformance", "-bmlx:cpu", "-j0", *patterns, "--json")
    (device,) = json.loads(report)["devices"]
    assert device["counts"]["passed"] > 1400
    assert len(device["known_gaps"]) <= 10

    python("-m", "pytest", "-q", "source/tests/test_backend.py")
    (example,) = blocks(PACKAGE / "README.md")
    assert "device='mlx:" in python("-c", example)


def test_it_uses_only_what_the_manual_documents():
    manual = " ".join(page.read_text("utf-8") for page in PAGES if page.stem != "mlx")
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", manual))))
    source = "\n".join(file.read_text("utf-8") for file in PACKAGE.glob("trivet_mlx/*.py"))
    used = set(re.findall(r"(?:self|\bdtype|dtype_of\(\w+\))\.([a-z]\w*)", source))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and re.match("trivet(?!_mlx)", node.module):
            assert node.module == "trivet.backend"
            used |= {alias.name for alias in node.names}
    own = set(re.findall(r"def (\w+)", (PACKAGE / "trivet_mlx/queue.py").read_text("utf-8")))
    assert used - own - documented == set()
    # NumPy only carries values to the host and back.
    assert set(re.findall(r"\bnp\.(\w+)", source)) == {"array"}
