"""`vmap`, `jvp`, `jacobian` and `hessian` themselves. Every other spec gets cases under them."""

from __future__ import annotations

from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises, bad_index
from trivet_conformance.inputs import Call, counting, tensor
from trivet_conformance.oracle import COMPLEX64
from trivet_conformance.spec import Example, Function, Spec, refuses, scenario
from trivet_conformance.specs._derivatives import Tensor, about

_ROWS = counting(2, 3)
_VECTOR = tensor([1, 2])


def _marked(row: Tensor, at: Tensor) -> Tensor:
    table = tv.zeros((2, 3), dtype=row.dtype)
    table.T[:, 1] = row
    table[0, at] += 9
    return table


def _written(x: Tensor) -> Tensor:
    def double_the_end(column: Tensor) -> None:
        column[1:] *= 2

    tv.vmap(double_the_end, 1)(x := x.copy())
    return x


def _leaked(x: Tensor) -> Any:
    kept: list[Tensor] = []
    tv.vmap(kept.append)(x)
    return kept[0][1:] + 1


def _dropped(x: Tensor) -> Any:
    keys = tv.random.split(tv.random.key(0), len(x))
    looped = [tv.nn.dropout(row, key) for row, key in zip(x, keys)]
    return tv.vmap(tv.nn.dropout)(x, keys) - tv.stack(looped)


def _stepped(x: Tensor) -> Tensor:
    x[1:] *= x[:-1]
    return x


def _refused(function: Function, kind: type[Exception], text: str, *args: Any) -> Example:
    return scenario(function, Raises(kind, text), *args)


def _jvp(function: Function) -> Function:
    return lambda x, tangent: tv.jvp(function, (x,), (tangent,))


SPECS = [
    Spec(
        "vmap",
        examples={
            "axes": scenario(
                tv.vmap(lambda a, b: a * b, (1, None), -1),
                about([[0, 1, 2], [6, 8, 10]]),
                _ROWS,
                _VECTOR,
            ),
            "nested": scenario(
                tv.vmap(tv.vmap(tv.subtract, (None, 0)), (0, None)),
                about([[-2, -4], [-1, -3]]),
                _VECTOR,
                tensor([3, 5]),
            ),
            "writes": scenario(
                tv.vmap(_marked),
                about([[[0, 0, 9], [0, 1, 2]], [[9, 0, 0], [3, 4, 5]]]),
                _ROWS,
                tensor([-1, 0], "int32"),
            ),
            "argument-is-written": scenario(_written, about([[0, 1, 2], [6, 8, 10]]), _ROWS),
            "keys": scenario(_dropped, about(np.zeros((2, 3))), _ROWS),
            "per-example-gradients": scenario(
                tv.vmap(tv.grad(lambda w, x: tv.sum(w @ x) ** 2), (None, 0)),
                about([[[0, 10, 20]], [[84, 112, 140]]]),
                counting(1, 3),
                _ROWS,
            ),
            "bad-index": Example(
                Call(_ROWS, tensor([0, 3], "int32")),
                bad_index("take", 3, 0, 3, may_wait=True),
                tv.vmap(tv.take),
            ),
            "bad-index-in-a-write": Example(
                Call(_ROWS, tensor([[0], [-4]], "int32")),
                bad_index("scatter", -4, 0, 3, may_wait=True),
                tv.vmap(lambda x, at: tv.scatter(x, at, 1)),
            ),
            "leak": _refused(
                _leaked,
                RuntimeError,
                "vmap: a batched tensor was used after its function returned; "
                "return it instead of storing it",
                _ROWS,
            ),
            "sizes-differ": _refused(
                tv.vmap(lambda a, b: a, (1, 0)),
                ValueError,
                "vmap: the mapped axes must have one size, got 3 in argument 0, 2 in argument 1[0]",
                _ROWS,
                [_VECTOR],
            ),
            "no-such-axis": _refused(
                tv.vmap(abs, 2),
                ValueError,
                "vmap: cannot map over axis 2 of argument 0, which has shape (2, 3)",
                _ROWS,
            ),
            "nothing-is-mapped": _refused(
                tv.vmap(abs, None), ValueError, "vmap: needs at least one tensor to map over", _ROWS
            ),
            "too-few-axes": _refused(
                tv.vmap(tv.add, (0,)),
                ValueError,
                "vmap: in_axes has 1 entries, but the call has 2 positional arguments",
                _ROWS,
                _ROWS,
            ),
            "result-is-not-shared": _refused(
                tv.vmap(abs, 0, None),
                RuntimeError,
                "vmap: out_axes is None for a result that differs between examples",
                _ROWS,
            ),
            "not-a-function": refuses(Call(3), TypeError, "vmap: needs a function, got int"),
        },
    ),
    Spec(
        "jvp",
        examples={
            "writes": scenario(
                _jvp(_stepped), about([2, 6], [1, 23]), tensor([2, 3]), tensor([1, 10])
            ),
            "not-holomorphic": scenario(
                lambda z, dz: tv.imag(_jvp(lambda z: z * tv.conj(z) * z)(z, dz)[1]),
                about([13]),
                tensor([1 + 2j], COMPLEX64),
                tensor([1j], COMPLEX64),
            ),
            "shapes-differ": refuses(
                Call(abs, (_VECTOR,), (_ROWS,)),
                ValueError,
                "jvp: a tangent has shape (2, 3), but its primal has shape (2,)",
            ),
            "not-a-tuple": refuses(
                Call(abs, 1.0, 1.0),
                TypeError,
                "jvp: primals must be a tuple with an entry for each argument, got float",
            ),
        },
    ),
    Spec(
        "jacobian",
        examples={
            "wide": scenario(tv.jacobian(_stepped), about([[1, 0], [3, 2]]), tensor([2, 3])),
            "tall": scenario(
                tv.jacobian(lambda x: x[:, None] ** tv.arange(1, 4, dtype=x.dtype)),
                about([[[1], [4], [12]]]),
                tensor([2]),
            ),
            "not-a-function": refuses(Call(3), TypeError, "jacobian: needs a function, got int"),
        },
    ),
    Spec(
        "hessian",
        examples={
            "of-a-loss": scenario(
                tv.hessian(lambda x: tv.prod(_stepped(x))), about([[6, 4], [4, 0]]), tensor([2, 3])
            ),
            "not-a-function": refuses(Call(3), TypeError, "hessian: needs a function, got int"),
        },
    ),
]
