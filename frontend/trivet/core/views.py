"""Views, for every backend.

A view is a layout over its base in logical row-major order, whatever order the backend's memory
has. Its value is derived from its parent's when it is read, and remembered until the base is
written to. So backends need no aliasing of their own. Where a backend can make a view for nothing,
it does so at once. That is the value for as long as the base keeps its array if it shows every
write, and otherwise until the next write.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from trivet.core import primitives
from trivet.core.bind import active_modes, value_of
from trivet.core.op import OverrideTable
from trivet.core.primitives import flattened
from trivet.core.tensor import Tensor, wrap
from trivet.core.tracking import is_batched, is_repeating
from trivet.types.device import Kind
from trivet.types.keys import basic_selection
from trivet.types.layout import Axes, Box, Layout, Shape, find_window, reorder, row_major

_LONGEST_CHAIN = 8  # of parents; a view further from its base is derived from its layout
_NO_ARRAY = object()
_MOST_LEASES = 2  # how many of a base's later arrays its views may keep alive at once
getitems = OverrideTable("getitem")
# A library may copy a whole view to give its value, which a small part of it should not wait for.
_SMALL_PART, _CHEAP_TO_COPY = 1 / 8, 1024


class Lease:
    """Held by the library's own views of one array, to show that they keep it alive."""


class Views(set["weakref.ref[View]"]):
    """The views of one base that a write must make forget their values."""

    is_shared = False
    """Whether another library has the base's memory. Then no view remembers its value, and every
    write must land in that memory."""
    has_moved = False
    """Whether a write has given the base another array. From then on its arrays are leased."""
    lease: Lease | None = None
    """That of the base's present array."""
    _leases: Sequence[weakref.ref[Lease]] = ()

    def renew_lease(self) -> Lease | None:
        """A lease on the present array, or None while views keep too many old ones."""
        self._leases = leases = [lease for lease in self._leases if lease()]
        if len(leases) < _MOST_LEASES:
            self.lease = lease = Lease()
            leases.append(weakref.ref(lease))
        return self.lease


@dataclass(frozen=True)
class Pick:
    """The step of a view such as `x[i]`, whose key has scalar tensors where a basic one has ints.

    Its value is a lookup, so that only what needs its place in the base must read the scalars.
    """

    take: Callable[[Tensor, Any], Tensor]
    put: Callable[[Tensor, Any, Tensor], None]

    def __call__(self, x: Tensor, key: Any) -> Tensor:
        return self.take(x, key)

    @staticmethod
    def selection(shape: Shape, key: Any, read: Callable[[Tensor], int]) -> tuple[Box, Shape]:
        entries = [read(entry) if type(entry) is Tensor else entry for entry in key]
        return basic_selection("getitem", shape, tuple(entries))


