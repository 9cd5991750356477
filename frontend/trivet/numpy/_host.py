"""Files, buffers and text. These are NumPy's own functions, so their data crosses the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._calls import alias
from trivet.numpy._precision import rounded_at_the_end
from trivet.types import dtypes
from trivet.types.errors import TrivetOverflowError, TrivetTypeError, TrivetValueError

__all__ = [
    "array2string", "array_repr", "array_str", "base_repr", "binary_repr",
    "format_float_positional", "format_float_scientific", "frombuffer", "fromfile", "fromiter",
    "fromstring", "genfromtxt", "load", "loadtxt", "save", "savetxt", "savez", "savez_compressed",
]  # fmt: skip

R = TypeVar("R")

_OWN_ERRORS: dict[type, type[Exception]] = {
    TypeError: TrivetTypeError,
    ValueError: TrivetValueError,
    OverflowError: TrivetOverflowError,
    np.exceptions.DTypePromotionError: TrivetTypeError,
}


def with_own_errors(numpy_function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call NumPy, and raise what it says of bad arguments as a TrivetError."""
    try:
        return numpy_function(*args, **kwargs)
    except Exception as error:
        if type(error) not in _OWN_ERRORS:
            raise
        raise _OWN_ERRORS[type(error)](str(error)) from error


def starts_with_text(a: Any) -> bool:
    while isinstance(a, list | tuple) and a:
        a = a[0]
    return isinstance(a, str) or (isinstance(a, np.ndarray) and a.dtype.kind in "SUT")


class _Archive(Mapping[str, Any]):
    """An open `.npz` file, whose arrays are read as tensors."""

    def __init__(self, archive: np.lib.npyio.NpzFile[Any]) -> None:
        self._archive, self.files, self.close = archive, archive.files, archive.close

    def __getitem__(self, name: str) -> Any:
        return _from_host(self._archive[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def to_host(x: Any) -> Any:
    if isinstance(x, tv.DType):
        return x.numpy
    if type(x) in (list, tuple):
        return type(x)(map(to_host, x))
    if type(x) is dict:
        return {key: to_host(value) for key, value in x.items()}
    if isinstance(x, Tensor):
        return x.numpy()[()] if x._is_scalar else x.numpy()
    return x


def _from_host(x: Any) -> Any:
    """Text, records and masked arrays have no tensor, and stay NumPy's."""
    if isinstance(x, np.lib.npyio.NpzFile):
        return _Archive(x)
    return tv.asarray(x) if type(x) is np.ndarray and dtypes.from_numpy(x.dtype) else x


def _on_host(numpy_function: Callable[..., Any], *, reads_text: bool = False) -> Callable[..., Any]:
    @functools.wraps(numpy_function)
    def call(*args: Any, **kwargs: Any) -> Any:
        options = to_host(kwargs)
        if options.get("mmap_mode") not in (None, "r", "c"):
            raise TrivetValueError("a tensor cannot write to a mapped file; use save")
        return _from_host(with_own_errors(numpy_function, *to_host(args), **options))

    call.__module__ = __name__  # where pickle looks for it
    call.__doc__ = f"NumPy's `{numpy_function.__name__}`, run on the host."
    return alias(numpy_function.__name__, rounded_at_the_end(call) if reads_text else call)


load = _on_host(np.load)
save = _on_host(np.save)
savez = _on_host(np.savez)
savez_compressed = _on_host(np.savez_compressed)
loadtxt = _on_host(np.loadtxt, reads_text=True)
savetxt = _on_host(np.savetxt)
genfromtxt = _on_host(np.genfromtxt, reads_text=True)
fromfile = _on_host(np.fromfile)
frombuffer = _on_host(np.frombuffer)
fromiter = _on_host(np.fromiter)
fromstring = _on_host(np.fromstring, reads_text=True)
array2string = _on_host(np.array2string)
array_repr = _on_host(np.array_repr)
array_str = _on_host(np.array_str)
format_float_positional = _on_host(np.format_float_positional)
format_float_scientific = _on_host(np.format_float_scientific)
binary_repr = _on_host(np.binary_repr)
base_repr = _on_host(np.base_repr)
