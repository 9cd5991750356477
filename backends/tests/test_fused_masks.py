"""Reads and writes through masks on the backends that fuse."""

import numpy as np
import pytest

import trivet as tv

pytestmark = pytest.mark.usefixtures("fusing_device")


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def library_calls(profile):
    return [kernel.name for kernel in profile.kernels if not kernel.source]


def test_work_that_goes_back_through_its_mask_is_one_kernel():
    z, c = (floats(9, 11, seed=n) + 1j * floats(9, 11, seed=n + 2) for n in range(2))
    tz, tc = tv.asarray(z), tv.asarray(c)
    mask = abs(tz) < 1.5
    assert len(tz[mask]) == (abs(z) < 1.5).sum()
    with tv.profile() as profile:
        tz[mask] = tz[mask] ** 2 + tc[mask]
        tv.evaluate(tz)
    assert sum(bool(kernel.source) for kernel in profile.kernels) == 1
    assert "true_positions" not in library_calls(profile)
    np.testing.assert_allclose(tz.numpy(), np.where(abs(z) < 1.5, z**2 + c, z))


def test_equal_masks_count_as_one():
    host = floats(10, 10)
    x = tv.asarray(host)
    with tv.profile() as profile:
        x[x > 0] = x[x > 0] ** -1.5
        tv.evaluate(x)
    assert "true_positions" not in library_calls(profile)
    host[host > 0] **= -1.5
    np.testing.assert_allclose(x.numpy(), host)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min", "prod"])
@pytest.mark.parametrize(("least", "compacts"), [(0, False), (2, True)])
def test_only_a_sparse_mask_is_compacted_for_a_reduction(reduction, least, compacts):
    host = floats(20, 10)
    host[0, 0] = np.nan
    x = tv.asarray(host)
    with tv.profile() as profile:
        found = float(getattr(tv, reduction)(-x[x > least]))
    assert ("true_positions" in library_calls(profile)) == compacts
    assert found == pytest.approx(getattr(np, reduction)(-host[host > least]))


def test_selections_by_one_mask_share_its_positions():
    host = floats(50, 3)
    x = tv.asarray(host)
    mask = x[:, 0] > 0
    with tv.profile() as profile:
        tv.evaluate(rows := x[mask], last := x[:, 2][mask])
    assert library_calls(profile).count("true_positions") == 1
    np.testing.assert_array_equal(rows.numpy(), host[host[:, 0] > 0])
    np.testing.assert_array_equal(last.numpy(), host[host[:, 0] > 0, 2])


def another_mask_of_the_same_count(xp, x, mask):
    x[xp.flip(mask)] = x[mask] + 1


def the_mask_is_written_in_between(xp, x, mask):
    values = x[mask] * 2
    mask[:2] = ~mask[:2]
    x[mask] = values


def the_count_changes(xp, x, mask):
    before = x[mask]
    mask[1] = True
    x[0] = x[mask].sum() + before.sum()


def the_source_is_written_in_between(xp, x, mask):
    values = x[mask]
    x[:30] = 7
    x[mask] = values + x[mask]


def the_values_are_moved(xp, x, mask):
    x[mask] = xp.flip(x[mask]) + xp.arange(int(mask.sum()))


def a_reduction_is_broadcast_back(xp, x, mask):
    x[mask] -= x[mask].mean()


def one_value_is_broadcast(xp, x, mask):
    x[mask] = x[mask][:1]


def through_views(xp, x, mask):
    x[::2][mask[:30]] = x[30:][mask[:30]] * 3


def nothing_is_selected(xp, x, mask):
    x[x > 99] = x[x > 99] + 1
    x[0] = x[x > 99].sum()


@pytest.mark.parametrize(
    "program",
    [
        another_mask_of_the_same_count, the_mask_is_written_in_between, the_count_changes,
        the_source_is_written_in_between, the_values_are_moved, a_reduction_is_broadcast_back,
        one_value_is_broadcast, through_views, nothing_is_selected,
    ],
)  # fmt: skip
def test_values_are_numpys(program):
    host, flags = floats(60), floats(60, seed=1) > 0
    flags[:2] = True, False
    x = tv.asarray(host)
    program(tv, x, tv.asarray(flags))
    program(np, host, flags)
    np.testing.assert_allclose(x.numpy(), host, atol=1e-14)
