import sys

import pytest

import trivet as tv
from trivet_conformance import usable_devices

from . import models
from .command import main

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
