"""Trees, complex numbers and refusals. The conformance suite has each function's tangent."""

import dataclasses

import numpy as np
import pytest
import torch

import trivet as tv

POINT = np.array([0.3, -1.2, 0.8])


@pytest.fixture(autouse=True)
def _on_numpy():
    with tv.use_backend("numpy"):
        yield


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), np.asarray(expected), rtol=1e-11, atol=1e-14)


@dataclasses.dataclass
class Model:
    weight: tv.Tensor
    order: tv.Tensor
    power: int = 2


def model():
    return Model(tv.asarray(POINT), tv.asarray([2, 0]))


def test_jvp_takes_and_gives_trees():
    def apply(m, scale, shift):
        return {"y": m.weight[m.order] ** m.power * scale + shift, "top": tv.argmax(m.weight)}, "x"

    direction = Model(tv.ones(3), None), 0.5, None
    value, tangent, aux = tv.jvp(apply, (model(), 3.0, 1.0), direction, has_aux=True)
    picked = POINT[[2, 0]]
    assert_close(value["y"], 3 * picked**2 + 1)
    assert_close(tangent["y"], 6 * picked + picked**2 / 2)
    assert (tangent["top"].dtype, tangent["top"].item(), aux) == (tv.int64, 0, "x")


def test_jvp_calls_the_function_once_and_leaves_its_arguments_alone():
    x, calls = tv.asarray(POINT), tv.zeros(())

    def square_in_place(x):
        calls[...] += 1
        x *= x
        return x

    assert_close(tv.jvp(square_in_place, (x,), (tv.ones(3),))[1], 2 * POINT)
    assert_close(x, POINT)
    assert calls.item() == 1


def test_a_tangent_has_memory_of_its_own():
    direction = tv.ones(3)
    for tangent in tv.jvp(lambda x: (x, x), (tv.asarray(POINT),), (direction,))[1]:
        assert tangent.tolist() == [1, 1, 1]
        tangent[...] = 0
    assert direction.tolist() == [1, 1, 1]


def test_a_branch_that_is_not_taken_spoils_no_tangent():
    root = lambda x: tv.where(x > 0, tv.sqrt(x), 0)  # noqa: E731
    assert tv.jvp(root, (tv.asarray([-1.0, 4.0]),), (tv.ones(2),))[1].tolist() == [0, 0.25]


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, z: xp.exp(z) * z,
        lambda xp, z: xp.conj(z) * z[0],
        lambda xp, z: xp.abs(z),
        lambda xp, z: xp.fft.fft(z).imag,
        lambda xp, z: xp.fft.rfft(z.real * z.imag),
        lambda xp, z: xp.linalg.inv(z[:, None] ** xp.arange(3)),
    ],
)
def test_a_complex_tangent_is_the_change_of_the_result(function):
    z, dz, step = POINT + 1j * POINT[::-1] ** 2, np.array([1 + 2j, -1j, 0.5]), 1e-6
    expected = (function(np, z + step * dz) - function(np, z - step * dz)) / (2 * step)
    tangent = tv.jvp(lambda z: function(tv, z), (tv.asarray(z),), (dz,))[1]
    np.testing.assert_allclose(tangent.numpy(), expected, atol=1e-8, strict=True)


def test_a_result_that_has_no_derivative_is_refused():
    with pytest.raises(tv.UnsupportedError, match="no derivative for the vectors past the rank"):
        tv.jvp(lambda x: tv.linalg.svd(x)[0], (tv.asarray(POINT[:, None]),), (tv.ones((3, 1)),))


def with_backward(backward):
    identity = tv.custom_vjp(lambda x: x + 0)
    identity.defvjp(lambda x: (x + 0, None), lambda _, g: (backward(g),))
    return identity


def test_a_custom_rule_gives_the_tangent_too():
    rolled = with_backward(lambda g: 2 * tv.roll(g, 1))
    assert_close(tv.jvp(rolled, (tv.ones(3),), (POINT,))[1], 2 * np.roll(POINT, -1))


@pytest.mark.parametrize("backward", [lambda g: tv.clip(g, -0.1, 0.1), tv.sign, tv.nn.relu])
def test_a_custom_rule_that_is_not_linear_is_refused(backward):
    with pytest.raises(tv.UnsupportedError, match="not linear in its cotangent"):
        tv.jvp(with_backward(backward), (tv.ones(3),), (POINT,))


@pytest.mark.parametrize("copies", [1, 9], ids=["wide", "tall"])
def test_a_jacobian_is_a_tree_of_trees(copies):
    def apply(m, scale):
        return [tv.tile(m.weight[m.order] * scale, (copies, 1)), tv.argmax(m.weight)], "x"

    ((by_model, by_scale), (of_top, _)), aux = tv.jacobian(apply, (0, 1), has_aux=True)(
        model(), 2.0
    )
    assert_close(by_model.weight, np.tile(2 * np.eye(3)[[2, 0]], (copies, 1, 1)))
    assert_close(by_model.order, np.zeros((copies, 2, 2)))
    assert_close(by_scale, np.tile(POINT[[2, 0]], (copies, 1)))
    assert_close(of_top.weight, np.zeros(3))
    assert (by_model.power, aux) == (2, "x")


def test_a_tall_jacobian_takes_memory_for_its_few_columns_only():
    times = tv.linspace(0, 1, 2000)
    with tv.profile() as profile:
        slopes = tv.jacobian(lambda p: p[0] * tv.exp(p[1] * times))(tv.asarray([2.0, 0.0]))
    assert_close(slopes, np.stack([np.ones(2000), 2 * times.numpy()], axis=1))
    assert profile.peak_bytes < 20 * slopes.nbytes


def test_a_jacobian_has_the_precision_of_its_argument():
    x = tv.ones(2, dtype=tv.float32)
    for count in (1, 9):
        assert tv.jacobian(lambda x: x * tv.ones((count, 1)))(x).dtype is tv.float32  # noqa: B023
    assert tv.jacobian(tv.fft.fft)(x).tolist() == [[1, 1], [1, -1]]
    assert tv.jacobian(tv.fft.fft)(x).dtype is tv.complex64


def test_a_jacobian_by_complex_numbers_is_refused():
    with pytest.raises(TypeError, match="jacobian: needs real arguments"):
        tv.jacobian(tv.conj)(tv.asarray([1j]))


@pytest.mark.parametrize(
    ("shape", "part"), [((0,), np.s_[:]), ((3,), np.s_[:0]), ((0,), np.s_[None])]
)
def test_a_jacobian_may_be_empty(shape, part):
    x = tv.ones(shape)
    assert tv.jacobian(lambda x: tv.sin(x)[part])(x).shape == x[part].shape + shape
    assert tv.jacobian(lambda x: tv.sum(x) + tv.ones(2))(x).shape == (2, *shape)


def test_a_hessian_has_a_block_for_each_two_arguments():
    def loss(xp, x, y):
        return xp.sum(xp.sin(x[:, None] * y) ** 2)

    blocks = tv.hessian(loss, (1, 2))(tv, POINT, POINT[:2])
    point = torch.tensor(POINT), torch.tensor(POINT[:2])
    expected = torch.autograd.functional.hessian(lambda x, y: loss(torch, x, y), point)
    for own, theirs in zip(tv.tree_leaves(blocks), tv.tree_leaves(expected), strict=True):
        assert_close(own, theirs.numpy())
