"""A backend's array may be any Python object, and the frontend never guesses from its type."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import trivet as tv
from trivet.backend import REAL_DTYPES
from trivet_numpy.backend import NumPyBackend
from trivet_numpy.fallback import HostFallback

WARM = 20
HOST = NumPyBackend("cpu")


class Named(NamedTuple):
    values: Any
    shape: Any


def handles():
    """Positions in a table, of which the first are objects that a frontend might take for signs."""
    table, signs = [], [None, False, True, 0, (), [], {}, ""]

    def pack(values):
        table.append(values)
        return signs[len(table) - 1] if len(table) <= len(signs) else len(table) - 1

    def unpack(handle):
        return table[next((at for at, sign in enumerate(signs) if sign is handle), handle)]

    return pack, unpack


def plain_truths():
    """A 0-d bool is Python's own, and an empty float64 vector is None."""

    def pack(values):
        if (values.shape, values.dtype) == ((), bool):
            return bool(values)
        return None if (values.shape, values.dtype) == ((0,), float) else values

    return pack, lambda x: np.zeros(0) if x is None else np.asarray(x)


PACKINGS = {
    "tuple": lambda: (lambda values: (values, values.shape), lambda x: x[0]),
    "named tuple": lambda: (lambda values: Named(values, values.shape), lambda x: x.values),
    "list": lambda: (lambda values: [values, [values.shape]], lambda x: x[0]),
    "dict": lambda: (lambda values: {"values": values}, lambda x: x["values"]),
    "handle": handles,
    "bool and None": plain_truths,
}


def device_with(pack, unpack):
    def eigh(x, *options):
        return tuple(map(pack, HOST.overrides["linalg_eigh"](unpack(x), *options)))

    class Packing(HostFallback):
        dtypes = REAL_DTYPES

        def __init__(self, device):
            self.overrides = {"linalg_eigh": eigh}

        def from_host(self, array, donate):
            return pack(np.array(array))

        def to_host(self, x):
            return np.array(unpack(x))

    return tv.Device("packing", "cpu", Packing("cpu"))


def written(x):
    y = x * 1
    y[tv.asarray([0, 2])] = x[1]
    y[1, ::2] += 3
    return y


PROGRAMS = {
    "sum": tv.sum,
    "numbers": lambda x: tv.clip(x, 1, 5) + tv.where(x > 2, x, 0.5),
    "truths": lambda x: tv.where(tv.any(x > 12), x, -x) * tv.logical_or(tv.all(x > 3), False),
    "empty": lambda x: tv.concat([tv.flip(x[0, :0]) + 1, tv.zeros(0), tv.cumulative_sum(x[1])]),
    "lists": lambda x: tv.stack([x, x.T])[:, tv.asarray([2, 0]), [1, 1]],
    "writes": written,
    "several results": lambda x: tv.linalg.eigh(x + x.T).eigenvalues,
    "gradient": tv.grad(lambda x: tv.sum(tv.nn.softmax(x, axis=0) * x)),
}


@pytest.mark.parametrize("transform", [lambda f: f, tv.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("packing", PACKINGS)
def test_calls_are_right_cold_and_warm(packing, program, transform):
    device, function = device_with(*PACKINGS[packing]()), transform(PROGRAMS[program])
    for call in range(WARM):
        values = np.arange(9.0).reshape(3, 3) + call % 7
        with tv.use_backend("numpy"):
            expected = PROGRAMS[program](tv.asarray(values)).numpy()
        with tv.use_backend(device):
            np.testing.assert_allclose(function(tv.asarray(values)).numpy(), expected, atol=1e-12)
