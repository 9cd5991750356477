import asyncio
import os
import subprocess
import sys
import threading

import pytest

import trivet as tv


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", f"import sys, trivet as tv\n{code}"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_numpy_is_the_default_and_nothing_heavy_is_imported():
    heavy = "{'torch', 'triton', 'ml_dtypes'} & set(sys.modules)"
    assert python(f"print((tv.ones(2) + 1).device, {heavy})").stdout == "numpy:cpu set()\n"


def test_environment_then_set_backend_then_block_then_tensor():
    code = """
print(tv.zeros(1).device)
tv.set_backend("numpy")
print(tv.zeros(1).device)
with tv.use_backend("torch:cpu"):
    print(tv.zeros(1).device, tv.zeros(1, device="numpy").device)
print(tv.get_backend())
"""
    printed = python(code, TRIVET_BACKEND="torch:cpu").stdout
    assert printed.split() == ["torch:cpu", "numpy:cpu", "torch:cpu", "numpy:cpu", "numpy:cpu"]


def test_a_bad_environment_variable_is_named():
    complaint = python("tv.zeros(1)", TRIVET_BACKEND="nope").stderr
    assert "unknown backend 'nope'" in complaint
    assert "TRIVET_BACKEND=nope" in complaint


def test_unknown_names_list_the_known_ones():
    with pytest.raises(ValueError, match=r"known backends are .*numpy, torch, triton"):
        tv.set_backend("nunpy")
    with pytest.raises(ValueError, match="no device 'numpy:cuda' here; numpy has numpy:cpu"):
        tv.zeros(1, device="numpy:cuda")
    with pytest.raises(TypeError, match="a device is a Device or a string"):
        tv.set_backend(3)
    assert str(tv.get_backend()) == "numpy:cpu"


def test_triton_without_a_gpu_offers_the_interpreter():
    pytest.importorskip("triton")
    assert "'triton:cpu'" in python("tv.set_backend('triton')", CUDA_VISIBLE_DEVICES="").stderr


def test_an_operation_runs_where_its_operands_are():
    x = tv.asarray([1.0, 2.0], device="torch:cpu")
    assert (x + 1).device is tv.zeros_like(x).device is x[[0]].device is x.device
    assert x.to_device("numpy").tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"torch:cpu and numpy:cpu; move one with to_device"):
        x + tv.ones(2)


def test_a_block_is_left_on_error():
    with pytest.raises(ZeroDivisionError), tv.use_backend("torch:cpu"):
        _ = 1 / 0
    assert str(tv.get_backend()) == "numpy:cpu"


def test_a_block_belongs_to_its_thread():
    seen = []
    entered = threading.Event()
    thread = threading.Thread(target=lambda: (entered.wait(), seen.append(str(tv.get_backend()))))
    thread.start()
    with tv.use_backend("torch:cpu"):
        entered.set()
        thread.join()
    assert seen == ["numpy:cpu"]


def test_a_block_belongs_to_its_task():
    async def made_on(device):
        with tv.use_backend(device):
            await asyncio.sleep(0)
            return str(tv.zeros(1).device)

    async def both():
        return await asyncio.gather(made_on("torch:cpu"), made_on("numpy:cpu"))

    assert asyncio.run(both()) == ["torch:cpu", "numpy:cpu"]
