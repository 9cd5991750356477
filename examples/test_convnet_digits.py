import itertools
import re

import numpy as np
import pytest
import torch

import trivet as tv
from examples import convnet_digits as example
from trivet_conformance import usable_devices

DEVICES = usable_devices()
SLOW = ("triton:cpu", "dask:cpu")  # an interpreter, and a scheduler
COMPILED = [device for device in DEVICES if device not in SLOW]


@pytest.fixture(autouse=True)
def _one_thread():
    """On cores that other tests keep busy, small calls spend their time waiting for threads."""
    previous = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(previous)


def first_losses(device):
    with tv.use_backend(device):
        for_split, for_weights, for_batches = tv.random.split(tv.random.key(0), 3)
        seen, _ = example.split_digits(for_split)
        losses = example.train(example.new_network(for_weights), for_batches, seen, 400)
        return [loss.item() for loss in itertools.islice(losses, 4)]


@pytest.mark.parametrize(("seed", "device"), list(enumerate(COMPILED)))
def test_it_reads_97_percent_of_held_out_images(run, seed, device):
    output = run("--backend", device, "--seed", seed)
    right, total = map(int, re.search(r"(\d+) of (\d+) held-out", output).groups())
    assert right / total >= 0.97


def test_no_held_out_image_is_trained_on():
    (seen, _), (unseen, _) = example.split_digits(tv.random.key(0))
    assert len(unseen) == example.HELD_OUT
    assert not {x.tobytes() for x in seen.numpy()} & {x.tobytes() for x in unseen.numpy()}


@pytest.mark.parametrize("device", [device for device in DEVICES if device != "numpy:cpu"])
def test_the_first_losses_agree_on_every_device(device):
    np.testing.assert_allclose(first_losses(device), first_losses("numpy"), rtol=1e-4)


def test_a_backend_that_cannot_be_used_ends_with_a_message(run):
    with pytest.raises(SystemExit, match="numpy"):
        run("--backend", "abacus")
