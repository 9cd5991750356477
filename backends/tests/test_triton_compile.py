"""The interpreter accepts code that no GPU would run, so kernels are also compiled for GPUs."""

import contextlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from triton.backends.compiler import GPUTarget

import trivet as tv
import trivet_conformance
from trivet.backend import REAL_DTYPES, registry
from trivet_triton.backend import TritonBackend
from trivet_triton.compiler import compile_for
from trivet_triton.render import render

SM_90 = GPUTarget("cuda", 90, 32)
GFX_942 = GPUTarget("hip", "gfx942", 64)


@contextlib.contextmanager
def empty_device():
    """A device whose caches start empty, and a list that gets the kernels that it needs."""
    kernels = []
    with mock.patch("trivet_triton.programs.render", lambda k: kernels.append(k) or render(k)):
        yield tv.Device("triton", "cpu", TritonBackend("cpu")), kernels


def kernels_of(work):
    with empty_device() as (device, kernels), tv.use_backend(device):
        work(device)
    return kernels


def ptx_of(kernel):
    return compile_for(kernel, render(kernel), SM_90).asm["ptx"]


def features(kernel):
    """What the renderer's output depends on: each op with its types, and the kernel's form."""
    form = (min(len(kernel.kept), 2), min(len(kernel.reduced), 2), kernel.loops)
    found = {(*form, kernel.part_length is None, kernel.index_dtype)}
    for op, dtype, args, detail, varies in kernel.instructions:
        source = kernel.instructions[args[-1]].dtype if args else None
        found.add((op, dtype, source))
        if op in ("reduce", "scan"):
            found.add((op, detail, kernel.instructions[args[0]].dtype, kernel.loops))
        if op in ("load", "store", "check"):
            found.add((op, varies, len(args), kernel.loops))
    return found


def covering(kernels):
    """Enough of the kernels to have every feature that any of them has."""
    chosen, covered = [], set()
    for own, kernel in sorted(((features(k), k) for k in kernels), key=lambda pair: -len(pair[0])):
        if not own <= covered:
            covered |= own
            chosen.append(kernel)
    return chosen


def check_compiles_with_exact_arithmetic(kernel):
    ptx = ptx_of(kernel)
    assert ".target sm_90" in ptx
    # Functions that have a tolerance are not held to this.
    if not re.search(
        r"libdevice|dev\.float_|trig\.|fold\.(sum_exp|spread)", source := render(kernel)
    ):
        inexact = re.search(r"\b(fma|div\.(approx|full)|sqrt\.approx)\.|\.ftz\.", ptx)
        assert not inexact, source


