"""Overrides of `trivet.nn`: torch's forward and backward kernels, called without its autograd."""

from trivet_torch.nn import (
    activations,
    attention,
    classes,
    layers,
    normalization,
    pooling,
    resampling,
)

OVERRIDES = {
    name: override
    for family in (activations, attention, classes, layers, normalization, pooling)
    for name, override in family.OVERRIDES.items()
}
CPU_OVERRIDES = classes.CPU_OVERRIDES | normalization.CPU_OVERRIDES | resampling.CPU_OVERRIDES
