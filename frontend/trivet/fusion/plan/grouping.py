"""Decides which values share a kernel and which go through memory.

Values are visited once, consumers first. So when a value's turn comes, every use of it is known:
the kernel, and the index that it is needed at. Either each use computes it in place, which passes
the demand on to its inputs, or it is stored and the uses load it. A kernel that is made later runs
earlier.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from trivet.fusion.kernel import Tiling
from trivet.fusion.plan.affine import (
    ZERO,
    Affine,
    Index,
    Lookup,
    Variable,
    broadcast_index,
    combine,
    reshape_index,
    slice_index,
)
from trivet.fusion.plan.graph import STORED, VIEWS, is_widened
from trivet.fusion.plan.values import Value, rows_and_columns
from trivet.types.layout import inverse, without

_MAX_USES = 160  # in one kernel; past this, compile time and registers cost more than a pass
# The longest chain of reductions that each wait for the one before. A pass along a row repeats the
# work of all the earlier ones, so a kernel's code and its time grow with the square of this.
_MAX_PASSES = 8
_MAX_GUARDS = 16  # of concats inside each other; each load under them tests them all
_MAX_NESTING = 6  # of divisions in an index
_MAX_UNROLLED = 256  # instructions
_HUGE = 1 << 23  # elements, beside which a further small kernel costs nothing
_STRETCH_TO_STORE = 64  # a value that a huge kernel broadcasts this much is stored beforehand
_MAX_REPEATS = 4  # how many uses may each compute a value for themselves
_SLIGHT_STRETCH = 2  # a broadcast by no more than this may repeat work of any cost
_TRIVIAL = 4  # a cost that is no more than that of a load
_CHEAP = 8  # a cost that is worth paying at a few indices to save a pass over memory
_UNCACHED = 1 << 18  # elements
_WORTH_A_PASS = 64  # the work that takes about as long as storing and loading such a value
_MODERATE = 32  # one that is worth paying for each element of a broadcast


class Guard(NamedTuple):
    """Holds where `(index < bound) == below`."""

    position: Affine
    bound: int
    below: bool


class Use:
    """A value at one index of one kernel: an instruction in the making."""

    def __init__(self, group: Group, value: Value, index: Index, guards: tuple[Guard, ...]) -> None:
        self.group = group
        self.value = value
        self.index = index
        self.guards = guards
        self.is_whole = False
        """Whether the kernel visits every element of the value."""
        self.share = 1.0
        """What part of the value's work it does: less than all in an unrolled reduction."""
        self.passes = 0
        """The longest chain of reductions in its kernel that wait for it."""
        self.op = value.op
        self.operands: list[Use] = []
        self.offset: Affine | None = None
        """For a load or a store, the element in the value's memory."""
        self.choices: list[Guard] = []
        """For a concat, where each operand but the last applies."""

    @property
    def has_room(self) -> bool:
        """Whether its kernel can take on the value's work, rather than load the result."""
        is_too_deep = self.passes >= _MAX_PASSES and self.value.is_from_rows
        is_too_nested = len(self.guards) >= _MAX_GUARDS and self.op == "concat"
        return not (self.group.is_full or is_too_deep or is_too_nested)

    def expressions(self) -> Iterator[Affine]:
        """Every index expression that its instructions compute."""
        roots = [choice.position for choice in self.choices]
        if self.offset is not None or self.op == "check":
            roots += [guard.position for guard in self.guards]
        if self.offset is not None:
            roots.append(self.offset)
        elif self.op == "iota":
            roots.append(self.index[0])
        for root in roots:
            yield from root.parts()


