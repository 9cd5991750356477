import subprocess
import sys
import textwrap

import pytest

import trivet as tv
from trivet_conformance import usable_devices

DEVICES = usable_devices()


@pytest.fixture(autouse=True)
def _checked_interpreter():
    """Threads and interrupts would trip the check itself."""


@pytest.fixture
def devices():
    return DEVICES


@pytest.fixture(params=DEVICES)
def device(request):
    with tv.use_backend(request.param):
        yield request.param


@pytest.fixture
def in_new_process(device, tmp_path):
    """Runs a script on the device, with `np` and `tv` imported, and gives what it prints."""

    def run(script):
        path = tmp_path / "script.py"
        start = f"import numpy as np\nimport trivet as tv\ntv.set_backend({device!r})\n"
        path.write_text(start + textwrap.dedent(script))
        done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
