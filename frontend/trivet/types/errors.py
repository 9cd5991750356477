"""Every error is a `TrivetError` and also the built-in class that NumPy would raise."""

from typing import NamedTuple

import numpy as np


class TrivetError(Exception):
    """The base class of all errors that trivet raises."""


class TrivetTypeError(TrivetError, TypeError):
    """An argument has the wrong type or dtype."""


class TrivetValueError(TrivetError, ValueError):
    """An argument has the wrong shape, device or value."""


class TrivetIndexError(TrivetError, IndexError):
    """An index is out of range or malformed."""


class TrivetAxisError(TrivetError, np.exceptions.AxisError):
    """An axis is out of range. Like NumPy's, it is a `ValueError` and an `IndexError`."""

    __str__ = TrivetError.__str__  # NumPy's would not show a message that is changed in `args`


class TrivetOverflowError(TrivetError, OverflowError):
    """A Python number does not fit the dtype that it must take."""


class TrivetZeroDivisionError(TrivetError, ZeroDivisionError):
    """Weights sum to zero."""


class TrivetRuntimeError(TrivetError, RuntimeError):
    """An argument is wrong in a way for which NumPy raises this class."""


class TrivetMemoryError(TrivetError, MemoryError):
    """The host or the device is out of memory. Work can go on afterwards."""


class TrivetBufferError(TrivetError, BufferError):
    """Memory cannot be exchanged with another library as asked."""


class TrivetAttributeError(TrivetError, AttributeError):
    """There is no such name; the message gives trivet's, if it has one."""


class TrivetLinAlgError(TrivetError, np.linalg.LinAlgError):
    """A matrix has no such factorisation. Like NumPy's, it is a `ValueError`."""


class UnsupportedError(TrivetError, NotImplementedError):
    """The device lacks a dtype or an optional capability."""


class BackendError(TrivetError, RuntimeError):
    """A backend is installed but cannot be used."""


def show_number(value: complex) -> str:
    # Python refuses to print an integer of thousands of digits.
    is_huge = isinstance(value, int) and value.bit_length() > 256
    return f"an integer of {int(value.real).bit_length()} bits" if is_huge else str(value)


class IndexCheck(NamedTuple):
    """What a backend needs to refuse an index outside `-size <= index < size`."""

    operation: str
    axis: int
    size: int

    @property
    def is_assignment(self) -> bool:
        """Whether it is for `x[indices] = ...`, whose target outlives a refusal."""
        return self.operation == "setitem"

    def error(self, index: int) -> TrivetIndexError:
        return TrivetIndexError(
            f"{self.operation}: index {show_number(index)} is out of range "
            f"for axis {self.axis} of size {self.size}"
        )