class Group:
    """A kernel in the making."""

    def __init__(self, number: int, root: Value) -> None:
        self.number = number
        variables = {axis: Variable(root.shape[axis]) for axis in root.order}
        self.index = tuple(
            Affine.of(variables[axis]) if size > 1 else ZERO for axis, size in enumerate(root.shape)
        )
        self.kept = [variable for variable in variables.values() if variable.size > 1]
        self.reduced: list[Variable] = []
        self.part: Variable | None = None
        self.band: Variable | None = None
        """Which band of rows it is in, if it reduces down its columns."""
        self.flag: Value | None = None
        """A result that all parts share."""
        if root.tiling and root.tiling.parts > 1:
            self.flag = root if root.is_flag else None
            self.part = Variable(root.tiling.parts) if self.flag else variables[len(variables) - 1]
            self.kept = [variable for variable in self.kept if variable is not self.part]
        self.tiling: Tiling | None = None
        self.count = root.size
        self.load = 0.0
        """How many uses it has, by their shares."""
        self.stores: list[Use] = []
        self.atomics: dict[Value, str | None] = {}
        self.operations: list[str] = []

    @property
    def is_full(self) -> bool:
        return self.load > _MAX_USES

    def covers_once(self, use: Use) -> bool:
        """Whether the kernel meets each element of the value exactly once, so can store it."""
        variables = _variables(use)
        if variables is None:
            return False
        return variables == {*self.kept, *self.reduced} or (
            variables == set(self.kept) and not self.part
        )

    def adopt(self, value: Value, use: Use) -> Index | None:
        """Make room for a reduction or scan, if it fits, and give the index of its input."""
        variables = _variables(use)
        assert value.tiling is not None
        if variables is None or (self.part is not None) != (value.tiling.parts > 1):
            return None
        if self.part and self.flag is not (value if value.is_flag else None):
            return None
        source, axes = value.inputs[0], value.detail[1]
        moving = [axis for axis in source.order if axis in axes and source.shape[axis] > 1]
        sizes = [source.shape[axis] for axis in moving]
        if value.op == "scan":
            variables -= {use.index[axes[0]].variable}
        kept = [variable for variable in self.kept if variable in variables]
        # The axes that the result is broadcast along must be just those that it reduces.
        reduced = [variable for variable in self.kept + self.reduced if variable not in variables]
        if variables - {*kept, self.part} or (self.reduced and reduced != self.reduced):
            return None
        if value.op == "scan" and reduced != [use.index[axes[0]].variable]:
            return None
        if not reduced:
            if any(self.atomics.values()):
                return None  # the store would count again at each position on the new axes
            reduced = [Variable(size) for size in sizes]
        elif [variable.size for variable in reduced] != sizes:
            return None
        self.kept, self.reduced, self.count = kept, reduced, source.size
        self.tiling = self.tiling or value.tiling
        if value.op == "scan":
            return use.index
        outer, inner = iter(use.index), dict(zip(moving, map(Affine.of, reduced)))
        return tuple(
            inner.get(axis, ZERO) if axis in axes else next(outer)
            for axis in range(len(source.shape))
        )


def _variables(use: Use) -> set[Variable | None] | None:
    """The variables of a use whose every axis simply follows a whole one of its own."""
    moving = [(at.variable, size) for at, size in zip(use.index, use.value.shape) if size > 1]
    variables = {variable for variable, size in moving if variable and variable.size == size}
    return None if use.guards or len(variables) < len(moving) else {*variables}


