"""Common calls on small operands, in each library's own spelling."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from .workload import Array, Draw, Spelling


class Case(NamedTuple):
    """The sizes of the operands of one call."""

    rows: int
    columns: int
    length: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns


def _matrix(draw: Draw, case: Case) -> Array:
    return draw.floats(*case.shape) - 0.25


OPERANDS: dict[str, Callable[[Draw, Case], Array]] = {
    "x": _matrix,
    "y": lambda draw, case: draw.floats(*case.shape) + 1,
    "out": _matrix,  # the only one that is written to
    "doubles": lambda draw, case: draw.random.random(case.shape),
    "mask": lambda draw, case: draw.floats(*case.shape) > 0.5,
    "row": lambda draw, case: draw.floats(case.columns),
    "weights": lambda draw, case: draw.floats(case.columns, 3),
    "vector": lambda draw, case: draw.floats(case.length),
    "indices": lambda draw, case: draw.indices(case.rows, 3),
}
HOST_OPERANDS: dict[str, Callable[[Draw, Case], Any]] = {
    "i": lambda draw, case: int(draw.random.integers(case.rows)),
    "j": lambda draw, case: int(draw.random.integers(1, case.columns)),
    "shape": lambda draw, case: case.shape,
    "length": lambda draw, case: case.length,
    "array": _matrix,
}


class Call(NamedTuple):
    name: str
    operands: list[str]
    spellings: dict[str, Spelling]


def call(name: str, spelling: Spelling, **own: Spelling) -> Call:
    """A call that is spelled alike in all libraries but those in `own`.

    A spelling takes the library's module, then the operands that its parameters name.
    """
    _, *operands = inspect.signature(spelling).parameters
    spellings = dict.fromkeys(("trivet", "numpy", "torch"), spelling) | own
    return Call(f"overhead: {name}", operands, spellings)


def _add_in_place(xp: Any, out: Any, y: Any) -> Any:
    out += y
    return out


def _write_element(xp: Any, out: Any, i: int, j: int) -> Any:
    out[i, j] = 1.5
    return out


def _fill_slice(xp: Any, out: Any, i: int, j: int) -> Any:
    out[i:, :j] = 1.5
    return out


def _write_row(xp: Any, out: Any, i: int, row: Any) -> Any:
    out[i] = row
    return out


def _update_slice(xp: Any, out: Any, i: int, j: int) -> Any:
    out[i:, :j] += 1.5
    return out


def _write_masked(xp: Any, out: Any, mask: Any) -> Any:
    out[mask] = 1.5
    return out


def _numpy_softmax(np: Any, x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


# "Read" is a negation, which makes a library that defers a view pay for it.
CALLS = [
    call("add", lambda xp, x, y: x + y),
    call("divide", lambda xp, x, y: x / y),
    call("multiply by a scalar", lambda xp, x: x * 1.5),
    call("add, broadcast", lambda xp, x, row: x + row),
    call("add, mixed dtypes", lambda xp, x, doubles: x + doubles),
    call("add in place", _add_in_place),
    call("compare", lambda xp, x, y: x < y),
    call("compare with a scalar", lambda xp, x: x > 0.5),
    call("exp", lambda xp, x: xp.exp(x)),
    call("where", lambda xp, mask, x, y: xp.where(mask, x, y)),
    call("clip", lambda xp, x: xp.clip(x, 0.0, 0.5), numpy=lambda np, x: x.clip(0.0, 0.5)),
    call("sum", lambda xp, x: x.sum()),
    call("sum, axis", lambda xp, x: x.sum(axis=0)),
    call("sum, keepdims", lambda xp, x: x.sum(axis=1, keepdims=True)),
    call("max", lambda xp, x: x.max()),
    call(
        "max, keepdims",
        lambda xp, x: x.max(axis=1, keepdims=True),
        torch=lambda torch, x: x.amax(1, keepdim=True),
    ),
    call("mean", lambda xp, x: x.mean()),
    call("mean, axis", lambda xp, x: x.mean(axis=1)),
    call("var", lambda xp, x: x.var(), torch=lambda torch, x: x.var(correction=0)),
    call("var, axis", lambda xp, x: x.var(axis=0), torch=lambda torch, x: x.var(0, correction=0)),
    call("argmax", lambda xp, x: x.argmax()),
    call("argmax, axis", lambda xp, x: x.argmax(axis=1)),
    call("any", lambda xp, mask: mask.any()),
    call("any, axis", lambda xp, mask: mask.any(axis=1)),
    call(
        "cumulative sum",
        lambda xp, x: x.cumsum(1),
        trivet=lambda tv, x: tv.cumulative_sum(x, axis=1),
    ),
    call("matmul, matrices", lambda xp, x, weights: x @ weights),
    call("matmul, matrix and vector", lambda xp, x, row: x @ row),
    call("matmul, vectors", lambda xp, vector: vector @ vector),
    call("slice", lambda xp, x, i, j: x[i:, :j]),
    call("slice and read", lambda xp, x, i, j: -x[i:, :j]),
    call("slice a row and read", lambda xp, x, i, j: -x[i, :j]),
    call("element read", lambda xp, x, i, j: x[i, j]),
    call("element read and item", lambda xp, x, i, j: x[i, j].item()),
    call("element write", _write_element),
    call("slice write, a scalar", _fill_slice),
    call("slice write, a row", _write_row),
    call("slice update", _update_slice),
    call("transpose and read", lambda xp, x: -x.T),
    call("reshape and read", lambda xp, x, shape: -x.reshape(shape[::-1])),
    call(
        "expand_dims and read",
        lambda xp, x: -xp.expand_dims(x, axis=1),
        torch=lambda torch, x: -x.unsqueeze(1),
    ),
    call("concat", lambda xp, x, y: xp.concat((x, y))),
    call("stack", lambda xp, x, y: xp.stack((x, y))),
    call(
        "take",
        lambda tv, x, indices: tv.take(x, indices, axis=0),
        numpy=lambda np, x, indices: x.take(indices, 0),
        torch=lambda torch, x, indices: x.index_select(0, indices),
    ),
    call("index by a tensor", lambda xp, x, indices: x[indices]),
    call("mask read", lambda xp, x, mask: x[mask]),
    call("mask write", _write_masked),
    call("zeros", lambda xp, shape: xp.zeros(shape, dtype=xp.float32)),
    call("ones", lambda xp, shape: xp.ones(shape, dtype=xp.float32)),
    call("full", lambda xp, shape: xp.full(shape, 1.5, dtype=xp.float32)),
    call("zeros_like", lambda xp, x: xp.zeros_like(x)),
    call("arange", lambda xp, length: xp.arange(length)),
    call("asarray, copying", lambda xp, array: xp.asarray(array, copy=True)),
    call("astype", lambda xp, x: x.astype(xp.float64), torch=lambda torch, x: x.double()),
    call("copy", lambda xp, x: x.copy(), torch=lambda torch, x: x.clone()),
    call("sort", lambda xp, x: xp.sort(x), torch=lambda torch, x: x.sort().values),
    call(
        "nn.softmax",
        lambda tv, x: tv.nn.softmax(x, axis=-1),
        numpy=_numpy_softmax,
        torch=lambda torch, x: x.softmax(-1),
    ),
    call(
        "nn.relu",
        lambda tv, x: tv.nn.relu(x),
        numpy=lambda np, x: np.maximum(x, 0),
        torch=lambda torch, x: x.relu(),
    ),
]
