"""What the public functions cannot reach: any counter, and a device with only 32-bit types."""

import numpy as np
import pytest

import trivet as tv
from trivet.backend import REAL_DTYPES, use_overrides
from trivet.random.generator import threefry
from trivet_conformance import usable_devices
from trivet_conformance.specs import random as oracle
from trivet_numpy import random as on_numpy
from trivet_numpy.backend import NumPyBackend

DEVICES = usable_devices()

# Counter, key and block, from the known answers of Random123 (D. E. Shaw Research).
PUBLISHED = [
    ((0, 0), (0, 0), [0x6B200159, 0x99BA4EFE]),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), [0x1CB996FC, 0xBB002BE7]),
    ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), [0xC4923A9C, 0x483DF7A0]),
]


@pytest.mark.parametrize(("counter", "key", "block"), PUBLISHED)
def test_the_oracle_gives_the_published_blocks(counter, key, block):
    assert oracle.threefry(key, *counter).tolist() == block


@pytest.mark.parametrize("overrides", [True, False])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("counter", "key", "block"), PUBLISHED)
def test_every_device_gives_the_published_blocks(counter, key, block, device, overrides):
    with tv.use_backend(device), use_overrides(overrides):
        words = [tv.asarray(word, dtype=tv.uint32) for word in (*key, *counter)]
        assert threefry(*words, tv.asarray([False, True])).tolist() == block


def blocks_across_the_carry(half):
    high, low = divmod(np.arange(2**32 - half, 2**32 + half + 5), 2**32)
    return oracle.threefry((1, 2), low, high)


def test_numpy_carries_into_the_high_word_between_chunks():
    expected = blocks_across_the_carry(on_numpy._CHUNK)
    blocks = np.empty_like(expected)
    on_numpy.fill_blocks(blocks, 1, 2, 2**32 - on_numpy._CHUNK)
    np.testing.assert_array_equal(blocks, expected)


@pytest.mark.parametrize("key", [(1, 2), (2**32 - 1, 2**32 - 1)])
@pytest.mark.parametrize("count", [0, 1, 7, 2 * on_numpy._FEW // 3, 2 * on_numpy._FEW + 1])
@pytest.mark.parametrize("streams", [(15 << 28,), (0, 1 << 28, 2 << 28)])
def test_numpy_gives_each_stream_its_own_words(key, count, streams):
    words = on_numpy._words(np.array(key, np.uint32), streams, count)
    for row, stream in zip(words, streams, strict=True):
        blocks = oracle.threefry(key, np.arange(count), np.full(count, stream))
        np.testing.assert_array_equal(row, blocks.reshape(-1)[:count])


def test_torch_carries_into_the_high_word_between_chunks(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("trivet_torch.random._CHUNK", 64)
    from trivet_torch.random import fill_blocks

    expected = blocks_across_the_carry(64)
    blocks = torch.empty(expected.shape, dtype=torch.int32)
    fill_blocks(blocks, *torch.tensor([1, 2], dtype=torch.int32), 2**32 - 64)
    np.testing.assert_array_equal(blocks.numpy().view(np.uint32), expected)


class NarrowBackend(NumPyBackend):
    dtypes = tuple(dtype for dtype in REAL_DTYPES if dtype.bits < 64)
    overrides = {}  # noqa: RUF012


@pytest.mark.parametrize(
    "draw",
    [
        lambda key: tv.random.fold_in(key, -(2**40)),
        lambda key: tv.random.uniform(key, 99, dtype=tv.float32),
        lambda key: tv.random.normal(key, 99, dtype=tv.float32),
        lambda key: tv.random.bernoulli(key, 0.3, 99),
        lambda key: tv.random.integers(key, -5, 2**31 - 9, 999),
        lambda key: tv.random.integers(key, -(2**31), 2**31, 99),
        lambda key: tv.random.permutation(key, 99),
        lambda key: tv.random.categorical(key, tv.zeros(5, dtype=tv.float32, device=key.device), 9),
    ],
)
def test_a_device_without_64_bit_types_draws_the_same(draw):
    narrow = tv.Device("narrow", "cpu", NarrowBackend("cpu"))
    on_narrow, on_wide = [draw(tv.random.key(3, device=d)) for d in (narrow, "numpy")]
    assert on_narrow.tolist() == on_wide.tolist()


@pytest.mark.parametrize("dtype", [tv.float16, tv.bfloat16, tv.float32, tv.float64], ids=str)
@pytest.mark.parametrize("word", [0, 2**31, 2**32 - 1])
def test_extreme_words_stay_in_range(word, dtype, monkeypatch):
    def constant_words(key, stream, count):
        return tv.full(count, word, dtype=tv.uint32)

    monkeypatch.setattr("trivet.random.generator.random_words", constant_words)
    key = tv.random.key(0)
    assert 0 <= tv.random.uniform(key, dtype=dtype) < 1
    assert 5 <= tv.random.uniform(key, low=tv.asarray(5, dtype=dtype), high=6) < 6
    assert abs(tv.random.normal(key, dtype=dtype)) < 9.5
    assert tv.random.categorical(key, tv.asarray([-tv.inf, 0], dtype=dtype)) == 1
    assert tv.random.bernoulli(key, tv.asarray([0, 1], dtype=dtype)).tolist() == [False, True]
    assert -3 <= tv.random.integers(key, -3, 2**32 - 4) < 2**32 - 4
