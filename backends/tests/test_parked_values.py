"""A named value that a flush leaves unstored is unchanged by later writes to what it reads."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import usable_devices

DATA = np.arange(12.0).reshape(3, 4)


@pytest.fixture(autouse=True, params=[d for d in usable_devices() if d[:5] in ("numba", "trito")])
def device(request, monkeypatch):
    with tv.use_backend(request.param) as device:
        monkeypatch.setattr(device.backend, "threshold", 0, raising=False)
        yield device


def write_through_a_reshape(x):
    x.reshape(-1)[5] = -1


def write_through_another_library(x):
    np.from_dlpack(x, device="cpu")[...] = -1


WRITES = {
    "update": lambda x: x.__iadd__(1),
    "part": lambda x: x.__setitem__(1, -1),
    "rows": lambda x: x.__setitem__(tv.asarray([2, 1]), -1),
    "reshaped": write_through_a_reshape,
    "shared": write_through_another_library,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("is_stored_first", [False, True])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_write_to_a_parked_operand(write, is_stored_first, is_constant):
    x = tv.asarray(DATA)
    operand = tv.full((3, 4), 2.0) if is_constant else x * 2
    whole, part = operand + x, operand[::-1] * x
    tv.evaluate(x + 5)
    if is_stored_first:
        tv.evaluate(operand)
    write(operand)
    tv.evaluate(operand)
    old = np.full((3, 4), 2.0) if is_constant else DATA * 2
    assert (whole.tolist(), part.tolist()) == ((old + DATA).tolist(), (old[::-1] * DATA).tolist())
