"""Loops of small calls, where the time goes to the calls and not to their work."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import trivet as tv

from .comparison import check
from .contenders import PEERS, Contender, evaluating
from .timing import ROUNDS, Timed, in_turns, seconds_per_call, seconds_per_item
from .workload import Draw

Statement = Callable[[Any, range], Any]

TRIANGLES = {"100 rows": 100, "400 rows": 400}
_CHECKED_ROWS = 20
STEPS, _BATCH, _INPUTS, _HIDDEN = 200, 4, 8, 16
_LSTM = f"overhead: LSTM gradient, {STEPS} steps"


def _eliminate(a: Any, rows: range) -> Any:
    for i in rows:
        for j in range(1, i):
            a[i, j] -= a[i, :j] @ a[:j, j]
    return a


def _accumulate(a: Any, rows: range) -> Any:
    for i in rows:
        for j in range(1, i):
            a[i, j] += a[i, j - 1]
    return a


STATEMENTS: dict[str, Statement] = {
    "A[i, j] -= A[i, :j] @ A[:j, j]": _eliminate,
    "A[i, j] += A[i, j - 1]": _accumulate,
}


def _triangles() -> dict[str, tuple[Statement, int]]:
    return {
        f"overhead: {text}, {label}": (statement, size)
        for text, statement in STATEMENTS.items()
        for label, size in TRIANGLES.items()
    }


def labels() -> list[str]:
    return [*_triangles(), *([_LSTM] if importlib.util.find_spec("torch") else [])]


def _seconds_per_statement(
    label: str, device: tv.Device, contenders: Sequence[Contender], draw: Draw
) -> list[float]:
    """The rounds share out the triangle's rows, so that no element is visited twice."""
    statement, size = _triangles()[label]
    small, matrix = [draw.random.random((n, n)) / n for n in (_CHECKED_ROWS, size)]
    expected = statement(small.copy(), range(_CHECKED_ROWS))

    def timed(run: Statement, a: Any, rows: range, contender: Contender) -> float:
        statements = sum(len(range(1, i)) for i in rows)
        return seconds_per_item(run, [(a, rows)], contender.wait) / statements

    entries = []
    for contender in contenders:
        run = evaluating(statement, device) if contender.library is tv else statement
        result = run(contender.upload(small), range(_CHECKED_ROWS))
        check(label, contender, contender.download(result), expected)
        a, shares = contender.upload(matrix), [range(n, size, ROUNDS) for n in range(ROUNDS)]
        entries.append([functools.partial(timed, run, a, rows, contender) for rows in shares])
    return in_turns(entries)


def _lstm(xp: Any, sigmoid: Any, weights: Sequence[Any], xs: Any, h: Any, c: Any) -> Any:
    w, u, bias = weights
    n = _HIDDEN
    for x in xs:
        z = x @ w + h @ u + bias
        i, f, o = sigmoid(z[:, :n]), sigmoid(z[:, n : 2 * n]), sigmoid(z[:, 3 * n :])
        c = f * c + i * xp.tanh(z[:, 2 * n : 3 * n])
        h = o * xp.tanh(c)
    return (h * h).sum()


def _seconds_per_step(
    device: tv.Device, own: Contender, eager: Contender, draw: Draw, seconds: float
) -> list[float]:
    torch, gates, state = eager.library, 4 * _HIDDEN, (_BATCH, _HIDDEN)
    shapes = (_INPUTS, gates), (_HIDDEN, gates), (gates,), (STEPS, _BATCH, _INPUTS), state, state
    arrays = [draw.random.standard_normal(shape, dtype=np.float32) * 0.3 for shape in shapes]
    # An open forget gate keeps the first steps' gradients clear of slow, subnormal numbers.
    arrays[2][_HIDDEN : 2 * _HIDDEN] += 2
    ours, theirs = [[*map(contender.upload, arrays)] for contender in (own, eager)]
    weights = [x.requires_grad_() for x in theirs[:3]]
    gradient = tv.grad(lambda weights: _lstm(tv, tv.nn.sigmoid, weights, *ours[3:]))
    in_trivet = evaluating(lambda: tuple(gradient(ours[:3])), device)

    def in_torch() -> Any:
        return torch.autograd.grad(_lstm(torch, torch.sigmoid, weights, *theirs[3:]), weights)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for found, expected in zip(in_trivet(), in_torch(), strict=True):
            check(_LSTM, own, own.download(found), eager.download(expected))
        entries = [Timed(in_trivet, own.wait), Timed(in_torch, eager.wait)]
        return [time / STEPS for time in seconds_per_call(entries, seconds)]
    finally:
        torch.set_num_threads(threads)


def table(
    rows: list[str], device: tv.Device, contenders: Sequence[Contender], seed: int, seconds: float
) -> Iterator[list[str]]:
    """A gradient is set beside torch's on one thread, whatever the backend."""
    own, library = contenders
    title = "loop, for each statement or step".ljust(max(map(len, rows)))
    yield [title, f"{own.name} us", "peer", "peer us", "added us", "time ratio"]
    for label in rows:
        draw = Draw(seed, "tiny", label)
        if label == _LSTM:
            peer = PEERS["torch"](device)
            ours, theirs = _seconds_per_step(device, own, peer, draw, seconds)
        else:
            peer = library
            ours, theirs = _seconds_per_statement(label, device, contenders, draw)
        figures = [f"{time * 1e6:.2f}" for time in (ours, theirs, ours - theirs)]
        yield [label, figures[0], peer.name, *figures[1:], f"{ours / theirs:.2f}x"]
