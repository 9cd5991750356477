"""The harness runs and checks what it times. Nothing here asserts a time."""

import dataclasses
import math
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import trivet as tv
from trivet_conformance import usable_devices

from . import compiled_models, growth, models, small_calls, small_loops, staging
from .command import main
from .families import FAMILIES, labelled
from .workload import Draw

DEVICES = usable_devices()
FAST_DEVICES = [device for device in DEVICES if device in ("numpy:cpu", "torch:cpu", "numba:cpu")]
QUICK = ["--size", "tiny", "--seconds", "0"]


def first_cells(output):
    return [line.split("|")[1].strip() for line in output.splitlines() if line.startswith("|")]


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "programs"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_family_has_a_row_for_each_workload(device, family, capsys):
    main([*QUICK, "--backend", device, "-k", f"{family}: "])
    labels = [f"{family}: {workload.name}" for workload in FAMILIES[family]]
    assert first_cells(capsys.readouterr().out)[2:] == [*labels, "geometric mean"]


@pytest.mark.parametrize("name", [program.name for program in FAMILIES["programs"]])
@pytest.mark.parametrize("device", FAST_DEVICES)
def test_a_program_gives_numpys_result(device, name, capsys):
    main([*QUICK, "--backend", device, "-k", f"programs: {name}"])
    assert first_cells(capsys.readouterr().out)[2:-1] == [f"programs: {name}"]


@pytest.mark.parametrize("program", FAMILIES["programs"], ids=lambda program: program.name)
def test_a_program_leaves_its_inputs_for_the_next_run(program):
    used, fresh = (program.inputs(Draw(0, "tiny", program.name)) for _ in range(2))
    program.numpy(np, *used)
    np.testing.assert_equal(used, fresh)


@pytest.mark.parametrize("device", FAST_DEVICES)
def test_overhead_has_each_call_and_loop(device, monkeypatch, capsys):
    monkeypatch.setattr(small_loops, "TRIANGLES", dict.fromkeys(small_loops.TRIANGLES, 12))
    monkeypatch.setattr(small_loops, "STEPS", 3)
    calls, loops = [call.name for call in small_calls.CALLS], small_loops.labels()
    main([*QUICK, "--backend", device, "-k", "|".join(calls + loops)])
    tables = capsys.readouterr().out.split("\n\n")[1:3]
    assert [first_cells(table)[2:] for table in tables] == [[*calls, "median", "most"], loops]


def test_overhead_has_the_import(capsys):
    main([*QUICK, "-k", "overhead: import"])
    assert "ms on top of NumPy" in capsys.readouterr().out


def test_a_further_filter_narrows_the_rows(capsys):
    main([*QUICK, "-k", "overhead", "-k", "sort|astype"])
    rows = first_cells(capsys.readouterr().out)[2:-2]
    assert rows == ["overhead: astype", "overhead: sort"]


def test_a_small_call_meets_no_shape_twice_but_the_repeated_one(monkeypatch):
    shapes, lengths = Counter(), Counter()

    def noting(xp, x, vector):
        if xp is tv:
            shapes[x.shape] += 1
            lengths[vector.shape] += 1
        return x

    monkeypatch.setattr(small_calls, "CALLS", [small_calls.call("noting", noting)])
    main(["-k", "overhead: noting"])
    for counts in shapes, lengths:
        (_, repeats), (_, most_of_the_others) = counts.most_common(2)
        assert min(repeats, len(counts)) > 4096
        assert most_of_the_others == 1
    assert max(map(math.prod, shapes)) < 1000


def test_a_triangle_is_timed_once_at_each_element(monkeypatch):
    visits = Counter()

    def noting(a, rows):
        if isinstance(a, tv.Tensor) and len(a) == 100:
            visits.update(rows)
        return a

    monkeypatch.setattr(small_loops, "STATEMENTS", {"noting": noting})
    main([*QUICK, "-k", "noting, 100 rows"])
    assert visits == Counter(range(100))


@pytest.mark.parametrize("wrong", [lambda tv, x: x + 0.01, lambda tv, x: x.astype(tv.float64)])
def test_a_wrong_small_call_is_not_timed(wrong, monkeypatch):
    monkeypatch.setattr(
        small_calls, "CALLS", [small_calls.call("same", wrong, numpy=lambda np, x: x)]
    )
    with pytest.raises(SystemExit, match="same: trivet gives a wrong result"):
        main([*QUICK, "-k", "overhead: same"])