class Grouping:
    def __init__(self, values: Sequence[Value]) -> None:
        self.groups: list[Group] = []
        self._uses: dict[Value, dict[Hashable, Use]] = defaultdict(dict)
        self._latest: dict[Hashable, Group] = {}  # by the space that it was made for
        for value in reversed(values):
            self._place(value)

    def _place(self, value: Value) -> None:
        uses = list(self._uses[value].values())
        if value.op == "stored":
            return self._load(uses)
        if value.op == "put":
            return self._put(value)
        if not (value.wanted or uses):
            return None
        if value.op == "band":
            return self._band(value, uses)
        if not value.wanted and _worth_repeating(value, uses):
            for use in uses:
                self._expand(use)
            return None
        # The kernel that needs it first can compute it for the others, if it uses it just so.
        first = max((use.group.number for use in uses), default=-1)
        earliest = [use for use in uses if use.group.number == first]
        home = earliest[0] if len(earliest) == 1 else None
        if not (home and self._compute(home)):
            if _worth_unrolling(value, uses):
                return self._unroll(uses[0])
            home = self._new_home(value, first)
        others = [use for use in uses if use is not home]
        if value.wanted or others:
            self._store(home, value, home.index, [home])
            self._load(others)
        return None

    def _compute(self, use: Use) -> bool:
        """Compute the whole value at this use, if its kernel can."""
        group, value = use.group, use.value
        if not use.has_room or (value.op in VIEWS and use.index is not group.index):
            return False
        index = group.adopt(value, use) if value.tiling else None
        if index is None and (value.tiling or not group.covers_once(use)):
            return False
        use.is_whole = True
        self._expand(use, index)
        return True

    def _new_home(self, value: Value, after: int) -> Use:
        """Compute a value beside others of its shape, or else in a kernel of its own."""
        space: Hashable = value.shape, value.order
        if value.tiling and value.tiling.parts > 1:
            space = space, value.inputs[0].shape, value.detail[1]
        sibling = self._latest.get(space)
        if sibling and sibling.number > after:
            use = Use(sibling, value, sibling.index, ())
            if self._compute(use):
                sibling.load += 1
                return use
        group = self._latest[space] = self._new_group(value)
        use = Use(group, value, group.index, ())
        computed = self._compute(use)
        assert computed
        group.load += 1
        return use

    def _new_group(self, root: Value) -> Group:
        self.groups.append(Group(len(self.groups), root))
        return self.groups[-1]

    def _put(self, value: Value) -> None:
        """The writes of one graph have one shape and separate targets, and share a kernel."""
        group = self._latest["put"] = self._latest.get("put") or self._new_group(value)
        write = Use(group, value, group.index, ())
        write.is_whole = True
        target, *sources = value.inputs
        group.atomics[target] = value.detail
        operands = [self._demand(write, source, write.index) for source in sources[:2]]
        picked = write.index[: len(sources[2].shape)] if sources[2:] else ()
        lookups = [self._lookup(write, s, picked, n) for s, n in zip(sources[2:], target.shape)]
        group.operations.append("scatter" if sources[1:] else "write_slice")
        self._store(write, target, (*lookups, *write.index[len(picked) :]), operands)

    def _band(self, value: Value, uses: list[Use]) -> None:
        """Partial results down the columns, in a kernel that walks along the rows."""
        (source, *along_rows), (kind, axes) = value.inputs, value.detail
        space = "band", source.shape, source.order, axes
        group = self._latest.get(space)
        if not group or group.is_full or any(use.group.number >= group.number for use in uses):
            group = self._latest[space] = self._new_group(source)
            rows = sum(source.shape[axis] > 1 for axis in axes)
            group.kept, group.reduced = group.kept[:rows], group.kept[rows:]
            group.band, group.tiling = Variable(value.shape[-1]), value.tiling
        assert group.band is not None
        write = Use(group, value, group.index, ())
        write.is_whole = True
        group.atomics[value] = kind
        group.operations.append(kind)
        index = (
            *[at for axis, at in enumerate(group.index) if axis not in axes],
            Affine.of(group.band),
        )
        self._store(write, value, index, [self._demand(write, source, group.index)])
        self._load(uses)
        for other in along_rows:
            whole, reduced = other.inputs[0], other.detail[1]
            halves = rows_and_columns(whole, reduced)
            assert halves is not None
            moving = dict(zip(halves[0], map(Affine.of, group.kept)))
            kept = without(tuple(range(len(whole.shape))), reduced)
            self._demand(write, other, tuple(moving.get(axis, ZERO) for axis in kept))

    def _store(self, at: Use, target: Value, index: Index, operands: list[Use]) -> None:
        store = Use(at.group, target, index, ())
        store.op, store.operands, store.offset = "store", operands, combine(index, target.strides)
        at.group.stores.append(store)
        at.group.load += 1

    def _load(self, uses: list[Use]) -> None:
        for use in uses:
            use.op, use.offset = "load", combine(use.index, use.value.strides)

    def _expand(self, use: Use, source_index: Index | None = None) -> None:
        """Demand the operands of a use."""
        value, index = use.value, use.index
        if value.op == "fold":
            return self._unroll(use)
        if value.op not in ("constant", "iota"):
            use.group.operations.append(value.detail[0] if value.tiling else value.op)
        if value.op in VIEWS:
            source = value.inputs[0]
            is_whole = value.size >= source.size
            use.op = "copy"
            use.operands = [self._demand(use, source, _through(value, index), whole=is_whole)]
        elif value.op == "gather":
            source, *indices = value.inputs
            start, stop = value.detail, value.detail + len(indices[0].shape)
            sizes = source.shape[start:]
            lookups = [self._lookup(use, i, index[start:stop], n) for i, n in zip(indices, sizes)]
            index = (*index[:start], *lookups, *index[stop:])
            use.op, use.operands = "copy", [self._demand(use, source, index, whole=False)]
            # An index must be checked even if the source turns out not to depend on it.
            use.operands += [a.use for at in lookups for a, _ in at.terms if isinstance(a, Lookup)]
        elif value.op == "concat":
            self._expand_concat(use)
        else:
            index = index if source_index is None else source_index
            use.operands = [self._demand(use, source, index) for source in value.inputs]
        return None

    def _unroll(self, use: Use) -> None:
        """A short reduction inside other work, as one operand for each of its elements."""
        (kind, axes), source = use.value.detail, use.value.inputs[0]
        use.group.operations.append(kind)
        use.op = "fold"
        use.share *= use.value.size / source.size
        for places in itertools.product(*[range(source.shape[axis]) for axis in axes]):
            index = list(use.index)
            for axis, place in zip(axes, places):
                index.insert(axis, Affine((), place))
            use.operands.append(self._demand(use, source, tuple(index)))

    def _expand_concat(self, use: Use) -> None:
        axis, parts = use.value.detail, use.value.inputs
        at = use.index[axis]
        edges = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
        use.choices = [Guard(at, edge, True) for edge in edges[1:-1]]
        for number, part in enumerate(parts):
            guards = [Guard(at, edges[number], False)] if number else []
            guards += use.choices[number : number + 1]
            shifted = combine([at], [1], -edges[number])
            index = (*use.index[:axis], shifted, *use.index[axis + 1 :])
            use.operands.append(self._demand(use, part, index, guards=tuple(guards)))

    def _lookup(self, consumer: Use, indices: Value, index: Index, size: int) -> Affine:
        use = self._demand(consumer, indices, index)
        return use.index[0] if use.value.op == "iota" else Affine.of(Lookup(use, size))

    def _demand(
        self,
        consumer: Use,
        value: Value,
        index: Index,
        *,
        guards: tuple[Guard, ...] = (),
        whole: bool = True,
    ) -> Use:
        """The use of `value`, broadcast to `index`, in the consumer's kernel. Views melt away."""
        group, guards = consumer.group, consumer.guards + guards
        index = broadcast_index(index, value.shape)
        while value.op in VIEWS and not (value.op == "reshape" and _is_tangled(index)):
            group.operations.append(value.op)
            source = value.inputs[0]
            whole = whole and value.size >= source.size
            value, index = source, broadcast_index(_through(value, index), source.shape)
        uses = self._uses[value]
        key = group if value.op == "constant" else (group, index, guards)
        if key not in uses:
            uses[key] = Use(group, value, index, guards)
            uses[key].share = consumer.share
            group.load += consumer.share
        use = uses[key]
        use.is_whole |= whole and consumer.is_whole
        use.passes = max(use.passes, consumer.passes + (consumer.op == "reduce"))
        return use


