"""Backends from other packages, found through real entry points."""

import os
import subprocess
import sys

import pytest

OFFER = """
from trivet.backend import BackendPlugin, hookimpl
from trivet_numpy.backend import NumPyBackend
import trivet as tv
from trivet.backend import DTYPES, Backend

class Narrow(NumPyBackend):
    dtypes = [dtype for dtype in DTYPES if dtype.bits < 64]

class Partial(Backend):
    def add(self, a, b): ...

class Misspelt(NumPyBackend):
    def sum(self, x, axes): ...

class Unplugged(NumPyBackend):
    def __init__(self, device):
        raise OSError("no such card")

@hookimpl
def trivet_backends():
    return [BackendPlugin({})]
"""
PLUGINS = {
    "narrow": OFFER.format("'narrow', 'narrow:Narrow', 1"),
    "partial": OFFER.format("'partial', 'partial:Partial', 1"),
    "future": OFFER.format("'future', 'future:Narrow', 99"),
    "impostor": OFFER.format("'numpy', 'impostor:Narrow', 1"),
    "absent": OFFER.format("'absent', 'no_such_library:Backend', 1, 'pip install the-library'"),
    "crashing": "raise RuntimeError('on import')",
    "exiting": "raise SystemExit(3)",
    "silent": "",
    "misspelt": OFFER.format("'misspelt', 'misspelt:Misspelt', 1"),
    "unplugged": OFFER.format("'unplugged', 'unplugged:Unplugged', 1"),
    "late": OFFER.format("'late', 'crashing:Backend', 1"),
    "classless": OFFER.format("'classless', 'classless:Nothing', 1"),
    "colon": OFFER.format("'a:b', 'colon:Narrow', 1"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, source in PLUGINS.items():
        (site / f"{name}.py").write_text(source)
    metadata = site / "others-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: others\nVersion: 1\n")
    entries = "".join(f"{name} = {name}\n" for name in PLUGINS) + "numpy = crashing\n"
    (metadata / "entry_points.txt").write_text(f"[trivet]\n{entries}")

    def run(code):
        done = subprocess.run(
            [sys.executable, "-c", f"import trivet as tv\n{code}"],
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    return run


def test_broken_plugins_take_no_other_down(run):
    code = "print(tv.ones(1).dtype, {'numpy', 'narrow'} <= set(tv.available_backends()))"
    assert run(code) == "float64 True\n"


@pytest.fixture(scope="module")
def problems(run):
    return run("""
from trivet.backend import backend_statuses
for status in backend_statuses():
    print(status.problem)
for name in ["unplugged", "partial"]:
    try:
        tv.set_backend(name)
    except tv.BackendError as error:
        print("chosen:", error)
""")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("partial", "it lacks the primitives from_host, to_host,"),
        ("future", "it is written for protocol 99, and this trivet has protocol 1"),
        ("absent", "No module named 'no_such_library'; pip install the-library"),
        ("crashing", "its plugin crashing failed: RuntimeError('on import')"),
        ("exiting", "its plugin exiting failed: SystemExit(3)"),
        ("silent", "its plugin silent offers nothing"),
        ("misspelt", "sum must take (self, x, axes, dtype), but takes (self, x, axes)"),
        ("unplugged", "opening cpu failed: OSError('no such card')"),
        ("late", "its import failed: RuntimeError('on import')"),
        ("classless", "its import failed: AttributeError("),
        ("a:b", "a name is made of letters, digits"),
        ("numpy (impostor)", "the name 'numpy' is in use by trivet_numpy.backend:NumPyBackend"),
        ("numpy (crashing)", "its plugin crashing failed"),
    ],
)
def test_a_broken_plugin_is_reported_with_its_cause(problems, name, reason):
    assert f"backend '{name}' cannot be used: {reason}" in problems


def test_choosing_a_broken_plugin_raises_its_cause(problems):
    assert "chosen: backend 'partial' cannot be used: it lacks" in problems


def test_default_dtypes_belong_to_the_device(run):
    printed = run("""
tv.set_backend("narrow")
x = tv.asarray([1, 2])
print(x.dtype, (x / x).dtype, tv.sum(x).dtype, tv.mean(x).dtype, tv.tril(tv.ones((2, 2))).dtype)
tv.zeros(1, dtype=tv.float64)
""")
    assert printed.startswith("int32 float32 int32 float32 float32\n")
    assert "UnsupportedError: zeros: narrow:cpu does not support float64" in printed
