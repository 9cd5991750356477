"""The workloads. A family is a module with a list of them, and a line here."""

from . import compare, index, masks

FAMILIES = {
    "compare": compare.WORKLOADS,
    "index": index.WORKLOADS,
    "masks": masks.WORKLOADS,
}
