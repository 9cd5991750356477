"""Elementwise arithmetic, and the rules for scalars and promotion that it shows."""

from __future__ import annotations

import operator
from math import inf, nan
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.expectations import Raises, out_of_range
from trivet_conformance.inputs import Call, Input, counting, tensor
from trivet_conformance.oracle import (
    COMPLEX64,
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGERS,
    Array,
    cast,
    common_dtype,
    default_float,
    from_parts,
    have_room,
    holds,
    loop_dtypes,
    part_dtype,
    precise,
)
from trivet_conformance.referee import refereed
from trivet_conformance.spec import Example, Function, gives, scenario
from trivet_conformance.specs._elementwise import binary, like, unary, with_assignment


def _floor_divide(a: Array, b: Array) -> Any:
    return np.where(np.isinf(a) | np.isinf(b), a / b, a // b) if a.dtype in FLOATS else a // b


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        # The C library's long double power is wrong for -inf to some huge exponents.
        return np.where(np.isinf(base), np.power(1 / base, -exponent), np.power(base, exponent))
    if base.dtype.kind == "u":
        return np.power(base, exponent)
    reciprocal = np.where(np.abs(base) == 1, np.where(exponent % 2, base, 1), 0)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def _complex(ufunc: np.ufunc) -> Function:
    def reference(*operands: Array) -> Any:
        def near(values: Array) -> Any:
            return tolerances.complex_arithmetic(values, operands[0].dtype, *operands)

        return refereed(ufunc.__name__, near, ufunc(*map(precise, operands)), *operands)

    return reference


def _complex_power(base: Array, exponent: Array) -> Any:
    logarithm = precise(exponent) * np.log(precise(base))
    is_one, is_zero = exponent == 0, (base == 0) & (exponent.real > 0)
    values = np.where(is_one, 1, np.where(is_zero, 0, np.exp(logarithm)))
    growth = np.where(is_one | is_zero, 0, 2 + np.abs(logarithm))
    has_no_digits = ~(tolerances.drift(growth, 1, base.dtype) < 0.01)

    def tolerance(values: Array) -> Any:
        near = tolerances.complex_arithmetic(values, base.dtype, base, exponent, growth=growth)
        return near._replace(unspecified=near.unspecified | has_no_digits)

    return refereed("pow", tolerance, values, base, exponent)


def _modulus(z: Array) -> Any:
    dtype = part_dtype(z.dtype)
    return refereed("abs", lambda sizes: tolerances.function(sizes, dtype), np.abs(precise(z)), z)


def _direction(z: Array) -> Any:
    length = np.abs(precise(z))
    values = np.where(z == 0, 0, from_parts(z.real / length, z.imag / length))

    def tolerance(values: Array) -> Any:
        near = tolerances.complex_arithmetic(values, z.dtype)
        return near._replace(unspecified=np.isinf(z) & ~np.isnan(z))

    return refereed("sign", tolerance, np.where(np.isnan(z), complex(nan, nan), values), z)


_reciprocal = like("reciprocal", np.divide, on_complex=_complex(np.divide))


def _nextafter(*operands: Any) -> Any:
    def neighbour(x: Array, y: Array) -> Any:
        dtype = loop_dtypes(np.nextafter, *operands)[-1]
        return np.where(x == y, cast(y, dtype), np.nextafter(cast(x, dtype), cast(y, dtype)))

    return like("nextafter", np.nextafter, neighbour)(*operands)


def _pow(base: Any, exponent: Any) -> Any:
    if type(exponent) is int and exponent < 0 and base.dtype not in INEXACT:
        text = f"{base.dtype} cannot be raised to the negative power {exponent}; cast it to a float"
        return Raises(ValueError, f"pow: {text}")
    return like("pow", np.power, _power, tolerances.function, _complex_power)(base, exponent)


def _promotions(dtype: np.dtype[Any]) -> Example:
    """The dtype of a sum with each dtype and each kind of Python number."""
    x = np.zeros(0, dtype)

    def others() -> list[Any]:
        held = [other for other in DTYPES if holds(other) and have_room(dtype, other)]
        return [*[np.zeros(0, other) for other in held], True, 1, 1.0, *[1j] * holds(COMPLEX64)]

    return scenario(
        lambda x: [(x + other).dtype.name for other in others()],
        lambda: [common_dtype(x, other).name for other in others()],
        Input(x),
    )


def _added_in_place(x: tv.Tensor, y: Any) -> tv.Tensor:
    x = x.copy()
    x += y
    return x


def _exact_powers(exponent: float, powers: list[float]) -> Example:
    """Libraries have a formula of its own for such an exponent, in place too."""
    return scenario(
        lambda x: (x**exponent, x.copy().__ipow__(exponent)),
        (np.array(powers, "float32"),) * 2,
        tensor([-inf, -4, -0.0, 0.0, 0.25, inf, nan]),
    )


_SHORTCUTS = {
    -1: [-0.0, -0.25, -inf, inf, 4, 0.0, nan],
    -0.5: [0.0, nan, inf, inf, 2, 0.0, nan],
    0: [1.0] * 7,
    0.5: [inf, nan, 0.0, 0.0, 0.5, inf, nan],
    1: [-inf, -4, -0.0, 0.0, 0.25, inf, nan],
    2: [inf, 16, 0.0, 0.0, 0.0625, inf, nan],
}
_ZERO = complex(-0.0, -0.0)
_PARTS = np.array([_ZERO, 0, complex(1, inf), complex(nan, 2)] * 5, "complex64")
_DIVIDENDS = tensor([11, -11, 11, -11, -12, 127], "int8")
_DIVISORS = tensor([4, 4, -4, -4, 4, -100], "int8")
_BY_ZERO = Call(tensor([9, -9, 0, 9], "int64"), tensor([0, 0, 0, 4], "int64"))

SPECS = [
    *with_assignment(
        "add",
        like("add", np.add, on_complex=np.add),
        "add",
        examples={
            **{f"promotion-{dtype}": _promotions(dtype) for dtype in DTYPES},
            "zero-d-operand-promotes": gives(
                Call(tensor([100, -100], "int8"), tensor(1000, "int32")), [1100, 900], "int32"
            ),
            "numpy-scalar-promotes": gives(Call(tensor([1]), np.float64(0.1)), [1.1], "float64"),
            "list-operand": gives(Call(tensor([1, 2], "int8"), [10, 20]), [11, 22], "int64"),
            "scalar-is-rounded-first": gives(
                Call(tensor([2048], "float16"), 1.0001), [2048], "float16"
            ),
            "complex-parts-stay-apart": scenario(
                lambda z: (z + _ZERO, z - 0, z + complex(inf, 1), z - 1j),
                tuple(_PARTS + term for term in (_ZERO, _ZERO, complex(inf, 1), complex(-0.0, -1))),
                Input(_PARTS),
            ),
            "in-place-narrows": scenario(
                _added_in_place, np.array([45], "int8"), tensor([1], "int8"), tensor([300], "int32")
            ),
            "in-place-keeps-its-kind": scenario(
                operator.iadd,
                lambda: Raises(
                    TypeError,
                    f"add: a result of {default_float()} cannot be written in place to int32",
                ),
                counting(2, dtype="int32"),
                0.5,
            ),
            "out-of-range-after-in-range": scenario(
                lambda x: (x + 1, x + 1, x + 128),
                out_of_range("add", 128, "int8"),
                tensor([1], "int8"),
            ),
        },
    ),
    *with_assignment("subtract", like("subtract", np.subtract, on_complex=np.subtract), "sub"),
    *with_assignment(
        "multiply",
        like("multiply", np.multiply, on_complex=_complex(np.multiply)),
        "mul",
        examples={
            "equal-scalars-stay-apart": scenario(
                lambda x: (x * 0.0, x * -0.0, x * 0),
                (
                    np.array([0.0], "float32"),
                    np.array([-0.0], "float32"),
                    np.array([0.0], "float32"),
                ),
                tensor([1]),
            )
        },
    ),
    *with_assignment(
        "divide",
        like("divide", np.divide, on_complex=_complex(np.divide)),
        "truediv",
        examples={
            "scalar-is-no-reciprocal": Example(
                Call(counting(100), 3.0), np.arange(100, dtype="float32") / np.float32(3)
            )
        },
    ),
    *with_assignment(
        "floor_divide",
        like("floor_divide", np.floor_divide, _floor_divide),
        "floordiv",
        examples={
            "signs": gives(Call(_DIVIDENDS, _DIVISORS), [2, -3, -3, 2, -3, -2], "int8"),
            "by-zero": gives(_BY_ZERO, [0, 0, 0, 2], "int64"),
            "infinities": gives(
                Call(tensor([inf, -inf, 1, 1, inf]), tensor([2, 2, inf, -inf, inf])),
                [inf, -inf, 0.0, -0.0, nan],
            ),
            "scalar-out-of-range": Example(
                Call(tensor([5, 100], "int8"), 200), out_of_range("floor_divide", 200, "int8")
            ),
        },
    ),
    *with_assignment(
        "remainder",
        like("remainder", np.remainder),
        "mod",
        examples={
            "signs": gives(Call(_DIVIDENDS, _DIVISORS), [3, 1, -1, -3, 0, -73], "int8"),
            "by-zero": gives(_BY_ZERO, [0, 0, 0, 1], "int64"),
        },
    ),
    *with_assignment(
        "pow",
        _pow,
        "pow",
        exact_dtypes=INTEGERS,
        examples={
            "negative-exponents-truncate": gives(
                Call(tensor([2, 1, -1, -1], "int32"), tensor([-1, -5, -3, -2], "int32")),
                [0, 1, -1, 1],
                "int32",
            ),
            "negative-python-exponent": Example(
                Call(tensor([2], "int32"), -1), _pow(np.array([2], "int32"), -1)
            ),
            "half-is-no-square-root": gives(Call(tensor([-inf, -0.0]), 0.5), [inf, 0.0]),
            **{
                f"shortcut-{exponent}": _exact_powers(exponent, powers)
                for exponent, powers in _SHORTCUTS.items()
            },
        },
    ),
    *binary("maximum", like("maximum", np.maximum, tolerance=tolerances.either_zero)),
    *binary("minimum", like("minimum", np.minimum, tolerance=tolerances.either_zero)),
    *unary("negative", like("negative", np.negative, on_complex=np.negative), symbol="neg"),
    *unary("positive", like("positive", np.positive, on_complex=np.positive), symbol="pos"),
    *unary("abs", like("abs", np.abs, on_complex=_modulus), symbol="abs"),
    *unary("square", like("square", np.square, on_complex=_complex(np.square))),
    *unary(
        "reciprocal",
        lambda x: _reciprocal(1, x if x.dtype in INEXACT else cast(x, default_float())),
    ),
    *unary("sign", like("sign", np.sign, on_complex=_direction)),
    *unary("signbit", like("signbit", np.signbit)),
    *binary(
        "copysign",
        like("copysign", np.copysign),
        dtypes=FLOATS,
        examples={
            "nan-takes-a-sign": scenario(
                lambda x, y: tv.signbit(tv.copysign(x, y)),
                np.array([True, False, True]),
                tensor([nan, -nan, 1]),
                tensor([-1, 1, -nan]),
            )
        },
    ),
    *binary("nextafter", _nextafter, dtypes=FLOATS),
]