def test_a_wrong_loop_is_not_timed(monkeypatch):
    def forgetful(a, rows):
        return a if isinstance(a, tv.Tensor) else a + 1

    monkeypatch.setattr(small_loops, "STATEMENTS", {"forgetful": forgetful})
    monkeypatch.setattr(tv.nn, "sigmoid", tv.tanh)
    for row in "forgetful", "LSTM":
        with pytest.raises(SystemExit, match=f"{row}.*: trivet gives a wrong result"):
            main([*QUICK, "-k", "overhead", "-k", row])


def test_a_wrong_result_is_not_timed(monkeypatch):
    tril = FAMILIES["masks"][0]
    wrong = dataclasses.replace(tril, trivet=lambda tv, x: tv.triu(x))
    monkeypatch.setitem(FAMILIES, "masks", [wrong])
    with pytest.raises(SystemExit, match="tril: trivet gives a wrong result"):
        main([*QUICK, "-k", "tril"])


def test_a_peer_that_cannot_run_a_workload_is_left_out(monkeypatch, capsys):
    tril = FAMILIES["masks"][0]
    monkeypatch.setitem(FAMILIES, "masks", [dataclasses.replace(tril, not_for=("numpy",))])
    main([*QUICK, "-k", "masks: "])
    *_, row, mean = capsys.readouterr().out.strip().splitlines()
    assert row.replace(" ", "").endswith("|-|-|")
    assert mean.replace(" ", "").endswith("|-|")


def test_numexpr_runs_the_rows_that_it_can_spell(capsys):
    main([*QUICK, "--peer", "numexpr", "-k", "compare: |index: |masks: |chains: |normalising: "])
    rows = [
        line.split("|") for line in capsys.readouterr().out.splitlines() if line.startswith("|")
    ][2:-1]
    timed = {row[1].strip() for row in rows if row[-2].strip() != "-"}
    assert timed == {label for label, workload in labelled().items() if workload.numexpr}


def test_the_chart_names_each_chosen_row_and_peer(tmp_path):
    chart = tmp_path / "speedups.svg"
    main([*QUICK, "-k", "compare: |masks: tril", "--peer", "torch", "--chart", str(chart)])
    texts = [text.text for text in ElementTree.parse(chart).findall(".//{*}text")]
    assert {"range check", "x > 0.5", "tril", "geometric mean"} <= set(texts)
    assert [text.split()[0] for text in texts[-2:]] == ["numpy", "torch"]


def test_a_filter_that_matches_nothing_fails():
    with pytest.raises(SystemExit, match="no row's name contains 'abacus'"):
        main(["-k", "abacus"])


@pytest.mark.parametrize("row", ["masks: tril", "first call: range check on 40 lengths"])
def test_first_calls(row, capsys):
    main([*QUICK, "--first-call", "-k", row])
    assert first_cells(capsys.readouterr().out)[2:] == [row]


def test_growth(capsys):
    main([*QUICK, "--growth"])
    assert first_cells(capsys.readouterr().out)[2:] == list(growth.PROGRAMS)


@pytest.mark.parametrize(
    ("option", "row"), [("--scan", "scan, 20 steps"), ("--checkpoint", "plain")]
)
def test_staging(capsys, monkeypatch, option, row):
    monkeypatch.setattr(staging, "in_new_process", lambda function, *args: function(*args))
    main([*QUICK, option])
    assert row in first_cells(capsys.readouterr().out)


def test_host_time(capsys):
    pytest.importorskip("triton")
    main([*QUICK, "--host-time", "-k", "compare: "])
    assert first_cells(capsys.readouterr().out)[2:] == ["compare: range check", "compare: x > 0.5"]


def test_host_time_leaves_out_the_rows_that_need_their_values(capsys):
    main([*QUICK, "--host-time", "-k", "linalg: solve"])
    assert "reads values" in capsys.readouterr().out


@pytest.mark.parametrize("device", [device for device in DEVICES if "numpy" not in device])
def test_compiled_models(device, monkeypatch):
    # Inductor's code would take minutes to build, and is not what is tested.
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    monkeypatch.setattr(torch.compiler, "cudagraph_mark_step_begin", lambda: None)
    with tv.use_backend(device) as opened:
        _, *rows = compiled_models.table(list(models.ROWS), "max-autotune", opened, 0, "tiny", 0)
    assert [row[0] for row in rows] == list(models.ROWS)
