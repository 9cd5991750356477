"""`trivet.linalg`. The functions that it shares with the main namespace have their specs there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import trivet as tv
from trivet_conformance.draw import Draw
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    BOOL,
    COMPLEX64,
    DTYPES,
    FLOAT32,
    FLOAT64,
    INTEGERS,
    Array,
    DType,
    Shape,
    common_dtype,
)
from trivet_conformance.spec import (
    Example,
    Function,
    Gradient,
    Sampler,
    Spec,
    Sweep,
    everywhere,
    gives,
    refuses,
    scenario,
)
from trivet_conformance.specs import _factor_gradients, _factors
from trivet_conformance.specs._errors import axis_errors, needs_matrices, not_a_tensor
from trivet_conformance.specs._factors import adjoint, hermitian
from trivet_conformance.specs._normwise import (
    CONVERTED_DTYPES,
    LIBRARY_DTYPES,
    complex_dtype,
    double,
    inexact,
    normwise,
    real_dtype,
)

NAN, INF = math.nan, math.inf

_SIDES = {"odd": (2, 3, 5, 9), "block": (35,), "one": (1,), "empty": (0, 3)}


def _shape(draw: Draw, *, square: bool) -> Shape:
    side = draw.pick(*_SIDES[draw.traits.shape])
    batch = draw.pick((), (3,), (2, 1, 2))
    if draw.traits.shape == "empty" and side:
        batch = (0, *batch)
    elif draw.traits.layout == "broadcast":  # of the batch, not of the rows
        batch = (2, *batch)
    return (
        *batch,
        *((side, side) if square else draw.pick((side, side), (side + 4, side), (side, side + 3))),
    )


def _noise(draw: Draw, shape: Shape) -> Array:
    """Numbers of size at most 2, which are whole for an integer dtype."""
    if draw.dtype.kind == "i":
        return draw.rng.integers(-2, 2, shape, endpoint=True).astype(FLOAT64)
    real, imag = draw.rng.uniform(-1, 1, (2, *shape))
    noise: Array = real + 1j * imag if draw.dtype.kind == "c" else real
    return noise


def _input(draw: Draw, values: Array) -> Input:
    return draw.main(values.astype(draw.dtype))


def _any_matrix(draw: Draw, *, square: bool = False) -> Input:
    return _input(draw, _noise(draw, _shape(draw, square=square)))


def _dominant(draw: Draw, *, square: bool = True) -> Array:
    """Well conditioned, with a positive definite matrix in either triangle."""
    shape = _shape(draw, square=square)
    return _noise(draw, shape) + (3 * max(shape[-2:]) + 2) * np.eye(shape[-2], shape[-1])


def _invertible(draw: Draw, *, square: bool = True) -> Input:
    """Its rows are shuffled, so that it needs pivoting. Unless it is whole, its size is about 1."""
    x = _dominant(draw, square=square)
    x = x if draw.dtype.kind == "i" else x / (3 * max(x.shape[-2:]) + 2)
    return _input(draw, x[..., list(draw.permutation(x.shape[-2])), :])


def _separated(draw: Draw) -> Call:
    """Its eigenvalues are too far apart for rounding to change their order."""
    shape = _shape(draw, square=True)
    return Call(_input(draw, _noise(draw, shape) + 16 * np.diag(draw.permutation(shape[-1]))))


def _low_rank(draw: Draw) -> Call:
    """One singular value is zero, and the others are alike."""
    x = _dominant(draw, square=False)
    x[..., -1:, :] = x[..., :1, :]
    x[..., -1:] = x[..., :1]
    return Call(_input(draw, x), rtol=draw.pick(1e-3, tensor(np.full(x.shape[:-2], 1e-3))))


def _system(draw: Draw) -> Call:
    a = _invertible(draw)
    side, batch = a.shape[-1], a.shape[:-2]
    shape = draw.pick((side,), (side, side), (*batch, side, 2), (2, *[1] * len(batch), side, 1))
    return Call(
        a,
        draw.other(
            _noise(draw, shape).astype(
                draw.pick(draw.dtype, draw.dtype, FLOAT32) if draw.dtype.kind != "c" else draw.dtype
            )
        ),
    )


def _sweeps(sample: Sampler, reference: Function | None = None) -> list[Sweep]:
    common: dict[str, Any] = {"values": ("ordinary",), "reference": reference}
    return [
        Sweep("any", sample, 14, CONVERTED_DTYPES, **common),
        Sweep(
            "degenerate", sample, 4, LIBRARY_DTYPES, ("empty", "empty", "empty", "one"), **common
        ),
    ]


def _rows(x: Array) -> int:
    return max(*x.shape[-2:], 1)


def _like(x: Array, values: Any) -> Any:
    return normwise(values, inexact(x.dtype), _rows(x))


def _real_like(x: Array, values: Any) -> Any:
    return normwise(values, real_dtype(x.dtype), _rows(x))


def _solve(a: Array, b: Array) -> Any:
    dtype = common_dtype(np.zeros(0, inexact(a.dtype)), np.zeros(0, inexact(b.dtype)))
    return normwise(np.linalg.solve(double(a), double(b)), dtype, _rows(a))


def _cholesky(x: Array, upper: bool) -> Any:
    lower = np.linalg.cholesky(hermitian(adjoint(double(x)) if upper else x))
    return _like(x, adjoint(lower) if upper else lower)


def _det(x: Array) -> Any:
    values = np.linalg.det(double(x))
    # A determinant may be found as the exponential of a sum of logarithms.
    growth = np.abs(np.log(np.abs(values))).max(initial=0)
    return normwise(values, inexact(x.dtype), _rows(x) + growth)


def _slogdet(x: Array) -> Any:
    sign, logarithm = np.linalg.slogdet(double(x))
    return _like(x, sign), normwise(logarithm, real_dtype(x.dtype), _rows(x), 1 + np.abs(logarithm))


def _matrix_power(x: Array, n: int) -> Any:
    if n >= 0 and x.dtype in INTEGERS:
        return np.linalg.matrix_power(x, n).copy()
    return normwise(np.linalg.matrix_power(double(x), n), inexact(x.dtype), _rows(x) * abs(n))


def _svdvals(x: Array, **_: Any) -> Any:
    return _real_like(x, np.linalg.svdvals(double(x)))


def _eigvalsh(x: Array) -> Any:
    return _real_like(x, np.linalg.eigvalsh(hermitian(x)))


def _eigvals(x: Array) -> Any:
    return normwise(np.sort(np.linalg.eigvals(double(x))), complex_dtype(x.dtype), _rows(x))


def _matrix_rank(x: Array, rtol: Any) -> Any:
    values = np.linalg.svdvals(double(x))
    return np.sum(values > values[..., :1] * np.asarray(rtol)[..., None], axis=-1, dtype=np.int64)


def _norm(sizes: Array, axis: Any, order: float) -> Array:
    """In extended precision, and scaled for hosts that have none."""
    if order == 0:
        return np.asarray(np.sum(sizes != 0, axis, keepdims=True), FLOAT64)
    dominant = (
        sizes.max(axis, keepdims=True, initial=0)
        if order > 0
        else sizes.min(axis, keepdims=True, initial=INF)
    )
    if math.isinf(order):
        return np.asarray(dominant)
    scale = np.where((dominant > 0) & (dominant < INF), dominant, 1).astype(np.longdouble)
    return np.asarray(np.sum((sizes / scale) ** order, axis, keepdims=True) ** (1 / order) * scale)


def _vector_norm(x: Array, axis: Any, keepdims: bool, ord: float) -> Any:
    norms = _norm(np.abs(double(x)), axis, ord)
    count = x.size // max(norms.size, 1)
    norms = norms.reshape(np.sum(np.zeros(x.shape), axis, keepdims=keepdims).shape)
    return normwise(norms, real_dtype(x.dtype), 2 + math.log2(count + 1), norms)


def _norm_call(*orders: float) -> Sampler:
    def sample(draw: Draw) -> Call:
        x = draw.tensor()
        return Call(
            x, axis=draw.axes(len(x.shape)), keepdims=draw.pick(False, True), ord=draw.pick(*orders)
        )

    return sample


def _matrix_norm(x: Array, keepdims: bool, ord: Any) -> Any:
    if x.size:
        return _real_like(x, np.linalg.matrix_norm(double(x), keepdims=keepdims, ord=ord))
    return np.zeros(x.shape[:-2] + (1, 1) * keepdims, real_dtype(x.dtype))


def _matrix_norm_call(draw: Draw) -> Call:
    smallest = () if draw.traits.shape == "empty" else (-1, -2, -INF)
    order = draw.pick("fro", "nuc", 1, 2, INF, *smallest)
    return Call(_invertible(draw, square=False), keepdims=draw.pick(False, True), ord=order)


def _of_small_integers(function: Function) -> Function:
    """A reference for sums of products of whole numbers, which no dtype rounds."""

    def reference(a: Array, b: Array, **options: Any) -> Any:
        dtype = common_dtype(a, b)
        if dtype == BOOL or dtype in INTEGERS:
            return function(a.astype(dtype), b.astype(dtype), **options)
        return normwise(function(double(a), double(b), **options), dtype, 0)

    return reference


def _cross_call(draw: Draw) -> Call:
    a, b, axis = draw.pick(
        ((3,), (3,), -1), ((5, 3), (3,), -1), ((3, 4), (2, 3, 1), -2), ((3, 0), (3, 1), 0)
    )
    return Call(draw.main(draw.array(a)), draw.other(draw.array(b)), axis=axis)


def _outer_call(draw: Draw) -> Call:
    return Call(
        draw.main(draw.array((draw.pick(5, 1, 0, 37),))),
        draw.other(draw.array((3,), draw.pick(draw.dtype, BOOL))),
    )


def _offset_call(draw: Draw) -> Call:
    return Call(draw.tensor(2), offset=draw.pick(0, 1, -2, 0, 5000, -5000))


def _trace(x: Array, offset: int) -> Any:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        return np.linalg.trace(x, offset=offset)
    return normwise(np.linalg.trace(double(x), offset=offset), x.dtype, 0)


def _about(call: Call, values: Any, dtype: DType = FLOAT32) -> Example:
    return Example(call, normwise(values, dtype, 2))


def _shape_errors(name: str, *args: Any, square: bool = True) -> dict[str, Example]:
    text = f"{name}: needs 2 or more dimensions, got shape (3,)"
    errors = {"vector": refuses(Call(counting(3), *args), LinAlgError, text)}
    if square:
        text = f"{name}: needs square matrices, got shape (2, 3)"
        errors["not-square"] = refuses(Call(counting(2, 3), *args), LinAlgError, text)
    return errors


def _not_finite(name: str, **options: Any) -> dict[str, Example]:
    text = f"{name}: the matrix holds NaN or an infinity"
    return {
        f"holds-{bad}": refuses(
            Call(tensor([np.eye(2), [[1, 0], [bad, 1]]]), **options), LinAlgError, text
        )
        for bad in (NAN, INF)
    }


def _singular(name: str, *args: Any) -> dict[str, Example]:
    x = tensor([np.eye(2), [[1, 2], [2, 4]]])
    return {"singular": refuses(Call(x, *args), LinAlgError, f"{name}: the matrix is singular")}


def _two_factors(draw: Draw) -> Call:
    """Their product keeps its rank, full or not, as they move."""
    rows, inner, columns = draw.pick((3, 3, 3), (4, 2, 2), (2, 2, 5), (4, 2, 3), (3, 1, 4))
    left, right = np.eye(rows, inner) * 3, np.eye(inner, columns) * 3
    return Call(*[_input(draw, x + _noise(draw, (2, *x.shape))) for x in (left, right)])


_GRADIENTS = {
    "eigh": Gradient(reference=_factor_gradients.eigh, function=tv.linalg.eigh, count=2),
    **{
        name: Gradient(
            reference=getattr(_factor_gradients, name),
            function=_factor_gradients.reduced(getattr(tv.linalg, name)),
            count=3,
        )
        for name in ("qr", "svd")
    },
    "pinv": Gradient(
        _two_factors,
        lambda a, b: np.linalg.pinv(a @ b, rtol=1e-2),
        lambda a, b: tv.linalg.pinv(a @ b, rtol=1e-2),
        count=3,
    ),
    "matrix_norm": Gradient(count=8),
}


def _spec(
    name: str,
    reference: Function,
    sample: Sampler,
    examples: dict[str, Example],
    function: Function | None = None,
    composite: str | None = None,
) -> Spec:
    gradient = _GRADIENTS.get(name, Gradient(count=2))
    return Spec(
        f"linalg.{name}",
        reference,
        _sweeps(sample),
        examples,
        function,
        composite=composite,
        gradient=gradient,
    )


def _parts(function: Function) -> Function:
    return lambda *args, **options: tuple(function(*args, **options))


# The first has NaN beside a zero pivot, which libraries take in different ways.
_SPOILED = tensor([[[0, NAN], [0, 1]], [[1, 0], [0, -1]], [[INF, 0], [0, 1]]])
_NANS = np.full((2, 2), NAN)
_HALF_ROOT = math.sqrt(0.5)
_LONG = 3_000_000
_TIES: dict[str, Any] = {"values": ("ties",)}

SPECS = [
    _spec(
        "solve",
        _solve,
        _system,
        {
            **_shape_errors("solve", counting(3)),
            **_singular("solve", counting(2)),
            "only-1d-is-a-vector": _about(
                Call(tensor([np.eye(2), np.eye(2) * 2]), counting(2, 2)),
                [[[0, 1], [2, 3]], [[0, 0.5], [1, 1.5]]],
            ),
            "spoiled-matrices": _about(
                Call(_SPOILED, tensor([1, 2])), [[NAN] * 2, [1, -2], [NAN] * 2]
            ),
            "spoiled-column": _about(
                Call(tensor(np.eye(2)), tensor([[1, INF], [2, 0]])), [[1, NAN], [2, NAN]]
            ),
            "sum-overflows": _about(Call(tensor(np.eye(4)), tensor([3e38] * 4)), [3e38] * 4),
            "rows-differ": refuses(
                Call(counting(2, 2), counting(3)),
                ValueError,
                "solve: x1 has shape (2, 2), so x2 needs 2 rows, got shape (3,)",
            ),
            "batches-differ": refuses(
                Call(counting(2, 1, 1), counting(3, 1, 1)),
                ValueError,
                "solve: the batch dimensions of shapes (2, 1, 1) and (3, 1, 1) do not broadcast",
            ),
        },
    ),
    _spec(
        "inv",
        lambda x: _like(x, np.linalg.inv(double(x))),
        lambda draw: Call(_invertible(draw)),
        {
            **not_a_tensor("inv"),
            **_shape_errors("inv"),
            **_singular("inv"),
            "bools": _about(Call(tensor(np.eye(2), bool)), np.eye(2), FLOAT64),
            "spoiled-matrices": _about(Call(_SPOILED), [_NANS, [[1, 0], [0, -1]], _NANS]),
        },
    ),
    _spec(
        "det",
        _det,
        lambda draw: Call(_invertible(draw)),
        {
            **_shape_errors("det"),
            "singular": gives(Call(tensor([[1, 2], [2, 4]])), 0),
            "spoiled-matrices": gives(Call(_SPOILED), [NAN, -1, NAN]),
            "partial-products-overflow": Example(
                Call(tensor(np.diag([2.0**100] * 2 + [2.0**-100] * 2))), normwise(1, FLOAT32, 70)
            ),
        },
    ),
    _spec(
        "slogdet",
        _slogdet,
        lambda draw: Call(_invertible(draw)),
        {
            **_shape_errors("slogdet"),
            "singular": Example(Call(tensor([[1, 2], [2, 4]])), (np.float32(0), np.float32(-INF))),
            "spoiled-matrices": Example(
                Call(_SPOILED),
                (np.array([NAN, -1, NAN], FLOAT32), np.array([NAN, 0, NAN], FLOAT32)),
            ),
            "fields": scenario(
                lambda x: tv.linalg.slogdet(x)._asdict().keys() == {"sign", "logabsdet"},
                True,
                counting(1, 1),
            ),
        },
        _parts(tv.linalg.slogdet),
    ),
    _spec(
        "cholesky",
        _cholesky,
        lambda draw: Call(_input(draw, _dominant(draw)), upper=draw.pick(False, True)),
        {
            **_shape_errors("cholesky"),
            **_not_finite("cholesky"),
            "upper-is-not-read": gives(Call(tensor([[4, NAN], [2, 10]])), [[2, 0], [1, 3]]),
            "lower-is-not-read": gives(
                Call(tensor([[4, 2], [NAN, 10]]), upper=True), [[2, 1], [0, 3]]
            ),
            "indefinite": refuses(
                Call(tensor([np.eye(2), [[1, 2], [2, 1]]])),
                LinAlgError,
                "cholesky: the matrix is not positive definite",
            ),
        },
    ),
    _spec(
        "qr",
        lambda x, mode: [],
        lambda draw: Call(_any_matrix(draw), mode=draw.pick("reduced", "complete")),
        {
            "zeros": Example(Call(tensor(np.zeros((3, 2)), COMPLEX64)), []),
            "spoiled-matrices": scenario(
                lambda x: tv.linalg.qr(x).R,
                normwise([np.triu(_NANS), np.eye(2), np.triu(_NANS)], FLOAT32, 2),
                _SPOILED,
            ),
            "unknown-mode": refuses(
                Call(counting(2, 2), mode="r"),
                ValueError,
                "qr: mode must be 'reduced' or 'complete', got 'r'",
            ),
            **_shape_errors("qr", square=False),
        },
        _factors.qr,
    ),
    _spec(
        "svd",
        lambda x, **_: (_svdvals(x), []),
        lambda draw: Call(_any_matrix(draw), full_matrices=draw.pick(False, True)),
        {**_shape_errors("svd", square=False), **_not_finite("svd")},
        _factors.svd,
    ),
    _spec(
        "svdvals",
        _svdvals,
        lambda draw: Call(_any_matrix(draw)),
        {
            **_shape_errors("svdvals", square=False),
            **_not_finite("svdvals"),
            "huge": _about(Call(tensor(np.eye(3) * 3e38)), [3e38] * 3),
        },
    ),
    _spec(
        "eigh",
        lambda x: (_eigvalsh(x), []),
        lambda draw: Call(_any_matrix(draw, square=True)),
        {
            **_shape_errors("eigh"),
            **_not_finite("eigh"),
            "first-of-equal-entries-leads": scenario(
                lambda x: tv.linalg.eigh(x).eigenvectors,
                normwise(np.array([[1, 1], [-1, 1]]) * _HALF_ROOT, FLOAT32, 2),
                tensor([[2, 1], [1, 2]]),
            ),
        },
        _factors.eigh,
        "column_turns",
    ),
    _spec(
        "eigvalsh",
        _eigvalsh,
        lambda draw: Call(_any_matrix(draw, square=True)),
        {
            **_shape_errors("eigvalsh"),
            **_not_finite("eigvalsh"),
            "upper-is-not-read": _about(Call(tensor([[2, NAN], [1, 2]])), [1, 3]),
        },
    ),
    _spec(
        "eig",
        lambda x: (_eigvals(x), []),
        _separated,
        {
            **_shape_errors("eig"),
            **_not_finite("eig"),
            "conjugate-pair": Example(
                Call(tensor([[1, -2], [2, 1]])), (normwise([1 - 2j, 1 + 2j], COMPLEX64, 2), [])
            ),
        },
        _factors.eig,
        "eigenvalue_order",
    ),
    _spec("eigvals", _eigvals, _separated, {**_shape_errors("eigvals"), **_not_finite("eigvals")}),
    _spec(
        "pinv",
        lambda x, rtol: _like(x, np.linalg.pinv(double(x), rtol=rtol)),
        _low_rank,
        {
            **_shape_errors("pinv", square=False),
            **_not_finite("pinv"),
            "zeros": _about(Call(tensor(np.zeros((2, 3)))), np.zeros((3, 2))),
            "default-cutoff": _about(Call(tensor(np.diag([2, 1e-7]))), np.diag([0.5, 0])),
        },
    ),
    _spec(
        "matrix_rank",
        _matrix_rank,
        _low_rank,
        {
            **_shape_errors("matrix_rank", square=False),
            **_not_finite("matrix_rank"),
            "default-cutoff": gives(Call(tensor(np.diag([1, 1e-6, 1e-7]))), 2, "int64"),
            "rtol-does-not-broadcast": refuses(
                Call(counting(2, 1, 1), rtol=counting(3)),
                ValueError,
                "matrix_rank: shape (3,) does not broadcast to (2,)",
            ),
        },
    ),
    _spec(
        "matrix_power",
        _matrix_power,
        lambda draw: Call(_invertible(draw), draw.pick(0, 1, 2, 5, 6, -1, -3)),
        {
            **_shape_errors("matrix_power", 2),
            **_singular("matrix_power", -1),
            "fraction": refuses(
                Call(counting(2, 2), 0.5),
                TypeError,
                "matrix_power: n must be an integer, got float",
            ),
        },
    ),
    Spec(
        "linalg.vector_norm",
        _vector_norm,
        [
            *everywhere(_norm_call(2), 14, name="euclidean", dtypes=CONVERTED_DTYPES),
            *everywhere(
                _norm_call(0, 1, 3, 1.5, -1, -2, INF, -INF),
                16,
                dtypes=CONVERTED_DTYPES,
                values=("ordinary", "ties", "special"),
            ),
        ],
        {
            **axis_errors("vector_norm", several=True),
            "huge": _about(Call(tensor([3e30, 4e30])), 5e30),
            "tiny": _about(Call(tensor([3e-30, 4e-30])), 5e-30),
            "subnormal": gives(Call(tensor(np.array([3, 4]) * 2.0**-149)), 5 * 2.0**-149),
            "tiny-beside-ordinary": gives(
                Call(tensor([[3, 4], [0, 0], [0, 2.0**-100]]), axis=1), [5, 0, 2.0**-100]
            ),
            "huge-float64": _about(Call(tensor([3e300, 4e300], FLOAT64)), 5e300, FLOAT64),
            "huge-cubes": _about(Call(tensor([3e30, 4e30, 5e30]), ord=3), 6e30),
            "long": scenario(
                lambda: tv.linalg.vector_norm(tv.full(_LONG, 0.1, dtype=tv.float32)),
                normwise(0.1 * math.sqrt(_LONG), FLOAT32, 16),
                heavy=True,
            ),
            "ord-not-a-number": refuses(
                Call(counting(2), ord="fro"),
                TypeError,
                "vector_norm: ord must be a real number, got str",
            ),
        },
        composite="euclidean_norm",
        gradient=Gradient(count=3),
    ),
    _spec(
        "matrix_norm",
        _matrix_norm,
        _matrix_norm_call,
        {
            **needs_matrices("matrix_norm", counting(3)),
            **_not_finite("matrix_norm", ord=2),
            "huge": _about(Call(tensor([[3e30], [4e30]])), 5e30),
            "unknown-ord": refuses(
                Call(counting(2, 2), ord=3),
                ValueError,
                "matrix_norm: ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, got 3",
            ),
        },
    ),
    Spec(
        "linalg.outer",
        _of_small_integers(np.linalg.outer),
        [Sweep("any", _outer_call, **_TIES)],
        {
            "matrix": refuses(
                Call(counting(2, 2), counting(2)),
                ValueError,
                "outer: needs two vectors, got shapes (2, 2) and (2,)",
            )
        },
    ),
    Spec(
        "linalg.cross",
        _of_small_integers(np.linalg.cross),
        [Sweep("any", _cross_call, None, [dtype for dtype in DTYPES if dtype != BOOL], **_TIES)],
        {
            "bools": refuses(
                Call(*[tensor([1, 0, 0], bool)] * 2), TypeError, "cross: needs numbers, got bool"
            ),
            "two-elements": refuses(
                Call(counting(2), counting(3)),
                ValueError,
                "cross: axis -1 must have size 3, got shapes (2,) and (3,)",
            ),
        },
    ),
    Spec(
        "linalg.diagonal",
        lambda x, offset: np.linalg.diagonal(x, offset=offset).copy(),
        everywhere(_offset_call),
        needs_matrices("diagonal", counting(3)),
        composite="matrix_diagonal",
    ),
    Spec(
        "linalg.trace",
        _trace,
        everywhere(_offset_call, **_TIES),
        {
            **needs_matrices("trace", counting(3)),
            "dtype": gives(
                Call(tensor(np.eye(3) * 100, "int8"), dtype=np.dtype("int16")), 300, "int16"
            ),
            "bool-dtype": refuses(
                Call(counting(2, 2), dtype=BOOL),
                TypeError,
                "trace: needs an integer or float dtype, got bool",
            ),
        },
    ),
]
