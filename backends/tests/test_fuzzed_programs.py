"""A quick run of the fuzzer, here because this folder's interpreter checks each access's bounds."""

import pytest

from trivet.fusion.plan import keeping, lowering, opening
from trivet.fusion.record import tape
from trivet_conformance import usable_devices
from trivet_conformance.fuzz import Fuzzer

DEVICES = usable_devices()


@pytest.fixture(autouse="triton:cpu" in DEVICES)
def _known_index_records(monkeypatch, allocations):
    """The fuzzer opens a second backend, without fusion, whose kernels store to its own record."""
    from trivet_torch.index_record import IndexRecord

    def opened(self, device, plain=IndexRecord.__init__):
        plain(self, device)
        allocations[id(self.words)] = self.words

    monkeypatch.setattr(IndexRecord, "__init__", opened)


def fuzz(device, seeds, kind="tensors"):
    fuzzer = Fuzzer(device)
    for seed in seeds:
        if failure := fuzzer.run(seed, kind):
            pytest.fail(str(failure), pytrace=False)


@pytest.mark.parametrize("device", DEVICES)
def test_random_programs(device):
    fuzz(device, range(24 if device.startswith("triton") else 60))


@pytest.mark.parametrize(("kind", "count"), [("errors", 5), ("state", 8), ("threads", 1)])
@pytest.mark.parametrize("device", DEVICES)
def test_random_scripts(device, kind, count):
    fuzz(device, range(count), kind)


@pytest.mark.skipif("numba:cpu" not in DEVICES, reason="the others are slow, or never get hot")
@pytest.mark.parametrize(("threshold", "seeds"), [(1 << 16, range(6)), (16, range(6, 10))])
def test_random_loops(numba_device, monkeypatch, threshold, seeds):
    monkeypatch.setattr(numba_device.backend, "threshold", threshold)
    fuzz(numba_device, seeds, "loops")


def test_random_programs_with_the_planners_thresholds_low(triton_device, monkeypatch):
    """Small tensors then get the kernels, the reuse and the flushes that are meant for large."""
    for name, value in {"_LARGE": 1, "SMALL": 1, "_DEEP": 4}.items():
        monkeypatch.setattr(keeping, name, value)
    for name, value in {"_FIRST_REVIEW": 8, "_LONGEST": 16}.items():
        monkeypatch.setattr(tape, name, value)
    monkeypatch.setattr(lowering, "_LEAST_TILE_SIDE", 2)
    monkeypatch.setattr(opening, "_LEAST_SCAN_PARTS", 2)
    fuzz(triton_device, range(100, 108))


@pytest.mark.parametrize("device", DEVICES)
def test_random_programs_under_transforms(device):
    fuzz(device, range(10 if device.startswith("numpy") else 3), "transforms")
