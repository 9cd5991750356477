"""Several operations in a row, where aliasing, deferring or fusing them could change a result."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import bad_index
from trivet_conformance.inputs import WRITABLE_LAYOUTS, Call, Input, counting, tensor
from trivet_conformance.oracle import NUMBERS, Shape
from trivet_conformance.spec import Example, Function, Spec, Sweep, scenario
from trivet_conformance.specs._keys import basic_key, regrouped

Step = tuple[str, Any]


def _on_both(name: str, program: Function, sweep: Sweep, examples: dict[str, Example]) -> Spec:
    """A spec whose reference is the same program of a namespace, run on NumPy."""
    reference, function = functools.partial(program, np), functools.partial(program, tv)
    return Spec(name, reference, [sweep], examples, function, views=True)


def _move(xp: Any, x: Any, step: Step) -> Any:
    name, argument = step
    return x[argument] if name == "getitem" else getattr(xp, name)(x, argument)


def _movement(draw: Draw, shape: Shape) -> Step:
    # With an ellipsis, even integers for every axis give a view and not one of NumPy's scalars.
    key = basic_key(draw, shape)
    return draw.pick(
        ("getitem", key if ... in key else (*key, ...)),
        ("permute_dims", draw.permutation(len(shape))),
        ("reshape", regrouped(draw, shape)),
    )


def _movements(draw: Draw, shape: Shape, count: int) -> tuple[list[Step], list[Shape]]:
    steps, shapes = [], [shape]
    for _ in range(count):
        steps.append(_movement(draw, shapes[-1]))
        shapes.append(_move(np, np.empty(shapes[-1]), steps[-1]).shape)
    return steps, shapes


def _write_through(xp: Any, x: Any, steps: list[Step], target: int, value: Any) -> tuple[Any, ...]:
    views = [x]
    for step in steps:
        views.append(_move(xp, views[-1], step))
    before = xp.asarray(views[-1], copy=True)
    views[target][...] = value
    return before, views[1], views[-1]


def _chain_of_views(draw: Draw) -> Call:
    x = draw.main(draw.array(draw.pick((4, 6), (2, 3, 4), (24,), draw.shape())))
    steps, shapes = _movements(draw, x.shape, draw.pick(2, 3, 4))
    target = draw.pick(-1, -1, -2, 0)
    return Call(x, steps, target, draw.other(draw.array(shapes[target])))


def _assign_within(x: Any, target: Any, source: Any, adds: bool) -> Any:
    if adds:
        x[target] += x[source]
    else:
        x[target] = x[source]
    return x


def _overlapping_keys(draw: Draw) -> Call:
    x = draw.tensor()
    axis = int(np.argmax(x.shape))
    shuffled = Input(np.array(draw.permutation(x.shape[axis])))
    early, late, whole, backwards = slice(-1), slice(1, None), slice(None), slice(None, None, -1)
    entries = draw.pick((early, late), (late, early), (whole, backwards), (shuffled, whole))
    return Call(x, *[(whole,) * axis + (entry,) for entry in entries], draw.pick(False, True))


def _fused(xp: Any, x: Any, steps: list[Step], operators: list[str]) -> tuple[Any, ...]:
    values = [x]
    for step, name in zip(steps, operators):
        moved = _move(xp, values[-1], step)
        values.append(xp.asarray(getattr(operator, name)(moved * moved, xp.flip(moved))))
    return values[-2] + values[-2], xp.where(values[-1] < 3, values[-1], -values[-1])


def _chain_of_arithmetic(draw: Draw) -> Call:
    x = draw.tensor()
    steps, _ = _movements(draw, x.shape, draw.pick(2, 3))
    return Call(x, steps, [draw.pick("add", "sub", "mul") for _ in steps])


def _row_through_a_view() -> tv.Tensor:
    x = tv.zeros((2, 3), dtype=tv.float32)
    row = x[1]
    row[::2] = 4
    row += 1
    return x


def _reshaped_result_of_a_transpose(x: tv.Tensor) -> tuple[tv.Tensor, ...]:
    """A library may leave this result in column order, and then its own `reshape` copies."""
    result = x.T + x.T
    flat = result.reshape(-1)
    flat[1], result[1, 0] = 7, 9
    return result, flat


def _swap() -> tv.Tensor:
    x = tv.asarray([1, 2], dtype=tv.int32)
    x[0], x[1] = x[1], x[0]
    return x


def _copy_then_change_the_source() -> tv.Tensor:
    a, b = tv.asarray([2, 4, 6], dtype=tv.float32), tv.zeros(3, dtype=tv.float32)
    b[:] = a[:]
    later = a * 10
    a -= 1
    return tv.stack([a, b, later])


def _pending_readers() -> tuple[tv.Tensor, ...]:
    x, i = tv.asarray([1, 2, 4], dtype=tv.int32), tv.asarray([2, 0], dtype=tv.int32)
    readers = x * 2, x[i], tv.sum(x), tv.flip(x).copy(), x[1], tv.scatter(x, i, 0)
    x[0] = 9
    x[i] = 7
    i[:] = 1
    return *readers, x


def _write_to_a_pending_value() -> tuple[tv.Tensor, ...]:
    x = tv.asarray([1, 2], dtype=tv.int32) + 1
    same, zeros = +x, tv.zeros(2, dtype=tv.int32)
    twin = tv.zeros(2, dtype=tv.int32)
    x[0], zeros[1] = 0, 5
    return x, same, zeros, twin


def _broadcast_view_follows() -> tv.Tensor:
    x = tv.asarray([1, 2], dtype=tv.int32)
    view = tv.broadcast_to(x, (2, 2))
    x[0] = 5
    return view


def _indices_are_the_target() -> tv.Tensor:
    x = tv.asarray([1, 2, 0], dtype=tv.int32)
    x[x] = x * 10
    return x


def _add_at_repeated_indices(i: tv.Tensor) -> tv.Tensor:
    x = tv.asarray([3, 5, 7], dtype=tv.float32)
    x[i] += x[i]
    return x


def _reversed_read_and_write(x: tv.Tensor) -> tv.Tensor:
    result = tv.zeros(5, dtype=tv.float32)
    result[::-2] = x[3:0:-1] + 0.5
    return result


def _shift_a_large_matrix() -> tv.Tensor:
    x = tv.reshape(tv.arange(700 * 1500, dtype=tv.int32), (700, 1500))
    wanted = x[:, :-1] + 0
    x[:, 1:] = x[:, :-1]
    return tv.all(x[:, 1:] == wanted)


def _sample_variance_of_columns(x: tv.Tensor) -> tv.Tensor:
    deviations = x.T - tv.mean(x.T, axis=1, keepdims=True)
    return tv.sum(deviations * deviations, axis=1) / 2


def _long_chain(x: tv.Tensor) -> tv.Tensor:
    for _ in range(1500):  # past Python's limit of recursion
        x = x + 1
    return x


def _raised_by_synchronize(x: tv.Tensor, i: tv.Tensor) -> tv.Tensor:
    tv.evaluate(x[i])
    tv.synchronize()
    return x


def _refused_write_among_others(i: tv.Tensor) -> tv.Tensor:
    x = tv.asarray([1, 2, 3], dtype=tv.int32)
    x[0] = 5
    try:
        x[i] = 9
        x.numpy()
    except IndexError:
        x[tv.asarray([1])] = 6
    return x


def _reads_after_a_caught_error(i: tv.Tensor) -> list[Any]:
    """Either the call raises and nothing is written, or every read of its target does."""
    x, target = tv.asarray([1, 2, 3], dtype=tv.int32), tv.zeros(2, dtype=tv.int32)
    with contextlib.suppress(IndexError):
        target += x[i]
    seen = [x.tolist()]
    for _ in range(2):
        try:
            seen.append(target.tolist())
        except IndexError:
            seen.append([0, 0])
    target[...] = 4
    return [*seen, target.tolist()]


def _bad_lookup(program: Function) -> Example:
    refusal = bad_index("getitem", 3, 0, 3, may_wait=True)
    return scenario(program, refusal, counting(3), tensor([0, 3], "int32"))


def _int32(*rows: Any) -> tuple[Any, ...]:
    return tuple(np.array(row, np.int32) for row in rows)


SPECS = [
    _on_both(
        "views",
        _write_through,
        Sweep("chain", _chain_of_views, 39, layouts=WRITABLE_LAYOUTS),
        {
            "row": scenario(_row_through_a_view, np.array([[0, 0, 0], [5, 1, 5]], "float32")),
            "reshaped-result-of-a-transpose": scenario(
                _reshaped_result_of_a_transpose,
                (np.array([[2, 7], [9, 8]], "float32"), np.array([2, 7, 9, 8], "float32")),
                tensor([[1, 2], [3, 4]]),
            ),
            "elements-swap": scenario(_swap, np.array([2, 1], "int32")),
            "broadcast-view-follows": scenario(
                _broadcast_view_follows, np.array([[5, 2], [5, 2]], "int32")
            ),
            "reversed-read-and-write": scenario(
                _reversed_read_and_write,
                np.array([2.5, 0, 4.5, 0, 8.5], "float32"),
                tensor([1, 2, 4, 8, 16]),
            ),
        },
    ),
    _on_both(
        "overlap",
        lambda xp, *args: _assign_within(*args),
        Sweep("shift", _overlapping_keys, 16, layouts=WRITABLE_LAYOUTS),
        {
            "indices-are-the-target": scenario(
                _indices_are_the_target, np.array([0, 10, 20], "int32")
            ),
            "repeated-indices-add-once": scenario(
                _add_at_repeated_indices,
                np.array([6, 5, 14], "float32"),
                tensor([2, 2, 2, 0], "int64"),
            ),
            "large-matrix": scenario(_shift_a_large_matrix, np.True_),
        },
    ),
    Spec(
        "deferral",
        examples={
            "copy-then-change-the-source": scenario(
                _copy_then_change_the_source,
                np.array([[1, 3, 5], [2, 4, 6], [20, 40, 60]], "float32"),
            ),
            "pending-readers": scenario(
                _pending_readers,
                (
                    *_int32([2, 4, 8], [4, 1]),
                    np.int64(7),
                    *_int32([4, 2, 1], 2, [0, 2, 0], [7, 2, 7]),
                ),
            ),
            "write-to-a-pending-value": scenario(
                _write_to_a_pending_value, _int32([0, 3], [2, 3], [0, 5], [0, 0])
            ),
            "long-chain": scenario(_long_chain, np.array([1500, 1501], "float32"), counting(2)),
            "bad-lookup-under-a-sum": _bad_lookup(lambda x, i: tv.sum(x[i] * 2)),
            "bad-lookup-under-a-sort": _bad_lookup(lambda x, i: tv.sort(x[i])),
            "bad-lookup-under-a-lookup": _bad_lookup(lambda x, i: x[x[i].astype(tv.int32)]),
            "bad-lookup-at-synchronize": _bad_lookup(_raised_by_synchronize),
            "reads-after-a-caught-error": scenario(
                _reads_after_a_caught_error,
                [[1, 2, 3], [0, 0], [0, 0], [4, 4]],
                tensor([1, 3], "int32"),
            ),
            "refused-write-among-others": scenario(
                _refused_write_among_others, np.array([5, 6, 3], "int32"), tensor([2, 3], "int32")
            ),
        },
    ),
    _on_both(
        "fusion",
        _fused,
        Sweep("chain", _chain_of_arithmetic, 2 * len(NUMBERS), NUMBERS),
        {
            "no-fused-multiply-add": scenario(
                lambda a, rounded: a * a - rounded == 0,
                np.array([True, True]),
                tensor([4097, 4099]),
                tensor([16785408, 16801800]),
            ),
            "no-reassociation": scenario(
                lambda x: (x + 1e8) - 1e8, np.array([0, 8], "float32"), tensor([1, 7])
            ),
            "float16-round-trip-is-kept": scenario(
                lambda x: x - x.astype(tv.float16).astype(tv.float32),
                np.array([1, -1, 1.5, -np.inf], "float32"),
                tensor([2049, 2051, 4097.5, 70000]),
            ),
            "float16-rounds-at-each-step": scenario(
                lambda x: x + 1 + 1, np.array([2048], "float16"), tensor([2048], "float16")
            ),
            "int8-wraps-at-each-step": scenario(
                lambda x: (x + x) // 2, np.array([-28], "int8"), tensor([100], "int8")
            ),
            "range-check": scenario(
                lambda x: (tv.any((x < 0) | (x > 1)), tv.any((x < 0) | (x > 2))),
                (np.True_, np.False_),
                tensor([0.5] * 5000 + [2]),
            ),
            "transposed-broadcast-reduce": scenario(
                _sample_variance_of_columns,
                np.array([1, 9, 25], "float32"),
                tensor([[1, 2, 3], [3, 8, 13]]),
            ),
            "padding-stays-out-of-reductions": scenario(
                lambda x: (tv.sum(x + 1), tv.max(x - 9), tv.min(x + 9), tv.prod(x + 2)),
                tuple(map(np.float32, (9, -6, 10, 60))),
                tensor([1, 2, 3]),
            ),
        },
    ),
]
