"""The arguments of a call, described once and then made for NumPy and for a device."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet_conformance.oracle import DTYPES, Array, DType

_SHOWN_IN_FULL = 64
"""The most elements of an array that a failure prints without gaps."""


class Layout(NamedTuple):
    """How values are stored in a base, and the view of that base which shows them."""

    store: Callable[[Array], Array]
    view: Callable[[Any, Any, tuple[int, ...]], Any]
    """Makes the view from a namespace, the base and the shape."""
    primitive: Callable[[Any, Any, tuple[int, ...]], Any]
    """Makes the view from a backend, the base and the shape."""


def _rotation(ndim: int, by: int) -> tuple[int, ...]:
    return tuple((axis + by) % ndim for axis in range(ndim))


def _steps(ndim: int) -> tuple[slice, ...]:
    """Every second element from an offset, on the first and the last axis."""
    return tuple(slice(1, None, 2) if a in (0, ndim - 1) else slice(None) for a in range(ndim))


def _spread_out(values: Array) -> Array:
    steps = _steps(values.ndim)
    base = np.ones([n * (s.step or 1) for n, s in zip(values.shape, steps)], values.dtype)
    base[steps] = values
    return base


def _backwards(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(n - 1, None, -1) if n else slice(None) for n in shape)


def _unchanged(namespace: Any, base: Any, shape: tuple[int, ...]) -> Any:
    return base


LAYOUTS = {
    "contiguous": Layout(lambda values: values, _unchanged, _unchanged),
    "permuted": Layout(
        lambda values: values.transpose(_rotation(values.ndim, 1)),
        lambda xp, base, shape: xp.permute_dims(base, _rotation(len(shape), -1)),
        lambda backend, base, shape: backend.permute(base, _rotation(len(shape), -1)),
    ),
    "stepped": Layout(
        _spread_out,
        lambda xp, base, shape: base[_steps(len(shape))],
        lambda backend, base, shape: backend.slice(base, _steps(len(shape))),
    ),
    "flipped": Layout(
        np.flip,
        lambda xp, base, shape: xp.flip(base),
        lambda backend, base, shape: backend.slice(base, _backwards(shape)),
    ),
    "broadcast": Layout(
        lambda values: values[:1],
        lambda xp, base, shape: xp.broadcast_to(base, shape),
        lambda backend, base, shape: backend.broadcast(base, shape),
    ),
}
WRITABLE_LAYOUTS = tuple(name for name in LAYOUTS if name != "broadcast")


class Input:
    """A tensor argument. The broadcast layout keeps only the first slice of its values."""

    def __init__(self, values: Any, layout: str = "contiguous") -> None:
        values = np.asarray(values)
        self.shape, self.dtype = values.shape, values.dtype
        self.layout = layout if values.ndim else "contiguous"
        self.base = np.array(LAYOUTS[self.layout].store(values), order="C")

    def view(self, xp: Any, base: Any) -> Any:
        return LAYOUTS[self.layout].view(xp, base, self.shape)

    def __repr__(self) -> str:
        return f"{self.layout} tensor {show(self.view(np, self.base))}"


def show(values: Array) -> str:
    text = np.array2string(
        values, 100, separator=", ", threshold=_SHOWN_IN_FULL, edgeitems=2, floatmode="unique"
    )
    text = text.replace("\n\n", "\n")
    return f"of shape {values.shape} and dtype {values.dtype}:\n{text}"


def tensor(values: Any, dtype: Any = "float32") -> Input:
    return Input(np.array(values, dtype))


def counting(*shape: int, dtype: Any = "float32") -> Input:
    """A tensor of 0, 1, 2, ... in row-major order."""
    return Input(np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype))


class Call:
    """Arguments. An `Input` or a NumPy dtype among them, at any depth, stands for trivet's."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __str__(self) -> str:
        named = [(f"argument {n}", value) for n, value in enumerate(self.args, 1)]
        return "\n".join(f"{name} = {value!r}" for name, value in [*named, *self.kwargs.items()])

    def stored_dtypes(self) -> set[DType]:
        """Those of the tensors and arrays among the arguments."""
        arrays = self._all(Input | np.ndarray | np.generic)
        return {dtype for x in arrays for dtype in DTYPES if dtype == x.dtype}

    def named_dtypes(self) -> set[DType]:
        names = {dtype.name for dtype in self._all(np.dtype | tv.DType)}
        return {dtype for dtype in DTYPES if dtype.name in names} if names else set()

    def inputs(self) -> list[Input]:
        """The tensors among the arguments, each once, in the order of their bases."""
        return list(dict.fromkeys(self._all(Input)))

    def _all(self, kind: Any) -> list[Any]:
        return [
            leaf for leaf in _leaves([*self.args, *self.kwargs.values()]) if isinstance(leaf, kind)
        ]

    def other_bases(self) -> list[Array]:
        """The inputs' storage with every element moved on by one, which keeps indices in range."""
        return [np.roll(base, 1) for base in self.on_host().bases]

    def on_host(self, bases: Iterable[Array] | None = None) -> Arguments:
        """`bases` take the place of the inputs' own storage."""
        make_base = np.copy if bases is None else in_turn(bases)
        return self.made(make_base, lambda x, base: x.view(np, base), lambda dtype: dtype)

    def on_device(self, bases: Iterable[tv.Tensor] | None = None) -> Arguments:
        """With tensors on the current backend."""
        make_base = uploaded if bases is None else in_turn(bases)
        return self.made(make_base, lambda x, base: x.view(tv, base), own_dtype)

    def made(
        self,
        make_base: Callable[[Array], Any],
        make_view: Callable[[Input, Any], Any],
        make_dtype: Callable[[DType], Any],
    ) -> Arguments:
        bases: dict[Input, Any] = {}

        def make(value: Any) -> Any:
            if isinstance(value, Input):
                if value not in bases:
                    bases[value] = make_base(value.base)
                return make_view(value, bases[value])
            if type(value) in (tuple, list):
                return type(value)(map(make, value))
            return make_dtype(value) if isinstance(value, np.dtype) else value

        args, kwargs = make(self.args), {name: make(v) for name, v in self.kwargs.items()}
        return Arguments(args, kwargs, list(bases.values()))


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if isinstance(value, tuple | list) else [value]


def in_turn(bases: Iterable[Any]) -> Callable[[Array], Any]:
    supply = iter(bases)
    return lambda _: next(supply)


def uploaded(base: Array) -> tv.Tensor:
    return tv.asarray(base, dtype=own_dtype(base.dtype))


def own_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(tv, dtype.name)


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    bases: list[Any]
    """The whole storage of each `Input`, so that a stray write outside a view shows too."""

    def pass_to(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def ask(self, reference: Callable[..., Any]) -> Any:
        """A reference's answer. Unlike trivet, it may warn."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return self.pass_to(reference)
