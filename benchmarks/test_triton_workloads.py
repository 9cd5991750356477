"""What can be known of each workload's speed on Triton without a GPU."""

import math
import re
import subprocess
from unittest import mock

import numpy as np
import pytest

import trivet as tv
from benchmarks import models
from benchmarks.families import FAMILIES
from benchmarks.workload import Draw
from examples.gpt2 import GPT2
from trivet.core.profiling import KernelRecord, record_kernel
from trivet.fusion.run.calls import LibraryCalls

triton = pytest.importorskip("triton")

import torch  # noqa: E402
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


def row_scatter(inputs, result):
    """The rows that are written over are counted as read too, though their loads are skipped."""
    return 2 * result + inputs[2]


def row_scatter_add(inputs, result):
    """A copy, and one pass over the updates. The pieces of runs are a sixteenth of those."""
    return 4 * result + inputs[2] * (1 + 3 / 16)


# The first pattern that matches gives the launches, and the bytes that the work must move.
EXPECTED = [
    ("index_select|take_along_axis", 1, lookup),
    ("row scatter-add", 6, row_scatter_add),
    ("row scatter", 3, row_scatter),
    ("cross entropy", 2, one_pass),
    ("column z-score", 3, passes(2)),
    ("var, (all|leading)", 2, one_pass),
    (", (all|leading axis)", 2, one_pass),
    ("", 1, one_pass),
]
# Their elements are not adjacent in memory, or not in order, or lie off a 16-byte boundary.
NARROW = "axis 3$|axis 2, permuted|flip|stencil|short axis|nearest"
TRIGONOMETRY_STACK = 48  # libdevice's table for huge angles, which is not a spill
WIDE_LOAD = r"ld\.global[.\w:]*\.(v4\.b32|v2\.b64)"


class BlankDraw(Draw):
    def floats(self, *shape):
        return np.zeros(shape, np.float32)


