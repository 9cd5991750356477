"""Lines that ask for memory before a loop needs it.

A processor foresees only long, forward runs, and loses those at the end of each page.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trivet.fusion import Number, Size, Writer, spell_number

_ALONG_A_RUN = 512  # elements
_LONG_STEP = 4096  # elements; what is fetched from further ahead is evicted before its turn
_SHORT_ROW = 4096  # bytes; the row after a shorter one is needed before it could come
_SHORT_ROWS_AHEAD = 4
_LOOKED_UP_ROWS = 6


def prefetches(
    writer: Writer, axes: Sequence[set[int]], lane_axis: int | None, positions: Sequence[int]
) -> Iterator[str]:
    """For the loads among these instructions, to stand in the innermost loop."""
    kernel, instructions = writer.kernel, writer.kernel.instructions
    if kernel.is_cached:
        return
    rank = len(kernel.kept + kernel.reduced)
    for load in [instructions[at] for at in positions if instructions[at].op == "load"]:
        at = load.args[0]
        offset = instructions[at]
        is_reused = rank > 1 and axes[at] == {lane_axis}
        if lane_axis not in axes[at] or is_reused:
            continue
        terms: dict[int, Number] = (
            dict(zip(offset.args, offset.detail[0])) if offset.op == "affine" else {at: 1}
        )
        steps = {
            instructions[t].detail: terms.pop(t)
            for t in list(terms)
            if instructions[t].op == "coordinate"
        }
        # Only plain arithmetic can be repeated in another pass than the load's own.
        if kernel.reduced and any(max(axes[t], default=0) >= len(kernel.kept) for t in terms):
            continue
        along = steps.pop(lane_axis, 0)
        direction = along if isinstance(along, int) else 0
        start = writer.affine(offset, "0") if offset.op == "affine" else writer.names[at]
        ahead = str(direction * _ALONG_A_RUN)
        if kernel.reduced and lane_axis == len(kernel.kept) - 1:
            ahead = str(direction * kernel.rows)  # the next columns
        elif steps and isinstance(step := steps[max(steps)], Size):
            name, short = spell_number(step), _SHORT_ROW // load.dtype.itemsize
            rows = f"where(abs({name}) < {short}, {name} * {_SHORT_ROWS_AHEAD}, {name})"
            ahead = f"where(abs({name}) > {_LONG_STEP}, {ahead}, {rows})"
        elif len(terms) == 1 and lane_axis and axes[lookup := next(iter(terms))] == {lane_axis - 1}:
            later, step = _in_a_later_row(writer, lookup), terms[lookup]
            if later and isinstance(step, Size):
                name = spell_number(step)
                change = f"({later} - {writer.names[lookup]}) * {name}"
                ahead = f"where(abs({name}) > {_ALONG_A_RUN}, {ahead}, {change})"
        if ahead != "0":
            yield f"buffer{load.detail}.prefetch({start}, {ahead})"


def _in_a_later_row(writer: Writer, position: int) -> str | None:
    """An index that is read from memory, unchecked, as a later row will read it."""
    kernel = writer.kernel
    op, dtype, args, detail, _ = kernel.instructions[position]
    if op == "coordinate":
        extent = spell_number((kernel.kept + kernel.reduced)[detail])
        return f"minimum(axis{detail} + {_LOOKED_UP_ROWS}, {extent} - 1)"
    if op not in ("load", "check", "cast") or len(args) > 1:
        return None
    operand = _in_a_later_row(writer, args[0])
    if op == "load":
        is_in_range = kernel.instructions[args[0]].op == "coordinate"
        return f"buffer{detail}.load({operand})" if is_in_range else None
    return operand and f"cast({operand}, {dtype})"
