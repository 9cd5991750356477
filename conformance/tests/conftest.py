import pytest

import trivet as tv
from trivet_numpy.backend import NumPyBackend


@pytest.fixture
def altered_numpy():
    """Makes a device on the NumPy backend with some of its attributes replaced."""

    def make(**attributes):
        return tv.Device("altered", "cpu", type("Altered", (NumPyBackend,), attributes)("cpu"))

    return make