class View:
    """What ties a view to its base: `step(parent, argument)` gives its value."""

    base: Tensor
    shape: Shape
    parent: Tensor | None
    step: Callable[[Tensor, Any], Tensor]
    tie: Views
    """That of its parent, or of its base if it has no parent."""
    argument: Any = None
    depth = 1
    is_picked = False
    """Whether a `Pick` leads to it."""
    writable = True
    refusal = "a broadcast view is read-only; write to a copy()"
    source: Any = _NO_ARRAY
    """The base's array that the library's own view was taken of. A slice's `argument` is then a
    key."""
    is_brief = False
    """Whether the library's own view may miss a write, and so is given up before the next one."""
    lease: Lease | None = None
    """On that array, unless that is the base's first, or the parent has the lease."""
    value: Tensor | None = None
    age = 0
    """How often a write has made it forget."""
    _layout: Layout | None = None

    @property
    def box(self) -> Box:
        """What a slice takes of its parent."""
        if self.source is _NO_ARRAY or self.parent is None:
            return self.argument  # type: ignore[no-any-return]
        return basic_selection("getitem", self.parent._shape, self.argument)[0]

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            assert self.parent is not None
            self._layout = self._within(layout_of(self.parent), int)
        return self._layout

    @property
    def unplaced_layout(self) -> Layout:
        """Its layout, with any offset. No scalar is read for it."""
        if not self.is_picked or self.parent is None:
            return self.layout
        above = self.parent._view
        layout = row_major(self.parent._shape) if above is None else above.unplaced_layout
        return self._within(layout, lambda _: 0)

    def _within(self, layout: Any, read: Callable[[Tensor], int]) -> Layout:
        if self.step is primitives.slice:
            layout = layout.sliced(self.box)
        elif self.step is primitives.permute:
            layout = layout.permuted(self.argument)
        elif self.step is primitives.broadcast:
            layout = layout.broadcast(self.shape)
        elif type(self.step) is Pick:
            layout = layout.sliced(Pick.selection(layout.shape, self.argument, read)[0])
        result: Layout = layout if layout.shape == self.shape else layout.reshaped(self.shape)
        return result

    @property
    def has_varying_pick(self) -> bool:
        """Whether it lies in another place for each example or step, and so has no layout."""
        if not self.is_picked or self.parent is None:
            return False
        if is_repeating():
            return True
        if type(self.step) is Pick and any(
            is_batched(e) for e in self.argument if type(e) is Tensor
        ):
            return True
        return self.parent._view is not None and self.parent._view.has_varying_pick

    def settle(self, read: Callable[[Tensor], int]) -> None:
        """Read the scalars that lead to it, and be an ordinary view from now on."""
        if self.is_picked and self.parent is not None:
            if self.parent._view is not None:
                self.parent._view.settle(read)
            if type(self.step) is Pick:
                box = Pick.selection(self.parent._shape, self.argument, read)[0]
                self.step, self.argument = primitives.slice, box
            self.is_picked = False

    def derived_value(self) -> Tensor:
        """Derive the value, and remember it until the next write."""
        age, views = self.age, views_of(self.base)
        views.add(weakref.ref(self, views.discard))
        is_direct = self.parent is self.base or not self._skips_parent()
        value = self.from_parent() if is_direct else self.from_layout()
        if self.age == age and not views.is_shared:  # another thread may have written since
            self.value = value
        return value

    def _skips_parent(self) -> bool:
        if self.parent is None:
            return True
        above = self.parent._view
        if above is None or above.value is not None or self.step is not primitives.slice:
            return False
        if above.is_picked:  # whose layout would read its scalars
            return False
        return math.prod(self.shape) < _SMALL_PART * (math.prod(above.shape) - _CHEAP_TO_COPY)

    def from_parent(self) -> Tensor:
        assert self.parent is not None
        argument = self.box if self.step is primitives.slice else self.argument
        value = self.step(self.parent if self.depth == 1 else value_of(self.parent), argument)
        return value if value._shape == self.shape else primitives.reshape(value, self.shape)

    def from_layout(self) -> Tensor:
        base, layout = self.base, self.layout
        if 0 in layout.shape:
            return primitives.zeros(layout.shape, base._kind)
        window = find_window(base._shape, layout)
        if window is None:
            value = primitives.gather(flattened(base), [flat_positions(base, layout)], 0, (None,))
        else:
            value = primitives.slice(primitives.reshape(base, window.frame), window.box)
            value = primitives.permute(value, window.axes)
        unstretched = tuple(n if stride else 1 for n, stride in zip(layout.shape, layout.strides))
        return primitives.broadcast(primitives.reshape(value, unstretched), layout.shape)


def views_of(base: Tensor) -> Views:
    if base._views is None:
        views = Views()
        if base._views is None:  # still, since another thread may run during a call
            base._views = views
    return base._views


def base_of(x: Tensor) -> Tensor:
    return x if x._view is None else x._view.base


def layout_of(x: Tensor) -> Layout:
    return row_major(x._shape) if x._view is None else x._view.layout


def is_shared(x: Tensor) -> bool:
    views = x._views if x._view is None else x._view.base._views
    return views is not None and views.is_shared


def is_viewed(x: Tensor) -> bool:
    """Whether a view that is derived from `x` still exists."""
    without_views = 2  # the references of `x` and of the call
    return x._views is not None and sys.getrefcount(x._views) > without_views


def forget_views(base: Tensor) -> None:
    views = views_of(base)
    for reference in list(views):
        if view := reference():
            view.value = None  # first, since Ctrl-C may come just as it leaves the set
            if view.is_brief:
                view.source = None
            views.discard(reference)
            view.age += 1
            view.value = None


