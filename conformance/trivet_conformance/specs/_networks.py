"""What the specs of `trivet.nn` share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trivet_conformance import tolerances
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import Near
from trivet_conformance.inputs import Call, Input, tensor
from trivet_conformance.oracle import FLOATS, Array, DType, Shape
from trivet_conformance.spec import (
    Example,
    Function,
    Gradient,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    refuses,
)

FINITE = ("ordinary", "ties")


def near(values: Any, dtype: DType, steps: Any, magnitude: Any) -> Near:
    """For `steps` roundings and one function such as `exp`, of terms of this size."""
    error = tolerances.drift(steps + tolerances.FUNCTION_ULPS, magnitude, dtype)
    return tolerances.accumulated(values, dtype, error)


def spec(
    name: str,
    reference: Function | None,
    sweeps: Sequence[Sweep],
    examples: Mapping[str, Example],
    **options: Any,
) -> Spec:
    defaults: dict[str, Any] = {"composite": name, "gradient": Gradient(count=3)}
    return Spec(f"nn.{name}", reference, sweeps, examples, **(defaults | options))


def on_any_shape(sample: Sampler, values: Sequence[str] = FINITE) -> list[Sweep]:
    return everywhere(sample, 8, dtypes=FLOATS, values=values)


def on_own_shapes(
    sample: Sampler, count: int = 8, values: Sequence[str] = FINITE, name: str = "any"
) -> list[Sweep]:
    """For a sampler that brings its shapes."""
    return [Sweep(name, sample, count, FLOATS, ("odd",), values=values)]


def ones(*shape: int, dtype: Any = "float32") -> Input:
    return tensor(np.ones(shape), dtype)


def needs_floats(name: str, *args: Any, first: str = "x") -> dict[str, Example]:
    """For a first argument that is no float tensor, before these."""
    needs = f"{name}: {first} must"
    return {
        "not-a-tensor": refuses(
            Call([1.0], *args), TypeError, f"{needs} be a Tensor, got list; convert it with asarray"
        ),
        "integers": refuses(
            Call(ones(1, dtype="int32"), *args),
            TypeError,
            f"{needs} have a float dtype, got int32; convert it with astype",
        ),
    }


def refuses_value(name: str, text: str, *args: Any, **options: Any) -> Example:
    return refuses(Call(*args, **options), ValueError, f"{name}: {text}")


def log_shares(x: Array, axis: Any) -> tuple[Array, Array]:
    """`log_softmax`, and each element's distance from the maximum, whose rounding `exp` grows."""
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), tolerances.sizes(shifted)


def perhaps(draw: Draw, shape: Shape) -> Input | None:
    """An optional tensor, such as a bias."""
    given = draw.other(draw.array(shape))
    return draw.pick(given, given, None)


def window_starts(
    length: int, reach: int, stride: int, padding: int, ceil_mode: bool = False
) -> list[int]:
    last = length + padding - reach
    return list(range(-padding, min(last + stride, length) if ceil_mode else last + 1, stride))


def images(draw: Draw, channels: int, count: int) -> Input:
    """The main input, with `count` axes after its channels and perhaps a batch before them."""
    batch = draw.pick((2,), (3,), (), (1,), (0,))
    return draw.main(draw.array((*batch, channels, *draw.pick((7, 6, 5), (5, 9, 5))[:count])))


def for_each_axis(draw: Draw, count: int, *options: int) -> Shape:
    return tuple([draw.pick(*options) for _ in range(count)])
