"""The quick suite on every usable device."""

from trivet.backend import backend_statuses
from trivet_conformance import testgen

for status in backend_statuses():
    for device in status.devices:
        globals()[f"Test_{device.replace(':', '_')}"] = testgen(device, isolated=False)
