"""Values that leave a tensor and come back: DLPack, pickles and text."""

from __future__ import annotations

import copy
import pickle
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.spec import (
    Example,
    Gradient,
    Spec,
    everywhere,
    one_tensor,
    refuses,
    scenario,
)
from trivet_conformance.specs._programs import Foreign


def _twin(x: tv.Tensor) -> tv.Tensor:
    """A tensor that knows `x` only by its memory."""
    try:
        tv.from_dlpack(Foreign(tv.zeros(1)), copy=False)
    except BufferError:
        raise tv.UnsupportedError(f"{x.device} shares no memory") from None
    return tv.from_dlpack(Foreign(x))


def _writes_show_in_both(x: tv.Tensor) -> tuple[tv.Tensor, ...]:
    flipped = tv.flip(x)
    twin = _twin(x.T[1:])
    x += 1
    x[...] = x * 2
    x.reshape(-1)[1] = -1
    twin.reshape(-1, copy=True)[0] = 99
    twin[1, tv.asarray([1])] = -2
    return x, twin, flipped.copy()


def _reads_are_not_put_off(x: tv.Tensor) -> tuple[tv.Tensor, ...]:
    before = x * 2
    twin = _twin(x)
    after = x + 1, tv.sum(x), tv.take(tv.arange(3, dtype=tv.int32), x), x.T.reshape(-1) + 0
    twin[...] = 0
    return before, *after


def _overlapping_twins(x: tv.Tensor) -> tv.Tensor:
    x[1:] = _twin(x)[:-1]
    return x


def _round_trip(name: str, there_and_back: Any, **examples: Example) -> Spec:
    gradient = Gradient() if there_and_back is copy.deepcopy else None  # the rest leave trivet
    return Spec(name, np.copy, everywhere(one_tensor), examples, there_and_back, gradient=gradient)


def _ints(values: Any) -> Any:
    return np.array(values, np.int32)


SPECS = [
    _round_trip(
        "from_dlpack",
        lambda x: tv.from_dlpack(Foreign(x), copy=True),
        writes=scenario(
            lambda: _writes_show_in_both(tv.asarray([[0, 1, 2], [3, 4, 5]], dtype=tv.int32)),
            (
                _ints([[2, -1, 6], [8, 10, -2]]),
                _ints([[-1, 10], [6, -2]]),
                _ints([[-2, 10, 8], [6, -1, 2]]),
            ),
        ),
        reads=scenario(
            lambda: _reads_are_not_put_off(tv.asarray([[1, 2], [0, 1]], dtype=tv.int32)),
            (
                _ints([[2, 4], [0, 2]]),
                _ints([[2, 3], [1, 2]]),
                np.array(4),
                _ints([[1, 2], [0, 1]]),
                _ints([1, 0, 2, 1]),
            ),
        ),
        overlap=scenario(
            lambda: _overlapping_twins(tv.arange(5000, dtype=tv.int32)), _ints([0, *range(4999)])
        ),
        list=scenario(
            lambda: tv.from_dlpack([1]),
            Raises(AttributeError, "from_dlpack: needs an array with __dlpack__, got list"),
        ),
    ),
    _round_trip(
        "Tensor.__dlpack__",
        lambda x: tv.from_dlpack(Foreign(x)).copy(),
        reversed=scenario(
            lambda x: x[::-1].__dlpack__(copy=False),
            Raises(BufferError, "__dlpack__: copy=False, but this tensor can only give a copy"),
            counting(3),
        ),
    ),
    Spec(
        "Tensor.__dlpack_device__",
        examples={
            "pair": scenario(
                lambda x: [type(part) for part in x.__dlpack_device__()], [int, int], counting(1)
            )
        },
    ),
    _round_trip("Tensor.__reduce__", lambda x: pickle.loads(pickle.dumps(x))),
    _round_trip("Tensor.__deepcopy__", copy.deepcopy),
    Spec(
        "Tensor.__format__",
        function=format,
        examples={
            "number": Example(Call(tensor(0.375), ".2e"), "3.75e-01"),
            "plain": Example(Call(tensor(7, "int32"), ""), "7"),
            "vector": refuses(
                Call(counting(2), ".2f"), TypeError, "format: needs a 0-d tensor, got shape (2,)"
            ),
        },
    ),
    Spec(
        "Tensor.__array_ufunc__",
        examples={
            "operator": scenario(
                lambda x: np.ones(2, "float32") - x, np.array([1, 0], "float32"), counting(2)
            ),
            "in-place": scenario(
                lambda x: np.ones(2, "float32").__iadd__(x),
                Raises(
                    TypeError,
                    "add: a NumPy array cannot be updated in place with a tensor; pass x.numpy()",
                ),
                counting(2),
            ),
        },
    ),
]
