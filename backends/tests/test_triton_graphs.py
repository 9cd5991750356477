"""Hot plans through graphs: CUDA's on a GPU, and a stand-in in the interpreter."""

import contextlib
import functools
import gc
import itertools
import weakref
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import trivet as tv
from trivet.backend import registry
from trivet.fusion.run import graphs as graph_runs
from trivet.fusion.run.calls import LibraryCalls
from trivet_torch import streams
from trivet_torch.index_record import IndexRecord
from trivet_triton import interpreter
from trivet_triton.backend import TritonBackend
from trivet_triton.graphs import CudaGraphs


class FrozenWork(TorchDispatchMode):
    """Like a CUDA graph, it runs no kernel at first, and then repeats them on the same memory."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            pytest.fail("a value was read during a capture")
        results = operation(*args, **kwargs or {})
        self.steps.append(functools.partial(self.repeat, operation, args, kwargs or {}, results))
        return results

    @staticmethod
    def repeat(operation, args, kwargs, results):
        if operation is not torch.ops.aten.empty.memory_format:
            for old, new in zip(tree_leaves(results), tree_leaves(operation(*args, **kwargs))):
                if old is not None and old.data_ptr() != new.data_ptr():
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
    captures = replays = copies = 0

    def copy(self, *arguments):
        self.copies += 1
        super().copy(*arguments)

    def capture(self, launches):
        on_gpu = self._record.words.is_cuda
        replay = super().capture(launches) if on_gpu else freeze_on_the_host(launches)
        self.captures += 1

        def counted():
            self.replays += 1
            replay()

        return counted


@pytest.fixture
def graphs(triton_device, monkeypatch, allocations):
    """A new device, on which three plain runs make a plan hot, since the interpreter is slow."""
    made = []

    def graphs_for(record):
        allocations[id(record.words)] = record.words
        made.append(CountingGraphs(record))
        return made[0]

    monkeypatch.setattr("trivet_triton.backend.graphs_for", graphs_for)
    monkeypatch.setattr(graph_runs, "_HOT_RUNS", 3)
    device = tv.Device("triton", triton_device.name, TritonBackend(triton_device.name))
    device.backend._library.on_host = False  # or it would read values, which no capture can
    monkeypatch.setitem(registry._devices, str(device), device)
    with tv.use_backend(device):
        yield made[0]


def evaluated(step):
    """In place of `compile`: the step as it is, and then a start of its work."""

    def call(*args):
        results = step(*args)
        tv.evaluate(*results)
        return results

    return call


def plainly(step):
    """Under a profile, launches go one by one."""

    def call(*args):
        with tv.profile():
            return evaluated(step)(*args)

    return call


with_and_without_compile = pytest.mark.parametrize("wrap", [tv.compile, evaluated])


def decoder(seed=0):
    """A step of many launches that reads weights, writes a cache and checks an index."""
    rng = np.random.default_rng(seed)
    table, weights = tv.asarray(rng.normal(size=(9, 6))), tv.asarray(rng.normal(size=(6, 6)))
    cache, rows = tv.zeros((40, 6)), tv.asarray([[1.0], [2.0]])  # two rows take the library

    def step(token, position, scale=1.0):
        x = table[token] * scale * rows
        for _ in range(4):
            x = tv.tanh(x @ weights)
        cache[position] = x[:1]
        return tv.argmax((x + tv.mean(cache, axis=0)) @ table.T, axis=1)[:1], position + 1

    return step, weights, cache


def decode(step, count, between=lambda number: 1.0):
    token, position, tokens = tv.asarray([3]), tv.asarray([0]), []
    for number in range(count):
        token, position = step(token, position, between(number))
        tokens.append(token)
    return tv.concat(tokens).tolist()


@with_and_without_compile
def test_a_graph_gives_the_plain_results_and_overwrites_none(graphs, wrap):
    (step, _, cache), (plain, _, plain_cache) = decoder(), decoder()
    assert decode(wrap(step), 12) == decode(plainly(plain), 12)
    np.testing.assert_array_equal(cache.numpy(), plain_cache.numpy())
    assert graphs.captures == 1
    assert graphs.replays >= 7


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

    (tokens, sums), (expected, expected_sums) = run(tv.compile), run(plainly)
    assert tokens == expected
    np.testing.assert_allclose(sums, expected_sums, rtol=1e-12)
    assert graphs.replays >= 10


@with_and_without_compile
def test_a_changing_learning_rate_keeps_one_graph(graphs, wrap):
    def train(wrap):
        rng = np.random.default_rng(0)
        weights = [tv.asarray(rng.normal(size=(4, 4))) for _ in range(2)]
        x = tv.asarray(rng.normal(size=(3, 4)))

        def step(rate):
            loss, gradients = tv.value_and_grad(
                lambda w: tv.mean(tv.tanh(tv.tanh(x @ w[0]) @ w[1]) ** 2)
            )(weights)
            for weight, gradient in zip(weights, gradients):
                weight -= rate * gradient
            return loss, *weights

        step = wrap(step)
        return [step(1 / count)[0].item() for count in range(1, 13)], tv.stack(weights).tolist()

    assert train(wrap) == train(plainly)
    assert graphs.captures == 1
    assert graphs.replays >= 6


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        (tv.float32, [0.1, -0.0, 1e-40, tv.inf]),
        (tv.bfloat16, [0.1, 3.0]),
        (tv.float64, [0.1, 1e300]),
        (tv.int8, [-128, 127]),
        (tv.uint64, [2**64 - 1, 2**63]),
        (tv.int64, [-(2**63), 2**53 + 1]),
        (tv.bool, [True, False]),
    ],
)
def test_numbers_reach_a_graph_unchanged(graphs, dtype, numbers):
    buffer = tv.asarray(np.zeros((8, 3)), dtype=dtype)

    def fill(number):
        for row in range(8):
            buffer[row, row % 3] = number
        return (buffer,)

    for number in [numbers[-1]] * 4 + numbers:
        evaluated(fill)(number)
        assert buffer.numpy()[7, 1].tobytes() == np.array(number, dtype.numpy).tobytes()
    assert graphs.replays >= len(numbers)


def test_large_inputs_of_kernels_move_without_a_copy(graphs):
    def smooth(xp, x):
        for at in range(8):
            x[at + 1] = x[at] * 2 + 1
        return (x,)

    inputs = [np.full((9, 1 << 14), float(number)) for number in range(6)]
    results = [evaluated(smooth)(tv, tv.asarray(x))[0] for x in inputs]
    for got, x in zip(results, inputs):
        np.testing.assert_array_equal(got.numpy(), smooth(np, x)[0])
    assert (graphs.captures, graphs.copies) == (1, 0)


@pytest.mark.parametrize("grows", [False, True])
def test_a_cache_position_moves_and_a_librarys_growing_part_runs_between_graphs(graphs, grows):
    def run(wrap):
        rng = np.random.default_rng(0)
        weights, cache = tv.asarray(rng.normal(size=(4, 4))), tv.asarray(np.zeros((40, 4)))

        def step(x, position):
            for _ in range(2):
                for _ in range(4):
                    x = tv.tanh(x @ weights)
                cache[position] = x[0]
                seen = cache[: position + 1] if grows else cache
                x = x @ seen.T @ seen
            return (x,)

        x = tv.asarray(np.ones((2, 4)))
        for position in range(16, 28):
            (x,) = wrap(step)(x, position)
        return x.tolist(), cache.tolist()

    assert run(evaluated) == run(plainly)
    assert graphs.captures == 1 + grows
    assert graphs.replays >= 4 * graphs.captures


@pytest.mark.parametrize("lengths", [range(65, 75), [*range(70, 65, -1), 127, 65, 99]])
def test_attention_over_a_growing_cache_is_in_the_graph(graphs, lengths):
    rng = np.random.default_rng(0)
    cache = rng.normal(size=(1, 2, 128, 4))

    def step(x, cache, length):
        for _ in range(3):
            x = tv.nn.attention(x, cache[:, :, :length], cache[:, :, :length])
        return x, tv.sum(x * cache[:, :, :length], axis=-1)

    for length in lengths:
        arrays = rng.normal(size=(1, 2, 1, 4)), cache
        results = evaluated(step)(*map(tv.asarray, arrays), length)
        expected = step(*[tv.asarray(each, device="numpy") for each in arrays], length)
        for got, wanted in zip(results, expected):
            np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-10)
    assert graphs.captures == 1
    assert graphs.replays >= len(lengths) - 4


def test_work_that_outgrows_its_graph_gets_another(graphs):
    def step(x):
        for _ in range(8):
            x = x * 0.5 + x[1]
            x[0] = 1
        return (x,)

    for length in [*range(40, 46), *range(3000, 3009), 50]:
        array = np.arange(length) * 1.0
        assert evaluated(step)(tv.asarray(array))[0].tolist() == step(array)[0].tolist()
    assert graphs.captures == 2
    assert graphs.replays >= 5


def chain(x, weights):
    return (functools.reduce(lambda y, _: tv.tanh(y @ weights), range(4), x),)


def test_large_operands_of_a_library_that_move_make_no_graph(graphs, monkeypatch):
    monkeypatch.setattr(graph_runs, "_MOST_COPIED_BYTES", 64)
    x, weights = tv.asarray(np.ones((2, 4))), [tv.asarray(np.eye(4) * n) for n in range(6)]
    for each in weights:
        assert evaluated(chain)(x, each)[0].tolist() == plainly(chain)(x, each)[0].tolist()
    assert graphs.captures == 0


def test_large_temporaries_make_no_graph(graphs, monkeypatch):
    monkeypatch.setattr("trivet.fusion.run.segments._MOST_HELD_BYTES", 500)
    x = tv.asarray(np.eye(4))
    for _ in range(5):
        evaluated(chain)(x, x)
    assert graphs.captures == 0


def test_a_call_that_the_library_declines_stays_out_of_graphs(graphs):
    x, value = tv.asarray(np.eye(4)), tv.asarray(np.ones((1, 1, 4, 3)))

    def step():
        query = chain(x, x)[0][None, None]
        return (tv.nn.attention(query, query, value, scale=-1.0),)

    for _ in range(5):
        np.testing.assert_allclose(evaluated(step)()[0].numpy(), 1)
    assert graphs.captures == 0


def test_a_users_capture_gets_the_launches_themselves(graphs, monkeypatch):
    x = tv.asarray(np.eye(4))
    expected = [evaluated(chain)(x, x)[0].tolist() for _ in range(5)].pop()
    counts = graphs.captures, graphs.replays
    with monkeypatch.context() as patch:
        patch.setattr(streams, "is_capturing", lambda _: True)
        (result,) = evaluated(chain)(x, x)
    assert result.tolist() == expected
    assert (graphs.captures, graphs.replays) == counts == (1, 2)


def test_an_idle_graph_gives_up_its_place(graphs, monkeypatch):
    monkeypatch.setattr(graph_runs, "_MOST_GRAPHS", 1)
    monkeypatch.setattr(graph_runs, "_IDLE_RUNS", 6)
    old, new = tv.asarray(np.eye(4)), tv.asarray(np.eye(4, dtype=np.float32))
    captures = []
    for x, runs in ((old, 4), (new, 4), (new, 7), (old, 1)):
        for _ in range(runs):
            evaluated(chain)(x, x)
        captures.append(graphs.captures)
    assert (captures, graphs.replays) == ([1, 1, 2, 2], 2)


def test_memory_that_runs_out_before_a_replay_loses_no_work(graphs, monkeypatch):
    x = tv.asarray(np.eye(4))
    expected = [evaluated(chain)(x, x)[0].tolist() for _ in range(5)].pop()
    (result,) = chain(x, x)
    refusal = mock.Mock(side_effect=torch.OutOfMemoryError("out of memory"))
    with monkeypatch.context() as patch:
        patch.setattr(torch, "empty", refusal)
        patch.setattr(LibraryCalls, "natively", refusal)  # or a second try would need no memory
        with pytest.raises(MemoryError):
            tv.evaluate(result)
    assert result.tolist() == expected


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

    results = [
        step(tv.asarray([0, 7 if call == 8 else 1]), tv.asarray([call])) for call in range(11)
    ]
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
    memory = weakref.ref(x._array.memory)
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

    pool, used = itertools.cycle(range(32)), []
    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": lambda: SimpleNamespace(cuda_stream=next(pool)),
        "device": contextlib.nullcontext,
        "stream": contextlib.nullcontext,
        "graph": lambda _, stream, **__: contextlib.nullcontext(used.append(stream.cuda_stream)),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    graphs = CudaGraphs(IndexRecord(torch.device("cpu")))
    live = [graphs.capture(list) for _ in range(33)]
    assert live.pop() is None
    del live[5]
    assert graphs.capture(list)
    assert used == [*range(32), 5]
