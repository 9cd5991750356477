"""Too little memory, very long programs, and a bad index in the middle of other work."""

import sys

import numpy as np
import pytest

import trivet as tv

UNDER_A_CAP = """
import resource

def attempt(work):
    try:
        return work()
    except tv.TrivetError as error:
        return next(c.__name__ for c in (MemoryError, ValueError) if isinstance(error, c))

kept = tv.arange(1000.0)
pending = kept * 2
float(tv.sum(tv.ones(400_000) * 2))
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
if "cuda" not in str(kept.device):
    resource.setrlimit(resource.RLIMIT_AS, (held + 2**30, resource.RLIM_INFINITY))
wide = tv.broadcast_to(kept, (10**9, 1000))
print([attempt(work) for work in (
    lambda: tv.zeros((2**40, 2**40)),
    lambda: tv.ones((1,) * 33),
    lambda: tv.tile(kept, (2**61,)),
    lambda: tv.arange(1e30),
    lambda: tv.eye(2**32),
    lambda: tv.linspace(0, 1, 2**62),
    lambda: tv.repeat(kept, 2**58),
    lambda: tv.pad(kept, 2**61),
    lambda: tv.random.uniform(tv.random.key(0), (2**31, 2**31)),
    lambda: tv.ones(10**12).numpy(),
    lambda: wide.numpy(),
    lambda: wide.tolist(),
    lambda: (wide + pending).numpy(),
    lambda: tv.sort(wide, axis=0).numpy(),
    lambda: (wide[:, :1] @ wide[:1]).numpy(),
)])
print(float(tv.sum(pending + kept)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_absurd_shapes_are_refused_and_work_goes_on(in_new_process):
    refusals, total = in_new_process(UNDER_A_CAP).splitlines()
    assert refusals == str(["ValueError"] * 9 + ["MemoryError"] * 6)
    assert total == "1498500.0"


def test_a_bad_index_in_the_middle_of_other_work(device):
    array = np.arange(40.0).reshape(8, 5)
    x = tv.asarray(array)
    before, beside = x * 2, tv.sum(x + 1, axis=1)
    for bad in (8, -9, 2**40):
        with pytest.raises(IndexError, match=f"take: index {bad} is out of range"):
            float(tv.sum(tv.exp(tv.take(before, tv.asarray([1, bad]) + 0, axis=0))) + beside[0])
        x[0] += 1
        assert tv.take(before, tv.asarray([1]), axis=0).tolist() == [(2 * array[1]).tolist()]
    tv.synchronize()
    assert beside.tolist() == (array + 1).sum(1).tolist()
    assert x[0].tolist() == (array[0] + 3).tolist()


def test_a_very_long_chain_and_its_gradient(device):
    # Far past Python's stack everywhere, and a million where an operation is quickest.
    pairs = 500_000 if device == "numpy:cpu" else 3000

    def chain(x):
        for step in range(pairs):
            x = (x + 1) * (2.0 if step % 2 else 0.5)
        return tv.sum(x)

    value, slope = tv.value_and_grad(chain)(tv.zeros(2))
    assert (value.item(), slope.tolist()) == (3 * pairs, [1, 1])
