"""The reference for scripts: NumPy, with the rules for bad indices, `compile` and `grad` on top.

`compile` changes nothing. A bad index raises at the call, or, for a device that defers index
errors, fails whatever derives from it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trivet_conformance.fuzz.reference import Host, Reference, UndeterminedError
from trivet_conformance.oracle import COMPLEX128, Array

_STEP = 2.0**-60  # imaginary, and a power of two, so that the slopes of whole numbers are exact
_LOOKUPS = ("take", "take_along_axis", "index_put")
_ARITHMETIC = ("add", "sub", "mul", "mod", "and")


@dataclass(eq=False)
class _BadWrite:
    is_reported: bool = False


@dataclass
class _Storage:
    """What a base and its views have in common."""

    size: int
    is_failed: bool = False
    bad_writes: set[_BadWrite] = field(default_factory=set)

    def take_on(self, sources: list[Modelled]) -> None:
        for source in sources:
            self.is_failed |= source.storage.is_failed
            self.bad_writes |= source.storage.bad_writes

    def unreported(self) -> list[_BadWrite]:
        return [write for write in self.bad_writes if not write.is_reported]


class Modelled:
    """A tensor. While it is failed, its array holds values that nothing can read."""

    __array_ufunc__ = None

    def __init__(self, model: Model, array: Any, storage: _Storage | None = None) -> None:
        self.model, self.array = model, array
        self.is_view = storage is not None
        self.storage = storage or _Storage(array.size)
        self.dtype, self.shape = array.dtype, array.shape

    def numpy(self) -> Array:
        unreported = self.storage.unreported()
        if len(unreported) + self.storage.is_failed > 1:
            raise UndeterminedError("this read may report any number of its bad indices")
        for write in unreported:
            write.is_reported = True
        if unreported or self.storage.is_failed:
            raise IndexError("it derives from a bad index")
        return np.array(self.array)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __getitem__(self, key: Any) -> Modelled:
        return self.model.look_up(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        storage, sources = self.storage, list(_tensors((key, value)))
        if any(index.storage.is_failed for index in _tensors(key)):
            storage.take_on(sources)
            return
        try:
            self.array[_arrays(key)] = _arrays(value)
        except IndexError:
            if not self.model.defers(key):
                raise
            storage.bad_writes.update([_BadWrite()], *[s.storage.bad_writes for s in sources])
            return
        is_marked = storage.is_failed or storage.unreported()
        is_fresh = not any(source.storage is storage for source in sources)
        if is_marked and is_fresh and self.array[_arrays(key)].size == storage.size:
            if key is not ... or self.is_view or storage.unreported():
                raise UndeterminedError("this write may heal its target, or not")
            storage.is_failed = False
        storage.take_on(sources)

    def __gt__(self, other: Any) -> Modelled:
        return self.model.apply(operator.gt, self, other)


def _add_operators(name: str) -> None:
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def update(self: Modelled, other: Any) -> Modelled:
        in_place(self.array, _arrays(other))
        self.storage.take_on(list(_tensors(other)))
        return self

    setattr(Modelled, f"__{name}__", lambda self, other: self.model.apply(plain, self, other))
    setattr(Modelled, f"__r{name}__", lambda self, other: self.model.apply(plain, other, self))
    setattr(Modelled, f"__i{name}__", update)


for _name in _ARITHMETIC:
    _add_operators(_name)


def _tensors(tree: Any) -> Iterator[Modelled]:
    if isinstance(tree, Modelled):
        yield tree
    elif isinstance(tree, tuple | list):
        for part in tree:
            yield from _tensors(part)


def _arrays(tree: Any, of: Callable[[Modelled], Any] = operator.attrgetter("array")) -> Any:
    if isinstance(tree, tuple | list):
        return type(tree)([_arrays(part, of) for part in tree])
    return of(tree) if isinstance(tree, Modelled) else tree


class Model:
    """The namespace."""

    def __init__(self, *, defers_index_errors: bool) -> None:
        self._defers = defers_index_errors
        self._reference = Reference(complex_step=False)

    def defers(self, key: Any) -> bool:
        """Whether a bad index in this key is left for a read to report."""
        return self._defers and any(True for _ in _tensors(key))

    def apply(self, function: Callable[..., Any], *args: Any, **options: Any) -> Modelled:
        return self._derived(function(*_arrays(args), **options), args)

    def _derived(self, array: Host, args: tuple[Any, ...]) -> Modelled:
        sources = list(_tensors(args))
        if sources and np.may_share_memory(np.asarray(array), np.asarray(sources[0].array)):
            return Modelled(self, array, sources[0].storage)
        result = Modelled(self, array)
        result.storage.take_on(sources)
        return result

    def look_up(
        self, function: Callable[..., Any], x: Modelled, key: Any, *rest: Any, **options: Any
    ) -> Modelled:
        try:
            return self.apply(function, x, key, *rest, **options)
        except IndexError:
            if not self.defers(key):
                raise
        in_range = _arrays(key, lambda index: np.zeros(index.shape, int))
        array = function(x.array, in_range, *_arrays(rest), **options)
        result = self._derived(array, (x, key, *rest))
        result.storage.is_failed = True
        return result

    def asarray(self, values: Any, dtype: Any = None) -> Modelled:
        return Modelled(self, self._reference.asarray(np.array(values, dtype)))

    def evaluate(self, *tensors: Modelled) -> None:
        """NumPy has nothing pending."""

    def compile(self, function: Any) -> Any:
        return function

    def grad(self, loss: Callable[..., Modelled]) -> Callable[..., Modelled]:
        """For a `sum` of terms that each take one element, so that one complex step gives all."""

        def gradient(x: Modelled, *others: Any) -> Modelled:
            moved = self.astype(x, COMPLEX128) + _STEP * 1j
            return self.apply(_slopes, loss(moved, *others), dtype=x.dtype)

        return gradient

    def sum(self, x: Modelled, **options: Any) -> Modelled:
        return x if x.dtype == COMPLEX128 else self.apply(self._reference.sum, x, **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._reference, name)
        if isinstance(found, np.dtype):
            return found
        run = self.look_up if name in _LOOKUPS else self.apply
        return lambda *args, **options: run(found, *args, **options)


def _slopes(terms: Host, dtype: Any) -> Any:
    return (np.asarray(terms).imag / _STEP).astype(dtype).view(Host)
