import itertools

import numpy as np
import pytest
import torch

import trivet as tv
from benchmarks.cpu_models.in_torch import copy_of
from examples import train_transformer as example
from trivet_conformance import usable_devices

STEPS = 20


def new_run():
    model = example.Transformer.new(tv.random.key(0), 11, 4, 8, 1, 2)
    return example.Run(model, example.new_optimizer(STEPS).init(model), tv.random.key(1))


def losses(run, count=None):
    text, optimizer = tv.arange(50) * 3 % 11, example.new_optimizer(STEPS)
    return list(itertools.islice(example.train(run, optimizer, text, STEPS), count))


@pytest.fixture(scope="module")
def torchs_losses():
    run, schedulers = new_run(), torch.optim.lr_scheduler
    model = copy_of(tv.tree_map(np.asarray, run.model))
    matrices, vectors = ([w for w in model.parameters() if w.ndim == n] for n in (2, 1))
    groups = [{"params": matrices}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, example.PEAK_RATE, weight_decay=example.WEIGHT_DECAY)
    parts = schedulers.LinearLR(optimizer, 0.5, 1, 1), schedulers.CosineAnnealingLR(optimizer, 18)
    schedule, values = schedulers.SequentialLR(optimizer, parts, [2]), []
    for step in range(STEPS):
        batch = example.batch_at(step, run.key, tv.arange(50) * 3 % 11, 4)
        (loss := model(torch.from_dlpack(batch))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), example.MAX_NORM)
        optimizer.step(), optimizer.zero_grad(), schedule.step(), values.append(loss.item())
    return values


@pytest.mark.parametrize("device", usable_devices())
def test_training_is_torchs(device, torchs_losses):
    count = 2 if device in ("triton:cpu", "dask:cpu") else STEPS  # they are slow on small work
    with tv.use_backend(device):
        assert losses(new_run(), count) == pytest.approx(torchs_losses[:count], rel=1e-5)


def test_the_command_goes_on_from_its_checkpoint_as_if_it_had_not_stopped(run, tmp_path):
    def trained(name):
        printed = run(__file__, "--steps", 4, "--every", 2, "--checkpoint", tmp_path / name)
        saved = tv.tree_leaves(tv.load(tmp_path / name))
        return printed.splitlines(), [np.asarray(x).tobytes() for x in saved]

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    (_, last), expected = trained("whole")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        save = tv.save
        patch.setattr(tv, "save", interrupted)
        trained("stopped")
    assert trained("stopped") == (["going on from step 2", last], expected)


def test_a_missing_text_and_a_foreign_checkpoint_end_with_a_message(run, tmp_path):
    with pytest.raises(SystemExit, match="No such file"):
        run(tmp_path / "text")
    tv.save(tmp_path / "other", {"w": tv.ones(1)})
    with pytest.raises(SystemExit, match=r"has keys \['w'\]"):
        run(__file__, "--checkpoint", tmp_path / "other")
