import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

from trivet_conformance import usable_devices

DEVICES = usable_devices()


@pytest.mark.parametrize("k", [1, 5])
def test_it_agrees_with_an_answer_that_trivet_has_no_part_in(run, k):
    pixels, digits = load_digits(return_X_y=True)
    distances = cdist(pixels, pixels, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, kind="stable")[:, :k]
    predicted = np.array([np.bincount(votes).argmax() for votes in digits[nearest]])

    headline, _, *rows = run("-k", str(k)).splitlines()

    assert headline.startswith(f"{(predicted == digits).sum()} of 1797 right")
    printed = [list(map(int, row.replace(".", "0").split()[1:])) for row in rows]
    assert printed == confusion_matrix(digits, predicted).tolist()


@pytest.mark.parametrize("device", [device for device in DEVICES if device != "numpy:cpu"])
def test_every_device_prints_the_same(run, device):
    assert run("--backend", device) == run("--backend", "numpy")


def test_a_backend_that_cannot_be_used_ends_with_a_message(run):
    with pytest.raises(SystemExit, match="numpy"):
        run("--backend", "abacus")
