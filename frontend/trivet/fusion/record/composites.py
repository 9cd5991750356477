"""Composites as single entries of the tape: opened when a plan is made, or left to a library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trivet.backend.verdicts import Verdict, join
from trivet.core.op import OPS, like_first
from trivet.core.tensor import wrap
from trivet.fusion.record.lazy import Lazy
from trivet.fusion.record.recorder import Recorder
from trivet.ops.elementwise.function import FUNCTIONS
from trivet.types.device import Device
from trivet.types.dtypes import DType, part_of
from trivet.types.layout import common_shape

# Those whose definitions compute one result from floats, with no lookup, product or read.
OPENED = (
    "square", "reciprocal", "sign", "ceil", "trunc", "round", "clip", "log2", "log10", "logaddexp",
    "hypot", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "nextafter",
    "variance", "std", "euclidean_norm", "relu", "relu_backward", "sigmoid", "logistic_backward",
    "silu", "silu_backward", "gelu", "gelu_backward", "tanh_backward", "softmax",
    "softmax_backward", "log_softmax", "log_softmax_backward", "logsumexp", "logsumexp_backward",
    "layer_norm", "rms_norm", "group_norm", "leaky_relu", "leaky_relu_backward", "softplus",
    "softplus_backward",
)  # fmt: skip


class Composites:
    def __init__(self, recorder: Recorder, device: Device) -> None:
        """The device only lends its kinds to the type rules."""
        self._recorder = recorder
        self._kinds = {dtype: device.kind("composite", dtype) for dtype in device.dtypes}

    def _types(self, name: str, args: tuple[Any, ...]) -> Any:
        kinds = self._kinds
        return OPS[name].type_rule(
            *[wrap(None, x.shape, kinds[x.dtype]) if type(x) is Lazy else x for x in args]
        )

    def opened(self, name: str) -> Callable[..., Any]:
        """An override for one of `OPENED`."""
        op, record = OPS[name], self._recorder.record

        def override(*args: Any) -> Any:
            x = args[0]
            if type(x) is not Lazy or not x.dtype.is_float or 0 in x.shape:
                return NotImplemented
            if op.is_elementwise:
                shape: Any = common_shape(*[arg.shape for arg in args]) if args[1:] else x.shape
                return record("composite", shape, x.dtype, name, *args)
            if op.type_rule is like_first:
                return record("composite", x.shape, x.dtype, name, *args)
            types = self._types(name, args)
            shape, kind = types[0] if op.has_residuals else types
            result = record("composite", shape, kind.dtype, name, *args)
            return (result,) if op.has_residuals else result

        return override

    def with_lookups(self, name: str) -> Callable[..., Any]:
        """An override for a composite that checks indices, where kernels report the bad ones."""

        def override(*args: Any) -> Any:
            if 0 in args[0].shape:
                return NotImplemented
            (shape, kind), verdict = self._types(name, args), Verdict()
            verdict.holds += 1
            result = self._recorder.record("checked", shape, kind.dtype, verdict, name, *args)
            result.doubts = join(result.doubts, frozenset([verdict]))
            return result

        return override

    def on_complex(self, name: str, dtype: DType) -> Callable[..., Lazy] | None:
        """An elementwise function in a complex dtype, if it has a formula for that."""
        function, record = FUNCTIONS.get(name), self._recorder.record
        if not (function and function.is_listed and callable(function.on_complex)):
            return None
        gives = function.gives or (part_of(dtype) if function.gives_real else dtype)

        def call(*args: Lazy) -> Lazy:
            shape: Any = common_shape(*[x.shape for x in args]) if args[1:] else args[0].shape
            cast = [
                x if x.dtype is dtype else record("cast", x.shape, dtype, x, dtype) for x in args
            ]
            return record("composite", shape, gives, name, *cast)

        return call

    def call(self, name: str, *args: Any) -> Any:
        """A library call that neither raises for their values nor writes."""
        types = self._types(name, args)
        wanted = [types] if type(types) is tuple else [each for each in types if each]
        results = self._recorder.several(
            tuple([(s, kind.dtype) for s, kind in wanted]), name, *args
        )
        return results[0] if type(types) is tuple else tuple(results)
