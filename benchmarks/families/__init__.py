"""The workloads. A family is a module with a list of them, and a line here."""

from ..workload import Workload
from . import (
    casts,
    chains,
    compare,
    creation,
    elementwise,
    fft,
    index,
    linalg,
    manipulation,
    masks,
    matmul,
    mixed,
    nn,
    normalising,
    programs,
    random,
    rearranging,
    reductions,
    scans,
    searching,
    sets,
    sorting,
    transfer,
    transforms,
    writes,
)

FAMILIES = {
    "compare": compare.WORKLOADS,
    "index": index.WORKLOADS,
    "masks": masks.WORKLOADS,
    "chains": chains.WORKLOADS,
    "normalising": normalising.WORKLOADS,
    "elementwise": elementwise.WORKLOADS,
    "casts": casts.WORKLOADS,
    "mixed": mixed.WORKLOADS,
    "creation": creation.WORKLOADS,
    "transfer": transfer.WORKLOADS,
    "manipulation": manipulation.WORKLOADS,
    "reductions": reductions.WORKLOADS,
    "scans": scans.WORKLOADS,
    "sorting": sorting.WORKLOADS,
    "matmul": matmul.WORKLOADS,
    "writes": writes.WORKLOADS,
    "linalg": linalg.WORKLOADS,
    "fft": fft.WORKLOADS,
    "searching": searching.WORKLOADS,
    "sets": sets.WORKLOADS,
    "random": random.WORKLOADS,
    "rearranging": rearranging.WORKLOADS,
    "nn": nn.WORKLOADS,
    "transforms": transforms.WORKLOADS,
    "programs": programs.WORKLOADS,
}


def labelled() -> dict[str, Workload]:
    return {f"{family}: {w.name}": w for family, members in FAMILIES.items() for w in members}
