"""The three ways to run a model that is written in torch."""

from __future__ import annotations

import importlib
import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._inductor import config as inductor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import trivet as tv

from .in_torch import Model, copy_of
from .workloads import LEARNING_RATE, Call, Decoding, Inference, Training, Workload

_POSITIONS = 2  # the axis of a cache that grows
_OPSET = 23  # the first with attention and RMS normalisation as single operators


def _model_and_inputs(workload: Workload) -> tuple[Model, tuple[Any, ...]]:
    if not isinstance(workload, Decoding):
        return copy_of(workload.model), tuple(map(torch.tensor, workload.inputs))
    dtype = getattr(torch, workload.dtype.name)
    past = [torch.tensor(x, dtype=dtype) for layer in workload.past.swapaxes(0, 1) for x in layer]
    first = torch.tensor(workload.tokens[:1]), torch.tensor([past[0].shape[_POSITIONS]])
    return copy_of(workload.model, dtype), (*first, past)


def _decoded(workload: Decoding, step: Callable[..., Any], past: Any, array: Any) -> Any:
    for position, token in enumerate(workload.tokens, past[0].shape[_POSITIONS]):
        logits, *past = step(array([token]), array([position]), past)
        int(logits.argmax())
    return logits


def _in_torch(workload: Workload, model: Any, inputs: tuple[Any, ...]) -> Call:
    if isinstance(workload, Inference):
        return torch.inference_mode()(lambda: model(*inputs).numpy())
    if isinstance(workload, Decoding):
        return torch.inference_mode()(
            lambda: _decoded(workload, model, inputs[-1], torch.tensor).float().numpy()
        )
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)

    def step() -> Any:
        loss = model(*inputs)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def eager(workload: Workload) -> Call:
    return _in_torch(workload, *_model_and_inputs(workload))


def compiled(workload: Workload) -> Call:
    """For inference the weights are frozen, so that Inductor folds and packs them."""
    model, inputs = _model_and_inputs(workload)
    torch.compiler.reset()  # rows that share code would count as recompilations
    if isinstance(workload, Decoding):
        with torch.inference_mode():  # or the first step's cache would differ from the others'
            inputs = *inputs[:-1], [part.clone() for part in inputs[-1]]
        for part in inputs[-1]:
            torch._dynamo.maybe_mark_dynamic(part, _POSITIONS)
    call = _in_torch(workload, torch.compile(model, fullgraph=True), inputs)
    frozen: Call = inductor.patch(freezing=not isinstance(workload, Training))(call)
    return frozen


def in_onnxruntime(workload: Workload) -> Call | None:
    """None for training, and for bfloat16, in which it has no product on a CPU."""
    is_decoding = isinstance(workload, Decoding)
    if isinstance(workload, Training) or getattr(workload, "dtype", None) is tv.bfloat16:
        return None
    onnxruntime = importlib.import_module("onnxruntime")
    model, inputs = _model_and_inputs(workload)
    growing = {_POSITIONS: torch.export.Dim("past")}
    shapes = (None, None, [growing] * len(inputs[-1])) if is_decoding else None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            model, inputs, path, opset_version=_OPSET, dynamic_shapes=shapes, verbose=False
        )
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]

    def run(*arrays: Any) -> Any:
        return session.run(None, dict(zip(names, arrays)))

    if isinstance(workload, Inference):
        return lambda: run(*workload.inputs)[0]
    past = [part.numpy() for part in inputs[-1]]
    return lambda: _decoded(workload, lambda *x: run(*x[:-1], *x[-1]), past, np.array)


PEERS: dict[str, Callable[[Workload], Call | None]] = {
    "torch": eager,
    "torch.compile": compiled,
    "onnxruntime": in_onnxruntime,
}


def operations(workload: Workload) -> int:
    """The multiplications and additions of the products, convolutions and attentions.

    Padding and the hidden half of a causal attention are counted, as no library need skip them.
    """
    model, inputs = _model_and_inputs(workload)
    with torch.device("meta"), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as mode:
        model.weights = {
            name: torch.nn.Parameter(torch.empty(w.shape)) for name, w in model.weights.items()
        }
        result = model(*[x.to("meta") for x in inputs])
        if isinstance(workload, Training):
            result.backward()
    return int(mode.get_total_flops())
