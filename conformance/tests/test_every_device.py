"""The quick suite on every usable device."""

from trivet_conformance import testgen, usable_devices
from trivet_conformance.specs import families

for device in usable_devices():
    # The interpreter has its run in test_triton_compile.py, which also compiles the kernels.
    if device != "triton:cpu":
        globals()[f"Test_{device.replace(':', '_')}"] = testgen(
            device, isolated=False, per_function=True
        )

# The quick suite has only the first lines of `trivet.numpy`, which is the same on every device.
TestNumPyLayer = testgen(
    "numpy",
    full=True,
    isolated=False,
    per_function=True,
    specs={name: specs for name, specs in families().items() if name.startswith("numpy_")},
)
