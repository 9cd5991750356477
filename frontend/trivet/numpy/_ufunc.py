"""The `ufunc` class: NumPy's options and methods, around a function of tensors and numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet import DType, Tensor
from trivet.core.tracking import is_tracked
from trivet.numpy._arguments import check_casting, dtype_on
from trivet.numpy._calls import FUNCTIONS, ArrayLike, named, target, tensor
from trivet.ops.indexing.subscripts import combine_at
from trivet.types import dtypes
from trivet.types.errors import (
    TrivetAxisError,
    TrivetIndexError,
    TrivetTypeError,
    TrivetValueError,
)
from trivet.types.scalars import is_number

_PLAIN = frozenset([Tensor, float, int, bool])
_PLAIN_OR_NUMPYS = _PLAIN | {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": tv.sum, "multiply": tv.prod, "maximum": tv.max, "minimum": tv.min,
    "logical_and": tv.all, "logical_or": tv.any,
}  # fmt: skip
_SCANS = {"add": tv.cumulative_sum, "multiply": tv.cumulative_prod}
_SCATTERS: dict[str, Any] = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_SHORTEST_BLOCK = 8  # rows, below which a reduction gains nothing on a scatter
_IN_PLACE = {
    "add": Tensor.__iadd__, "subtract": Tensor.__isub__, "multiply": Tensor.__imul__,
    "divide": Tensor.__itruediv__,
}  # fmt: skip


class ufunc:
    """One of NumPy's universal functions. NumPy's own supplies the traits and checks the dtypes."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        """`function` gets tensors and Python numbers, with at least one tensor among them."""
        self._model: np.ufunc = getattr(np, name)
        self.__name__, self.__doc__ = name, f"NumPy's `{name}`."
        self.nin, self.nout, self.nargs = self._model.nin, self._model.nout, self._model.nargs
        self.identity, self.signature = self._model.identity, self._model.signature
        self._function = function
        self._general = named(name, self._call)
        self._plain_count = self.nin if self.nout == 1 else None
        # Only trivet's own functions know that NumPy's scalars promote as tensors do.
        self._plain = _PLAIN_OR_NUMPYS if function in vars(tv).values() else _PLAIN
        is_choice = name in ("maximum", "minimum", "fmax", "fmin")
        self._takes_any_order = is_choice or self.identity is not None
        FUNCTIONS[name] = self

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if len(args) == self._plain_count and not options:
            first, last = type(args[0]), type(args[-1])
            if last in self._plain if first is Tensor else last is Tensor and first in self._plain:
                try:
                    result = self._function(*args)
                except tv.TrivetError:
                    pass  # the general way words it
                else:
                    if not result._shape:
                        result._is_scalar = True
                    return result
        return self._general(*args, **options)

    def _call(
        self,
        *args: Any,
        out: Any = None,
        where: ArrayLike = True,
        dtype: Any = None,
        casting: Any = "same_kind",
        order: str | None = None,
        subok: bool = True,
        **options: Any,
    ) -> Any:
        if not self.nin <= len(args) <= self.nargs:
            raise TrivetTypeError(f"takes {self.nin} to {self.nargs} arguments, got {len(args)}")
        if unknown := options.keys() - (
            {"axis", "keepdims"} if self.__name__ == "vecdot" else set()
        ):
            raise TrivetTypeError(f"has no option {min(unknown)!r}")
        operands, outs = _operands(args[: self.nin]), self._outs(args[self.nin :], out)
        if dtype is not None or casting != "same_kind":
            operands = self._cast(operands, dtype, casting)
        mask = None if where is True else _mask(where)
        if mask is not None and self.signature:
            raise TrivetTypeError("has no option 'where'")
        if mask is not None and (is_tracked(*operands) or self.__name__ == "power"):
            # What is left out must neither raise nor put a NaN in a gradient.
            operands = [tv.where(mask, x, True) if type(x) is Tensor else x for x in operands]
        if mask is None and outs[0] is operands[0] and self._can_update(*operands):
            return _IN_PLACE[self.__name__](*operands)
        results = self._function(*operands, **options)
        if self.nout == 1:
            return self._store(outs[0], results, mask, casting)
        return tuple(self._store(*pair, mask, casting) for pair in zip(outs, results))

    def _can_update(self, x: Tensor, other: Any = None) -> bool:
        """Whether the operator that needs no temporary does just what `out=x` asks."""
        return (
            self.__name__ in _IN_PLACE
            and x.dtype.is_inexact
            and x.ndim > 0
            and (getattr(other, "dtype", None) is x.dtype or tv.result_type(x, other) is x.dtype)
        )

    def _outs(self, positional: tuple[Any, ...], out: Any) -> tuple[Tensor | None, ...]:
        if out is None or out is ...:
            out = positional + (None,) * (self.nout - len(positional))
        elif positional:
            raise TrivetTypeError("got out both by position and by name")
        outs = out if type(out) is tuple else (out,)
        if len(outs) != self.nout:
            raise TrivetValueError(f"out needs {self.nout} entries, got {len(outs)}")
        return tuple(None if x is None else target(x) for x in outs)

    def _store(self, out: Tensor | None, result: Tensor, mask: Tensor | None, casting: Any) -> Any:
        if out is None:
            return result if mask is None else tv.where(mask, result, False)
        shape = result.shape
        if mask is not None or shape != out.shape:
            shape = tv.broadcast_shapes(shape, () if mask is None else mask.shape, out.shape)
        if shape != out.shape or (
            self.signature and shape[len(shape) - result.ndim :] != result.shape
        ):
            raise TrivetValueError(f"a result of shape {result.shape} does not fit out {out.shape}")
        if out.dtype is not result.dtype:
            check_casting(result.dtype, out.dtype, casting)
            result = _converted(result, out.dtype)
        out[...] = result if mask is None else tv.where(mask, result, out)
        return out

    def _loop(self, operands: Sequence[Any], wanted: Any, **options: Any) -> list[DType]:
        """The dtypes that NumPy would bring the operands to, as far as the device has them."""
        device = next(x.device for x in operands if type(x) is Tensor)
        given = [x.dtype.numpy if type(x) is Tensor else _weak_type(x) for x in operands]
        own = None if wanted is None else dtype_on(device, wanted).numpy
        signature: list[Any] = [*[None] * self.nin, *[own] * self.nout]
        if "reduction" in options:
            given, signature = [None, *given], [own, None, None]
        try:
            loop = self._model.resolve_dtypes(
                (*given, *[None] * self.nout), signature=tuple(signature), **options
            )
        except (TypeError, ValueError) as error:
            got = " and ".join(str(getattr(x, "dtype", type(x).__name__)) for x in operands)
            goal = "" if own is None else f" as {own}"
            kind = TrivetTypeError if isinstance(error, TypeError) else TrivetValueError
            raise kind(
                f"{self.__name__} cannot compute {got}{goal} with casting={options['casting']!r}"
            ) from None
        return [_held(dtypes.BY_NAME[x.name], device) for x in loop[: self.nin]]

    def _cast(self, operands: list[Any], dtype: Any, casting: Any) -> list[Any]:
        loop = self._loop(operands, dtype, casting=casting)
        return [_converted(x, own) for x, own in zip(operands, loop)]

    def _folded(
        self, array: ArrayLike, dtype: Any, out: Any
    ) -> tuple[Tensor, DType, Tensor | None]:
        """The input of `reduce` and its kin, the dtype that they work in, and their `out`."""
        self._check_binary()
        x, (out,) = tensor(array), self._outs((), out)
        if dtype is None and out is not None and self.__name__ in _SCANS:
            dtype = tv.result_type(x, out) if out.dtype.is_inexact else None
        if dtype is None and x.dtype.is_inexact and self.__name__ in _SCATTERS:
            return x, x.dtype, out
        return x, self._loop([x], dtype, reduction=True, casting="unsafe")[0], out

    def _check_binary(self) -> None:
        if (self.nin, self.nout, self.signature) != (2, 1, None):
            raise TrivetValueError(f"needs a function of two elements, got {self.__name__}")

    def _finish(self, out: Tensor | None, result: Tensor) -> Tensor:
        if out is not None and out.shape != result.shape:
            raise TrivetValueError(f"out must have shape {result.shape}, got {out.shape}")
        return self._store(out, result, None, "unsafe")  # type: ignore[no-any-return]

    def _reduce(
        self,
        array: ArrayLike,
        axis: int | Sequence[int] | None = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """Combine the elements over `axis`."""
        x, dtype, out = self._folded(array, dtype, out)
        axes = _axes(None if not x.ndim and axis in (0, -1) else axis, x.ndim)
        if len(axes) > 1 and not self._takes_any_order:
            raise TrivetValueError(f"{self.__name__} takes one axis at most, got {axes}")
        start = None if initial is None else _converted(initial, dtype)
        neutral = start if self.identity is None else _converted(tensor(self.identity), dtype)
        is_empty = not all(x.shape[at] for at in axes)
        if neutral is None and (is_empty or where is not True):
            case = "an empty axis" if is_empty else "where"
            raise TrivetValueError(f"{self.__name__} has no identity, so {case} needs initial")
        if not (self.__name__ in _SCANS and not dtype.is_bool and tv.can_cast(x.dtype, dtype)):
            x = _converted(x, dtype)
        mask = None if where is True else tv.broadcast_to(_mask(where), x.shape)
        kept = [size for at, size in enumerate(x.shape) if at not in axes]
        if is_empty:
            result = tv.empty(kept, dtype=dtype)
            result[...] = neutral if start is None else start  # type: ignore[assignment]
        elif self._takes_any_order:
            x = x if mask is None or neutral is None else tv.where(mask, x, neutral)
            result = self._reduce_in_any_order(x, axes, dtype, neutral)
            result = result if start is None else self._function(start, result)
        else:
            result = self._reduce_in_order(x, axes, start, mask)
        if keepdims:
            result = result.reshape([1 if at in axes else n for at, n in enumerate(x.shape)]).copy()
        return self._finish(out, result)

    def _reduce_in_any_order(
        self, x: Tensor, axes: tuple[int, ...], dtype: DType, neutral: Tensor | None
    ) -> Any:
        name = self.__name__
        if name in _SCANS and not dtype.is_bool:
            return _REDUCTIONS[name](x, axis=axes, dtype=dtype)
        if name in _REDUCTIONS and name not in _SCANS:
            return _REDUCTIONS[name](x, axis=axes)
        rows, left_over = _rows(x, axes), []
        while len(rows) > 1:
            half = len(rows) // 2
            left_over += [rows[-1]] * (len(rows) % 2)
            rows = self._function(rows[:half], rows[half : 2 * half])
        result = rows[0].copy() if self.identity is None else self._function(neutral, rows[0])
        for row in left_over:
            result = self._function(result, row)
        return result

    def _reduce_in_order(
        self, x: Tensor, axes: tuple[int, ...], start: Tensor | None, mask: Tensor | None
    ) -> Any:
        if self.__name__ == "subtract" and start is None and mask is None:
            whole = _rows(x, axes)
            return whole[0] - tv.sum(whole[1:], axis=0, dtype=x.dtype)
        rows = iter(_rows(x, axes))
        result = next(rows).copy() if start is None else start
        for row, counts in zip(rows, itertools.repeat(None) if mask is None else _rows(mask, axes)):
            step = self._function(result, row)
            result = step if counts is None else tv.where(counts, step, result)
        return result

    def _accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> Tensor:
        """The running results along `axis`."""
        x, dtype, out = self._folded(array, dtype, out)
        axis, x = _only_axis(axis, x), _converted(x, dtype)
        if self.__name__ in _SCANS and not dtype.is_bool:
            return self._finish(out, _SCANS[self.__name__](x, axis=axis, dtype=dtype))
        rows = tv.moveaxis(x, axis, 0)
        if self._takes_any_order or not len(rows):
            rows = self._scan(rows)
        else:
            rows = tv.stack(list(itertools.accumulate(rows, self._function)))
        return self._finish(out, tv.moveaxis(rows, 0, axis))

    def _scan(self, rows: Tensor) -> Tensor:
        """The scan of the pairs gives every second row, and one more step the others."""
        if len(rows) < 2:
            return rows.copy()
        odd = self._scan(self._function(rows[:-1:2], rows[1::2]))
        result, even = tv.empty_like(rows), rows[2::2]
        result[0], result[1::2], result[2::2] = rows[0], odd, self._function(odd[: len(even)], even)
        return result

    def _reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: int = 0,
        dtype: Any = None,
        out: Any = None,
    ) -> Tensor:
        """Reduce each stretch from one index to the next."""
        x, dtype, out = self._folded(array, dtype, out)
        axis, starts = _only_axis(axis, x), tensor(indices)
        if starts.ndim != 1:
            raise TrivetValueError(f"indices must be a vector, got shape {starts.shape}")
        if starts.dtype.is_inexact and starts.size:
            raise TrivetTypeError(f"indices must be integers, got {starts.dtype}")
        rows, starts = tv.moveaxis(_converted(x, dtype), axis, 0), tv.astype(starts, int)
        if tv.any(wrong := (starts < 0) | (starts >= len(rows))):
            raise TrivetIndexError(f"index {starts[wrong][0]} is out of range for size {len(rows)}")
        ends = tv.maximum(tv.concat([starts[1:], tv.full(1, len(rows))]), starts + 1)
        return self._finish(out, tv.moveaxis(self._reduce_ranges(rows, starts, ends), 0, axis))

    def _reduce_ranges(self, rows: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        """A reduction is much faster than a scatter, so it takes as many rows as it can."""
        length = int(tv.sum(ends - starts)) // max(len(starts), 1)
        if length < 2 or self.__name__ not in _SCATTERS:
            return self._fold_ranges(rows[starts], rows, starts + 1, ends)
        if len(starts) * length == len(rows) and tv.all(starts == tv.arange(0, len(rows), length)):
            return self._reduce_blocks(rows, length)
        result, starts, size = rows[starts], starts + 1, math.isqrt(4 * length)
        if size < _SHORTEST_BLOCK:
            return self._fold_ranges(result, rows, starts, ends)
        first, last = -(-starts // size), ends // size
        head_ends = tv.minimum(first * size, ends)
        self._fold_ranges(result, rows, starts, head_ends)
        self._fold_ranges(result, self._reduce_blocks(rows, size), first, tv.maximum(first, last))
        return self._fold_ranges(result, rows, tv.maximum(last * size, head_ends), ends)

    def _reduce_blocks(self, rows: Tensor, size: int) -> Tensor:
        count = len(rows) // size
        blocks = rows[: count * size].reshape(count, size, *rows.shape[1:])
        return self._reduce(blocks, 1, rows.dtype)

    def _fold_ranges(self, totals: Tensor, rows: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        """`totals`, after each of them has taken in its range of `rows`."""
        counts = ends - starts
        owners = tv.repeat(tv.arange(len(starts)), counts)
        shifts = ends - tv.cumulative_sum(counts)
        self._at(totals, owners, rows[tv.arange(len(owners)) + shifts[owners]])
        return totals

    def _outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        """The function of every pair of an element of `a` and one of `b`."""
        if self.nin != 2 or self.signature:
            self._check_binary()
        a, b = tensor(a), tensor(b)
        return self(a[(..., *[None] * len(b._shape))], b, **options)

    def _at(self, a: Tensor, indices: Any, b: ArrayLike | None = None, /) -> None:
        """Apply the function in place, once for each time that an element is named."""
        a, others = target(a, "the first operand"), [] if b is None else [tensor(b)]
        if self.nout != 1 or self.signature or len(others) != self.nin - 1:
            raise TrivetValueError(f"{self.__name__} cannot update with {len(others) + 1} operands")
        if others and dtypes.can_hold_kind(a.dtype, others[0].dtype):
            if self.__name__ in _SCATTERS:
                combine_at("at", a, indices, others[0], _SCATTERS[self.__name__])
                return
            if self.__name__ == "subtract" and not a.dtype.is_bool:
                combine_at("at", a, indices, -tensor(others[0], a.dtype), "add")
                return
        shape = a[indices].shape  # which also checks the indices
        a, key = _as_positions(a, indices)
        places = sum(at * math.prod(a.shape[axis + 1 : len(key)]) for axis, at in enumerate(key))
        rows_shape = len(key[0]), *a.shape[len(key) :]
        others = [tv.broadcast_to(x, shape).reshape(rows_shape).copy() for x in others]
        for turn in _turns(tensor(places)):
            own = tuple(at[turn] for at in key)
            a[own] = _converted(self._function(a[own], *[x[turn] for x in others]), a.dtype)

    reduce = named("reduce", _reduce)
    accumulate = named("accumulate", _accumulate)
    reduceat = named("reduceat", _reduceat)
    outer = named("outer", _outer)
    at = named("at", _at)


ufunc.__module__ = "trivet.numpy"  # where a pickle finds each by its name


def _operands(given: Sequence[Any]) -> list[Any]:
    """Python numbers stay weak, as long as there is a tensor beside them."""
    operands = [x if is_number(x) else tensor(x) for x in given]
    return operands if Tensor in map(type, operands) else list(map(tensor, operands))


def _weak_type(number: Any) -> Any:
    if type(number) is bool:
        return np.dtype(bool)
    return next(kind for kind in (int, float, complex) if isinstance(number, kind))


def _held(dtype: DType, device: tv.Device) -> DType:
    if dtype.is_integer and dtype not in device.dtypes:
        return (dtypes.SIGNED if dtype.category == "signed" else dtypes.UNSIGNED)[32]
    return device.narrow(dtype)


def _converted(x: ArrayLike, dtype: DType) -> Tensor:
    """As NumPy's unsafe casts do, it drops an imaginary part."""
    if type(x) is Tensor and x.dtype.is_complex and not (dtype.is_complex or dtype.is_bool):
        x = tv.real(x)
    return tensor(x, dtype)


