import dataclasses

import pytest

from . import workloads
from .command import main
from .peers import operations

QUICK = ["--tiny", "--rounds", "1", "-b", "numpy"]


def test_every_row_agrees_with_torch_and_has_a_speedup_and_a_share(capsys):
    main(QUICK)
    rows = [line.split("|") for line in capsys.readouterr().out.strip().splitlines()[4:-1]]
    assert [row[1].strip() for row in rows] == list(workloads.WORKLOADS)
    assert all(row[4].endswith("x ") and row[5].endswith("% ") for row in rows)


def test_a_wrong_update_is_not_timed(monkeypatch):
    monkeypatch.setattr(workloads, "LEARNING_RATE", 0.0)  # torch keeps the rate that it imported
    with pytest.raises(SystemExit, match="trivet and torch give different results"):
        main([*QUICK, "-k", "transformer"])


def test_a_wrong_cache_is_not_timed(monkeypatch):
    in_trivet = workloads.Decoding.in_trivet
    monkeypatch.setattr(
        workloads.Decoding, "in_trivet", lambda w: in_trivet(dataclasses.replace(w, past=-w.past))
    )
    with pytest.raises(SystemExit, match="trivet and torch give different results"):
        main([*QUICK, "-k", "bfloat16"])


def test_resnet_has_its_published_count_of_operations():
    workload = workloads.make("resnet-18")
    assert operations(workload) / len(workload.inputs[0]) == pytest.approx(2 * 1.814e9, rel=1e-3)


def test_a_name_that_no_row_has_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["-k", "alexnet"])
    assert "resnet-18" in capsys.readouterr().err