class AlignedDraw(BlankDraw):
    def shape(self, *proportions):
        return tuple(-(-size // 16) * 16 for size in super().shape(*proportions))


class OddDraw(BlankDraw):
    def shape(self, *proportions):
        return tuple(size | 1 for size in super().shape(*proportions))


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


def checked_ptx(rendering, launches, folder):
    """The sm_90 code of each launch. None spills, or needs float64, which few GPUs do well."""
    kernels = {render(kernel): kernel for (kernel,), _ in rendering.call_args_list}
    codes = {}
    for source in {launch.source for launch in launches} - {None}:
        compiled = compile_for(kernels[source], source, GPUTarget("cuda", 90, 32))
        codes[source] = compiled.asm["ptx"]
        has_slow_path = "trig.sine" in source
        assert stack_bytes(compiled, folder) <= (TRIGONOMETRY_STACK if has_slow_path else 0)
        assert has_slow_path or "float64" in source or ".f64" not in codes[source]
    return [codes.get(launch.source) for launch in launches]


def moved(launches):
    return sum(launch.bytes_read + launch.bytes_written for launch in launches)


def checked_launches(name, draw):
    workload = WORKLOADS[name]
    inputs = [tv.asarray(array) for array in workload.inputs(draw(1, "large", name))]
    with tv.profile() as p:
        results = tv.tree_leaves(workload.trivet(tv, *inputs))
        tv.evaluate(*results)
    launches, least = next(row[1:] for row in EXPECTED if re.search(row[0], name))
    assert len(p.kernels) <= launches
    necessary = least([x.nbytes for x in inputs], sum(x.nbytes for x in results))
    assert moved(p.kernels) <= 1.05 * necessary
    return sorted(p.kernels, key=lambda launch: moved([launch]))


@pytest.mark.parametrize("name", WORKLOADS)
def test_launches_traffic_and_code(name, rendering, tmp_path):
    heaviest = checked_ptx(rendering, checked_launches(name, AlignedDraw), tmp_path)[-1]
    assert re.search(NARROW, name) or re.search(WIDE_LOAD, heaviest)


@pytest.mark.parametrize("name", ["row scatter", "row scatter-add, uniform", "column z-score"])
def test_rows_of_an_odd_length(name, rendering, tmp_path):
    """They start off a 16-byte boundary, so only work that goes through memory in order is wide."""
    heaviest = checked_ptx(rendering, checked_launches(name, OddDraw), tmp_path)[-1]
    assert "scatter" in name or re.search(WIDE_LOAD, heaviest)


# distilgpt2 in bfloat16

SCALE = models.SCALES["large"]._replace(layers=1)


@pytest.fixture
def model(rendering, monkeypatch):
    """One layer of it, on a device whose library does no work either."""

    def idle_call(self, slot, name, results, args):
        sizes = [math.prod(layout.shape) for layout, _ in results]
        record_kernel(KernelRecord(name, (name,), None, 0, 0))
        return list(map(generator.allocate, sizes, [dtype for _, dtype in results]))

    generator = tv.asarray(0).device.backend.generator
    monkeypatch.setattr(LibraryCalls, "natively", idle_call)
    weights = models.random_weights(SCALE, BlankDraw(0, "large", ""))
    return GPT2({name: blank(*array.shape) for name, array in weights}, 1, SCALE.heads)


def blank(*shape):
    return tv.from_dlpack(torch.empty(shape, dtype=torch.bfloat16), copy=True)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_decoded_token_reads_each_weight_once(model, batch, rendering, tmp_path):
    tokens, caches = tv.asarray([[7]] * batch), model.empty_caches(batch, 320)
    tv.evaluate(*tv.tree_leaves([caches, model.weights]))
    with tv.profile() as p:
        tv.evaluate(tv.argmax(model.logits(model.features(tokens, caches, 100)), axis=-1))
    # A layer has two norms, four products, two writes to its cache, and three for attention.
    assert len(p.kernels) <= 11 + 4
    library = [launch.name for launch in p.kernels if not launch.source]
    assert library == ["matmul"] * (batch > 1)  # several rows times the vocabulary
    unread = ["wpe.weight"] + ["wte.weight"] * (batch > 1)
    weights = sum(x.nbytes for name, x in model.weights.items() if name not in unread)
    cached = sum(x[:, :, :101].nbytes for x in caches[0])
    assert moved(p.kernels) <= 1.05 * weights + cached + 2 * batch * SCALE.vocabulary * 4
    products = [launch for launch in p.kernels if launch.bytes_read > 1e5 * batch]
    products = [launch for launch in products if "multiply_sum" in launch.name]
    assert len(products) == 6 + (batch == 1)
    assert all(re.search(WIDE_LOAD, ptx) for ptx in checked_ptx(rendering, products, tmp_path))


def test_a_training_step_adds_biases_in_products_and_never_copies_logits(
    model, rendering, tmp_path
):
    batch, length = SCALE.training_batch
    with tv.profile() as p:
        models.train(model, tv.asarray(np.zeros((batch, length + 1), int)), 0.01)
    assert [launch.name for launch in p.kernels].count("linear") == 4
    assert len(p.kernels) <= 54
    logits = batch * length * SCALE.vocabulary * 2
    loss = [launch for launch in p.kernels if launch.bytes_read >= logits]
    # The loss reads them once. Its gradient reads them twice, and is written once.
    assert moved(loss) <= 1.01 * 4 * logits
    assert all(re.search(WIDE_LOAD, ptx) for ptx in checked_ptx(rendering, loss, tmp_path))


@pytest.mark.parametrize("rows", [64, 300])  # few rows are split among programs
@pytest.mark.parametrize("form", ["cast", "smoothed", "weighted", "probabilities"])
def test_no_loss_stores_logits_in_float32(form, rows, rendering):
    logits, labels = blank(rows, SCALE.vocabulary), tv.asarray(np.zeros(rows, int))
    others = {
        "weighted": [labels, blank(SCALE.vocabulary)],
        "probabilities": [blank(*logits.shape)],
    }

    def loss(x):
        x, smoothing = x.astype(tv.float32) if form == "cast" else x, 0.1 * (form == "smoothed")
        return tv.nn.cross_entropy(x, *others.get(form, [labels]), label_smoothing=smoothing)

    tv.evaluate(logits, *tv.tree_leaves(others))
    with tv.profile() as p:
        tv.evaluate(*tv.value_and_grad(loss)(logits))
    masks = logits.size * (form == "probabilities")  # of the classes that have none
    assert sum(launch.bytes_written for launch in p.kernels) <= 1.01 * logits.nbytes + masks
