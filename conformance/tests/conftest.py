import os
import textwrap

import pytest

import trivet as tv
from trivet_conformance import last_failed
from trivet_numpy.backend import NumPyBackend

_PLUGIN = """
import ctypes, os, pathlib, time

from trivet.backend import PROTOCOL_VERSION, BackendPlugin, hookimpl
from trivet_numpy.backend import NumPyBackend as Right

@hookimpl
def trivet_backends():
    return [BackendPlugin("mine", "mine:Mine", PROTOCOL_VERSION)]

{source}
"""


@pytest.fixture(autouse=True, scope="session")
def _failures_are_kept_apart(tmp_path_factory):
    """The planted faults must not join the developer's own record."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(last_failed, "FILE", tmp_path_factory.mktemp("cache") / "last-failed.json")
        yield


@pytest.fixture
def altered_numpy():
    """Makes a device on the NumPy backend with some of its attributes replaced."""

    def make(**attributes):
        return tv.Device("altered", "cpu", type("Altered", (NumPyBackend,), attributes)("cpu"))

    return make


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs a backend `mine` for new processes: NumPy's, with more in the body of its class."""

    def install(body="", *, source="class Mine(Right):\n"):
        source += textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "mine.py").write_text(_PLUGIN.format(source=source))
        (info := tmp_path / "mine-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[trivet]\nmine = mine\n")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    return install
