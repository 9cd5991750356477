"""Answers do not depend on how arrays are cut."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest

import trivet as tv
from trivet.backend import use_overrides
from trivet_conformance import Outcome, generate, run_case
from trivet_dask import from_dask, movement, products, reductions, scans, to_dask


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="sync"), tv.use_backend("dask"):
        yield


def cut_anyhow(rng, values):
    """With uneven chunks, some of them empty."""
    edges = [np.sort([0, size, *rng.integers(0, size + 1, 3)]) for size in values.shape]
    return from_dask(da.from_array(values, tuple(tuple(np.diff(e).tolist()) for e in edges)))


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


PROGRAMS = {
    "misaligned": lambda x, y, i: x[1:] * y[:-1, ::-1] - y[0, :, :1],
    "outer": lambda x, y, i: x[:, None, :, 0, None] * y[None, :, 0, None, :],
    "flatten": lambda x, y, i: x.reshape(-1),
    "regroup": lambda x, y, i: x.reshape(5, 1, 8, 6) + y.reshape(10, 24).reshape(5, 1, 8, 6),
    "generated": lambda x, y, i: (
        x + (tv.arange(240, device=x.device).reshape(8, 30) * 2).reshape(x.shape)
    ),
    "transpose": lambda x, y, i: tv.permute_dims(x, (2, 0, 1)).reshape(2, 2, 60),
    "steps": lambda x, y, i: x[4::-3, 1::4, -1],
    "write": lambda x, y, i: written(x, np.s_[::-2, 3, 1:], y[:3, 0, :3]),
    "concat": lambda x, y, i: tv.concat([x, y[:, 2:3], y], axis=1),
    "take": lambda x, y, i: x[i, :, i % 4],
    "put": lambda x, y, i: written(x, np.s_[i, i % 3], y.reshape(-1, 4)[:40]),
    "add-at": lambda x, y, i: tv.index_put(x, (i,), y[i], reduce="add"),
    "max-at": lambda x, y, i: tv.index_put(x[:, 0, 0], (i,), y.reshape(-1)[:40], reduce="max"),
    "mask": lambda x, y, i: x[y > 0],
    "nonzero": lambda x, y, i: tv.stack(tv.nonzero(x > 7)),
    "sum": lambda x, y, i: x.sum(axis=(0, 2)) + y.max(axis=(0, 2)),
    "argmax": lambda x, y, i: x.argmax(axis=1),
    "scan": lambda x, y, i: tv.cumulative_sum(x, axis=1),
    "sort": lambda x, y, i: tv.argsort(x, axis=1) + tv.sort(y, axis=0),
    "topk": lambda x, y, i: tv.topk(x, 3, axis=1).indices,
    "matmul": lambda x, y, i: x @ y[:1].mT,
    "gradient": lambda x, y, i: tv.grad(lambda x: tv.sum(x[i] * y[i] * x[0]))(x),
}


@pytest.mark.parametrize("chunk_size", [64, "128MiB"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_any_chunks_give_numpys_answer(name, chunk_size):
    rng = np.random.default_rng(0)
    for _ in range(4):
        arrays = *rng.integers(-9, 9, (2, 6, 10, 4)).astype(float), rng.integers(-6, 6, 40)
        expected = PROGRAMS[name](*[tv.asarray(array, device="numpy") for array in arrays])
        with dask.config.set({"array.chunk-size": chunk_size}):
            result = PROGRAMS[name](*[cut_anyhow(rng, array) for array in arrays])
            np.testing.assert_array_equal(result.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize(
    ("module", "name", "faulty", "cases"),
    [
        (reductions, "fold", lambda ufunc, *parts: parts[0], "reductions/sum/any/float32-odd"),
        (products, "fold", lambda ufunc, *parts: parts[0], "products/matmul/"),
        (scans, "_carried", lambda *given: given[3], "reductions/cumulative_sum/"),
        (movement, "_assemble", lambda cuts, *parts: parts[0], "sorting/sort/"),
    ],
)
def test_the_suite_cuts_its_small_inputs(monkeypatch, module, name, faulty, cases):
    """It catches faults in code that runs only where chunks meet."""
    monkeypatch.setattr(module, name, faulty)
    small = [c for c in generate("dask") if c.id.startswith(cases) and "-odd-" in c.id]
    assert any(run_case(case, "dask").outcome is Outcome.FAILED for case in small)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.T.reshape(-1),
        lambda x: x[:, :1] * x[:, 0],
        lambda x: x @ x.T,
        lambda x: tv.sort(x, axis=0),
        lambda x: x[tv.arange(1000) % 100],
        lambda x: tv.broadcast_to(x, (7, 100, 20)),
    ],
)
def test_chunks_stay_within_the_configured_size(make):
    with dask.config.set({"array.chunk-size": 1600}):
        assert np.prod(to_dask(make(tv.ones((100, 20)))).chunksize) <= 200


@pytest.mark.parametrize(
    "make",
    [
        lambda shape: tv.random.normal(tv.random.key(0), shape),
        lambda shape: tv.arange(shape[0] * shape[1]).reshape(shape),
        lambda shape: tv.tril_mask(shape),
        lambda shape: tv.ones(shape) * 2,
    ],
)
def test_what_is_generated_is_made_in_the_chunks_of_the_data(make):
    """And not in chunks of the default size, which may not fit the workers."""
    data = from_dask(da.zeros((2000, 500), chunks=(20, 500)))
    (data + make(data.shape))[0].numpy()
    tracemalloc.start()
    total = (data + make(data.shape)).sum().item()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < data.nbytes / 3
    assert total == pytest.approx(make(data.shape).sum().item())


def test_tiny_chunks_do_not_pile_up():
    x = tv.zeros(1)
    for step in range(50):
        x = tv.concat([x, tv.full(1, step + 1.0)])
    assert (to_dask(x).npartitions, x.tolist()) == (1, list(range(51)))


def test_variance_survives_a_large_offset_between_chunks():
    values = np.random.default_rng(0).standard_normal(999) + 1e12
    assert from_dask(da.from_array(values, 7)).var().item() == pytest.approx(
        np.var(values - 1e12), rel=1e-13
    )


def test_sums_over_thousands_of_chunks_stay_accurate():
    x = from_dask(da.from_array(np.full(2000, 0.1, np.float32), 1))
    into_one = tv.scatter(x[:1] * 0, tv.zeros(2000, dtype=tv.int32), x, reduce="add")
    for total in (x.sum(), tv.cumulative_sum(x)[-1], into_one[0]):
        assert total.item() == pytest.approx(200, rel=1e-6)


def test_bits_do_not_depend_on_what_was_evaluated():
    def program(between):
        rng = np.random.default_rng(0)
        x = cut_anyhow(rng, rng.standard_normal((300, 200), np.float32))
        ones, flipped = tv.ones(x.shape, dtype=tv.float32), x.T
        between(ones, flipped)
        scaled = (ones * x).T
        between(scaled)
        return [y.numpy().tobytes() for y in (scaled.sum(axis=1), flipped @ x, flipped.var())]

    assert program(tv.evaluate) == program(lambda *_: None)


def test_bits_do_not_depend_on_where_a_chunk_lies():
    """Workers get chunks as copies, and at any address."""

    def bits(chunk, twin):
        x, y = [
            from_dask(da.from_delayed(dask.delayed(own), own.shape, own.dtype))
            for own in (chunk, twin)
        ]
        return [z.numpy().tobytes() for z in (x.T @ y, x.sum(), x.var())]

    values = np.random.default_rng(0).standard_normal((7001, 9), np.float32)
    unaligned = np.frombuffer(b" " + values.tobytes(), np.float32, offset=1).reshape(values.shape)
    assert bits(values, values) == bits(values, values.copy()) == bits(unaligned, unaligned)


def test_random_words_carry_into_the_high_word_inside_a_chunk():
    def across_the_carry(device):
        key = tv.random.key(5, device=device)
        return tv.random.uniform(key, (2**33 + 12_345,), dtype=tv.float32)[2**33 - 3 : 2**33 + 3]

    with dask.config.set({"array.chunk-size": "1MiB"}):
        native = across_the_carry("dask").tolist()
        with use_overrides(False):
            assert across_the_carry("dask").tolist() == native


@pytest.mark.parametrize("greatest", [9, 70_000])
@pytest.mark.parametrize("minlength", [0, 20])
def test_bincount_joins_chunks_with_different_ranges(greatest, minlength):
    values, weights = np.array([1, 0, 1, greatest, 2, 3, 3], np.uint32), np.arange(7.0)
    x, terms = from_dask(da.from_array(values, 3)), from_dask(da.from_array(weights, 2))
    for ours, numpys in [(None, None), (terms, weights)]:
        found = tv.bincount(x, weights=ours, minlength=minlength).numpy()
        np.testing.assert_array_equal(found, np.bincount(values, numpys, minlength), strict=True)
    with pytest.raises(ValueError, match="cannot be negative, got -1"):
        tv.bincount(x.astype(tv.int32) - 1)


def test_what_cannot_be_chunked_is_refused_at_once():
    with pytest.raises(MemoryError, match="sort: dask:cpu must join axis 0 into a chunk"):
        tv.sort(tv.ones(2**42))
    with dask.config.set({"array.chunk-size": 64}):
        assert tv.linalg.det(tv.eye(2)).item() == 1
        with pytest.raises(tv.UnsupportedError, match=r"det: .*chunk-size of 64 bytes, got 72"):
            tv.linalg.det(tv.eye(3))
