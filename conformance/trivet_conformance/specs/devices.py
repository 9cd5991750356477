"""Where tensors are made, and when work runs."""

from __future__ import annotations

import contextvars
import threading
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import OnHost, Raises
from trivet_conformance.inputs import Call, counting
from trivet_conformance.oracle import default_float
from trivet_conformance.spec import (
    Example,
    Function,
    Spec,
    everywhere,
    one_tensor,
    refuses,
    scenario,
)
from trivet_conformance.specs._programs import twin_device


def _outside_any_block(function: Function) -> Any:
    return contextvars.Context().run(function)


def _made_after_set_backend() -> tv.Tensor:
    previous = _outside_any_block(tv.get_backend)
    tv.set_backend(tv.get_backend())
    try:
        return _outside_any_block(lambda: tv.ones(2, dtype=tv.int8))  # type: ignore[no-any-return]
    finally:
        tv.set_backend(previous)


def _blocks_nest(x: tv.Tensor) -> tuple[bool, tv.Tensor, tv.Tensor, tv.Tensor]:
    with tv.use_backend(twin_device()) as twin:
        is_inside, computed, alike = tv.zeros(1).device is twin, x + 1, tv.ones_like(x)
    return is_inside, computed, alike, tv.zeros(1, dtype=tv.int8)


def _other_threads_keep_theirs() -> bool:
    seen: list[tv.Device] = []
    with tv.use_backend(twin_device()) as twin:
        thread = threading.Thread(
            target=_outside_any_block, args=[lambda: seen.append(tv.get_backend())]
        )
        thread.start()
        thread.join()
    return seen[0] is twin


def _there_and_back(x: tv.Tensor) -> tv.Tensor:
    return x.to_device(twin_device()).to_device(x.device)


def _across_devices(name: str, program: Function) -> Example:
    def refusal() -> Raises:
        devices = f"{tv.get_backend()} and {twin_device()}"
        text = f"{name}: operands are on different devices, {devices}; move one with to_device"
        return Raises(ValueError, text)

    x = counting(2, dtype="int32")
    return scenario(lambda x: program(x, x.to_device(twin_device())), refusal, x)


def _dtypes_under_float32(integers: tv.Tensor) -> list[str]:
    with tv.default_dtype(tv.float32):
        made = [tv.zeros(1), tv.asarray([0.5]), tv.full(1, 0.5), tv.arange(1.0), tv.eye(1)]
        made += [tv.linspace(0, 1, 2), integers * 0.5, integers / 2, (integers > 0) + 0.5]
        made += [tv.asarray(np.zeros(1))]
    return [x.dtype.name for x in [*made, integers * 0.5]]


def _dtypes_after_set_default(integers: tv.Tensor) -> list[str]:
    previous = _outside_any_block(lambda: tv.zeros(1, device="numpy").dtype)
    floats = integers.astype(tv.float32)
    tv.set_default_dtype(tv.float32)
    try:
        made = [tv.zeros(1), integers * floats, integers / integers, tv.mean(integers)]
        made += [tv.sqrt(integers), tv.concat([integers, floats]), integers @ floats]
    finally:
        tv.set_default_dtype(previous)
    return [x.dtype.name for x in [*made, integers * floats]]


def _evaluated(x: tv.Tensor) -> tuple[tv.Tensor, ...]:
    results = x + 1, x[::-1], tv.sum(x), x[:0]
    tv.evaluate(*results, x, x)
    tv.synchronize()
    return results


def _profiled(x: tv.Tensor) -> list[tuple[int, int]]:
    with tv.profile() as profile:
        tv.evaluate(-x)
    tv.evaluate(x + x)
    return [(kernel.bytes_read, kernel.bytes_written) for kernel in profile.kernels]


_EVALUATED = scenario(
    _evaluated,
    (
        np.array([1, 2], "float32"),
        np.array([1, 0], "float32"),
        np.float32(1),
        np.array([], "float32"),
    ),
    counting(2),
)


def _not_a_device(name: str) -> Raises:
    text = f"{name}: a device is a Device or a string such as 'numpy:cpu', got int"
    return Raises(TypeError, text)


SPECS = [
    Spec(
        "available_backends",  # heavy, as it imports every backend's library
        examples={
            "has-numpy": scenario(lambda: "numpy" in tv.available_backends(), True, heavy=True)
        },
    ),
    Spec(
        "get_backend",
        examples={"makes-tensors": scenario(lambda: tv.zeros(1).device is tv.get_backend(), True)},
    ),
    Spec(
        "set_backend",
        examples={
            "outside-blocks": scenario(_made_after_set_backend, np.array([1, 1], "int8")),
            "not-a-device": Example(Call(0), _not_a_device("set_backend")),
        },
    ),
    Spec(
        "use_backend",
        examples={
            "nests": scenario(
                _blocks_nest,
                (
                    True,
                    np.array([1, 2], "float32"),
                    np.array([1, 1], "float32"),
                    np.array([0], "int8"),
                ),
                counting(2),
            ),
            "per-thread": scenario(_other_threads_keep_theirs, False),
        },
    ),
    Spec(
        "Tensor.device",
        examples={
            "of-a-view": scenario(lambda x: x[1:].device is tv.get_backend(), True, counting(2)),
            "operands-differ": _across_devices("add", tv.add),
            "parts-differ": _across_devices("concat", lambda x, y: tv.concat([x, y])),
            "indices-differ": _across_devices("take", tv.take),
            "value-differs": _across_devices("setitem", lambda x, y: x.__setitem__(..., y)),
        },
    ),
    Spec(
        "Tensor.to_device",
        np.copy,
        everywhere(one_tensor),
        {
            "already-there": scenario(lambda x: x.to_device(x.device) is x, True, counting(2)),
            "to-numpy": scenario(
                lambda x: (x + 1).to_device("numpy").numpy(),
                OnHost(np.array([1, 2], "float32")),
                counting(2),
            ),
        },
        function=_there_and_back,
    ),
    Spec(
        "default_dtype",
        examples={
            "float32": scenario(
                _dtypes_under_float32,
                lambda: ["float32"] * 9 + [default_float().name] * 2,
                counting(2, dtype="int32"),
            ),
            "integer": scenario(
                lambda: tv.default_dtype(tv.int32).__enter__(),
                Raises(TypeError, "default_dtype: needs a float dtype, got int32"),
            ),
        },
    ),
    Spec(
        "set_default_dtype",
        examples={
            "float32": scenario(
                _dtypes_after_set_default,
                lambda: ["float32"] * 7 + [default_float().name],
                counting(2, dtype="int32"),
            ),
            "integer": Example(
                Call(tv.int32),
                Raises(TypeError, "set_default_dtype: needs a float dtype, got int32"),
            ),
        },
    ),
    Spec(
        "evaluate",
        examples={
            "changes-nothing": _EVALUATED,
            "not-a-tensor": refuses(
                Call([1]),
                TypeError,
                "evaluate: each argument must be a Tensor, got list; convert it with asarray",
            ),
        },
    ),
    Spec("synchronize", examples={"with-nothing-started": Example(Call(), None)}),
    Spec("profile", examples={"one-kernel": scenario(_profiled, [(400, 400)], counting(100))}),
]
