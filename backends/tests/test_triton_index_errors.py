"""Index errors that a kernel finds are never lost to fusion."""

import numpy as np
import pytest

import trivet as tv

pytestmark = pytest.mark.usefixtures("triton_device")

MESSAGE = "^take: index 9 is out of range for axis 0 of size 4"


def bad_lookup(x=None):
    return tv.take(tv.asarray([1.0, 2.0, 3.0, 4.0]) if x is None else x, tv.asarray([0, 1, 9]))


@pytest.mark.parametrize(
    "read",
    [
        lambda y: y.tolist(),
        lambda y: y[0].item(),
        lambda y: tv.take(y, [1]).tolist(),
        lambda y: tv.concat([y, y])[:2].tolist(),
        lambda y: tv.sum(y * 0).item(),
        lambda y: (y @ y).item(),
        lambda y: tv.synchronize(),
    ],
)
def test_raised_however_little_is_read(read):
    y = bad_lookup()
    with pytest.raises(IndexError, match=MESSAGE):
        read(y)
    tv.synchronize()


@pytest.mark.parametrize("count", [3, 5000])
def test_checked_when_the_source_is_a_constant(count):
    indices = tv.asarray([0] * (count - 1) + [9])
    with pytest.raises(IndexError, match=MESSAGE):
        tv.sum(tv.take(tv.ones(4), indices)).item()


def test_lanes_past_the_end_report_nothing():
    x = tv.asarray([1.0, 2.0, 3.0, 4.0])
    assert tv.take(x, tv.arange(3) + 1).tolist() == [2, 3, 4]
    assert tv.concat([tv.take(x, tv.arange(3) + 1), x]).tolist() == [2, 3, 4, 1, 2, 3, 4]


def test_a_good_write_goes_through_while_an_error_waits():
    tv.evaluate(bad_lookup())
    x = tv.zeros(3)
    x[tv.asarray([2, 0])] = tv.asarray([5.0, 6.0])
    with pytest.raises(IndexError, match=MESSAGE):
        tv.synchronize()
    assert x.tolist() == [6, 0, 5]


def test_raised_even_if_memory_runs_out_after_the_check():
    y = bad_lookup()
    with pytest.raises(MemoryError):
        tv.evaluate(tv.zeros(2**45) + tv.cumulative_sum(y)[0])
    with pytest.raises(IndexError, match=MESSAGE):
        y.tolist()
    tv.synchronize()


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("wrap", [tv.compile, lambda f: f])
def test_cross_entropy_fails_only_for_a_bad_label_at_any_batch_size(wrap, reduction):
    loss = wrap(tv.nn.cross_entropy)
    for rows, label, ignored in [(3, 1, 9), (4, 9, 9), (5, 9, 2), (6, -1, 2), (6, 0, 2), (6, 5, 2)]:
        arrays = np.arange(rows * 5.0).reshape(rows, 5) ** 0.5, np.array([*[4] * (rows - 1), label])
        options = {"ignore_index": ignored, "reduction": reduction}
        result = loss(*map(tv.asarray, arrays), **options)
        if label == ignored or 0 <= label < 5:
            on_host = [tv.asarray(array, device="numpy") for array in arrays]
            expected = tv.nn.cross_entropy(*on_host, **options)
            np.testing.assert_allclose(result.numpy(), expected.numpy(), rtol=1e-12)
            continue
        with pytest.raises(IndexError, match=f"cross_entropy: index {label} is out of range"):
            (result * 0).numpy()