def _through(view: Value, index: Index) -> Index:
    """Where element `index` of a view lies in its source."""
    source = view.inputs[0].shape
    if view.op == "reshape":
        return reshape_index(index, view.shape, source)
    if view.op == "permute":
        return tuple(index[axis] for axis in inverse(view.detail))
    if view.op == "slice":
        return slice_index(index, view.detail)
    return broadcast_index(index, source)


def _is_tangled(index: Index) -> bool:
    return any(expression.nesting >= _MAX_NESTING for expression in index)


def _worth_repeating(value: Value, uses: list[Use]) -> bool:
    """Whether each use should compute the value for itself."""
    if value.op in ("constant", "iota"):
        return True
    if value.tiling or value.op == "fold" or value.op in VIEWS or value.detail is STORED:
        return False
    if not all(use.has_room for use in uses):
        return False
    if value.op == "check" and value.detail[1] and not any(use.is_whole for use in uses):
        return False  # a bad index must be found wherever it stands
    most = max(use.group.count for use in uses)
    is_much_repeated = most >= _HUGE and most >= _STRETCH_TO_STORE * value.size
    if is_much_repeated and value.cost > _TRIVIAL and not value.is_from_rows:
        return False
    times = round(sum(use.share for use in uses))
    if times > 1:
        # Shifted reads in one kernel find their inputs in the cache, as a stored value would not.
        is_local = value.size >= _UNCACHED and len({use.group for use in uses}) == 1
        if is_local and not value.is_from_rows and (times - 1) * value.cost <= _WORTH_A_PASS:
            return True
        if is_widened(value):
            return times <= 2 * _MAX_REPEATS and value.unshared_cost() <= _MODERATE
        # A value that is larger than its inputs saves more memory traffic by not being stored.
        affordable = _MODERATE if value.size > value.reach else _CHEAP
        return times <= _MAX_REPEATS and value.cost <= affordable
    return value.cost <= _MODERATE or uses[0].group.count <= _SLIGHT_STRETCH * value.size


def _worth_unrolling(value: Value, uses: list[Use]) -> bool:
    return not value.wanted and len(uses) == 1 and uses[0].share == 1 and is_short_reduction(value)


def is_short_reduction(value: Value) -> bool:
    """Whether it has few terms, and a result that is larger than all that it reads."""
    if value.op not in ("reduce", "fold") or len(value.inputs) != 1:
        return False
    source = value.inputs[0]
    work = source.size // value.size * (source.cost + 1)
    return value.size > value.reach and work <= _MAX_UNROLLED
