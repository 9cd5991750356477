"""Complex work on the backends that fuse: what shares a kernel, and that writes stay right."""

import numpy as np
import pytest

import trivet as tv

pytestmark = pytest.mark.usefixtures("fusing_device")


def numbers(*shape, seed=0, dtype=np.complex128):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag).astype(dtype)


FUSED = {
    "arithmetic": lambda xp, z, w: (z * w + 2j) / (w - 0.5),
    "exp of reals": lambda xp, z, w: xp.exp(1j * xp.real(z)) * xp.conj(w),
    "to reals": lambda xp, z, w: xp.abs(z * z) < xp.imag(w),
    "cast": lambda xp, z, w: xp.astype(z, xp.complex64) + 1,
    "where": lambda xp, z, w: xp.where(xp.real(z) > 0, w, 1j),
    "views": lambda xp, z, w: (z * 2).T[::-1, 1:4] - w[0, :3],
    "concat": lambda xp, z, w: xp.concat([z + 1, w[:2]]),
    "sum": lambda xp, z, w: xp.sum(z * w, axis=1),
    "cumulative sum": lambda xp, z, w: xp.cumulative_sum(z * w, axis=1),
}


@pytest.mark.parametrize("name", FUSED)
def test_one_kernel(name):
    hosts = numbers(6, 21), numbers(6, 21, seed=1)
    z, w = map(tv.asarray, hosts)
    with tv.profile() as profile:
        found = FUSED[name](tv, z, w).numpy()
    assert [bool(kernel.source) for kernel in profile.kernels] == [True]
    expected = FUSED[name](np, *hosts)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_result_and_a_test_of_it_share_a_kernel():
    host = numbers(100)
    z = tv.asarray(host)
    with tv.profile() as profile:
        z = z * z + 0.25j
        tv.evaluate(z, is_near := abs(z) < 2)
    assert [(k.bytes_read, k.bytes_written) for k in profile.kernels] == [(1600, 1700)]
    np.testing.assert_array_equal(is_near.numpy(), abs(host * host + 0.25j) < 2)


def test_products_are_the_librarys_between_kernels():
    host = numbers(5, 5)
    z = tv.asarray(host)
    with tv.profile() as profile:
        found = (tv.prod((z + 1) @ z[0]) * 2j).numpy()
    assert [k.name for k in profile.kernels if not k.source] == ["matmul", "prod"]
    np.testing.assert_allclose(found, np.prod((host + 1) @ host[0]) * 2j)


def test_writes_that_read_their_own_parts():
    def program(xp, z):
        z[1:] = z[1:] * 1j
        z[2] *= z[2]
        z[:, 1:] += z[:, :-1]
        z[0, ::2] = xp.real(z[1, ::2])
        z[xp.asarray([0, 3])] = z[1] * 2
        return z

    host = numbers(4, 40)
    np.testing.assert_allclose(program(tv, tv.asarray(host)).numpy(), program(np, host.copy()))


def test_a_constant_gets_memory_for_each_element():
    z = tv.full((3, 4), 2 - 1j)
    z[1, 2] = 5j
    assert z.sum().item() == 11 * (2 - 1j) + 5j


def test_shared_memory_shows_writes_both_ways():
    host = numbers(50)
    z, expected = tv.from_dlpack(host, device=tv.get_backend()), host * host
    if z.device.backend.dlpack_device()[0] != 1:
        pytest.skip("the device has memory of its own")
    doubled = z * 2
    z *= z
    np.testing.assert_allclose(host, expected)
    host[:] = 1j
    assert (z + 1).tolist() == [1 + 1j] * 50
    np.testing.assert_allclose((doubled * doubled / 4).numpy(), expected)
