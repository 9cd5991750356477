"""What `scan` saves in compile time, and `checkpoint` in memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

import trivet as tv

from .cold_start import in_new_process
from .memory import peak_meter

LENGTHS = {"tiny": (2, 20), "small": (10, 1000), "medium": (10, 10_000), "large": (10, 100_000)}
TOKENS = {"tiny": 8, "small": 512, "medium": 8192, "large": 32_768}
_LAYERS, _WIDTH, _STATE = 24, 128, 32
_REPEATS = 9


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    """Processor time, of which compiling is a part that other programs do not disturb."""
    start = time.process_time()
    tv.evaluate(*tv.tree_leaves(function(*args)))
    tv.synchronize()
    return time.process_time() - start


def _recurrent_loss(weight: tv.Tensor, xs: tv.Tensor, is_scanned: bool) -> tv.Tensor:
    def step(state: tv.Tensor, x: tv.Tensor) -> tuple[tv.Tensor, None]:
        return tv.tanh(weight @ state + x), None

    state = tv.zeros_like(xs[0])
    if is_scanned:
        return tv.sum(tv.scan(step, state, xs)[0])
    for x in xs:
        state = step(state, x)[0]
    return tv.sum(state)


def _recurrence(backend: str, length: int, is_scanned: bool) -> tuple[float, float]:
    """The best times of a first call and of a replay. Kernels have been compiled before."""
    with tv.use_backend(backend):
        keys = tv.random.split(tv.random.key(0))
        weight = tv.random.normal(keys[0], (_STATE, _STATE), dtype=tv.float32) / _STATE
        args = weight, tv.random.normal(keys[1], (length, _STATE), dtype=tv.float32), is_scanned
        times = []
        for _ in range(_REPEATS if is_scanned else 2):
            compiled = tv.compile(tv.grad(_recurrent_loss))
            times.append([_seconds(compiled, *args) for _ in range(3)])
        return min(first for first, *_ in times), min(min(later) for _, *later in times)


def scan_table(device: tv.Device, size: str) -> Iterator[list[str]]:
    yield ["a compiled gradient of a recurrence", "first call ms", "replay ms", "difference ms"]
    short, long = LENGTHS[size]
    for is_scanned, length in ((True, short), (True, long), (False, short), (False, long // 10)):
        first, replay = in_new_process(_recurrence, str(device), length, is_scanned)
        label = f"{'scan' if is_scanned else 'for'}, {length:,} steps"
        yield [label, *[f"{1e3 * seconds:,.1f}" for seconds in (first, replay, first - replay)]]


def _layer(x: tv.Tensor, up: tv.Tensor, down: tv.Tensor) -> tv.Tensor:
    return x + tv.nn.linear(tv.nn.gelu(tv.nn.linear(tv.nn.layer_norm(x, _WIDTH), up)), down)


def _network(backend: str, tokens: int, is_checkpointed: bool) -> tuple[int, float]:
    layer = tv.checkpoint(_layer) if is_checkpointed else _layer

    def loss(layers: list[list[tv.Tensor]], x: tv.Tensor) -> tv.Tensor:
        for up, down in layers:
            x = layer(x, up, down)
        return tv.mean(x * x)

    with tv.use_backend(backend) as device:
        keys = iter(tv.random.split(tv.random.key(0), 2 * _LAYERS + 1))

        def normal(*shape: int) -> tv.Tensor:
            return tv.random.normal(next(keys), shape, dtype=tv.float32) / _WIDTH

        layers = [[normal(4 * _WIDTH, _WIDTH), normal(_WIDTH, 4 * _WIDTH)] for _ in range(_LAYERS)]
        x = normal(tokens, _WIDTH)
        tv.evaluate(x, *tv.tree_leaves(layers))
        _seconds(tv.grad(loss), layers[:2], x)  # compiles
        peak = peak_meter(device)
        seconds = min(_seconds(tv.grad(loss), layers, x) for _ in range(2))
        return peak() or 0, seconds


def checkpoint_table(device: tv.Device, size: str) -> Iterator[list[str]]:
    yield [f"the gradient of {_LAYERS} layers", "peak MB", "processor s"]
    for label, is_checkpointed in (("plain", False), ("a checkpoint for each layer", True)):
        peak, seconds = in_new_process(_network, str(device), TOKENS[size], is_checkpointed)
        yield [label, f"{peak / 1e6:,.0f}", f"{seconds:,.2f}"]
