"""How many bytes a launch moves, for `profile`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from trivet.fusion.generator import Memory
from trivet.fusion.kernel import Kernel, axes_of


def bytes_moved(
    kernel: Kernel, sizes: Sequence[int], memories: Sequence[Memory]
) -> tuple[int, int]:
    """Bytes read and written at most. In one pass, no allocation counts for more than its size."""
    extents = [sizes[size.position] for size in kernel.kept + kernel.reduced]
    if kernel.part_length:  # the last, as `PART` has it
        extents.append(kernel.parts(sizes))
    elif kernel.band:
        extents.append(-(-sizes[kernel.kept_count.position] // sizes[kernel.band.position]))
    axes = axes_of(kernel.instructions)
    totals = {"load": 0, "store": 0}
    for stage in kernel.stages():
        touched: Counter[tuple[str, Memory]] = Counter()
        for position in stage.positions:
            op, dtype, args, buffer, _ = kernel.instructions[position]
            if op in totals:
                count = math.prod(extents[axis] for axis in axes[args[0]])
                touched[op, memories[buffer]] += count * dtype.itemsize
        for (op, memory), nbytes in touched.items():
            totals[op] += min(nbytes, memory.nbytes)
    return totals["load"], totals["store"]
