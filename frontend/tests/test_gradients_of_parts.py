"""The cotangents of slices that cover a tensor are joined, and all others are added to zeros."""

import numpy as np
import pytest

import trivet as tv

AT = np.s_
PARTS = {
    "rows": [AT[:1], AT[1:]],
    "columns out of order": [AT[:, 4:], AT[:, :1], AT[:, 1:4]],
    "with an empty one": [AT[:2], AT[2:2], AT[2:]],
    "a gap": [AT[:, :2], AT[:, 3:]],
    "short of the end": [AT[:, :2], AT[:, 2:5]],
    "an overlap as large as the gap": [AT[:, :3], AT[:, 2:5]],
    "interleaved": [AT[::2], AT[1::2]],
    "one backwards": [AT[:2], AT[:1:-1]],
    "one flipped across": [AT[:2], AT[2:, ::-1]],
    "one narrower": [AT[:2], AT[2:, 1:]],
    "along different axes": [AT[:2], AT[:, 2:4]],
    "whole twice": [AT[:], AT[::-1]],
    "an axis removed": [AT[0], AT[1:]],
}


@pytest.mark.parametrize("keys", PARTS.values(), ids=PARTS)
def test_each_part_gets_its_own_cotangent(keys):
    expected, random = np.zeros((4, 6)), np.random.default_rng(0)
    cotangents = [random.integers(1, 99, expected[key].shape).astype(float) for key in keys]
    for key, cotangent in zip(keys, cotangents):
        expected[key] += cotangent
    _, pullback = tv.vjp(lambda x: [x[key] for key in keys], tv.zeros((4, 6)))
    assert pullback(list(map(tv.asarray, cotangents)))[0].tolist() == expected.tolist()


def test_the_gradient_of_a_split_is_written_once():
    parts, pullback = tv.vjp(lambda x: tv.split(x, 3, axis=1), tv.zeros((4, 6)))
    with tv.profile() as profile:
        (gradient,) = pullback(parts)
        tv.evaluate(gradient)
    assert sum(kernel.bytes_written for kernel in profile.kernels) < 2 * gradient.nbytes


def test_a_split_has_a_second_derivative():
    def product(x):
        first, second = tv.split(x, 2)
        return tv.sum(first * first * second)

    curvature = tv.grad(lambda x: tv.sum(tv.grad(product)(x)))
    assert curvature(tv.asarray([2.0, 5.0])).tolist() == [14.0, 4.0]
