"""Functions that call the user's. It is given tensors, so that gradients pass through it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import trivet as tv
from trivet import Tensor
from trivet.numpy._arguments import axis_of, host_dtype, integers, own_dtype
from trivet.numpy._calls import ArrayLike, function, named, tensor, users
from trivet.numpy._ranges import indices
from trivet.types.errors import TrivetTypeError, TrivetValueError
from trivet.types.layout import Shape

__all__ = [
    "apply_along_axis", "apply_over_axes", "fromfunction", "mask_indices", "ndenumerate",
    "piecewise", "vectorize",
]  # fmt: skip

Callback = Callable[..., Any]

_CORES = r"\((?:\w+(?:,\w+)*)?\)(?:,\((?:\w+(?:,\w+)*)?\))*"


@function
def fromfunction(
    function: Callback, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """What `function` gives for the coordinates of all elements of this shape at once."""
    return users(function)(*indices(shape, dtype), **kwargs)


@function
def mask_indices(n: int, mask_func: Callback, k: int = 0) -> tuple[Tensor, ...]:
    """The rows and columns that a function such as `triu` keeps of a square matrix."""
    return tv.nonzero(tensor(users(mask_func)(tv.ones((n, n), dtype=int), k)))


@function
def ndenumerate(arr: ArrayLike) -> Iterator[tuple[Shape, Tensor]]:
    """Each element after its coordinates."""
    x = tensor(arr)
    return ((index, x[index]) for index in np.ndindex(x.shape))


@function
def apply_along_axis(func1d: Callback, axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Any:
    """Replace each line along `axis` by what the function gives for it. It is a Python loop."""
    x, call = tensor(arr), users(func1d)
    axis = axis_of(axis, x.ndim)
    lines = tv.moveaxis(x, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise TrivetValueError(f"shape {x.shape} has no line along axis {axis}")
    result = None
    for index in np.ndindex(outer):
        answer = tensor(call(lines[index], *args, **kwargs))
        if result is None:
            result = tv.empty(outer + answer.shape, dtype=answer.dtype)
        result[index] = answer
    assert result is not None
    own = range(len(outer), result.ndim)
    return tv.moveaxis(result, own, range(axis, axis + len(own)))


@function
def apply_over_axes(func: Callback, a: ArrayLike, axes: Any) -> Tensor:
    """Call `func(a, axis)` for one axis after another, keeping each as an axis."""
    x = tensor(a)
    for axis in [axis_of(axis, x.ndim) for axis in integers(axes, "axis")]:
        result = tensor(users(func)(x, axis))
        if x.ndim - result.ndim not in (0, 1):
            raise TrivetValueError(f"the function turned shape {x.shape} into {result.shape}")
        x = result if result.ndim == x.ndim else tv.expand_dims(result, axis)
    return x


@function
def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    """Each function, or value, on the elements of its condition. One more is for the rest."""
    x, masks = tensor(x), tensor(condlist, bool)
    masks = masks[None] if masks.ndim == 0 or (masks.ndim == 1 and x.ndim) else masks
    conditions = list(masks)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~tv.any(masks, axis=0))
    if len(funclist) != len(conditions):
        raise TrivetValueError(
            f"{len(masks)} conditions need as many functions or one more, got {len(funclist)}"
        )
    result = tv.zeros_like(x)
    for condition, piece in zip(conditions, funclist):
        if not callable(piece):
            result[condition] = piece
        elif (chosen := x[condition]).size:
            result[condition] = users(piece)(chosen, *args, **kw)
    return result


def _core_names(signature: str) -> list[list[list[str]]]:
    """The names of the core axes of each input, and those of each output."""
    text = re.sub(r"\s", "", signature)
    if not re.fullmatch(f"{_CORES}->{_CORES}", text):
        raise TrivetValueError(f"a signature looks like '(n),(n)->()', got {signature!r}")
    sides = [re.findall(r"\(.*?\)", side) for side in text.split("->")]
    return [[re.findall(r"\w+", core) for core in side] for side in sides]


def _loop_shape(x: Tensor, core: list[str], sizes: dict[str, int]) -> Shape:
    """The shape of `x` without its core axes, whose sizes are noted and must agree."""
    split = x.ndim - len(core)
    if split < 0 or any(sizes.setdefault(name, n) != n for name, n in zip(core, x.shape[split:])):
        raise TrivetValueError(f"shape {x.shape} does not end in {tuple(core)}, given {sizes}")
    return x.shape[:split]


class vectorize:
    """A function of single elements, called in a Python loop with 0-d tensors."""

    def __init__(
        self,
        pyfunc: Callback | None = None,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        named("vectorize", self._configure)(pyfunc, otypes, signature)
        self.excluded, self._doc = set(excluded or ()), doc
        self.__doc__ = doc or self.__doc__

    def _configure(self, pyfunc: Callback | None, otypes: Any, signature: str | None) -> None:
        if pyfunc is not None:
            users(pyfunc)
            functools.update_wrapper(self, pyfunc, updated=())
        self.pyfunc, self.signature = pyfunc, signature
        self.otypes = None if otypes is None else [host_dtype(dtype) for dtype in otypes]
        self._cores = None if signature is None else _core_names(signature)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:  # It was made with options only, as a decorator.
            if len(args) != 1 or kwargs:
                raise TrivetTypeError("vectorize: needs one function to decorate")
            return vectorize(args[0], self.otypes, self._doc, self.excluded, False, self.signature)
        return named("vectorize", self._run)(*args, **kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        arrays = {key: tensor(value) for key, value in given.items() if key not in self.excluded}
        if not arrays:
            return users(self.pyfunc)(*args, **kwargs)
        inputs, outputs = self._cores or ([[]] * len(arrays), None)
        if len(inputs) != len(arrays):
            raise TrivetTypeError(f"the signature has {len(inputs)} inputs, got {len(arrays)}")
        sizes: dict[str, int] = {}
        loops = [_loop_shape(x, core, sizes) for x, core in zip(arrays.values(), inputs)]
        shape = tv.broadcast_shapes(*loops)
        for (key, x), loop in zip(arrays.items(), loops):
            arrays[key] = tv.broadcast_to(x, shape + x.shape[len(loop) :])
        rows, call = [], users(self.pyfunc)
        for index in np.ndindex(shape):
            given |= {key: x[index] for key, x in arrays.items()}
            row = call(*map(given.get, range(len(args))), **{key: given[key] for key in kwargs})
            rows.append(row if isinstance(row, tuple) else (row,))
        results = self._results(rows, shape, outputs, sizes)
        return results[0] if len(results) == 1 else tuple(results)

    def _results(
        self,
        rows: list[tuple[Any, ...]],
        shape: Shape,
        outputs: list[list[str]] | None,
        sizes: dict[str, int],
    ) -> list[Tensor]:
        if not rows and self.otypes is None:
            raise TrivetValueError("needs otypes for inputs that have no elements")
        otypes = [*map(own_dtype, self.otypes or ())] or [None] * len(outputs or rows[0])
        outputs = outputs or [[]] * len(otypes)
        if any(len(row) != len(outputs) for row in (*rows, otypes)):
            raise TrivetValueError(f"each call, and otypes, must have {len(outputs)} results")
        results = []
        for position, (core, dtype) in enumerate(zip(outputs, otypes)):
            if rows:
                column = [row[position] for row in rows]
                result = tensor(column, tensor(column[0]).dtype if dtype is None else dtype)
                result = tv.reshape(result, shape + result.shape[1:])
            elif sizes.keys() >= set(core):
                result = tv.zeros((*shape, *[sizes[name] for name in core]), dtype=dtype)
            else:
                raise TrivetValueError(f"inputs with no elements give no size to {tuple(core)}")
            if _loop_shape(result, core, sizes) != shape:
                got = result.shape[len(shape) :]
                raise TrivetValueError(f"a result must have axes {tuple(core)}, got shape {got}")
            results.append(result)
        return results
