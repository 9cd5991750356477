"""Random bits are made inside the kernel that uses them."""

import numpy as np
import pytest

import trivet as tv
from trivet_conformance.specs import random as oracle

pytestmark = pytest.mark.usefixtures("triton_device")

USES = {
    "dropout": lambda key, x: x * tv.random.bernoulli(key, 0.9, x.shape),
    "normal": lambda key, x: tv.random.normal(key, x.shape, dtype=x.dtype) * 0.02 + x,
    "double normal": lambda key, x: tv.random.normal(key, x.shape) * 0.02 + 1,
    "uniform": lambda key, x: tv.random.uniform(key, low=x, high=x + 1),
    "integers": lambda key, x: tv.random.integers(key, 0, 10, x.shape),
    "wide integers": lambda key, x: tv.random.integers(key, 0, 10**15, x.shape),
    "categorical": lambda key, x: tv.random.categorical(key, x),
    "fold_in": lambda key, x: tv.random.fold_in(key, x.size),
}


def ones(*shape):
    return tv.asarray(np.ones(shape, np.float32))


@pytest.mark.parametrize("use", USES)
def test_one_kernel_stores_only_the_result(use):
    key, x = tv.random.key(0), ones(37, 129)
    with tv.profile() as p:
        tv.evaluate(result := USES[use](key, x))
    (kernel,) = p.kernels
    assert kernel.bytes_written == result.nbytes


@pytest.mark.parametrize("use", USES)
def test_a_new_key_or_shape_compiles_nothing(use):
    keys = tv.random.split(tv.random.key(0), 3)
    tv.evaluate(keys)
    tv.evaluate(USES[use](tv.random.key(1), ones(37, 129)))
    with tv.profile() as p:
        for number, key in enumerate([*keys, tv.random.key(2**40)]):
            tv.evaluate(USES[use](key, ones(39 + 2 * number, 131 + 2 * number)))
    assert not p.compiles


@pytest.mark.parametrize("start", [0, 2**31 - 4, 2**32 - 4, 2**33 - 4, 2**35 + 2**19])
def test_a_window_of_a_huge_draw_has_its_own_counters(start):
    words = tv.random.integers(tv.random.key(5), 0, 2**32, 2**36 + 1, dtype=tv.uint32)
    high, low = divmod(start // 2 + np.arange(4), 2**32)
    assert words[start : start + 8].tolist() == oracle.threefry((5, 0), low, high).ravel().tolist()
