"""Repeating, rolling, padding, splitting and differences."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.expectations import out_of_range
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import BOOL, INTEGERS, Array, working
from trivet_conformance.spec import (
    Example,
    Gradient,
    Spec,
    Sweep,
    everywhere,
    gives,
    once,
    refuses,
    scenario,
)
from trivet_conformance.specs._errors import axis_errors, not_a_tensor, too_many_dimensions

_X, _VECTOR = counting(2, 3), counting(3)


def _refused(name: str, call: Call, text: str, kind: type[Exception] = ValueError) -> Example:
    return refuses(call, kind, f"{name}: {text}")


def _rolled(draw: Draw) -> Call:
    x = draw.tensor()
    axis = draw.axes(len(x.shape)) or None
    shifts = tuple(draw.integer(-20, 20) for _ in np.atleast_1d(axis or 0))
    return Call(x, draw.pick(shifts, shifts[0], 0), axis=axis)


def _repeated(draw: Draw) -> Call:
    x = draw.tensor()
    axis = draw.pick(None, 0, -1) if x.shape else None
    size = np.prod(x.shape, dtype=int) if axis is None else x.shape[axis]
    counts = draw.other(draw.rng.integers(0, 3, size).astype(draw.pick(*INTEGERS)))
    return Call(x, draw.pick(counts, counts, 1, 3, tensor([2], "int8")), axis=axis)


def _counts_of_the_dtype(draw: Draw) -> Call:
    return Call(counting(2, 70), draw.main(draw.rng.integers(0, 9, 70).astype(draw.dtype)), axis=1)


def _repeat(x: Array, repeats: Any, *, axis: int | None) -> Array:
    return np.repeat(x, np.asarray(repeats, np.intp), axis)


def _grid(draw: Draw) -> Call:
    vectors = [
        draw.main(draw.array((size,))) for size in draw.pick((3,), (2, 5), (4, 1, 3), (0, 2))
    ]
    return Call(*vectors, indexing=draw.pick("xy", "ij"))


def _widths(draw: Draw, ndim: int) -> Any:
    pairs = [(draw.integer(0, 2), draw.integer(0, 2)) for _ in range(ndim)]
    return draw.pick(1, (2, 1), (0, 9), pairs, pairs, 0) if ndim else 1


def _padded_with_values(draw: Draw) -> Call:
    x = draw.tensor()
    values = draw.array((max(len(x.shape), 1), 2)).tolist()
    given = draw.pick(0, values[0][0], values[0], values)
    return Call(x, _widths(draw, len(x.shape)), constant_values=given)


def _padded_from_itself(draw: Draw) -> Call:
    x = draw.tensor(1)
    return Call(x, _widths(draw, len(x.shape)), draw.pick("edge", "reflect", "symmetric", "wrap"))


def _pad(x: Array, widths: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    if not x.ndim:
        return x.copy()
    if mode == "constant":
        return np.pad(x, widths, constant_values=np.array(constant_values, x.dtype))
    return np.pad(x, widths, mode)


def _cut(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.axis(len(x.shape))
    sections = x.shape[axis] if 0 < x.shape[axis] < 8 else 1
    return Call(x, draw.pick(sections, [1, 2], (-1, 50), [2, 1], []), axis)


def _differenced(draw: Draw) -> Call:
    x = draw.tensor(1)
    axis = draw.axis(len(x.shape))
    shape = list(x.shape)
    shape[axis] = 2
    ends = draw.pick((), (), ("prepend",), ("append",), ("prepend", "append"))
    extra = {end: draw.other(draw.array(draw.pick(tuple(shape), ()))) for end in ends}
    return Call(x, axis=axis, n=draw.pick(1, 1, 2, 4), **extra)


def _diff(x: Array, *, axis: int, n: int, **ends: Array) -> Array:
    wide: dict[str, Any] = {end: working(values) for end, values in ends.items()}
    return np.diff(working(x), n, axis, **wide).astype(x.dtype)


_COMPUTED_MODES: list[tuple[str, dict[str, Any]]] = [
    ("linear_ramp", {}),
    ("linear_ramp", {"end_values": ((5, -3), (1, 2))}),
    ("maximum", {"stat_length": 2}),
    ("minimum", {}),
    ("mean", {"stat_length": (2, 1)}),
    ("median", {}),
    ("reflect", {"reflect_type": "odd"}),
    ("symmetric", {"reflect_type": "odd"}),
]


def _as_numpy_pads(dtype: str, mode: Any, options: dict[str, Any]) -> Example:
    """Widths and lengths are powers of two, so that nothing rounds."""
    x, widths = np.array([[3, -8, 1, 6], [9, 4, -2, 7]], dtype), ((4, 1), (2, 8))
    call = Call(tensor(x, dtype), widths, mode, **options)
    return Example(call, np.pad(x, widths, mode, **options))


SPECS = [
    Spec(
        "roll",
        np.roll,
        everywhere(_rolled),
        {
            **axis_errors("roll", 1),
            "huge-shift": gives(Call(_VECTOR, 3 * 2**70 + 1), [2, 0, 1]),
            "shifts-of-one-axis-add": gives(Call(_VECTOR, (1, 1), axis=(0, -1)), [1, 2, 0]),
            "unpaired": _refused(
                "roll",
                Call(_X, (1, 2, 3), axis=(0, 1)),
                "shifts (1, 2, 3) and axes (0, 1) must pair up",
            ),
        },
    ),
    Spec(
        "repeat",
        _repeat,
        everywhere(_repeated, 20),
        {
            **axis_errors("repeat", 1),
            "list": gives(Call(_VECTOR, [2, 0, 1]), [0, 0, 2]),
            "none": gives(Call(_VECTOR, tensor([0, 0, 0], "int32")), []),
            "negative": _refused(
                "repeat",
                Call(_VECTOR, tensor([2, -1, 1], "int32")),
                "repeats cannot be negative, got -1",
            ),
            "total-wraps": _refused(
                "repeat",
                Call(counting(2), tensor([2**63, 2**63 + 1], "uint64")),
                f"shape ({2**64 + 1},) has too many elements to exist",
            ),
            "too-few": _refused(
                "repeat",
                Call(_VECTOR, [1, 2]),
                "repeats must have shape (), (1,) or (3,), got (2,)",
            ),
            "floats": _refused(
                "repeat", Call(_VECTOR, _VECTOR), "repeats must be integers, got float32", TypeError
            ),
        },
        composite="repeat counted_repeat",
    ),
    Spec(
        "repeat-by-counts",
        _repeat,
        [once("any", _counts_of_the_dtype, dtypes=(BOOL, *INTEGERS))],
        function=tv.repeat,
        composite="counted_repeat",
        gradient=Gradient(_repeated),
    ),
    Spec(
        "tile",
        np.tile,
        everywhere(lambda draw: Call(draw.tensor(), draw.pick((2,), (1, 3), (2, 1, 2), (), (0,)))),
        {
            **not_a_tensor("tile", (2,)),
            "32-dimensions": gives(
                Call(counting(*[1] * 31, 2), (2,)), np.reshape([0, 1, 0, 1], (1,) * 31 + (4,))
            ),
            "33-dimensions": Example(Call(_X, (1,) * 33), too_many_dimensions("tile")),
            "negative": _refused(
                "tile", Call(_X, (-1,)), "repetitions cannot be negative, got (-1,)"
            ),
        },
    ),
    Spec(
        "meshgrid",
        lambda *vectors, indexing: tuple(np.meshgrid(*vectors, indexing=indexing)),
        [Sweep("any", _grid, shapes=("odd",))],
        {
            "nothing": Example(Call(), ()),
            "indexing": _refused(
                "meshgrid", Call(_VECTOR, indexing="yx"), "indexing must be 'xy' or 'ij', got 'yx'"
            ),
        },
    ),
    Spec(
        "broadcast_shapes",
        examples={
            "several": Example(Call((2, 1, 1), [0, 1], 3), (2, 0, 3)),
            "nothing": Example(Call(), ()),
            "differ": _refused(
                "broadcast_shapes",
                Call((2,), (3,)),
                "shapes (2,) and (3,) do not broadcast together",
            ),
        },
    ),
    Spec(
        "pad",
        _pad,
        [
            *everywhere(_padded_with_values, name="constant"),
            Sweep("modes", _padded_from_itself, 32, shapes=("odd", "odd", "block", "one")),
        ],
        {
            **not_a_tensor("pad", 1),
            "by-axis": gives(Call(_X, {-1: (1, 0)}, "wrap"), [[2, 0, 1, 2], [5, 3, 4, 5]]),
            "reflects-again": gives(Call(_VECTOR, (5, 1), "reflect"), [1, 0, 1, 2, 1, 0, 1, 2, 1]),
            "tensor-as-value": gives(Call(counting(1), 1, constant_values=tensor(7)), [7, 0, 7]),
            "value-too-large": Example(
                Call(counting(1, dtype="uint8"), 1, constant_values=-1),
                out_of_range("pad", -1, "uint8"),
            ),
            "mode": _refused(
                "pad",
                Call(_X, 1, "mirror"),
                "mode must be one of 'constant', 'edge', 'reflect', 'symmetric', 'wrap', "
                "'linear_ramp', 'maximum', 'mean', 'median', 'minimum', 'empty', got 'mirror'",
            ),
            "option": _refused(
                "pad",
                Call(_X, 1, "wrap", reflect_type="odd"),
                "mode 'wrap' does not take reflect_type='odd'",
            ),
            "no-statistic": _refused(
                "pad", Call(_X, 1, "mean", stat_length=0), "stat_length must be positive, got 0"
            ),
            "empty": scenario(
                lambda x: tv.pad(x, 1, "empty")[1:-1], np.arange(3, dtype="float32"), _VECTOR
            ),
            "median-of-nan": gives(
                Call(tensor([1, np.nan, 2]), (1, 0), "median"), [np.nan, 1, np.nan, 2]
            ),
            **{
                f"{mode}-{number}-{dtype}": _as_numpy_pads(dtype, mode, options)
                for number, (mode, options) in enumerate(_COMPUTED_MODES)
                for dtype in ("int32", "float32")
            },
            "negative": _refused("pad", Call(_X, (1, -1)), "a width cannot be negative, got -1"),
            "fraction": _refused(
                "pad", Call(_X, 1.5), "a width must be an integer, got float", TypeError
            ),
            "three-widths": _refused(
                "pad",
                Call(_X, (1, 2, 3)),
                "pad_width must be one value, one pair, or a pair for each of 2 axes",
            ),
            "empty-axis": _refused(
                "pad",
                Call(counting(0), 1, "edge"),
                "axis 0 of shape (0,) is empty, so mode 'edge' cannot extend it",
            ),
        },
    ),
    Spec(
        "split",
        lambda *args: tuple(np.split(*args)),
        [Sweep("any", _cut, shapes=("odd", "odd", "empty", "one"))],
        {
            **axis_errors("split", 1),
            "is-a-list": scenario(lambda x: type(tv.split(x, 2)) is list, True, _X),
            "uneven": _refused(
                "split", Call(_X, 2, 1), "axis 1 of shape (2, 3) does not divide into 2 equal parts"
            ),
        },
        function=lambda *args, **kwargs: tuple(tv.split(*args, **kwargs)),
        views=True,
    ),
    Spec(
        "diff",
        _diff,
        everywhere(_differenced, 20),
        {
            **axis_errors("diff"),
            "none": gives(Call(_VECTOR, n=0), [0, 1, 2]),
            "positional-as-in-numpy": gives(Call(tensor([[1], [4], [9]]), 2, 0), [[2]]),
            "more-than-there-are": gives(Call(_VECTOR, n=10**12), []),
            "number-keeps-the-dtype": gives(Call(_VECTOR, append=0.5), [1, 1, -1.5]),
            "negative": _refused("diff", Call(_X, n=-1), "n cannot be negative, got -1"),
            "end-differs": _refused(
                "diff",
                Call(_X, prepend=_VECTOR),
                "prepend must have shape (2, 3) but for axis 1, got (3,)",
            ),
        },
    ),
]
