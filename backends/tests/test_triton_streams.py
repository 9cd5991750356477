"""Streams and users' graphs, with stand-ins that note what CUDA would be asked to do."""

import contextlib
from types import SimpleNamespace

import pytest
import torch

import trivet as tv
from trivet_torch import streams
from trivet_triton import interpreter
from trivet_triton.backend import TritonBackend


class Stream:
    def __init__(self, name, cuda):
        self.name, self.cuda = name, cuda

    def wait_stream(self, other):
        self.cuda.log.append(f"{self.name} waits for {other.name}")

    def record_event(self):
        return SimpleNamespace(query=lambda: self.cuda.has_caught_up, synchronize=self.wait)

    def wait(self):
        self.cuda.waits += 1


@pytest.fixture
def cuda(monkeypatch):
    cuda = SimpleNamespace(log=[], uses=set(), stream="a", waits=0)
    cuda.is_capturing, cuda.has_caught_up = False, True
    run, to = interpreter.run, torch.Tensor.to

    def launch(function, grid, arguments, constants):
        cuda.log.append(f"launch on {cuda.stream}")
        arguments = list(arguments)
        cuda.repeat = lambda: run(function, grid, arguments, constants)
        cuda.repeat()

    monkeypatch.setattr(interpreter, "run", launch)
    monkeypatch.setattr(streams, "stream_handle", lambda _: cuda.stream)
    monkeypatch.setattr(streams, "current_stream", lambda _: Stream(cuda.stream, cuda))
    monkeypatch.setattr(streams, "is_capturing", lambda _: cuda.is_capturing)
    monkeypatch.setattr(streams, "capture_test", lambda _: lambda: cuda.is_capturing)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, *a, **k: to(x, *a, **k | {"copy": True}))
    monkeypatch.setattr(
        torch.Tensor, "record_stream", lambda x, s: cuda.uses.add((x.data_ptr(), s.name))
    )
    with tv.use_backend(tv.Device("triton", "cpu", TritonBackend("cpu"))):
        yield cuda


@pytest.fixture(autouse=True)
def _checked_interpreter():
    """It knows only the index record of the usual device."""


def test_a_stream_that_takes_over_waits_for_the_last(cuda):
    x = tv.asarray([1.0, 2.0])
    pending = x * 2
    cuda.stream = "b"
    tv.evaluate(pending, pending + 1)
    cuda.stream = "a"
    assert tv.argsort(pending).tolist() == [0, 1]
    assert cuda.log == ["b waits for a", "launch on b", "a waits for b"]
    memories = [each._array.memory.address for each in (x, pending)]
    assert {(memories[0], "b"), (memories[1], "a")} <= cuda.uses


def test_a_replay_waits_too_and_one_stream_never_does(cuda):
    x, double = tv.asarray([1.0, 2.0]), tv.compile(lambda x: x * 2)
    for _ in range(3):
        double(x).tolist()
    assert (set(cuda.log), cuda.uses) == ({"launch on a"}, set())
    cuda.stream = "b"
    double(x)
    assert cuda.log[-2:] == ["b waits for a", "launch on b"]


def test_lookups_wait_only_once_the_device_is_far_behind(cuda, monkeypatch):
    x, index = tv.asarray([1j, 2j]), tv.asarray([1])

    def look_up(times):
        with monkeypatch.context() as patch:
            patch.setattr(interpreter, "run", lambda *_: None)  # which would be slow
            for _ in range(times):
                tv.evaluate(x[index])

    tv.evaluate(wrong := x[index + 1])
    look_up(1100)
    assert not cuda.waits
    cuda.has_caught_up = False
    look_up(900)
    assert not cuda.waits
    look_up(200)
    tv.evaluate(last := x[index])
    assert cuda.waits
    assert last.tolist() == [2j]
    with pytest.raises(IndexError, match="index 2"):
        wrong.tolist()


def test_a_lookup_in_a_users_graph_is_checked_at_each_of_its_runs(cuda):
    x, index = tv.asarray([1.0, 2.0]), tv.asarray([1])
    outside = torch.from_dlpack(index)
    cuda.stream, cuda.is_capturing = "b", True
    picked = x[index]
    replay = cuda.repeat
    cuda.stream, cuda.is_capturing = "a", False
    assert cuda.log == ["launch on b"]
    assert picked.tolist() == [2]
    outside[0] = 5
    replay()
    assert x[tv.asarray([0])].tolist() == [1]
    with pytest.raises(IndexError, match="index 5"):
        picked.tolist()


@pytest.mark.parametrize("make", [lambda x: x * 2, lambda x: tv.flip(x + 1)[:1]])
def test_work_from_before_a_users_capture_stays_out_of_it(cuda, make):
    x = tv.asarray([[1.0, 2.0], [3.0, 4.0]])
    expected, pending = make(x).tolist(), make(x)
    cuda.log.clear()
    cuda.stream, cuda.is_capturing = "b", True
    with pytest.raises(tv.BackendError, match="call evaluate on it before the capture"):
        pending @ x
    assert not cuda.log
    tv.evaluate(tv.sum(x * 3 + 1, axis=0))
    assert cuda.log == ["launch on b"]
    cuda.stream, cuda.is_capturing = "a", False
    assert pending.tolist() == expected


def test_only_a_stream_other_than_the_default_is_asked_whether_it_captures(monkeypatch):
    handles = {1: 0}
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", handles.get, raising=False)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    is_capturing = streams.capture_test(torch.device("cuda:1"))
    assert not is_capturing()
    handles[1] = 0x7F00
    assert is_capturing()
