"""What a step of `trivet.optim` costs on the fusing backends."""

from unittest import mock

import numpy as np
import pytest

import trivet as tv
from trivet import optim
from trivet.transforms.compile.tracer import Tracer

SHAPES = [(40, 50), (40, 50), (70,)]
ELEMENTS = 4070
SCALAR_BYTES = 100  # for the count, the rate and the corrections


def tensors(dtype=tv.float32):
    normal = np.random.default_rng(0).standard_normal
    result = [tv.asarray(normal(shape), dtype=dtype) for shape in SHAPES]
    tv.evaluate(*result)
    return result


def evaluated(tree):
    tv.evaluate(*tv.tree_leaves(tree))
    return tree


@pytest.mark.parametrize(
    ("optimizer", "dtype", "read", "written"),
    [
        (optim.SGD(0.1, momentum=0.9, nesterov=True, weight_decay=0.1), tv.float32, 12, 8),
        (optim.AdamW(optim.warm_up(optim.cosine(0.1, 9), 2)), tv.float32, 16, 12),
        (optim.AdamW(0.1), tv.bfloat16, 16, 14),
    ],
    ids=["sgd", "adamw", "bfloat16"],
)
def test_a_step_passes_over_each_tensor_once(fusing_device, optimizer, dtype, read, written):
    weights, gradients = tensors(dtype), tensors(dtype)
    weights, state = evaluated(optimizer.step(weights, gradients, optimizer.init(weights)))
    with tv.profile() as profile:
        evaluated(optimizer.step(weights, gradients, state))
    large = [kernel for kernel in profile.kernels if kernel.bytes_written > SCALAR_BYTES]
    assert len(large) == len(set(SHAPES)) >= len(profile.kernels) - 2
    assert 0 <= sum(k.bytes_read for k in profile.kernels) - read * ELEMENTS < SCALAR_BYTES
    assert 0 < sum(k.bytes_written for k in profile.kernels) - written * ELEMENTS < SCALAR_BYTES


@pytest.mark.parametrize("wrap", [lambda step: step, tv.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("is_scheduled", [True, False], ids=["schedule", "argument"])
def test_a_changing_rate_makes_no_new_plan_kernel_or_trace(
    all_in_kernels, monkeypatch, wrap, is_scheduled
):
    schedule = optim.warm_up(optim.cosine(0.1, 2), 7)

    @wrap
    def step(weights, gradients, state, rate):
        gradients, _ = optim.clip_by_global_norm(gradients, 1.0)
        return optim.AdamW(schedule if is_scheduled else rate).step(weights, gradients, state)

    weights, gradients = tensors(), tensors()
    state, runner = optim.AdamW().init(weights), all_in_kernels.backend.runner
    with tv.profile() as profile:
        for count in range(1, 12):
            if count == 5:
                before = profile.compiles, runner.plans_made
                monkeypatch.setattr(Tracer, "__init__", mock.Mock(side_effect=AssertionError))
            weights, state = evaluated(step(weights, gradients, state, 0.1 / count))
    assert (profile.compiles, runner.plans_made) == before
    assert state["step"].item() == 11


def test_a_step_in_kernels_has_numpys_bits(all_in_kernels):
    optimizer = optim.AdamW(optim.warm_up(optim.cosine(0.1, 50), 3), betas=(0.99, 0.999))

    def trained():
        weight = gradient = tensors()[-1]
        state = optimizer.init(weight)
        for _ in range(12):
            weight, state = evaluated(optimizer.step(weight, gradient, state))
        return weight.tolist()

    with tv.use_backend("numpy"):
        expected = trained()
    assert trained() == expected
