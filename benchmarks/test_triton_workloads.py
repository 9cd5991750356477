"""What can be known of each workload's speed on Triton without a GPU."""

import re
import subprocess
from unittest import mock

import pytest

import trivet as tv
from benchmarks.families import FAMILIES
from benchmarks.workload import Draw

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from trivet_triton.backend import TritonBackend  # noqa: E402
from trivet_triton.compiler import compile_for  # noqa: E402
from trivet_triton.render import render  # noqa: E402

WORKLOADS = {
    workload.name: workload
    for family in ("compare", "index", "masks", "chains", "normalising", "reductions")
    for workload in FAMILIES[family]
}


def one_pass(inputs, result):
    return sum(inputs) + result


def passes(count):
    return lambda inputs, result: count * inputs[0] + result


def lookup(inputs, result):
    return 2 * result + inputs[1]


def row_scatter(reads_of_updates):
    # The target is copied first, and a sum then reads and writes its rows once more.
    def least(inputs, result):
        rows = inputs[2] if reads_of_updates == 1 else 2 * result
        return 2 * result + reads_of_updates * inputs[2] + rows + 6 * inputs[1]

    return least


# The first pattern that matches gives the launches, and the bytes that the work must move.
EXPECTED = [
    ("index_select|take_along_axis", 1, lookup),
    ("row scatter-add", 16, row_scatter(2)),
    ("row scatter", 4, row_scatter(1)),
    ("cross entropy", 2, one_pass),
    ("column z-score", 5, passes(3)),
    ("var, (all|leading)", 4, passes(2)),
    ("(var|std), long axis", 1, passes(2)),  # these rows are too long for registers
    (", (all|leading axis)", 2, one_pass),
    ("", 1, one_pass),
]
# Their elements are not adjacent in memory, or not in order, or lie off a 16-byte boundary.
NARROW = "axis 3$|axis 2, permuted|flip|stencil|short axis|nearest"
TRIGONOMETRY_STACK = 48  # libdevice's table for huge angles, which is not a spill


class AlignedDraw(Draw):
    def shape(self, *proportions):
        return tuple(-(-size // 16) * 16 for size in super().shape(*proportions))


@pytest.fixture
def rendering(monkeypatch):
    """A watch on the renderer, on a device that plans everything and launches nothing."""
    watched = mock.Mock(wraps=render)
    monkeypatch.setattr("trivet_triton.programs.render", watched)
    monkeypatch.setattr("trivet_triton.interpreter.run", lambda *_: None)
    with tv.use_backend(tv.Device("triton", "cpu", TritonBackend("cpu"))):
        yield watched


def stack_bytes(compiled, folder):
    path = folder / "kernel.cubin"
    path.write_bytes(compiled.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
    return int(re.search(rb"STACK:(\d+)", usage)[1])


@pytest.mark.parametrize("name", WORKLOADS)
def test_launches_traffic_and_code(name, rendering, tmp_path):
    workload = WORKLOADS[name]
    inputs = [tv.asarray(array) for array in workload.inputs(AlignedDraw(1, "large", name))]
    with tv.profile() as p:
        results = tv.tree_leaves(workload.trivet(tv, *inputs))
        tv.evaluate(*results)
    launches, least = next(row[1:] for row in EXPECTED if re.search(row[0], name))
    necessary = least([x.nbytes for x in inputs], sum(x.nbytes for x in results))
    assert len(p.kernels) <= launches
    assert sum(k.bytes_read + k.bytes_written for k in p.kernels) <= 1.1 * necessary

    heaviest = max(p.kernels, key=lambda k: k.bytes_read).source
    kernels = {render(kernel): kernel for (kernel,), _ in rendering.call_args_list}
    for source, kernel in kernels.items():
        compiled = compile_for(kernel, source, GPUTarget("cuda", 90, 32))
        allowed = TRIGONOMETRY_STACK if re.search(r"trig\.(sin|cos)", source) else 0
        assert stack_bytes(compiled, tmp_path) <= allowed
        if source == heaviest and not re.search(NARROW, name):
            assert re.search(r"ld\.global[.\w:]*\.(v4\.b32|v2\.b64)", compiled.asm["ptx"])
