"""What the Triton backend spends in Python for a warm call: recording, keying and allocating."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from unittest import mock

import trivet as tv

from .comparison import measure
from .contenders import PEERS, trivet_on
from .timing import Timed, do_nothing, seconds_per_call
from .workload import Draw, Workload


def table(
    workloads: dict[str, Workload], seed: int, size: str, seconds: float
) -> Iterator[list[str]]:
    """Results are checked in the interpreter, and then timed with the launches left out."""
    yield ["host time", "launches", "trivet us", "tv.compile us"]
    with tv.use_backend("triton:cpu") as device:
        contenders = [trivet_on(device), PEERS["tv.compile"](device)]
        for label, workload in workloads.items():
            able = [contender for contender in contenders if workload.is_for(contender.name)]
            measure(workload, able, Draw(seed, size, workload.name), 0)
            inputs = workload.inputs(Draw(seed, size, workload.name))
            cut = workload.host_inputs
            arrays = *inputs[:cut], *map(tv.asarray, inputs[cut:])
            calls = [functools.partial(contender.prepare(workload), *arrays) for contender in able]
            with mock.patch("trivet_triton.interpreter.run", do_nothing):
                with tv.profile() as p:
                    calls[0]()
                times = seconds_per_call([Timed(call, id) for call in calls], seconds)
            cells = [f"{time * 1e6:,.1f}" for time in times]
            yield [label, str(len(p.kernels)), *cells, *["-"] * (len(contenders) - len(able))]
