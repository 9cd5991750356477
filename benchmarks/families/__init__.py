"""The workloads. A family is a module with a list of them, and a line here."""

from . import compare, fft, index, linalg, masks, rearranging, searching, sets

FAMILIES = {
    "compare": compare.WORKLOADS,
    "index": index.WORKLOADS,
    "masks": masks.WORKLOADS,
    "linalg": linalg.WORKLOADS,
    "fft": fft.WORKLOADS,
    "searching": searching.WORKLOADS,
    "sets": sets.WORKLOADS,
    "rearranging": rearranging.WORKLOADS,
}
