"""Where indices are checked without a wait, whatever derives from a bad lookup is failed."""

import contextlib
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
from trivet.backend import array_of
from trivet_conformance import usable_devices

AS_GPU = "torch:cpu as a gpu"
DEVICES = [d for d in usable_devices() if d.startswith(("triton", "torch:cuda"))]
DEVICES += [AS_GPU] * ("torch:cpu" in usable_devices())
MESSAGE = "^getitem: index 9 is out of range for axis 0 of size 4"


@pytest.fixture(autouse=True, params=DEVICES)
def device(request, monkeypatch):
    with tv.use_backend(request.param.split()[0]) as device:
        if request.param == AS_GPU:
            monkeypatch.setattr(device.backend, "on_host", False)
        yield device
        with contextlib.suppress(IndexError):
            tv.synchronize()


def table():
    return tv.asarray([1.0, 2.0, 3.0, 4.0])


def bad():
    return tv.asarray([0, 9, 1])


def failed():
    return table()[bad()]


def assert_failed(x, message=MESSAGE):
    for _ in range(2):
        with pytest.raises(IndexError, match=message):
            x.tolist()


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def written(write):
    def derive(y):
        target = tv.asarray(np.zeros((2, 3)))
        earlier_view = target[0]
        earlier_view.tolist()
        write(target, y)
        return earlier_view

    return derive


DERIVED = {
    "itself": lambda y: y,
    "view": lambda y: tv.flip(y)[None, :1],
    "kernel": lambda y: tv.sum(y * 0),
    "unchosen": lambda y: tv.where(tv.asarray(False), y, 1.0),
    "product": lambda y: y @ y,
    "sort": tv.sort,
    "topk": lambda y: tv.topk(y, 1)[1],
    "one-choice": lambda y: tv.argmax(y[:, None], axis=1),
    "many-parts": lambda y: tv.concat([table()] * 9 + [y])[:2],
    "complex": lambda y: tv.real(tv.fft.fft(y * 1j)[::-1]),
    "as-index": lambda y: table()[y.astype(tv.int64) % 2],
    "gradient": lambda y: tv.grad(lambda x: tv.sum(x * y))(tv.ones(3)),
    "assigned": written(lambda x, y: x.__setitem__(1, y)),
    "broadcast": written(lambda x, y: x.__setitem__((1, slice(1)), y[0])),
    "added": written(lambda x, y: x[1].__iadd__(y)),
    "scattered": written(lambda x, y: x.__setitem__(tv.asarray([1]), y)),
    "through-a-view": written(lambda x, y: x.T[::-1].__setitem__((tv.asarray([0, 1, 2]), 1), y)),
    "masked": written(lambda x, y: x.__setitem__(x + y > 0, 1.0)),
    "by-its-indices": written(lambda x, y: x.__setitem__(y.astype(tv.int64) % 2, 1.0)),
}


@pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)
def test_what_derives_from_a_bad_lookup_is_failed(derive):
    x, unrelated = derive(failed()), table()[tv.asarray([3])] * 2
    tv.evaluate(x, unrelated)
    assert unrelated.tolist() == [8]
    assert_failed(x)
    tv.synchronize()