class TestQuickSuite(trivet_conformance.testgen("triton:cpu", isolated=False, per_function=True)):
    """The interpreter is slow, so one run judges the cases and collects their kernels."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def cases_run(cls):
        """Each process compiles the kernels of its own cases, once it has run the last of them."""
        cases = []
        with pytest.MonkeyPatch.context() as patch, empty_device() as (device, kernels):
            patch.setitem(registry._devices, "triton:cpu", device)  # so `synchronize` knows it
            yield cases
        chosen = covering(kernels)
        if (share := len(cases) / len(cls.suite.cases)) > 1 / 4:
            assert len(chosen) > 300 * share
        for kernel in chosen:
            check_compiles_with_exact_arithmetic(kernel)

    @pytest.fixture(autouse=True)
    def _checked_interpreter(self, request, cases_run):
        """Checking every access would take too long here."""
        if callspec := getattr(request.node, "callspec", None):
            cases_run += self.cases_by_test()[callspec.params["case_id"]]


def test_kernels_compile_for_amd_and_report_bad_indices_there():
    def work(_):
        x, picks = tv.asarray(np.ones((5, 40), np.float32)), tv.asarray([2, 0, 2])
        weights = tv.exp(x[picks] / 3)
        tv.evaluate(tv.sqrt(weights) / tv.sum(weights, axis=1, keepdims=True) % 2)
        tv.evaluate(tv.take(x[0], picks))

    kernels = kernels_of(work)
    assert all(kernel.reports for kernel in kernels)
    for kernel in kernels:
        code = compile_for(kernel, render(kernel), GFX_942).asm
        assert "gfx942" in code["amdgcn"]
        assert "asm sideeffect" not in code["llir"]
        # The results are float32, so a store of 64 bits to its own address is the report.
        assert re.search(r"tt\.store %bad_index|tt\.splat %bad_index", code["ttir"])
        assert re.search(r"(global|buffer)_store_dwordx2", code["amdgcn"])


def test_64_bit_indexing_compiles(monkeypatch):
    monkeypatch.setattr("trivet.fusion.plan.lowering.index_dtype", lambda size: tv.int64)
    monkeypatch.setattr("trivet.fusion.plan.graph.index_dtype", lambda size: tv.int64)
    array = np.arange(120_000).reshape(3, -1) % 11

    def work(device):
        x, picks = tv.asarray(array), tv.asarray([2, 0, 2])
        assert tv.argmax(x.T + 1).item() == np.argmax(array.T)
        assert (
            tv.sum(tv.concat([x[picks], x]), axis=1).tolist()
            == array[[2, 0, 2, 0, 1, 2]].sum(1).tolist()
        )
        assert tv.cumulative_sum(x, axis=1).tolist() == array.cumsum(1).tolist()
        assert tv.scatter(x[:, 0], picks, 1, reduce="add").tolist() == [1, 4, 10]

    for kernel in kernels_of(work):
        assert kernel.index_dtype is tv.int64
        assert ".target sm_90" in ptx_of(kernel)


@pytest.mark.parametrize(
    ("shape", "compute"),
    [
        ((100_003,), lambda x: x * 2 + 1),
        ((100_003,), lambda x: tv.any((x < 0) | (x > 1))),
        ((301, 1000), lambda x: tv.sum(x, axis=1)),
        ((3001, 1000), lambda x: tv.sum(x, axis=0)),
        ((301, 1000), lambda x: tv.tril(x)),
        ((301, 1000), lambda x: x[tv.asarray([5, 2, 5] * 20)]),
    ],
)
def test_contiguous_data_is_read_16_bytes_at_a_time(shape, compute):
    x = np.ones(shape, np.float32)
    first_to_run, *_ = kernels_of(lambda _: tv.evaluate(compute(tv.asarray(x))))
    for kernel in (first_to_run, with_all_in_a_table(first_to_run)):
        assert re.search(r"ld\.global[.\w]*\.(v4\.b32|v2\.b64)", ptx_of(kernel))


def with_all_in_a_table(kernel):
    arguments = kernel.buffers + kernel.scalars + kernel.sizes
    return kernel._replace(indirect=tuple(range(len(arguments))))


def test_the_kernels_of_a_graph_compile_in_every_dtype():
    def work(_):
        dtypes = [dtype for dtype in REAL_DTYPES if dtype is not tv.bool]
        mask = tv.asarray([True, False, True])
        tv.evaluate(mask ^ True, *[tv.asarray([1, 2, 3], dtype=dtype) + 1 for dtype in dtypes])
        x, picks = tv.asarray(np.ones(100_003, np.int32)), tv.asarray([2, 0, 2])
        tv.evaluate(tv.any(x > 1), tv.scatter(x, picks, 1, reduce="add"))

    for kernel in map(with_all_in_a_table, kernels_of(work)):
        assert ".target sm_90" in ptx_of(kernel)
    assert "gfx942" in compile_for(kernel, render(kernel), GFX_942).asm["amdgcn"]


def test_two_processes_fill_one_cache_and_a_third_compiles_nothing(tmp_path):
    code = f"""
import runpy, trivet as tv
tests = runpy.run_path({__file__!r})
def work(_):
    x = tv.asarray([[1.0, 2.0], [3.0, 4.0]])
    tv.evaluate(tv.sum(tv.concat([x[tv.asarray([1, 0])].T, x]).reshape(-1) * 2))
kernels = tests["kernels_of"](work)
with tv.profile() as p:
    list(map(tests["ptx_of"], kernels))
print(p.compiles)
"""

    def compiles(hash_seed):
        environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": hash_seed}
        return int(subprocess.check_output([sys.executable, "-c", code], env=environment))

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(compiles, "12")) > 0
    assert compiles("3") == 0


def test_ctrl_c_in_a_compile_leaves_the_cache_usable(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    (kernel,) = kernels_of(lambda _: tv.evaluate(tv.asarray([1.0, 2.0]) * 3))
    last_stage = "triton.backends.nvidia.compiler.CUDABackend.make_cubin"
    with mock.patch(last_stage, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        ptx_of(kernel)
    assert "mul.rn.f64" in ptx_of(kernel)


def test_forty_lengths_need_few_kernels():
    def work(_):
        for length in np.geomspace(3000, 3_000_000, 40).astype(int):
            x = tv.asarray(np.zeros(length, np.float32))
            assert not tv.any((x < 0) | (x > 1))

    assert len(kernels_of(work)) <= 8
