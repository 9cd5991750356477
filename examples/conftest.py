import runpy
import sys
from pathlib import Path

import pytest

import trivet as tv

collect_ignore = ["trivet-mlx"]  # a package of its own, which test_mlx_backend.py installs


@pytest.fixture
def run(request, monkeypatch, capsys):
    """Run the script that the test's file is named after, and give what it prints."""
    script = Path(__file__).with_name(request.path.name.removeprefix("test_"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [script.name, *map(str, arguments)])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    previous = tv.get_backend()
    yield run
    tv.set_backend(previous)
