"""`compile`. Each scenario makes several calls, since a backend may treat the first ones apart."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises, bad_index
from trivet_conformance.inputs import Call
from trivet_conformance.spec import Example, Spec, refuses, scenario
from trivet_conformance.specs._programs import twin_device

_CALLS = range(4)

Compile = Callable[[Callable[..., Any]], Callable[..., Any]]
Program = Callable[[Any, Compile], list[Any]]


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    """`compile`, for a function whose first calls must leave a trace that serves the others."""
    compiled = tv.compile(function)
    runs: list[None] = []

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code is function.__code__:
            runs.append(None)

    def call(*args: Any, **kwargs: Any) -> Any:
        outer = sys.getprofile()
        sys.setprofile(note)
        try:
            return compiled(*args, **kwargs)
        finally:
            sys.setprofile(outer)
            assert len(runs) <= 2, "traced a third time"  # the second lets floats vary

    return call


def _as_in_numpy(program: Program, compiler: Compile = _once) -> Example:
    """The program gives, compiled, what it gives on plain NumPy. All is read at the very end."""

    def values(xp: Any, compiler: Compile) -> list[Any]:
        return [x.tolist() for x in program(xp, compiler)]

    return scenario(functools.partial(values, tv, compiler), values(np, lambda f: f))


def _giving(program: Callable[[], list[Any]], floats: list[Any]) -> Example:
    return scenario(program, [np.array(values, float).tolist() for values in floats])


def _counting(xp: Any, *shape: int, start: int = 0) -> Any:
    values = np.arange(start, start + math.prod(shape), dtype=np.float32)
    return xp.asarray(values.reshape(shape))


def _network(xp: Any, compile: Compile) -> list[Any]:
    table, weights = _counting(xp, 5, 3), _counting(xp, 3, 2, start=-3)
    select = tv.index_select if xp is tv else np.take
    f = compile(lambda rows: xp.maximum(select(table, rows, axis=0) @ weights, -20).sum(axis=1))
    return [f(xp.asarray([i, -1 - i, 2])) for i in _CALLS]


def _decoding(xp: Any, compile: Compile) -> list[Any]:
    cache = xp.zeros((2, 5, 3), dtype=xp.float32)
    first_head = cache[0]

    @compile
    def step(key: Any, position: Any) -> Any:
        cache[:, position] = key
        scores = (cache * key[:, None]).sum(axis=2)
        return xp.where(xp.arange(5) <= position, scores, -1.0)

    results = []
    for i in _CALLS:
        results += [first_head * 2, step(_counting(xp, 2, 3, start=i), xp.asarray(i))]
    return [*results, cache, first_head]


def _training(xp: Any, compile: Compile) -> list[Any]:
    def loss(w: Any, x: Any) -> Any:
        return ((x @ w) * (x @ w)).sum()

    gradient: Callable[..., Any]
    gradient = tv.grad(loss) if xp is tv else lambda w, x: 2 * x.T @ (x @ w)

    @compile
    def step(state: dict[str, Any], x: Any, *, rate: float) -> Any:
        state["momentum"] *= 0.5
        state["momentum"] += gradient(state["w"], x)
        state["w"] -= rate / 2 * state["momentum"]
        return state["w"].max()

    state = {"w": _counting(xp, 2, 1, start=1), "momentum": 0 * _counting(xp, 2, 1)}
    results = [step(state, _counting(xp, 2, 2, start=-1), rate=0.5 ** (i // 2)) for i in _CALLS]
    return [*results, *state.values()]


def _scalar_promotion(xp: Any, compile: Compile) -> list[Any]:
    f = compile(lambda x, s: x * (1 - s) + s / 3)
    return [f(_counting(xp, 3), 0.1 * i) for i in _CALLS]


def _outside_tensors(xp: Any, compile: Compile) -> list[Any]:
    base = _counting(xp, 2, 3)
    view = base.T[::-1]
    f = compile(lambda x: x + view[1:].sum() * base)
    results = [view + 0]
    for i in _CALLS:
        results.append(f(_counting(xp, 3)))
        base[0] += i
    return results


def _argument_known_by_another_name(xp: Any, compile: Compile) -> list[Any]:
    origin = _counting(xp, 3)
    f = compile(lambda x: x - origin)
    return [f(origin), *[f(_counting(xp, 3, start=i)) for i in _CALLS]]


def _aliased_writes(xp: Any, compile: Compile) -> list[Any]:
    outside, a, b = (_counting(xp, 4, start=start) for start in (0, 10, 20))

    @compile
    def f(x: Any, y: Any) -> Any:
        x[1:] = outside[:-1]
        outside[0] += 1
        y *= 2
        return x + y + outside

    pairs = [(outside, a), (a, b), (a, a), (a, a[::-1]), (b, outside), (outside[::-1], b)]
    return [*[f(*pair) for pair in pairs * 3], outside, a, b]


def _written_views(xp: Any, compile: Compile) -> list[Any]:
    base = _counting(xp, 3, 2)
    f = compile(lambda row: row.__iadd__(row[::-1] * 2) + 1)
    return [*[f(base[i % 2]) for i in range(7)], base]


def _returned_aliases(xp: Any, compile: Compile) -> list[Any]:
    outside = _counting(xp, 2)

    @compile
    def f(x: Any) -> Any:
        y = x * 2
        return x, x[1:], y, y[::-1], outside[:1]

    results = []
    for i in _CALLS:
        x = _counting(xp, 3, start=i)
        same, tail, y, mirror, head = f(x)
        assert same is x
        tail[0], mirror[0], head[0] = -1, -2, i
        results += [x, y, outside + 0]
    return results


def _constants(xp: Any, compile: Compile) -> list[Any]:
    @compile
    def f(x: Any) -> Any:
        changed = xp.asarray([1, 2], dtype=xp.float32)
        changed[:1] += x[:1]
        return changed, xp.asarray([3, 4]), xp.zeros(2, dtype=xp.int32)

    results = []
    for i in _CALLS:
        results += f(_counting(xp, 2, start=i))
        results[-1][0] = results[-2][1] = i + 7
    return results


def _fed_back(xp: Any, compile: Compile) -> list[Any]:
    f = compile(lambda x: x @ x.T * 0.5 + x)
    results = [_counting(xp, 2, 2, start=-2)]
    for _ in _CALLS:
        results.append(f(results[-1]))
    return results


def _other_memory_orders(xp: Any, compile: Compile) -> list[Any]:
    f = compile(lambda x: (x + 1) @ x)
    plain, turned = _counting(xp, 3, 3), _counting(xp, 3, 3).T * 2
    return [f(x) for x in (plain, plain, plain, turned, turned, plain)]


def _sliding_windows(xp: Any, compile: Compile) -> list[Any]:
    data = _counting(xp, 160)
    f = compile(lambda x, y: xp.stack([x @ y, (x * 2 + y).sum()]))
    return [f(data[i : i + 128], data[i + 4 : i + 132]) for i in (0, 4, 8, 1, 2, 12, 3)]


def _methods(xp: Any, compile: Compile) -> list[Any]:
    class Counter:
        def __init__(self) -> None:
            self.total = _counting(xp, 2)

        @compile
        def add(self, parts: dict[str, Any], times: int = 1) -> Any:
            self.total += times * sum(parts["all"])
            return {"total": self.total * 1, "times": times}

    one, other = Counter(), Counter()
    parts = {"all": [_counting(xp, 2), 0.5], "unused": None}
    return [c.add(parts, times=n)["total"] for c, n in [(one, 1), (other, 1), (one, 2)] * 3]


def _shared_memory() -> list[Any]:
    array = np.zeros(2, np.float32)
    x = tv.from_dlpack(array)
    is_shared = tv.get_backend().name == "cpu" and np.shares_memory(np.from_dlpack(x), array)
    owner: Any = array if is_shared else x
    f = tv.compile(lambda y: x.__iadd__(y) * 1)
    results = []
    for _ in _CALLS:
        results.append(f(tv.ones(2, dtype=tv.float32)))
        owner[0] *= 2
    return [result.tolist() for result in (*results, owner)]


def _bad_lookup() -> object:
    f = tv.compile(lambda x, i: tv.take(x, i) + 1)
    return [f(_counting(tv, 3), tv.asarray([i])).tolist() for i in _CALLS]


def _refused_write() -> list[Any]:
    @tv.compile
    def f(count: Any, x: Any, at: Any) -> None:
        count += 1
        x[at] = count

    count, x = tv.zeros((), dtype=tv.float32), _counting(tv, 3)
    refused = []
    for i in (0, 1, 2, 3, 0):
        try:
            f(count, x, tv.asarray([0, i]))
            tv.synchronize()
        except IndexError:
            refused.append(x.tolist())
    return [count.item(), *refused, x.tolist()]


def _uncompiled() -> list[Any]:
    x = _counting(tv, 2)
    f = tv.compile(lambda x: float(x.__iadd__(1)[0]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [f(x) for _ in _CALLS]
    return [[f"{__file__}, line" in str(warning.message) for warning in caught], results]


def _finally() -> list[Any]:
    @tv.compile
    def f(count: Any, matrix: Any) -> None:
        count[0] += 1
        try:
            count[1] += tv.linalg.inv(matrix)[0, 0]
        finally:
            count[2] += 1

    count = tv.zeros(3, dtype=tv.float32)
    for value in (1, 1, 1, 0, 1):
        with contextlib.suppress(np.linalg.LinAlgError):
            f(count, tv.asarray([[value]], dtype=tv.float32))
    return count.tolist()  # type: ignore[no-any-return]


def _a_row_for_each_thread() -> list[Any]:
    table, device = tv.zeros((3, 2), dtype=tv.float32), tv.get_backend()
    add = tv.compile(lambda row: row.__iadd__(1))

    def work(row: Any) -> None:
        with tv.use_backend(device):
            for _ in range(20):
                add(row)

    threads = [threading.Thread(target=work, args=[row]) for row in table]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return table.tolist()  # type: ignore[no-any-return]


def _saved_by_a_tape() -> list[Any]:
    x = _counting(tv, 2, start=1)
    overwrite = tv.compile(lambda x: x.__setitem__(0, 9))
    for _ in _CALLS:
        overwrite(_counting(tv, 2))
    pullback = tv.vjp(lambda x: x * x, x)[1]
    overwrite(x)
    return [pullback(tv.ones_like(x))[0].tolist(), x.tolist()]


def _nested() -> list[Any]:
    inner = tv.compile(lambda x: (x * x).sum())
    slope = tv.grad(inner)
    outer = tv.compile(lambda x: inner(x) + slope(x))
    inputs = [_counting(tv, 2, start=i) for i in range(3)]
    return [f(x).tolist() for f in (inner, slope, outer) for x in inputs]


def _layers_with_gradients() -> bool:
    def loss(weights: list[Any], tokens: Any) -> Any:
        x = tv.nn.embedding(tokens, weights[0])[None, None]
        x = tv.nn.layer_norm(tv.nn.attention(x, x, x, causal=True), (4,))
        x = tv.nn.max_pool2d(tv.nn.gelu(tv.nn.conv2d(x, weights[1], padding=1)), 2)
        return tv.nn.cross_entropy(x[0, 0], tokens[:2] % 2) + tv.linalg.det(weights[1][0, 0])

    gradient = tv.grad(loss)
    f, rng, gaps = _once(gradient), np.random.default_rng(0), []
    for _ in _CALLS:
        weights = [tv.asarray(rng.random(s, np.float32)) for s in [(5, 4), (1, 1, 2, 2)]]
        args = weights, tv.asarray(rng.integers(0, 5, 4), dtype=tv.int32)
        gaps += [abs(a - b).max().item() for a, b in zip(f(*args), gradient(*args))]
    return all(gap < 1e-5 for gap in gaps)


def _between_devices() -> list[Any]:
    twin, home = twin_device(), tv.get_backend()
    f = _once(lambda x: (x.to_device(twin) * 2).to_device(home) + x)
    return [f(_counting(tv, 1, start=i)).item() for i in _CALLS]


def _screened() -> list[Any]:
    f = _once(lambda x: tv.linalg.inv(x)[0, 0])
    return [str(f(tv.asarray([[v]], dtype=tv.float32)).item()) for v in (1, 2, math.inf, 4)]


def _singular() -> None:
    f = tv.compile(lambda x: tv.linalg.inv(x).ndim)
    for value in (3, 2, 1, 0):
        f(tv.asarray([[value]], dtype=tv.float32))


SPECS = [
    Spec(
        "compile",
        examples={
            "network-with-other-indices": _as_in_numpy(_network),
            "decoding-step": _as_in_numpy(_decoding),
            "training-step": _as_in_numpy(_training),
            "floats-promote-as-python-numbers": _as_in_numpy(_scalar_promotion),
            "outside-tensors-are-read-at-each-call": _as_in_numpy(_outside_tensors),
            "argument-known-by-another-name": _as_in_numpy(_argument_known_by_another_name),
            "aliased-writes": _as_in_numpy(_aliased_writes, tv.compile),
            "written-views": _as_in_numpy(_written_views, tv.compile),
            "returned-aliases": _as_in_numpy(_returned_aliases),
            "constants-are-fresh": _as_in_numpy(_constants),
            "results-fed-back": _as_in_numpy(_fed_back),
            "other-memory-orders": _as_in_numpy(_other_memory_orders),
            "sliding-windows": _as_in_numpy(_sliding_windows),
            "methods-keywords-and-trees": _as_in_numpy(_methods, tv.compile),
            "shared-memory": _giving(_shared_memory, [[1, 1], [3, 2], [7, 3], [15, 4], [30, 4]]),
            "bad-lookup": scenario(_bad_lookup, bad_index("take", 3, 0, 3, may_wait=True)),
            "refused-write": _giving(_refused_write, [5, [3, 2, 3], [5, 2, 3]]),
            "reading-values": scenario(_uncompiled, [[True], [1.0, 2.0, 3.0, 4.0]]),
            "error-reaches-finally": scenario(_finally, [5.0, 4.0, 5.0]),
            "a-row-for-each-thread": scenario(_a_row_for_each_thread, [[20.0, 20.0]] * 3),
            "write-to-what-a-tape-saved": _giving(_saved_by_a_tape, [[2, 4], [9, 2]]),
            "nested": _giving(
                _nested, [1, 5, 13, [0, 2], [2, 4], [4, 6], [1, 3], [7, 9], [17, 19]]
            ),
            "layers-with-gradients": scenario(_layers_with_gradients, True),
            "between-devices": _giving(_between_devices, [0, 3, 6, 9]),
            "matrix-that-is-not-finite": scenario(_screened, ["1.0", "0.5", "nan", "0.25"]),
            "singular-matrix": scenario(
                _singular, Raises(np.linalg.LinAlgError, "inv: the matrix is singular")
            ),
            "not-a-function": refuses(Call(3), TypeError, "compile: needs a function, got int"),
        },
    )
]
