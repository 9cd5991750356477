"""Puts large layers on the tape, each as one entry that a plan gives a kernel of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

import trivet as tv
from trivet.backend import Shape
from trivet.fusion import Lazy
from trivet_numba.layers.programs import NumbaLayers
from trivet_numba.routing import LIBRARY, Array, RoutingBackend

Shapes = tuple[Shape | None, ...]

_MOST_PHASES = 256  # of the strides of a transposed convolution, each of which takes a launch


class LayerOverrides:
    def __init__(self, backend: RoutingBackend) -> None:
        self._backend = backend
        self._opened = functools.cache(backend.composites.opened)

    def by_name(self) -> dict[str, Callable[..., Any]]:
        recorded: dict[str, Callable[..., Any]] = {
            "linear": self._linear,
            "conv2d": self._opened("conv2d"),
            "conv3d": self._opened("conv3d"),
            "conv2d_backward": self._conv_backward,
            "conv3d_backward": self._conv_backward,
            "conv_transpose": self._conv_transpose,
            "group_norm_backward": self._group_norm_backward,
            "attention": self._attention,
            "attention_backward": self._attention_backward,
        }
        return {name: self._routed(name, function) for name, function in recorded.items()}

    def _routed(self, name: str, recorded: Callable[..., Any]) -> Callable[..., Any]:
        backend, native = self._backend, LIBRARY.overrides.get(name)

        def override(*args: Any) -> Any:
            largest, is_mixed = 0, False
            for x in args:
                if type(x) is np.ndarray:
                    is_mixed = True
                elif type(x) is not Lazy:
                    continue
                if (size := prod(x.shape)) > largest:
                    largest = size
                elif not size:
                    break
            else:
                if not backend.suits_library(args, largest, backend.threshold):
                    made = recorded(*(backend.operands(args) if is_mixed else args))
                    if made is not NotImplemented:
                        return made
            return backend.call_library(name, native, *args) if native else NotImplemented

        return override

    def _linear(self, x: Lazy, weight: Lazy, bias: Lazy | None) -> Array:
        shape = x.shape[:-1] + weight.shape[:1]
        return self._backend.recorder.record("composite", shape, x.dtype, "linear", x, weight, bias)

    def _conv_transpose(
        self, x: Lazy, weight: Lazy, bias: Lazy | None, settings: Any, sizes: Shape
    ) -> Array:
        if prod(map(min, settings[0], sizes)) > _MOST_PHASES:
            return NotImplemented
        return self._opened("conv_transpose")(x, weight, bias, settings, sizes)

    def _conv_backward(self, g: Lazy, shapes: Shapes, x: Lazy, weight: Lazy, settings: Any) -> Any:
        backend, results = self._backend, list[Any]()
        if shapes[2] is not None:
            wide = tv.float32 if g.dtype.is_half else g.dtype
            total = backend.sum(g, (0, *range(2, len(g.shape))), wide)
            results.append(total if wide is g.dtype else backend.cast(total, g.dtype))
        if shapes[1] is not None:
            args = "filters_cotangent", g, x, weight.shape, settings
            results += backend.recorder.several(((weight.shape, g.dtype),), *args)
        # This one comes last, since the work that follows it may share its kernel.
        if shapes[0] is not None:
            results.append(self._conv_transpose(g, weight, None, settings, x.shape[2:]))
        return NotImplemented if results[-1] is NotImplemented else tuple(results[::-1])

    def _group_norm_backward(self, *args: Any) -> Any:
        return self._backend.composites.call("group_norm_backward", *args)

    def _attention(self, query: Lazy, key: Lazy, value: Lazy, *rest: Any) -> Any:
        if max(key.shape[3], value.shape[3]) > NumbaLayers.most_features:
            return NotImplemented
        shape, args = query.shape[:3] + value.shape[3:], (query, key, value, *rest)
        return (self._backend.recorder.record("composite", shape, query.dtype, "attention", *args),)

    def _attention_backward(self, g: Lazy, shapes: Shapes, *kept: Any) -> Any:
        operands = kept[:3]
        if shapes[3] or max(x.shape[3] for x in operands) > NumbaLayers.most_features:
            return NotImplemented
        types = tuple([(x.shape, g.dtype) for x in operands])
        results = self._backend.recorder.several(types, "attention_backward", g, *kept[:-1])
        return tuple([result for result, shape in zip(results, shapes) if shape is not None])
