import contextlib
import gc
import os

import pytest

# SciPy reads this once, when it is first imported, and scikit-learn's dispatch needs it too.
os.environ["SCIPY_ARRAY_API"] = "1"

# Parallel workers already fill the cores, and threads that wait on each other would crawl.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    # The libraries and the tests stay to the end, and each full collection would visit them all.
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings report leaks at exit


@pytest.fixture(autouse=True, scope="module")
def _no_index_error_is_left():
    """A bad lookup that a file's tests never read would be raised by another's `synchronize`."""
    from trivet.backend.registry import open_devices

    yield
    for device in open_devices():
        with contextlib.suppress(IndexError):
            device.backend.synchronize()


@pytest.fixture
def own_registry(monkeypatch):
    """Backends that the test registers or chooses are forgotten after it."""
    from trivet.backend import registry, selection

    monkeypatch.setattr(selection, "_process_wide", selection.get_backend())
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "_current_numbers", registry._current_numbers.copy())
    monkeypatch.setattr(registry, "_following", registry._following.copy())
    devices = registry._devices
    yield
    for spelling in [s for s, d in devices.items() if d.backend_name in registry._registered]:
        del devices[spelling]
