"""The sweeps that check a spec's derivatives, made from those that check its values."""

from __future__ import annotations

import functools
import zlib
from dataclasses import replace

from trivet_conformance.differences import float_results
from trivet_conformance.draw import Draw, Traits
from trivet_conformance.inputs import LAYOUTS
from trivet_conformance.oracle import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    HALVES,
    INEXACT,
    DType,
)
from trivet_conformance.spec import Spec, Sweep, everywhere

NARROW = "narrow"
_DEGENERATE = ("0d", "empty", "one")
_PROBES = 6
_COMPLEX_APART = 4  # the quick run has the complex gradient of one function in this many


@functools.lru_cache(maxsize=2048)
def gradient_sweeps(spec: Spec, widest: DType) -> list[Sweep]:
    """A sweep for each sampler, one of degenerate shapes, one of the narrower dtypes, and one of
    complex numbers for each sampler that the reference takes them from.

    The first two are in the device's `widest` float. A method that only calls a function has just
    the first kind.
    """
    if (gradient := spec.gradient) is None:
        return []
    offered = [sweep for sweep in spec.sweeps if sweep.smooth]
    takes_complex = any(COMPLEX128 in sweep.dtypes for sweep in spec.sweeps)
    if gradient.sample:
        offered = everywhere(
            gradient.sample, layouts=offered[0].layouts if offered else tuple(LAYOUTS)
        )
    chosen: dict[object, Sweep] = {}
    on_complex: dict[object, Sweep] = {}
    for sweep in offered:
        is_odd = "odd" in sweep.shapes
        shapes = ["odd"] if is_odd else [shape for shape in sweep.shapes if shape in _DEGENERATE]
        reference = gradient.reference or sweep.reference or spec.reference
        count, key = (gradient.count, sweep.sample) if is_odd else (1, None)
        own = Sweep(
            sweep.name,
            sweep.sample,
            count,
            [widest],
            shapes,
            sweep.layouts,
            ["ordinary"],
            reference,
        )
        if (
            shapes
            and FLOAT64 in sweep.dtypes
            and key not in chosen
            and _takes_floats_to_floats(own, FLOAT64)
        ):
            chosen[key] = own
        is_complex = (
            is_odd and takes_complex and COMPLEX128 in sweep.dtypes and key not in on_complex
        )
        if is_complex and _takes_floats_to_floats(own, COMPLEX128):
            dtype = COMPLEX128 if widest == FLOAT64 else COMPLEX64
            name, heavy = f"{sweep.name}-complex", zlib.crc32(spec.name.encode()) % _COMPLEX_APART
            on_complex[key] = replace(own, name=name, count=1, dtypes=[dtype], heavy=bool(heavy))
    sweeps = list(chosen.values())
    is_thin = spec.is_thin or spec.name.startswith("Tensor.")
    if (main := next(filter(None, chosen), None)) and not is_thin:
        sweeps.append(replace(chosen[main], name=NARROW, count=1, dtypes=(FLOAT32, *HALVES)))
    return sweeps + list(on_complex.values())


def _takes_floats_to_floats(sweep: Sweep, dtype: DType) -> bool:
    assert sweep.reference is not None
    wanted = [dtype] if dtype.kind == "c" else INEXACT
    for number in range(_PROBES):
        traits = Traits(dtype, sweep.shapes[number % len(sweep.shapes)], "contiguous", "ordinary")
        host = sweep.sample(Draw(traits, sweep.name, number)).on_host()
        if not any(base.dtype in wanted for base in host.bases):
            continue
        if float_results(host.ask(sweep.reference)):
            return True
    return False
