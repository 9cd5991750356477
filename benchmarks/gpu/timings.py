"""The parts that time the Triton backend beside its peers."""

from __future__ import annotations

import functools
import traceback
from typing import Any

import trivet as tv

from .. import cold_start, comparison, compiled_models, models
from ..contenders import contender_named
from ..families import labelled
from ..timing import seconds_per_call
from ..workload import COMPILE_MODES, Draw
from .journal import Record
from .parts import InWorkers, Settings

_FAMILIES = "compare: ", "index: ", "masks: ", "chains: ", "normalising: "
_FIRST_CALLS = (
    "masks: scaled causal softmax",
    "chains: Adam step",
    "index: row scatter-add, uniform",
    "normalising: column z-score",
    cold_start.LENGTHS,
)
_PEERS_BY_SIZE = {
    # Both further modes use CUDA graphs. Tuning takes long, and pays only on large inputs.
    "large": ["torch", "torch.compile", "max-autotune", "jax.jit"],
    "small": ["tv.compile", "torch", "torch.compile", "reduce-overhead"],
}
_SECONDS = 0.1  # for each contender in each row
_WARM_UP_CALLS = 12  # since trivet captures a CUDA graph on the ninth


def _rows(size: str, _: Settings) -> dict[str, tuple[Any, ...]]:
    return {label: (label, size) for label in labelled() if label.startswith(_FAMILIES)}


def _time_row(settings: Settings, label: str, size: str) -> Record:
    """A peer that fails is left out, and the row goes on without it."""
    workload, calls, left_out = labelled()[label], {}, []
    inputs = workload.inputs(Draw(settings.seed, settings.size or size, workload.name))
    expected = comparison.expected_result(workload, inputs)
    with tv.use_backend(settings.triton) as device:
        for name in filter(workload.is_for, ["trivet", *_PEERS_BY_SIZE[size]]):
            try:
                contender = contender_named(name, device)
                call = comparison.checked_call(workload, contender, inputs, expected)
                call.batch(_WARM_UP_CALLS)
                calls[name] = call
            except Exception as error:
                if name in ("trivet", "tv.compile"):
                    raise
                left_out.append(f"{name}: {traceback.format_exception_only(error)[0].strip()}")
        seconds = dict(zip(calls, seconds_per_call(list(calls.values()), _SECONDS)))
    return {"row": label, "seconds": seconds, "left_out": left_out}


def _first_calls(_: Settings) -> dict[str, tuple[Any, ...]]:
    names = "trivet", "torch.compile"
    return {f"{label}, {name}": (label, name) for label in _FIRST_CALLS for name in names}


def _time_first_call(settings: Settings, label: str, name: str) -> Record:
    size = settings.size or "large"
    seconds, _ = cold_start.first_call(label, settings.triton, name, settings.seed, size)
    return {"row": label, "seconds": {name: seconds}}


def _model_rows(_: Settings) -> dict[str, tuple[Any, ...]]:
    """The slowest to compile come last."""
    names = "trivet", "torch", "tv.compile", *COMPILE_MODES
    return {f"{row}, {name}": (row, name) for name in names for row in models.ROWS}


def _time_model(settings: Settings, row: str, name: str) -> Record:
    with tv.use_backend(settings.triton) as device:
        call = compiled_models.warm_call(row, name, device, settings.seed, settings.size or "large")
        (seconds,) = seconds_per_call([call], _SECONDS)
    return {"row": row, "seconds": {name: seconds}}


LARGE = InWorkers(functools.partial(_rows, "large"), _time_row, is_timed=True)
SMALL = InWorkers(functools.partial(_rows, "small"), _time_row, is_timed=True)
FIRST_CALLS = InWorkers(_first_calls, _time_first_call, is_timed=True, needs_new_process=True)
MODELS = InWorkers(_model_rows, _time_model, is_timed=True, needs_new_process=True)
