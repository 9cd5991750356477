"""The least that a backend can be: the required primitives, no overrides, and 32 bits at most."""

import numpy as np

from trivet.backend import PRIMITIVES, REAL_DTYPES, Backend, DType
from trivet_numpy.backend import NumPyBackend

HELD = tuple(dtype for dtype in REAL_DTYPES if dtype.bits <= 32)
_host = NumPyBackend("cpu")


class Buffer:
    """Opaque and immutable, so that nothing works by being a NumPy array."""

    def __init__(self, values):
        self.values = np.asarray(values)
        assert self.values.dtype in [dtype.numpy for dtype in HELD], self.values.dtype


def _opened(argument):
    assert not isinstance(argument, DType) or argument in HELD, argument
    if isinstance(argument, list):
        return list(map(_opened, argument))
    return argument.values if isinstance(argument, Buffer) else argument


def _primitive(name):
    def primitive(self, *arguments):
        first, *rest = map(_opened, arguments)
        result = getattr(_host, name)(first.copy() if name in _WRITES else first, *rest)
        if name == "to_host":
            return result
        return Buffer(result.astype(np.int32) if name in ("argmax", "argsort") else result)

    return primitive


_WRITES = ("write_slice", "scatter")
_METHODS = {name: _primitive(name) for name in PRIMITIVES}
Mine = type("Mine", (Backend,), {"dtypes": HELD, "__init__": lambda self, device: None, **_METHODS})