def make_view(
    x: Tensor,
    shape: Shape,
    step: Callable[[Tensor, Any], Tensor],
    argument: Any,
    data: Any = None,
    source: Any = _NO_ARRAY,
    is_brief: bool = False,
) -> Tensor:
    """The value is made on first use: a library may copy for it, and a write needs none.

    Or it is `data`, the library's own view, for as long as the base's array is `source`.
    """
    result = wrap(data, shape, x._kind, False)
    view = result._view = View()
    view.parent, view.shape = x, shape
    view.step, view.argument, view.source = step, argument, source
    views = view.tie = views_of(x) if x._views is None else x._views
    if (above := x._view) is None:
        view.base = x
        if is_brief:
            _note_brief(view, views)
        if views.has_moved and data is not None:
            view.lease = views.lease or views.renew_lease()
            if view.lease is None:
                result._array = view.source = None
        return result
    view.base, view.writable, view.depth = above.base, above.writable, above.depth + 1
    if data is not None and (is_brief or above.is_brief):
        _note_brief(view, above.base._views)  # type: ignore[arg-type]
        if above.source is not source:  # since another thread has written meanwhile
            view.source = None
    if above.is_picked:
        view.is_picked = True
    if not view.writable:
        view.refusal = above.refusal
    if above.depth == _LONGEST_CHAIN:
        view.parent = view_of(above.base, above.layout, x._kind, above.writable)
        view.depth, view.lease = 2, views_of(above.base).lease
    return result


def _note_brief(view: View, views: Views) -> None:
    view.is_brief = True
    views.add(weakref.ref(view, views.discard))
    if views.is_shared:  # and so may be written without notice
        view.source = None


def view_of(base: Tensor, layout: Layout, kind: Kind, writable: bool) -> Tensor:
    result = wrap(None, layout.shape, kind)
    view = result._view = View()
    view.base, view.shape, view.parent, view.step = base, layout.shape, None, primitives.reshape
    view._layout, view.writable, view.tie = layout, writable, views_of(base)
    return result


def sliced(x: Tensor, box: Box, shape: Shape | None = None) -> Tensor:
    """`x[box]`. The caller may know the shape, and add axes of size 1 to it."""
    shape = primitives.sliced_type(x, box)[0] if shape is None else shape
    return make_view(x, shape, primitives.slice, box)


def picked(x: Tensor, shape: Shape, step: Callable[[Tensor, Any], Tensor], argument: Any) -> Tensor:
    """The view that a `Pick`, or a step after one, gives."""
    result = make_view(x, shape, step, argument)
    result._view.is_picked = True  # type: ignore[union-attr]
    return result


def _free_source(x: Tensor) -> Any:
    """The base's array, if the backend can rearrange that of `x` now, for nothing and unseen."""
    view, backend = x._view, x._kind.backend
    base = x if view is None else view.base
    source = base._array
    is_free = backend.permutes_as_view or (backend.deferred and not active_modes())
    is_own = base._node is None and (view is None or view.source is source)
    return source if is_free and is_own and getitems[x._kind] else _NO_ARRAY


def permuted(x: Tensor, axes: Axes) -> Tensor:
    if axes and (source := _free_source(x)) is not _NO_ARRAY:
        backend = x._kind.backend
        data, is_brief = backend.permute(x._array, axes), not backend.permutes_as_view
        return make_view(x, tuple(data.shape), primitives.permute, axes, data, source, is_brief)
    return make_view(x, reorder(x._shape, axes), primitives.permute, axes)


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    result = make_view(x, shape, primitives.broadcast, shape)
    result._view.writable = False  # type: ignore[union-attr]
    return result


def reshaped(x: Tensor, shape: Shape) -> Tensor | None:
    """A view of `x` with this shape, where NumPy would give one."""
    is_possible = x._view is None or x._view.unplaced_layout.reshaped(shape) is not None
    return with_shape(x, shape) if is_possible else None


def with_shape(x: Tensor, shape: Shape) -> Tensor:
    """`reshaped` where a view is known to exist, as when only axes of size 1 differ."""
    if shape and x._shape and 0 not in shape and (source := _free_source(x)) is not _NO_ARRAY:
        backend = x._kind.backend
        if (data := backend.reshape_as_view(x._array, shape)) is not NotImplemented:
            is_brief = not backend.permutes_as_view
            return make_view(x, shape, primitives.reshape, shape, data, source, is_brief)
    return make_view(x, shape, primitives.reshape, shape)


def padded(x: Tensor, ndim: int) -> Tensor:
    """`x` with leading axes of size 1 up to `ndim`."""
    missing = ndim - len(x._shape)
    return with_shape(x, (1,) * missing + x._shape) if missing else x


def flat_positions(base: Tensor, layout: Layout) -> Tensor:
    kind = primitives.index_kind(base)
    flat = primitives.full((), layout.offset, kind)
    for axis, stride in enumerate(layout.strides):
        if stride:
            positions = primitives.positions(layout.shape, axis, kind)
            steps = primitives.elementwise("multiply", positions, stride)
            flat = primitives.elementwise("add", flat, steps)
    return flattened(flat)