def _mask(where: ArrayLike) -> Tensor:
    mask = tensor(where, None if isinstance(where, Tensor | np.ndarray) else bool)
    if not mask.dtype.is_bool:
        raise TrivetTypeError(f"where must hold bools, got {mask.dtype}")
    return mask


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    try:
        return np.lib.array_utils.normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    except np.exceptions.AxisError:
        raise TrivetAxisError(f"axis {axis} is out of range for {ndim} dimensions") from None
    except ValueError:
        raise TrivetValueError(f"an axis is repeated in {axis}") from None
    except TypeError:
        raise TrivetTypeError(f"axis must be integers or None, got {axis!r}") from None


def _only_axis(axis: Any, x: Tensor) -> int:
    if not x.ndim:
        raise TrivetTypeError("needs 1 or more dimensions, got a 0-d tensor")
    if len(axes := _axes(axis, x.ndim)) != 1:
        raise TrivetValueError(f"takes one axis, got {axis}")
    return axes[0]


def _rows(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """`x` with these axes merged into the first."""
    x = tv.moveaxis(x, axes, tuple(range(len(axes))))
    return x.reshape(math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :])


def _as_positions(x: Tensor, key: Any) -> tuple[Tensor, list[Tensor]]:
    """`x` with at least one axis, and what `key` names as vectors over its leading axes."""
    parts = key if type(key) is tuple else (key,)
    if parts and not any(part is None or part is ... or type(part) is slice for part in parts):
        arrays = list(map(tensor, parts))
        if all(at.dtype.is_integer for at in arrays):
            arrays = list(tv.broadcast_arrays(*arrays))
            return x, [tensor(at, int).reshape(-1) % n for at, n in zip(arrays, x.shape)]
    whole = x if x.ndim else x[None]
    lines = [tv.arange(n)[(..., *[None] * (x.ndim - 1 - at))] for at, n in enumerate(whole.shape)]
    grids = tv.broadcast_arrays(*lines) if x.ndim else [lines[0][0]]
    return whole, [grid[key].reshape(-1) for grid in grids]


def _turns(places: Tensor) -> list[Tensor]:
    """The positions of the first mention of each place, of the second, and so on."""
    order = tv.argsort(places)
    ordered = places[order]
    turn = tv.arange(len(places)) - tv.searchsorted(ordered, ordered)
    order, ends = order[tv.argsort(turn)], tv.cumulative_sum(tv.bincount(turn)).tolist()
    return [order[start:end] for start, end in itertools.pairwise([0, *ends])]
