"""Carries a plan out: allocates, launches, and gives the nodes their memory."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from trivet.backend.verdicts import Report
from trivet.core.profiling import KernelRecord, active_profiles, record_allocation, record_kernel
from trivet.fusion.generator import NO_BOUNDS, Bounds, Generator, Memory
from trivet.fusion.plan import graph
from trivet.fusion.plan.graph import Node
from trivet.fusion.plan.planner import Plan, Step
from trivet.fusion.plan.traffic import bytes_moved
from trivet.fusion.record.bounds import FEW_INDICES, known_bounds, note_bounds
from trivet.fusion.record.interrupts import uninterrupted
from trivet.fusion.run.recording import active_recording
from trivet.types.dtypes import DType


def _report(check: Node) -> Report:
    return Report(check.verdict, check.detail[0], check.inputs[0].dtype)


class Runner:
    def __init__(self, generator: Generator, keeps_bounds: bool) -> None:
        self._keeps_bounds = keeps_bounds
        self._generator = generator
        self.allocated_bytes = 0

    def allocate(self, count: int, dtype: DType) -> Memory:
        memory = self._generator.allocate(count, dtype)
        if recording := active_recording.get():
            recording.allocated(memory, count, dtype)
        return memory

    def count(self, memory: Memory) -> Memory:
        self.allocated_bytes += memory.nbytes
        if active_profiles():
            record_allocation(memory, memory.nbytes)
        return memory

    def run(self, plan: Plan, slots: list[Any], spent: Collection[Node]) -> None:
        """Nothing outside the graph needs the memory of the `spent` nodes, so results may take it.

        The slots are emptied, so that intermediate results can be freed on the way.
        """
        for slot in plan.computed:
            slots[slot].runs += 1
        for slot in plan.unused:
            slots[slot] = None
        slots += plan.added
        for step in plan.steps:
            if spent and step.reusable:
                pairs = step.reusable.items()
                taken = {slot: slots[old].memory for slot, old in pairs if slots[old] in spent}
                with uninterrupted():  # an input that is overwritten cannot be read a second time
                    self._launch(step, slots, taken)
            else:
                self._launch(step, slots, {})
            # A check may be computed again, but its last kernel here has reported for it.
            for slot in dict.fromkeys(step.checks) if step.checks else ():
                if (node := slots[slot]).op != "check" or slot in step.finished:
                    node.verdict.holds -= 1
                    node.detail = node.detail and (node.detail[0], False)
            for slot in step.finished:
                slots[slot] = None

    def _bounds_of_outputs(self, step: Step, slots: list[Any]) -> list[tuple[Node, Bounds]]:
        """What the recipes of integers tell, for a later check of them as indices."""
        return [
            (node, known)
            for slot, _, dtype, count in step.outputs
            if count >= FEW_INDICES and dtype.is_integer and (node := slots[slot])
            if (known := known_bounds(node)) != dtype.limits
        ]

    def _launch(self, step: Step, slots: list[Any], fresh: dict[int, Memory]) -> None:
        for slot, _, dtype, count in step.outputs:
            if slot not in fresh:
                fresh[slot] = self.count(self.allocate(count, dtype))
        arguments = (
            [(fresh[slot] if slot in fresh else slots[slot]).address for slot in step.buffers],
            [slots[slot] for slot in step.scalars],
            [_report(slots[slot]) for slot in step.checks],
        )
        bounds = self._bounds_of_outputs(step, slots) if self._keeps_bounds else ()
        step.launch(*arguments)
        # Nodes change only after the launch, so an interrupted plan leaves a working graph.
        for slot, layout, dtype, _ in step.outputs:
            if node := slots[slot]:
                memory = node.store(fresh[slot], layout).memory
                memory.named, memory.unread_at, memory.bounds = node.named, 0, NO_BOUNDS
            else:
                slots[slot] = graph.stored(fresh[slot], layout, dtype)
        for node, known in bounds:
            note_bounds(node, known)
        if (recording := active_recording.get()) or active_profiles():
            memories = [slots[slot].memory for slot in step.buffers]
            moved = bytes_moved(step.kernel, step.sizes, memories)
            report = KernelRecord(step.kernel.name, step.operations, step.program.source, *moved)
            record_kernel(report)
            if recording:
                recording.launched(step.launch, memories, arguments, report)
