"""The quick suite on every usable device."""

from trivet_conformance import testgen, usable_devices

for device in usable_devices():
    globals()[f"Test_{device.replace(':', '_')}"] = testgen(device, isolated=False)
