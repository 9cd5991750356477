"""Workers, forked or spawned, compute on tensors from their parent and send results back."""

import multiprocessing

import pytest

WORKERS = """
import multiprocessing, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # about a fork beside threads

def total(x):
    return tv.sum(tv.take(x * 2, tv.arange(x.size)))

def inherited(scale):
    return total(pending * scale)

def keep_busy():
    while not done.is_set():
        compiled(tv.ones(9)).item()
        done.wait(0.0002)

compiled, done = tv.compile(total), threading.Event()
pending = tv.ones(400_000) + 1

if __name__ == "__main__":
    if METHOD == "fork":
        total(tv.ones(400_000)).item()  # starts any pool of threads
        threading.Thread(target=keep_busy).start()
    try:
        with multiprocessing.get_context(METHOD).Pool(WORKERS) as pool:
            results = pool.map_async(inherited, [1, 2, 3, 4], 1).get(100)
            results += pool.map_async(total, [pending[::2]]).get(100)
    finally:
        done.set()
    print(tv.stack(results).tolist())
"""


@pytest.mark.parametrize(
    "method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]
)
def test_workers(device, in_new_process, method, monkeypatch):
    if method == "fork" and "cuda" in device:
        pytest.skip("CUDA does not survive a fork")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    script = f"METHOD, WORKERS = {method!r}, {4 if method == 'fork' else 1}\n{WORKERS}"
    assert in_new_process(script) == str([1.6e6, 3.2e6, 4.8e6, 6.4e6, 8e5])