READS = {
    "item": lambda y, _: y[0].item(),
    "numpy": lambda y, _: np.asarray(y),
    "repr": lambda y, _: repr(y),
    "dlpack": lambda y, _: y.__dlpack__(),
    "array": lambda y, _: array_of("lend", y, y.device),
    "move": lambda y, _: y.to_device("numpy"),
    "pickle": lambda y, _: pickle.dumps(y),
    "save": lambda y, path: tv.save(path, {"y": y}),
    "size": lambda y, _: tv.nonzero(y),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_every_way_out_raises_in_every_thread(read, tmp_path):
    y, path = failed(), tmp_path / "y.safetensors"
    for run in (in_thread, lambda f: f()) * 2:
        with pytest.raises(IndexError, match=MESSAGE):
            run(lambda: read(y, path))
    assert not path.exists()


def test_results_of_one_kernel_fail_apart():
    x = table()
    good, wrong = x[tv.asarray([0, 2, 1])] + 1, x[bad()] + 1
    tv.evaluate(good, wrong)
    assert good.tolist() == [2, 4, 3]
    assert_failed(wrong)


@pytest.mark.parametrize(
    "compute",
    [
        lambda i: tv.scatter(table(), i, 5.0),
        lambda i: tv.scatter(table(), i, tv.ones(3), reduce="add"),
        lambda i: tv.index_put(table(), i, tv.asarray([5.0, 6.0, 7.0])),
        lambda i: tv.take_along_axis(table(), i),
        lambda i: (table() * 1j)[i],
        lambda i: tv.grad(lambda x: tv.sum(x[i]))(table()),
        lambda i: tv.nn.cross_entropy(tv.ones((3, 4)), i),
    ],
)
def test_no_result_comes_of_a_bad_index_cold_or_warm(compute):
    for call in range(10):
        if call in (0, 9):
            assert_failed(compute(bad()), "index 9 is out of range")
        else:
            assert np.isfinite(compute(bad() % 4).numpy()).all()


def test_a_negative_label_fails_the_gradient_too():
    slope = tv.grad(lambda weight: tv.sum(tv.nn.embedding(tv.asarray([-1]), weight)))
    assert_failed(slope(tv.ones((3, 2))), "embedding: index -1 is out of range")


@pytest.mark.parametrize("dtype", [tv.int8, tv.uint64])
def test_the_error_has_the_index_itself(dtype):
    index = -5 if dtype is tv.int8 else 2**64 - 1
    assert_failed(table()[tv.asarray([index], dtype=dtype)], f"index {index} is out")


def test_the_earliest_error_is_raised_and_the_others_are_notes():
    with pytest.raises(IndexError, match=MESSAGE) as caught:
        (failed() + tv.take(table(), bad() + 1)).tolist()
    assert "take: index 10" in caught.value.__notes__[0]


@pytest.mark.parametrize("shape", [(3,), (1, 3)])
def test_a_tensor_that_is_wholly_overwritten_is_sound(shape):
    x = tv.reshape(failed(), shape, copy=True)
    view = x[..., 1:]
    x[..., :2] = 7
    assert_failed(view)
    x[(0,) * (len(shape) - 1)] = tv.asarray([1.0, 2.0, 3.0])
    assert view.numpy().ravel().tolist() == [2, 3]


def assign(x, i):
    x[i] = tv.asarray([5.0, 6.0, 7.0])


def add_to(x, i):
    x[i] += 1


@pytest.mark.parametrize("write", [assign, add_to])
def test_a_refused_write_is_raised_once_and_leaves_its_target_whole(write):
    x = table()
    write(x, bad())
    assert table().tolist() == [1, 2, 3, 4]
    with pytest.raises(IndexError, match="index 9"):
        in_thread(x.tolist)  # which does not take the error from the thread that wrote
    with pytest.raises(IndexError, match="index 9"):
        x.tolist()
    assert x.tolist() == in_thread(x.tolist) == [1, 2, 3, 4]
    tv.synchronize()


@pytest.mark.parametrize(
    "write",
    [
        lambda out: out.__setitem__(..., failed()),
        lambda out: out.__setitem__(slice(1), failed()[0]),
        lambda out: out.__iadd__(failed()),
        lambda out: out.__setitem__(tv.asarray([0, 1, 2]), failed()),
        lambda out: out.__setitem__(bad(), 1.0),
    ],
)
def test_a_write_to_memory_that_another_library_has_raises_at_once(write):
    out = tv.zeros(3)
    out.__dlpack__()
    with pytest.raises(IndexError, match="index 9"):
        write(out)
    assert out.tolist() == [0, 0, 0]


def test_synchronize_raises_once_and_only_in_the_thread_that_called():
    y = failed()
    in_thread(tv.synchronize)
    with pytest.raises(IndexError, match=MESSAGE):
        tv.synchronize()
    tv.synchronize()
    assert_failed(y)


def test_synchronize_raises_for_a_thread_that_has_ended():
    x, indices = table(), bad()
    thread = threading.Thread(target=lambda: tv.evaluate(x[indices]))
    thread.start()
    thread.join()
    with pytest.raises(IndexError, match=MESSAGE):
        tv.synchronize()


def test_a_replay_fails_what_the_function_would():
    total, kept, calls = tv.zeros(3), table(), tv.zeros(1)

    @tv.compile
    def step(i, j, y):
        picked = table()[i]
        total[:] = picked
        kept[j] = picked
        calls[:] += 1
        return picked * 2, y @ y

    good, sound = bad() % 4, tv.asarray([1.0, 1.0, 1.0])
    for _ in range(4):
        step(good, good, sound)
    before = kept.tolist()
    doubled, square = step(good, good, failed())
    assert_failed(square)
    assert doubled.tolist() == [2, 4, 4]
    doubled, square = step(bad(), bad(), sound)
    for x in (doubled, total):
        assert_failed(x)
    with pytest.raises(IndexError, match="index 9"):
        kept.tolist()
    assert (kept.tolist(), square.item(), calls.item()) == (before, 3, 6)
    step(bad(), good, sound)
    assert_failed(kept)
    step(good, good, sound)
    assert total.tolist() == [1, 2, 2]


@pytest.mark.parametrize("index", [1, 9])
def test_bookkeeping_stays_flat_in_a_loop_that_never_reads(index, device, monkeypatch):
    x, total, cache, i = table(), tv.zeros(1), table(), tv.asarray([index])
    record = getattr(device.backend, "_library", device.backend).index_record
    monkeypatch.setattr(record, "_failed", type(record._failed)(maxlen=8))

    def verdicts_after(steps):
        for _ in range(steps):
            total[...] += x[i]
            cache[i] = cache[:1] + 1
            tv.evaluate(total)
        gc.collect()
        return sum(type(each).__name__ == "Verdict" for each in gc.get_objects())

    assert verdicts_after(0) + 100 > verdicts_after(150)
    if index == 9:
        assert_failed(total)
    else:
        assert total.item() == 300


def test_a_replay_keeps_inputs_apart_whichever_of_them_have_like_doubts():
    double = tv.compile(lambda *parts: [part * 2 for part in parts])
    sound, wrong = table()[bad() % 4], failed()
    for are_failed in [(0, 0, 0)] * 3 + [(1, 0, 0), (0, 1, 0), (0, 1, 1), (1, 0, 1), (0, 0, 0)]:
        results = double(*[(wrong if is_failed else sound) + 0 for is_failed in are_failed])
        for result, is_failed in zip(results, are_failed):
            if is_failed:
                assert_failed(result)
            else:
                assert result.tolist() == [2, 4, 4]


@pytest.mark.parametrize("shift", [0, 5])
def test_a_write_by_failed_indices_fails_its_target_wherever_they_point(shift):
    x = table()
    x[tv.arange(4)[bad()] + shift] = 7
    assert_failed(x)
