import numpy as np
import pytest
import torch

import trivet as tv
from benchmarks.cpu_models.in_torch import copy_of
from examples.train_unet import UNet, discs, train


def test_training_is_torchs():
    with tv.default_dtype(tv.float32):
        model, key = UNet.new(tv.random.key(0), 1, [8, 8]), tv.random.key(1)
        ours = [value.item() for _, value in train(model, key, 4)]
        batches = [discs(tv.random.fold_in(key, step)) for step in range(4)]
    theirs = copy_of(tv.tree_map(np.asarray, model))
    optimizer = torch.optim.AdamW(theirs.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    for value, batch in zip(ours, batches):
        loss = theirs(*map(torch.from_dlpack, batch))
        assert value == pytest.approx(loss.item(), rel=1e-4)
        loss.backward(), optimizer.step(), optimizer.zero_grad(), schedule.step()


def test_the_command_learns_to_find_the_discs(run):
    assert int(run("--steps", 40, "--backend", "torch:cpu").split()[-1].rstrip("%")) > 70
