"""Compiled functions through graphs: CUDA's on a GPU, and a stand-in in the interpreter."""

import contextlib
import functools
import gc
import itertools
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import trivet as tv
from trivet_torch.index_record import IndexRecord
from trivet_triton import interpreter
from trivet_triton.graphs import CudaGraphs


class FrozenWork(TorchDispatchMode):
    """Like a CUDA graph, it runs no kernel at first, and then repeats them on the same memory."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        results = operation(*args, **kwargs or {})
        self.steps.append(functools.partial(self.repeat, operation, args, kwargs or {}, results))
        return results

    @staticmethod
    def repeat(operation, args, kwargs, results):
        if operation is not torch.ops.aten.empty.memory_format:
            for old, new in zip(tree_leaves(results), tree_leaves(operation(*args, **kwargs))):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    def note_launch(self, function, grid, arguments, constants, run=interpreter.run):
        self.steps.append(functools.partial(run, function, grid, list(arguments), constants))


def freeze_on_the_host(launches):
    work = FrozenWork()
    with pytest.MonkeyPatch.context() as patch, work:
        patch.setattr(interpreter, "run", work.note_launch)
        launches()
    return lambda: [step() for step in work.steps]


class CountingGraphs(CudaGraphs):
    captures = replays = 0

    def capture(self, launches):
        on_gpu = self._record.words.is_cuda
        replay = super().capture(launches) if on_gpu else freeze_on_the_host(launches)
        self.captures += 1

        def counted():
            self.replays += 1
            replay()

        return counted


@pytest.fixture
def graphs(triton_device, monkeypatch):
    backend = triton_device.backend
    monkeypatch.setattr(backend, "freezer", CountingGraphs(backend._library.index_record))
    return backend.freezer


def decoder(seed=0):
    """A step of many launches that reads weights, writes a cache and checks an index."""
    rng = np.random.default_rng(seed)
    table, weights = tv.asarray(rng.normal(size=(9, 6))), tv.asarray(rng.normal(size=(6, 6)))
    cache = tv.zeros((40, 6))

    def step(token, position, scale=1.0):
        x = table[token] * scale
        for _ in range(4):
            x = tv.tanh(x @ weights)
        cache[position] = x
        return tv.argmax((x + tv.mean(cache, axis=0)) @ table.T, axis=1), position + 1

    return step, weights, cache


def decode(step, count, between=lambda number: 1.0):
    token, position, tokens = tv.asarray([3]), tv.asarray([0]), []
    for number in range(count):
        token, position = step(token, position, between(number))
        tokens.append(token)
    return tv.concat(tokens).tolist()


def test_a_graph_gives_the_plain_results_and_overwrites_none(graphs):
    (step, _, cache), (plain, _, plain_cache) = decoder(), decoder()
    assert decode(tv.compile(step), 20) == decode(plain, 20)
    np.testing.assert_allclose(cache.numpy(), plain_cache.numpy(), rtol=1e-12)
    assert graphs.captures == 1
    assert graphs.replays >= 14


def test_changes_between_calls_are_seen(graphs):
    def run(wrap):
        step, weights, cache = decoder()
        sums = []

        def between(number):
            if number == 8:
                weights[0] = 1  # the same address
            if number == 12:
                weights[...] = weights * 0.5  # another address
            if number % 5 == 0:
                sums.append(tv.sum(cache * 1))  # pending while the step writes
            return 2.0 if number in (18, 24) else 1.0

        return decode(wrap(step), 30, between), tv.stack(sums).numpy()

    (tokens, sums), (expected, expected_sums) = run(tv.compile), run(lambda step: step)
    assert tokens == expected
    np.testing.assert_allclose(sums, expected_sums, rtol=1e-12)
    assert graphs.replays >= 10


def test_a_changing_float_makes_no_graph(graphs):
    step, *_ = decoder()
    assert decode(tv.compile(step), 10, float) == decode(decoder()[0], 10, float)
    assert graphs.captures == 0


def test_a_bad_index_in_a_graph_is_raised_and_writes_nothing(graphs):
    step, _, cache = decoder()
    step = tv.compile(step)
    decode(step, 8)
    before, replays = cache.tolist(), graphs.replays
    token, _ = step(tv.asarray([1]), tv.asarray([40]), 1.0)
    with pytest.raises(IndexError, match="index 40 is out of range"):
        token.tolist()
    assert (cache.tolist(), graphs.replays) == (before, replays + 1)


def test_a_graph_fails_only_the_call_with_the_bad_lookup(graphs):
    table, weights = tv.asarray(np.eye(3)), tv.asarray(np.eye(3))

    @tv.compile
    def step(i, other):
        return functools.reduce(lambda y, _: tv.tanh(y @ weights), range(4), table[i]), other + 1

    results = [step(tv.asarray([7 if call == 8 else 1]), tv.asarray([call])) for call in range(11)]
    assert graphs.replays >= 4
    for call, (picked, other) in [*enumerate(results)] * 2:
        assert other.item() == call + 1
        with pytest.raises(IndexError) if call == 8 else contextlib.nullcontext():
            assert picked.tolist() == results[0][0].tolist()


def test_a_graph_keeps_no_argument_alive(graphs):
    step = tv.compile(lambda x: functools.reduce(lambda y, _: tv.tanh(y @ x), range(5), x))
    x = tv.asarray(np.eye(4))
    for _ in range(6):
        step(x)
    memory = weakref.ref(x._array.node.memory)
    del x
    gc.collect()
    assert (graphs.captures, memory()) == (1, None)


def test_a_graph_from_inference_mode_runs_outside_it(graphs):
    step, plain = tv.compile(decoder()[0]), decoder()[0]
    with torch.inference_mode():
        assert decode(step, 8) == decode(plain, 8)
    replays = graphs.replays
    assert decode(step, 8) == decode(plain, 8)
    assert graphs.replays > replays > 0


def test_no_garbage_is_collected_during_a_capture(graphs):
    states, x = [], torch.zeros(1, device=graphs._record.words.device)
    assert graphs.freeze(lambda: states.append((gc.isenabled(), x.add_(1))), 0)
    assert (states[0][0], gc.isenabled()) == (False, True)


def test_no_two_live_graphs_share_a_stream(monkeypatch):
    class Graph:
        def replay(self):
            pass

    pool, streams = itertools.cycle(range(32)), []
    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": lambda: SimpleNamespace(cuda_stream=next(pool)),
        "device": contextlib.nullcontext,
        "stream": contextlib.nullcontext,
        "graph": lambda _, stream, **__: contextlib.nullcontext(streams.append(stream.cuda_stream)),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    graphs = CudaGraphs(IndexRecord(torch.device("cpu")))
    live = [graphs.capture(list) for _ in range(33)]
    assert live.pop() is None
    del live[5]
    assert graphs.capture(list)
    assert streams == [*range(32), 5]
