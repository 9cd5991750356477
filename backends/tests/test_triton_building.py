"""Kernels are built side by side. Triton's compiler is real, and its driver a stand-in."""

import contextlib
import os
import signal
import threading
import warnings
from unittest import mock

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend

import trivet as tv
from trivet_triton import building
from trivet_triton.backend import TritonBackend, TritonGenerator
from trivet_triton.programs import CompiledProgram

PATIENCE = 60
EXPECTED = [[3.0] * 2, [4] * 3, [False] * 5]


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """A device that builds and loads each kernel as a GPU would, and then interprets it."""
    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", 90, 32)
    driver.get_current_device.return_value = 0
    driver.utils.get_device_properties.return_value = {"max_shared_mem": 1 << 16}
    driver.utils.load_binary.return_value = None, "function", 0, 0, 1024
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    for name in "_cuda_getDevice", "_cuda_getCurrentRawStream":
        monkeypatch.setattr(torch._C, name, lambda *_: 0, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    builder, interpreted = building.Builder(0), TritonGenerator.compile

    def compile_both(generator, kernel):
        twin = interpreted(generator, kernel)
        program = CompiledProgram(kernel, twin.record, builder)
        return mock.Mock(source="", bind=lambda sizes: program.bind(sizes) and twin.bind(sizes))

    monkeypatch.setattr(TritonGenerator, "compile", compile_both)
    with tv.use_backend(tv.Device("triton", "cpu", TritonBackend("cpu"))):
        yield driver


def three_kernels():
    return [tv.asarray([1.0] * 2) * 3, tv.asarray([1] * 3) + 3, tv.asarray([1.0] * 5) > 3]


def before_assembling(action):
    """Runs `action` late in each build, with the kernel's name."""
    assemble = CUDABackend.make_cubin

    def late_step(backend, ptx, metadata, *rest):
        action(metadata["name"])
        return assemble(backend, ptx, metadata, *rest)

    return mock.patch.object(CUDABackend, "make_cubin", late_step)


def values(results):
    tv.evaluate(*results)
    return [x.tolist() for x in results]


def test_a_plans_kernels_are_built_at_once_and_loaded_by_the_caller(driver):
    together, loaders, filters = threading.Barrier(3, timeout=PATIENCE), set(), warnings.filters[:]
    driver.utils.load_binary.side_effect = lambda *_: (
        loaders.add(threading.current_thread()) or mock.DEFAULT
    )
    with before_assembling(lambda _: together.wait()), tv.profile() as p:
        assert values(three_kernels()) == EXPECTED
    assert p.compiles == 3 + 3  # with their interpreted twins
    assert loaders == {threading.current_thread()}
    assert warnings.filters == filters  # which Triton changes as it reads a kernel


def test_one_failed_build_raises_its_error_and_spoils_nothing(driver):
    names = []

    def fail_to_add(name):
        names.append(name)
        if name == "add_kernel":
            raise OSError("no room for add")

    results = three_kernels()
    with before_assembling(fail_to_add), pytest.raises(OSError, match="no room for add"):
        tv.evaluate(*results)
    names.clear()
    with before_assembling(names.append):
        assert values(results) == EXPECTED
    assert names == ["add_kernel"]


def test_after_ctrl_c_the_interpreter_and_a_fork_need_not_wait_for_the_builds(driver):
    together, release = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def interrupt(_):
        together.wait()
        if threading.current_thread() is threading.main_thread():
            signal.default_int_handler(signal.SIGINT, None)
        assert release.wait(PATIENCE)

    results, others = three_kernels(), set(threading.enumerate())
    with before_assembling(interrupt), pytest.raises(KeyboardInterrupt):
        tv.evaluate(*results)
    try:
        assert values(results) == EXPECTED
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not (child := os.fork()):
                os._exit(tv.sum(tv.arange(4, device="triton:cpu")).item())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6
    finally:
        release.set()
    for straggler in set(threading.enumerate()) - others:
        straggler.join()
    assert values(three_kernels()) == EXPECTED


def test_a_compiled_function_may_build_while_it_is_traced(driver):
    @tv.compile  # which would warn if the threads kept it from tracing
    def evaluated():
        tv.evaluate(*(results := three_kernels()))
        return results

    assert [values(evaluated()) for _ in range(3)] == [EXPECTED] * 3
