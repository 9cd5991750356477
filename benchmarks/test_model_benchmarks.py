import sys
from unittest import mock

import pytest

import trivet as tv
from examples.gpt2 import GPT2
from trivet_conformance import usable_devices

from . import compiled_models, host_time, models
from .command import main
from .workload import Draw

DEVICES = usable_devices()
QUICK = ["--size", "tiny", "--seconds", "0", "--peer", "torch"]


@pytest.mark.parametrize("row", models.ROWS)
@pytest.mark.parametrize("device", DEVICES)
def test_both_models_give_the_same(device, row):
    with tv.use_backend(device) as chosen:
        assert len(models.checked_calls(row, chosen, 0, "tiny")) == 2


def test_a_row_has_times_and_memory(capsys):
    main([*QUICK, "-k", models.TRAINING])
    name, *cells = capsys.readouterr().out.strip().splitlines()[-1].strip("| ").split("|")
    assert name.strip() == models.TRAINING
    assert [cell.strip()[-1] for cell in cells[2::3]] == [
        "x",
        "x" if sys.platform == "linux" else "-",
    ]


def test_guards_are_timed_beside_the_step(capsys):
    main([*QUICK, "--guards"])
    assert capsys.readouterr().out.strip().endswith("% |")


def test_a_wrong_update_is_not_timed(monkeypatch):
    train = models.train
    monkeypatch.setattr(models, "train", lambda model, tokens, rate: train(model, tokens, 0.0))
    with pytest.raises(SystemExit, match="different results"):
        main([*QUICK, "-k", models.TRAINING])


def test_decoding_takes_one_flush_a_token_and_a_growing_cache_no_new_plans(monkeypatch):
    pytest.importorskip("triton")
    with host_time.without_launches() as device:
        runner, decode = device.backend.runner, host_time.decoder(0)
        for _ in range(3):
            decode()
        plans = runner.plans_made
        assert plans < host_time.DECODER.new_tokens / 2
        monkeypatch.setattr(runner, "run", flushes := mock.Mock(wraps=runner.run))
        decode()
        assert (flushes.call_count, runner.plans_made) == (host_time.DECODER.new_tokens, plans)


def test_decoding_that_reads_no_token_soon_plans_one_at_a_time(monkeypatch):
    """A plan of many tokens would be made anew whenever one of them needed other kernels."""
    pytest.importorskip("triton")
    scale, planned = host_time.DECODER, []
    with host_time.without_launches() as device:
        runner = device.backend.runner

        def new_plan(ending, tape, reports, original=runner._new_plan):
            planned.append(tape.position.writes // (2 * scale.layers))
            return original(ending, tape, reports)

        monkeypatch.setattr(runner, "_new_plan", new_plan)
        weights = dict(models.random_weights(scale, Draw(0, "tiny", "decoding")))
        model = GPT2(tv.tree_map(tv.asarray, weights), scale.layers, scale.heads)
        tv.evaluate(*model.generate(tv.asarray([[1, 2, 3]]), 30))
    assert max(planned[2:]) == 1


@pytest.fixture
def graphs(monkeypatch):
    """Mocks that count the captures and the replays that a GPU would be asked for."""
    pytest.importorskip("triton")
    from trivet_triton.graphs import CudaGraphs

    replay = mock.Mock()
    capture = mock.Mock(side_effect=lambda launches: launches() or replay)
    monkeypatch.setattr(CudaGraphs, "capture", capture)
    monkeypatch.setattr("trivet_triton.backend.graphs_for", CudaGraphs)
    return capture, replay


@pytest.mark.parametrize("layers", [6, 12])
def test_compiled_decoding_is_one_graph(graphs, layers):
    (capture, replay), scale = graphs, host_time.DECODER._replace(layers=layers)
    with host_time.without_launches():
        weights = dict(models.random_weights(scale, Draw(0, "tiny", "decoding")))
        model = GPT2(tv.tree_map(tv.asarray, weights), layers, scale.heads)
        compiled_models.decoder()(model, tv.asarray([[1, 2, 3]]), 30)
    assert capture.call_count == 1
    assert replay.call_count >= 18


def test_plain_decoding_is_one_graph_a_token(graphs):
    (capture, replay), scale, start = graphs, host_time.DECODER, mock.Mock()
    with mock.patch.object(host_time, "do_nothing", start), host_time.without_launches():
        decode = host_time.decoder(0)
        for _ in range(4):
            decode()
        replay.reset_mock(), start.reset_mock(), decode()
    # Each power of two of the cache's length has a graph, but for the first, which pass too soon.
    assert capture.call_count <= scale.context.bit_length()
    plain = scale.new_tokens - replay.call_count
    assert 0 <= plain <= 4
    assert start.call_count <= plain * (11 * scale.layers + 4) + 2 * scale.layers
